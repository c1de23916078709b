"""What reading `smaps` costs the recorder, for targets whose memory does and does not change."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import RECORDER, TACHO, Row

SECONDS = 60
# One thousandth of the time, and what `docs/reference/memory.md` lets a recording borrow for a peak.
SHARE = 0.001
CREDIT_S = 0.022
CREDIT_READINGS = 4

# Holds so many MiB, and takes and drops so many more a few times a second, until stdin is closed.
TARGET = """
import select, sys
held = b"x" * (int(sys.argv[1]) << 20)
print(flush=True)
while not select.select([sys.stdin], [], [], 0.35)[0]:
    more = b"x" * (int(sys.argv[2]) << 20)
    select.select([sys.stdin], [], [], 0.35)
    del more
"""
CASES = [("1 GiB that does not change", 1024, 0), ("1 GiB, and 64 MiB come and go", 1024, 64)]
CASES += [("50 MiB, and 200 MiB come and go", 50, 200)]


def record(capture: Path, held_mib: int, moving_mib: int) -> list[subprocess.Popen[bytes]]:
    """Starts a target and its recorder."""
    command = [sys.executable, "-c", TARGET, str(held_mib), str(moving_mib)]
    target = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if target.stdout:
        target.stdout.readline()
    options = ["--pid", str(target.pid), "-d", str(SECONDS), "-o", str(capture)]
    return [subprocess.Popen([RECORDER, *options], stderr=subprocess.DEVNULL), target]


def run(scratch: Path) -> Iterator[Row]:
    captures = [scratch / f"{index}.tacho" for index in range(len(CASES))]
    started = [record(capture, *case[1:]) for capture, case in zip(captures, CASES, strict=True)]
    for process in (process for pair in started for process in pair):
        process.communicate()
    for capture, (case, _, moving_mib) in zip(captures, CASES, strict=True):
        memory = json.loads(subprocess.check_output([TACHO, "memory", capture, "--format", "json"]))
        readings, cpu_s = memory["run"]["readings"], memory["run"]["readings_cpu_s"]
        limit_s = SHARE * SECONDS + CREDIT_S + CREDIT_READINGS * cpu_s / readings
        yield Row(
            f"`smaps` for {SECONDS} s, {case}",
            f"{readings} readings, {cpu_s * 1e3:.0f} ms: {cpu_s / SECONDS:.3%} of a core",
            f"0.1% and a peak's credit: {limit_s * 1e3:.0f} ms" if moving_mib else "one reading",
            cpu_s <= limit_s if moving_mib else readings == 1,
        )
