"""Measures memory and descriptors over a million samples, while tasks start and exit.

At the shortest interval, this takes 17 minutes.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, RECORDER, ResultRow
from .processes import Process, build, memory_bytes, running, sample_counts

SAMPLES = 1_000_000
SAMPLES_PER_S = 1000
# The warm-up lasts two segments, in which every buffer reaches its final size.
WARM_UP_S = 120


def peak_usage(recorder: Process, seconds: float) -> tuple[int, int]:
    """Returns the recorder's peak RSS and peak number of descriptors over that time."""
    readings = []
    for _ in range(max(1, round(seconds))):
        time.sleep(1)
        descriptors = len(os.listdir(f"/proc/{recorder.pid}/fd"))
        readings.append((memory_bytes(recorder, "VmRSS"), descriptors))
    return max(rss for rss, _ in readings), max(descriptors for _, descriptors in readings)


def run(scratch: Path) -> Iterator[ResultRow]:
    capture = scratch / "run.tacho"
    with (
        running(build(scratch, "churn")) as target,
        running(RECORDER, "-o", capture, "-i", "1ms", "--pid", target.pid) as recorder,
    ):
        early_rss, early_descriptors = peak_usage(recorder, WARM_UP_S)
        rss, descriptors = peak_usage(recorder, SAMPLES / SAMPLES_PER_S - WARM_UP_S)
        while (remaining := SAMPLES - sample_counts(capture)[0]) > 0:
            later = peak_usage(recorder, 2 * remaining / SAMPLES_PER_S + 5)
            rss, descriptors = max(rss, later[0]), max(descriptors, later[1])
    case = f"{sample_counts(capture)[0]:,} samples of short-lived tasks"
    measured = f"{early_rss / MB:.2f} MB in the first 2 minutes, at most {rss / MB:.2f} MB after"
    yield ResultRow(f"{case}, RSS", measured, "within 5%", rss <= early_rss * 1.05)
    # A sample briefly opens a file or two, which a measurement may or may not see.
    measured = f"{early_descriptors} in the first 2 minutes, at most {descriptors} after"
    yield ResultRow(
        f"{case}, descriptors", measured, "within 4", descriptors <= early_descriptors + 4
    )
