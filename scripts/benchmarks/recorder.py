"""Compares the cost of a sample with pidstat, atop, psrecord and a loop that only wakes up.

All monitors watch one target concurrently, staggered, at 10 Hz. Start-up is not measured. pidstat
and atop accept no interval below a second, so each is sent the signal that makes it take a sample.
"""

import contextlib
import os
import platform
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .measure import MB, RECORDER, ROOT, ResultRow, need_packages
from .processes import Process, build, cpu_us, memory_bytes, running, sample_counts, send_and_read

HZ = 10
WARM_UP_S = 3


@dataclass(frozen=True)
class Monitor:
    name: str
    command: list[object]
    output: Path
    # Given the number of samples requested, this returns the fraction that the monitor took.
    fraction_taken: Callable[[int], float] = lambda requested: 1
    sample_signal: signal.Signals | None = None
    stdout: bool = False


@dataclass(frozen=True)
class SampleCost:
    cpu_us: float
    stored_bytes: float
    peak_bytes: int


def recorder(scratch: Path, *options: object, program: Path = RECORDER) -> Monitor:
    capture = scratch / f"{program.name}.tacho"

    def fraction_taken(_requested: int) -> float:
        taken, missed = sample_counts(capture)
        return taken / (taken + missed)

    return Monitor(
        "tacho-record", [program, "--force", "-o", capture, *options], capture, fraction_taken
    )


def pidstat(scratch: Path, pid: int) -> Monitor:
    log = scratch / "pidstat.log"
    command: list[object] = ["pidstat", "-t", "-u", "-r", "-w", "-p", pid, 3600]
    return Monitor(
        "`pidstat -t -u -r -w`",
        command,
        log,
        fraction_taken=lambda requested: min(1, log.read_text().count("%usr") / requested),
        sample_signal=signal.SIGALRM,
        stdout=True,
    )


def atop(scratch: Path) -> Monitor:
    log = scratch / "atop.raw"
    log.unlink(missing_ok=True)

    def fraction_taken(requested: int) -> float:
        return min(
            1, subprocess.check_output(["atop", "-r", log, "-PCPL"]).count(b"SEP") / requested
        )

    # Without ATOPACCT, atop would turn on process accounting for the whole machine.
    command: list[object] = ["env", "ATOPACCT=", "atop", "-w", log, 3600]
    return Monitor("`atop -w`", command, log, fraction_taken, signal.SIGUSR1)


def psrecord(scratch: Path, pid: int) -> Monitor:
    script = "source scripts/setup.sh && need_python psrecord psrecord==1.4 && command -v psrecord"
    program = subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).strip()
    log = scratch / "psrecord.log"
    command: list[object] = [program, pid, "--interval", 1 / HZ, "--include-children", "--log", log]
    return Monitor(
        "psrecord", command, log, lambda requested: log.read_text().count("\n") / requested
    )


def baseline_loops(scratch: Path, pid: int) -> list[Monitor]:
    """One loop only wakes up. The other also makes the reads that a sample of tasks needs."""
    process = Path(f"/proc/{pid}")
    active = [it for it in (process / "task").iterdir() if (it / "comm").read_text() == "active\n"]
    files = [Path("/proc/loadavg"), process / "io", process / "stat"]
    files += [thread / name for thread in active for name in ("schedstat", "stat")]
    program, log = build(scratch, "wakeup_loop"), scratch / "loop.log"
    return [
        Monitor("A loop that only wakes up", [program], log, stdout=True),
        Monitor(
            "One that also reads, but parses nothing", [program, pid, *files], log, stdout=True
        ),
    ]


def compare(monitors: list[Monitor], seconds: int) -> list[SampleCost]:
    def drive_for(ticks: int) -> None:
        start = time.monotonic()
        for tick in range(ticks):
            for turn, (monitor, process) in enumerate(pairs):
                if monitor.sample_signal:
                    time.sleep(max(0, start + (tick + turn / len(pairs)) / HZ - time.monotonic()))
                    process.send_signal(monitor.sample_signal)
        time.sleep(max(0, start + ticks / HZ - time.monotonic()))

    pairs: list[tuple[Monitor, Process]] = []
    with contextlib.ExitStack() as stack:
        for monitor in monitors:
            started = running(*monitor.command, output=monitor.output if monitor.stdout else None)
            pairs.append((monitor, stack.enter_context(started)))
            time.sleep(1 / HZ / len(monitors))
        # A signal would kill a peer that has yet to set its handler.
        time.sleep(1)
        drive_for(WARM_UP_S * HZ)
        before = [cpu_us(process) for _, process in pairs]
        drive_for(seconds * HZ)
        spent = [cpu_us(process) - start for (_, process), start in zip(pairs, before, strict=True)]
        peaks = [memory_bytes(process, "VmHWM") for _, process in pairs]
    results = []
    for monitor, spent_us, peak in zip(monitors, spent, peaks, strict=True):
        requested = (WARM_UP_S + seconds + (0 if monitor.sample_signal else 1)) * HZ
        fraction_taken = monitor.fraction_taken(requested)
        stored = monitor.output.stat().st_size / (requested * fraction_taken)
        results.append(SampleCost(spent_us / (seconds * HZ * fraction_taken), stored, peak))
    return results


def comparison_row(
    case: str, ours: SampleCost, peer: Monitor, theirs: SampleCost, min_ratio: int = 0
) -> ResultRow:
    ratio = theirs.cpu_us / ours.cpu_us
    measured = f"{ours.cpu_us:.0f} µs a sample; {theirs.cpu_us:.0f} µs, {ratio:.1f} times as much"
    if not min_ratio:
        return ResultRow(f"{case}, compared with {peer.name}", measured)
    return ResultRow(
        f"{case}, compared with {peer.name}", measured, f"{min_ratio} times", ratio >= min_ratio
    )


@contextlib.contextmanager
def threads(scratch: Path, total: int, active: int) -> Iterator[int]:
    with running(build(scratch, "threads"), total, active) as workload:
        send_and_read(workload)
        yield workload.pid


def main_case(scratch: Path) -> Iterator[ResultRow]:
    case = "64 threads, 4 active"
    with threads(scratch, 64, 4) as pid:
        peers, loops = [pidstat(scratch, pid), psrecord(scratch, pid)], baseline_loops(scratch, pid)
        # This lasts a whole segment, so that the size includes the segment's declarations.
        ours, *theirs = compare([recorder(scratch, "--pid", pid), *peers, *loops], 55)
    yield comparison_row(case, ours, peers[0], theirs[0], 20)
    yield comparison_row(case, ours, peers[1], theirs[1])
    for loop, result in zip(loops, theirs[len(peers) :], strict=True):
        ratio = theirs[0].cpu_us / result.cpu_us
        yield ResultRow(
            loop.name, f"{result.cpu_us:.0f} µs a sample; pidstat takes {ratio:.1f} times that"
        )
    size = f"{ours.stored_bytes:.1f} bytes a sample"
    yield ResultRow(f"{case}, capture", size, "60 bytes", ours.stored_bytes <= 60)
    peak = f"{ours.peak_bytes / MB:.2f} MB"
    # The native build's RSS includes shared libraries. Only the static binary's has a target.
    yield ResultRow(f"{case}, peak RSS", peak)


def other_cases(scratch: Path) -> Iterator[ResultRow]:
    for total, active, min_ratio in [(1000, 4, 60), (64, 64, 3)]:
        with threads(scratch, total, active) as pid:
            peer = pidstat(scratch, pid)
            ours, theirs = compare([recorder(scratch, "--pid", pid), peer], 20)
        yield comparison_row(f"{total:,} threads, {active} active", ours, peer, theirs, min_ratio)
    with threads(scratch, 64, 4):
        peer = atop(scratch)
        ours, theirs = compare([recorder(scratch, "--all"), peer], 20)
    case = f"`--all`, {sum(entry.isdigit() for entry in os.listdir('/proc'))} processes"
    yield comparison_row(case, ours, peer, theirs, 10)
    yield ResultRow(
        f"{case}, stored", f"{ours.stored_bytes:.0f} bytes; atop {theirs.stored_bytes:.0f}"
    )


def static_build(scratch: Path) -> Iterator[ResultRow]:
    arch = platform.machine()
    subprocess.run([ROOT / "scripts/cross-build", arch], stdout=sys.stderr, check=True)
    with threads(scratch, 64, 4) as pid:
        static = recorder(scratch, "--pid", pid, program=ROOT / f"dist/tacho-record-{arch}")
        peer = pidstat(scratch, pid)
        ours, native, theirs = compare([static, recorder(scratch, "--pid", pid), peer], 30)
    case = "Static binary, 64 threads, 4 active"
    yield comparison_row(case, ours, peer, theirs, 20)
    ratio = ours.cpu_us / native.cpu_us
    yield ResultRow(
        f"{case}, CPU", f"{ratio:.2f} of the native build's", "within 5%", ratio <= 1.05
    )
    peak = f"{ours.peak_bytes / MB:.2f} MB"
    yield ResultRow(f"{case}, peak RSS", peak, "2 MB", ours.peak_bytes <= 2 * MB)


def allocations(scratch: Path) -> Iterator[ResultRow]:
    count = scratch / "allocations"
    count.write_bytes(bytes(16))
    library = build(scratch, "count_allocations", "-shared", "-fPIC")
    env = {"LD_PRELOAD": str(library), "ALLOCATIONS": str(count)}
    with (
        threads(scratch, 64, 4) as pid,
        running(*recorder(scratch, "--pid", pid).command, env=env),
    ):
        # Buffers reach their final size within the first few flushes.
        time.sleep(7)
        before = struct.unpack("2q", count.read_bytes())
        time.sleep(10)
        after = struct.unpack("2q", count.read_bytes())
    assert any(before), "the library counted nothing"
    sampling, others = (later - earlier for earlier, later in zip(before, after, strict=True))
    yield ResultRow(
        "Allocations in 100 steady samples and 5 flushes", str(sampling), "0", sampling == 0
    )
    yield ResultRow("Allocations by the other threads meanwhile", str(others))


def run(scratch: Path) -> Iterator[ResultRow]:
    need_packages("sysstat", "atop", "libc6-dev")
    yield from main_case(scratch)
    yield from other_cases(scratch)
    yield from allocations(scratch)
    yield from static_build(scratch)
