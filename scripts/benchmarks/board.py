"""What the system's and the board's sources cost, beside sysstat's collector."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import RECORDER, Row, need_packages
from .processes import cpu_us, running

SETTLE_S = 4
MEASURE_S = 20
# About as many files as an RK3588 has sensors. A real sensor adds its driver's own work.
STAND_INS = [f"--sensor=s{index}=/sys/class/net/lo/mtu" for index in range(32)]


def costs_us_per_s(commands: list[list[str]]) -> list[float]:
    """Runs the commands side by side, but out of step, so that none warms another's caches."""
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(stack.enter_context(running(*command, output=Path(os.devnull))))
            time.sleep(1 / len(commands))
        time.sleep(SETTLE_S)
        before = [cpu_us(process) for process in processes]
        time.sleep(MEASURE_S)
        pairs = zip(processes, before, strict=True)
        return [(cpu_us(process) - start) / MEASURE_S for process, start in pairs]


def run(scratch: Path) -> Iterator[Row]:
    need_packages("sysstat")
    # Without flushes, what is left is the sources and the wake-ups that they need.
    recorder = [str(RECORDER), "-o", "-", "--flush", "1h"]
    nothing = ["--procfs", str(scratch), "--sysroot", str(scratch)]
    sadc = ["/usr/lib/sysstat/sadc", "-S", "DISK", "1", "-"]
    system, board, idle, other = costs_us_per_s(
        [recorder, recorder + STAND_INS, recorder + nothing, sadc]
    )
    yield Row("System alone, once a second", f"{system:.0f} µs/s")
    yield Row("The same with no file to read", f"{idle:.0f} µs/s")
    yield Row("System and 32 sysfs files", f"{board:.0f} µs/s")
    yield Row("`sadc -S DISK 1`", f"{other:.0f} µs/s, {other / system:.1f} times the system alone")
