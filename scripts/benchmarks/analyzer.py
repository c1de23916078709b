"""Compares the wall times of `summary`, `report`, `export` and `batch` with the first release's."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from .baseline import baseline_programs, ratio_row
from .measure import TACHO, ResultRow, measure_command, simulate, simulate_builds

CAPTURES = 1000


def fastest_times(arguments: list[str | Path], output: Path, rounds: int) -> tuple[float, float]:
    """Returns the shortest wall time of today's `tacho`, and that of the baseline's."""

    def wall_s(tacho: Path) -> float:
        # Each run starts without results, which `batch` would otherwise reuse.
        shutil.rmtree(output, ignore_errors=True)
        return measure_command(tacho, *arguments, runs=1).wall_s

    # The runs alternate, so that other load on the machine affects both equally.
    baseline = baseline_programs() / "tacho"
    ours, theirs = zip(*((wall_s(TACHO), wall_s(baseline)) for _ in range(rounds)), strict=True)
    return min(ours), min(theirs)


def run(scratch: Path) -> Iterator[ResultRow]:
    day = simulate(scratch / "day.tacho", "24h")
    captures, output = scratch / "captures", scratch / "output"
    simulate_builds(captures, CAPTURES)
    cases: list[tuple[str, list[str | Path], int, float]] = [
        ("`summary`, 24 hours", ["summary", day], 5, 0.5),
        ("`report`, 24 hours", ["report", day, "-o", output / "day.html"], 5, 0.5),
        ("`export`, 24 hours", ["export", day, "-o", output], 2, 0.4),
        (f"`batch`, {CAPTURES:,} one-minute captures", ["batch", captures, "-o", output], 3, 0.7),
    ]
    for case, arguments, rounds, limit in cases:
        yield ratio_row(case, *fastest_times(arguments, output, rounds), "s", limit)
