"""Measures what `--npu-jobs` costs the program, the recorder and the analyzer. The NPU is simulated."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .measure import MB, RECORDER, ROOT, TACHO, ResultRow, measure_command, scaling_row, simulate
from .processes import cpu_us, running

WARM_UP_S, MEASURED_S = 2, 30
MAX_RECORDER_BYTES = 1_250_000


def build(sysroot: Path) -> None:
    sources = ROOT / "fixtures/npu"
    subprocess.run([sources / "build", sysroot], check=True)
    link = [f"-L{sysroot}", f"-Wl,-rpath,{sysroot}", "-lnpu_driver", "-pthread"]
    subprocess.run(["cc", "-O2", "-o", sysroot / "load", sources / "load.c", *link], check=True)


def recorded(sysroot: Path, *command: str | Path) -> list[str | Path]:
    options: list[str | Path] = ["--sysroot", sysroot, "--force", "-o", sysroot / "run.tacho"]
    return [RECORDER, *options, "--npu-jobs", "--", *command]


def npu_jobs(capture: Path) -> Any:
    return json.loads(subprocess.check_output([TACHO, "summary", capture, "--format", "json"]))[
        "npu_jobs"
    ]


def overhead(sysroot: Path) -> Iterator[ResultRow]:
    command: list[str | Path] = [sysroot / "load", "overhead", sysroot / "dev/rknpu"]
    alone, preloaded = (
        [float(word) for word in subprocess.check_output(it, stderr=subprocess.DEVNULL).split()]
        for it in (command, recorded(sysroot, *command))
    )
    job_ns, other_ns = preloaded[0] - alone[0], preloaded[1] - alone[1]
    is_whole = npu_jobs(sysroot / "run.tacho")["count"] == preloaded[2]
    yield ResultRow(
        "Time added to an NPU job", f"{job_ns:.0f} ns", "under 2 µs", job_ns < 2000 and is_whole
    )
    yield ResultRow(
        "Time added to any other `ioctl`", f"{other_ns:.0f} ns", "under 50 ns", other_ns < 50
    )


def record_load(sysroot: Path, *command: str | Path) -> tuple[float, Any]:
    """Returns the recorder's share of a core, and the driver's own figures."""
    env = {**os.environ, "SIMULATED_NPU": str(sysroot / "dev/rknpu")}
    with running(*recorded(sysroot, *command), env=env) as recorder:
        time.sleep(WARM_UP_S)
        before_us = cpu_us(recorder)
        time.sleep(MEASURED_S)
        share = (cpu_us(recorder) - before_us) / 1e6 / MEASURED_S
        return share, json.loads(recorder.communicate()[0])


def many_jobs(sysroot: Path) -> Iterator[ResultRow]:
    capture, seconds = sysroot / "run.tacho", MEASURED_S + 2 * WARM_UP_S
    share, driver = record_load(
        sysroot, sysroot / "load", "paced", sysroot / "dev/rknpu", str(seconds)
    )
    jobs, size = npu_jobs(capture), capture.stat().st_size / driver["jobs"]
    case = f"{jobs['per_s']:,.0f} jobs a second"
    yield ResultRow(
        f"{case}: CPU of the whole recorder", f"{share:.2%} of a core", "under 0.5%", share < 0.005
    )
    yield ResultRow(
        f"{case}: bytes of the whole file for each job", f"{size:.1f}", "at most 12", size <= 12
    )
    yield ResultRow(
        f"{case}: jobs recorded",
        f"{jobs['count']:,} of {driver['jobs']:,}",
        "all",
        (jobs["count"], jobs["lost"]) == (driver["jobs"], 0),
    )


def whole_frames(sysroot: Path) -> ResultRow:
    frames = (MEASURED_S + 2 * WARM_UP_S) * 100
    settings = ["threads=3", "mask=each", "cpu_ms=1", "npu_ms=9", f"frames={frames}"]
    share, driver = record_load(sysroot, sysroot / "npu_pipeline", *settings)
    capture = sysroot / "run.tacho"
    return ResultRow(
        f"{npu_jobs(capture)['per_s']:.0f} frames a second, each with a job, two cache flushes "
        "and three `rknn_*` calls",
        f"{share:.2%} of a core, {capture.stat().st_size / driver['jobs']:.0f} bytes a frame",
    )


def a_day(scratch: Path) -> Iterator[ResultRow]:
    short, long = (simulate(scratch / f"{it}.tacho", it, "--npu-jobs") for it in ("144m", "24h"))
    tenth, day = (measure_command(TACHO, "summary", it, runs=2) for it in (short, long))
    case = f"`summary`, 24 hours at {npu_jobs(long)['per_s']:.0f} jobs a second"
    yield ResultRow(
        f"{case} ({long.stat().st_size / MB:.0f} MB)",
        f"{day.wall_s:.1f} s, {day.peak_bytes / MB:.0f} MB",
        "512 MB",
        day.peak_bytes <= 512 * MB,
    )
    yield scaling_row(case, tenth, day)


def static_sizes() -> ResultRow:
    architectures = ["aarch64", "armv7", "x86_64"]
    subprocess.run([ROOT / "scripts/cross-build", *architectures], stdout=2, check=True)
    sizes = {it: (ROOT / f"dist/tacho-record-{it}").stat().st_size for it in architectures}
    measured = ", ".join(f"{arch} {size / MB:.2f} MB" for arch, size in sizes.items())
    is_met = max(sizes.values()) <= MAX_RECORDER_BYTES
    return ResultRow("Static `tacho-record`", measured, "at most 1.25 MB", is_met)


def run(scratch: Path) -> Iterator[ResultRow]:
    build(scratch)
    yield from overhead(scratch)
    yield from many_jobs(scratch)
    yield whole_frames(scratch)
    yield from a_day(scratch)
    yield static_sizes()
