"""Measures the CPU cost of the system and board sources, and of sysstat's collector."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import RECORDER, ResultRow, need_packages
from .processes import cpu_us, running

WARM_UP_S = 4
MEASURE_S = 20
# These are about as many files as an RK3588 has sensors. A real sensor adds its driver's own work.
FAKE_SENSORS = [f"--sensor=s{index}=/sys/class/net/lo/mtu" for index in range(32)]


def costs_us_per_s(commands: list[list[str]], seconds: int = MEASURE_S) -> list[float]:
    """Runs the commands concurrently but staggered, so that none warms another's caches."""
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(stack.enter_context(running(*command, output=Path(os.devnull))))
            time.sleep(1 / len(commands))
        time.sleep(WARM_UP_S)
        before = [cpu_us(process) for process in processes]
        time.sleep(seconds)
        pairs = zip(processes, before, strict=True)
        return [(cpu_us(process) - start) / seconds for process, start in pairs]


def run(scratch: Path) -> Iterator[ResultRow]:
    need_packages("sysstat")
    # Without flushes, the only costs are the sources and their wake-ups.
    recorder = [str(RECORDER), "-o", "-", "--flush", "1h"]
    no_files = ["--procfs", str(scratch), "--sysroot", str(scratch)]
    sadc = ["/usr/lib/sysstat/sadc", "-S", "DISK", "1", "-"]
    system, board, idle, sysstat = costs_us_per_s(
        [recorder, recorder + FAKE_SENSORS, recorder + no_files, sadc]
    )
    yield ResultRow("System alone, once a second", f"{system:.0f} µs/s")
    yield ResultRow("The same with no file to read", f"{idle:.0f} µs/s")
    yield ResultRow("System and 32 sysfs files", f"{board:.0f} µs/s")
    yield ResultRow(
        "`sadc -S DISK 1`", f"{sysstat:.0f} µs/s, {sysstat / system:.1f} times the system alone"
    )
