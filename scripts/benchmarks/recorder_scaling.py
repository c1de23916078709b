"""Measures how the recorder's cost grows with ten times each of its inputs. `scaling` runs this."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import npu
from .measure import MAX_GROWTH, MB, RECORDER, ROOT, TACHO, ResultRow
from .processes import build

ORPHANS = {"zombies": "unreaped children at exit", "staggered": "orphans that exit one by one"}

Arguments = list[str | Path]


class RecorderCost(NamedTuple):
    cpu_s: float
    peak_bytes: int
    capture_bytes: int


def record(scratch: Path, arguments: Arguments) -> RecorderCost:
    """Returns the cost of the recorder and its helper, for the cheapest of three runs."""
    capture, costs = scratch / "recorder.tacho", []
    for _ in range(3):
        subprocess.run(
            [RECORDER, "--quiet", "--force", "-o", capture, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={**os.environ, "SIMULATED_NPU": str(scratch / "npu/dev/rknpu")},
            check=True,
        )
        summary = subprocess.check_output([TACHO, "summary", capture, "--format", "json"])
        own = json.loads(summary)["recorder"]
        costs.append(RecorderCost(own["cpu_s"], own["peak_rss_bytes"], capture.stat().st_size))
    return min(costs)


def growth_row(
    scratch: Path, count: int, what: str, prepare: Callable[[Path, int], Arguments]
) -> ResultRow:
    """`prepare` makes an input of a given size, and returns the arguments that record it."""
    small, large = (record(scratch, prepare(scratch, size)) for size in (count // 10, count))
    cpu, memory, size = (many / few for few, many in zip(small, large, strict=True))
    return ResultRow(
        f"Recorder, {count:,} {what}, compared with a tenth as many",
        f"{cpu:.1f} times the CPU time ({large.cpu_s:.2f} s), "
        f"{memory:.1f} times the memory ({large.peak_bytes / MB:.0f} MB), "
        f"{size:.1f} times the capture ({large.capture_bytes / MB:.2f} MB)",
        f"at most {MAX_GROWTH} times each",
        max(cpu, memory, size) <= MAX_GROWTH,
    )


def orphans(case: str) -> Callable[[Path, int], Arguments]:
    return lambda scratch, count: ["--", build(scratch, "orphans"), str(count), case]


def waiting_threads(scratch: Path, count: int) -> Arguments:
    return ["--waits", "--", "sh", "-c", f'sleep 2 | "$0" {count} 4', build(scratch, "threads")]


def stack_samples(scratch: Path, count: int) -> Arguments:
    return [f"--stacks={count // 2}", "--", build(scratch, "nested_calls"), "2000000"]


def symbols(scratch: Path, count: int) -> Arguments:
    functions = (f".type f{n}, %function\nf{n}: nop\n.size f{n}, .-f{n}\n" for n in range(count))
    source = scratch / "functions.s"
    source.write_text("".join(functions) + '.section .note.GNU-stack, ""\n')
    return ["--stacks", "--", build(scratch, "nested_calls", str(source)), "500000"]


def npu_jobs(scratch: Path, count: int) -> Arguments:
    sysroot = scratch / "npu"
    if not sysroot.exists():
        npu.build(sysroot)
    load: Arguments = [sysroot / "load", "paced", sysroot / "dev/rknpu", str(count // 5000)]
    return ["--sysroot", sysroot, "--npu-jobs", "--", *load]


def dma_bufs(scratch: Path, count: int) -> Arguments:
    procfs = shutil.copytree(ROOT / "fixtures/fuzz/tasks/proc", scratch / f"proc-{count}")
    (procfs / "10/fd").mkdir()
    for fd in range(count):
        (procfs / f"10/fd/{fd}").symlink_to("/dmabuf:")
        (procfs / f"10/fdinfo/{fd}").write_text(f"ino:\t{fd}\nsize:\t4096\n")
    return ["--procfs", procfs, "--pid", "10", "--once"]


def interrupts(scratch: Path, count: int) -> Arguments:
    board = shutil.copytree(ROOT / "fixtures/boards/rk3588", scratch / f"board-{count}", True)
    with (board / "proc/interrupts").open("a") as table:
        table.writelines(f"{n}:{8 * f'{n:11}'} GICv3 {n} Level uart\n" for n in range(count))
    return ["--sysroot", board, "--interval=100ms", "--duration=2s"]


def rows(scratch: Path) -> Iterator[ResultRow]:
    for case, what in ORPHANS.items():
        cpu_s = record(scratch, orphans(case)(scratch, 2000)).cpu_s
        yield ResultRow(f"Recorder, 2,000 {what}", f"{cpu_s:.2f} s of CPU", "1 s", cpu_s <= 1)
        yield growth_row(scratch, 10_000, what, orphans(case))
    yield growth_row(scratch, 2000, "threads with `--waits`", waiting_threads)
    yield growth_row(scratch, 2000, "stack samples", stack_samples)
    yield growth_row(scratch, 1_000_000, "symbols in a sampled program", symbols)
    yield growth_row(scratch, 50_000, "NPU jobs", npu_jobs)
    yield growth_row(scratch, 4000, "dma-bufs", dma_bufs)
    yield growth_row(scratch, 8000, "lines of interrupts", interrupts)
