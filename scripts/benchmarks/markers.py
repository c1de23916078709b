"""Measures the cost of markers to the recorder, to their writer and to `tacho summary`."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .measure import MB, RECORDER, TACHO, ResultRow, measure_command
from .processes import build

SECONDS = 10
RATE = 10_000


def record(capture: Path, *command: str | Path) -> tuple[Any, list[int]]:
    """Returns the summary, and the numbers that the command printed."""
    printed = subprocess.check_output([RECORDER, "-o", capture, "--force", "--", *command])
    summary = json.loads(subprocess.check_output([TACHO, "summary", capture, "--format", "json"]))
    return summary, [int(number) for number in printed.split()]


def core_fraction(summary: Any) -> float:
    return float(summary["recorder"]["cpu_s"] / summary["capture"]["duration_s"])


def lost_markers(summary: Any, runs: int) -> int:
    phase = summary["phases"]["decode"]
    kept = phase["count"] - phase["left_open"], phase["counts"]["tokens"]["total"]
    return int(2 * (runs - kept[0]) + runs - kept[1])


def run(scratch: Path) -> Iterator[ResultRow]:
    writer, capture = build(scratch, "markers"), scratch / "run.tacho"
    workload: list[str | Path] = [writer, str(RATE), str(SECONDS)]

    idle, _ = record(capture, "sleep", str(SECONDS))
    yield ResultRow("Recorder, no markers", f"{core_fraction(idle):.2%} of a core")
    rare, _ = record(capture, writer, "18", str(SECONDS))
    yield ResultRow(
        "Recorder, 18 markers a second, each waking it", f"{core_fraction(rare):.2%} of a core"
    )

    busy, (runs, recorded_ns) = record(capture, *workload)
    yield ResultRow(
        f"Recorder, {RATE:,} markers a second",
        f"{core_fraction(busy):.2%} of a core, {lost_markers(busy, runs)} lost; "
        f"{busy['recorder']['peak_rss_bytes'] / MB:.1f} MB; "
        f"{capture.stat().st_size / (3 * runs):.1f} bytes each",
        "under 1%, none lost",
        core_fraction(busy) < 0.01 and lost_markers(busy, runs) == 0,
    )
    unread = {**os.environ, "TACHO_MARKS": str(scratch / "unread")}
    unrecorded_ns = int(subprocess.check_output(workload, env=unread).split()[1])
    yield ResultRow(
        "Writing a marker", f"{recorded_ns / 1e3:.1f} µs; unrecorded {unrecorded_ns / 1e3:.1f} µs"
    )

    costs = []
    for markers in (300_000, 3_000_000):
        flood, (runs, _) = record(capture, writer, str(markers), "1")
        costs.append(measure_command(TACHO, "summary", capture))
        yield ResultRow(
            f"`summary` of {markers:,} markers, written as fast as they can be",
            f"{costs[-1].wall_s:.2f} s, {costs[-1].peak_bytes / MB:.0f} MB, "
            f"{lost_markers(flood, runs)} lost",
            "none lost",
            lost_markers(flood, runs) == 0,
        )
    growth = costs[1].wall_s / costs[0].wall_s
    yield ResultRow(
        "Ten times the markers", f"{growth:.1f} times as long", "at most 12", growth <= 12
    )
