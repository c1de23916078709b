"""Measures how the recorder's cost grows with the orphans that it reaps. `scaling` runs this."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .measure import MAX_GROWTH, MB, RECORDER, TACHO, ResultRow
from .processes import build

CASES = {"zombies": "unreaped children at exit", "staggered": "orphans that exit one by one"}


class RecorderCost(NamedTuple):
    cpu_s: float
    peak_bytes: int
    capture_bytes: int


def record(workload: Path, count: int, case: str) -> RecorderCost:
    """Returns the recorder's own cost, without the workload's, for the cheapest of three runs."""
    capture, costs = workload.with_suffix(".tacho"), []
    for _ in range(3):
        subprocess.run(
            [RECORDER, "--force", "-o", capture, "--", workload, str(count), case],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        summary = subprocess.check_output([TACHO, "summary", capture, "--format", "json"])
        own = json.loads(summary)["recorder"]
        costs.append(RecorderCost(own["cpu_s"], own["peak_rss_bytes"], capture.stat().st_size))
    return min(costs)


def rows(scratch: Path) -> Iterator[ResultRow]:
    workload = build(scratch, "orphans")
    for case, what in CASES.items():
        cpu_s = record(workload, 2000, case).cpu_s
        yield ResultRow(f"Recorder, 2,000 {what}", f"{cpu_s:.2f} s of CPU", "1 s", cpu_s <= 1)
        small, large = (record(workload, count, case) for count in (1000, 10_000))
        cpu, memory, size = (many / few for few, many in zip(small, large, strict=True))
        yield ResultRow(
            f"Recorder, 10,000 {what}, compared with a tenth as many",
            f"{cpu:.1f} times the CPU time ({large.cpu_s:.2f} s), "
            f"{memory:.1f} times the memory ({large.peak_bytes / MB:.0f} MB), "
            f"{size:.1f} times the capture ({large.capture_bytes / MB:.2f} MB)",
            f"at most {MAX_GROWTH} times each",
            max(cpu, memory, size) <= MAX_GROWTH,
        )
