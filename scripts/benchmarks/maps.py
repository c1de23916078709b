"""Measures the recorder's cost of reading `smaps`, for targets with steady and changing memory."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import RECORDER, TACHO, ResultRow

SECONDS = 60
# The budget is a thousandth of the elapsed time, plus the allowance for a peak that
# docs/reference/memory.md describes.
BUDGET_FRACTION = 0.001
PEAK_ALLOWANCE_S = 0.022
PEAK_ALLOWANCE_READINGS = 4

# The target holds argv[1] MiB, and repeatedly allocates and frees argv[2] MiB until stdin closes.
TARGET = """
import select, sys
held = b"x" * (int(sys.argv[1]) << 20)
print(flush=True)
while not select.select([sys.stdin], [], [], 0.35)[0]:
    more = b"x" * (int(sys.argv[2]) << 20)
    select.select([sys.stdin], [], [], 0.35)
    del more
"""
CASES = [
    ("1 GiB that does not change", 1024, 0),
    ("1 GiB, and 64 MiB allocated and freed", 1024, 64),
]
CASES += [("50 MiB, and 200 MiB allocated and freed", 50, 200)]


def record(capture: Path, held_mib: int, transient_mib: int) -> list[subprocess.Popen[bytes]]:
    """Starts a target and its recorder."""
    command = [sys.executable, "-c", TARGET, str(held_mib), str(transient_mib)]
    target = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if target.stdout:
        target.stdout.readline()
    options = ["--pid", str(target.pid), "-d", str(SECONDS), "-o", str(capture)]
    return [subprocess.Popen([RECORDER, *options], stderr=subprocess.DEVNULL), target]


def run(scratch: Path) -> Iterator[ResultRow]:
    captures = [scratch / f"{index}.tacho" for index in range(len(CASES))]
    started = [record(capture, *case[1:]) for capture, case in zip(captures, CASES, strict=True)]
    for process in (process for pair in started for process in pair):
        process.communicate()
    for capture, (case, _, transient_mib) in zip(captures, CASES, strict=True):
        memory = json.loads(subprocess.check_output([TACHO, "memory", capture, "--format", "json"]))
        readings, cpu_s = memory["run"]["readings"], memory["run"]["readings_cpu_s"]
        limit_s = (
            BUDGET_FRACTION * SECONDS
            + PEAK_ALLOWANCE_S
            + PEAK_ALLOWANCE_READINGS * cpu_s / readings
        )
        yield ResultRow(
            f"`smaps` for {SECONDS} s, {case}",
            f"{readings} readings, {cpu_s * 1e3:.0f} ms: {cpu_s / SECONDS:.3%} of a core",
            f"0.1% and the peak allowance: {limit_s * 1e3:.0f} ms"
            if transient_mib
            else "one reading",
            cpu_s <= limit_s if transient_mib else readings == 1,
        )
