"""Memory and descriptors over a million samples, with tasks coming and going.

At the shortest interval, that takes 17 minutes.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, RECORDER, Row
from .processes import Process, build, memory_bytes, running, samples

SAMPLES = 1_000_000
SAMPLES_PER_S = 1000
# Two segments, in which every buffer reaches its size.
SETTLE_S = 120


def watch(recorder: Process, seconds: float) -> tuple[int, int]:
    """The most memory and descriptors that it holds in that time."""
    readings = []
    for _ in range(max(1, round(seconds))):
        time.sleep(1)
        descriptors = len(os.listdir(f"/proc/{recorder.pid}/fd"))
        readings.append((memory_bytes(recorder, "VmRSS"), descriptors))
    return max(rss for rss, _ in readings), max(descriptors for _, descriptors in readings)


def run(scratch: Path) -> Iterator[Row]:
    capture = scratch / "run.tacho"
    with (
        running(build(scratch, "churn")) as target,
        running(RECORDER, "-o", capture, "-i", "1ms", "--pid", target.pid) as recorder,
    ):
        early_rss, early_descriptors = watch(recorder, SETTLE_S)
        rss, descriptors = watch(recorder, SAMPLES / SAMPLES_PER_S - SETTLE_S)
        while (short := SAMPLES - samples(capture)[0]) > 0:
            later = watch(recorder, 2 * short / SAMPLES_PER_S + 5)
            rss, descriptors = max(rss, later[0]), max(descriptors, later[1])
    case = f"{samples(capture)[0]:,} samples of tasks that come and go"
    measured = f"{early_rss / MB:.2f} MB in the first 2 minutes, at most {rss / MB:.2f} MB after"
    yield Row(f"{case}, RSS", measured, "within 5%", rss <= early_rss * 1.05)
    # A sample has a file or two open for a moment, and a look may or may not catch that.
    measured = f"{early_descriptors} in the first 2 minutes, at most {descriptors} after"
    yield Row(f"{case}, descriptors", measured, "within 4", descriptors <= early_descriptors + 4)
