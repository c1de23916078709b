"""Measures how much the recorder slows a target that is always busy.

A machine's speed drifts by more than the slowdown, so whole runs cannot be compared. However, the
recorder does all its work within 25 ms of a sample. This benchmark compares the target's throughput
in that half of each interval with its throughput in the surrounding half, so the drift cancels.
"""

import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import read_capture

from .measure import RECORDER, ResultRow
from .processes import build, running, send_and_read

TARGET_PCT = 0.5
SECONDS = 126
QUARTER_MS = 25
# Flushes come every 20 samples, so batches of 20 are comparable and nearly independent.
BATCH, BATCHES = 20, 60
STUDENTS_T = 2.001


@dataclass(frozen=True)
class ThroughputLog:
    start_ms: int
    units: list[int]

    def done(self, from_ms: int, to_ms: int) -> int:
        return sum(self.units[from_ms - self.start_ms : to_ms - self.start_ms])

    def slowdown_pct(self, samples_ms: list[int]) -> float:
        near = sum(self.done(ms - QUARTER_MS, ms + QUARTER_MS) for ms in samples_ms)
        whole = sum(self.done(ms - 2 * QUARTER_MS, ms + 2 * QUARTER_MS) for ms in samples_ms)
        undisturbed = 2 * (whole - near)
        return 100 * (1 - whole / undisturbed)


def sample_times_ms(capture: Path) -> list[int]:
    segments = read_capture.items(capture.read_bytes())
    groups = (group for segment in segments for group in segment["groups"])
    return [us // 1000 for group in groups if group["name"] == "tasks" for us in group["times_us"]]


def measure(scratch: Path, kind: str, target_core: int, recorder_core: int) -> tuple[float, float]:
    """Returns the slowdown in percent, and the half-width of its 95% confidence interval."""
    capture = scratch / "run.tacho"
    workload = build(scratch, "throughput")
    with running("taskset", "-c", target_core, workload, kind, SECONDS) as target:
        send_and_read(target)
        options = ["--pid", target.pid, "--force", "-o", capture]
        with running("taskset", "-c", recorder_core, RECORDER, *options) as recorder:
            start_ms, *units = send_and_read(target)
            recorder.wait()
    # The first two batches hold the recorder's start-up.
    work, samples_ms = ThroughputLog(start_ms, units), sample_times_ms(capture)[2 * BATCH :]
    batches = [work.slowdown_pct(samples_ms[BATCH * n :][:BATCH]) for n in range(BATCHES)]
    return statistics.mean(batches), STUDENTS_T * statistics.stdev(batches) / BATCHES**0.5


def run(scratch: Path) -> Iterator[ResultRow]:
    cores = sorted(os.sched_getaffinity(0))
    for place, recorder_core in [("another", cores[-1]), ("the same", cores[0])]:
        for kind in ("cpu", "mmap"):
            mean, margin = measure(scratch, kind, cores[0], recorder_core)
            is_conclusive = abs(mean - TARGET_PCT) > margin
            yield ResultRow(
                f"Slowdown of a target bound by {kind}, with the recorder on {place} core",
                f"{mean:.2f}% ± {margin:.2f}" + ("" if is_conclusive else ": too noisy to tell"),
                f"under {TARGET_PCT}%, with 95% confidence",
                mean < TARGET_PCT if is_conclusive else None,
            )
