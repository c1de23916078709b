"""Measures `tacho batch` on 1,000 one-minute captures, and `tacho export` on 2.4 and 24 hours."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, CommandCost, ResultRow, measure_command, simulate, simulate_builds

CAPTURES = 1000


def run(scratch: Path) -> Iterator[ResultRow]:
    yield from batch(scratch)
    yield from export(scratch)


def batch(scratch: Path) -> Iterator[ResultRow]:
    captures, results = scratch / "captures", scratch / "results"
    simulate_builds(captures, CAPTURES)
    command: list[str | Path] = [TACHO, "batch", captures, "-o", results, "--jobs"]

    def run_from_scratch(jobs: int) -> CommandCost:
        shutil.rmtree(results, ignore_errors=True)
        measured = measure_command(*command, str(jobs), runs=1)
        if (rows := len(list(results.glob("runs/*.parquet")))) != CAPTURES:
            raise RuntimeError(f"batch wrote {rows} rows for {CAPTURES} captures")
        return measured

    # The runs alternate, so that other load on the machine affects both equally.
    pairs = [(run_from_scratch(1), run_from_scratch(2)) for _ in range(3)]
    one, two = (min(costs, key=lambda it: it.wall_s) for costs in zip(*pairs, strict=True))
    rerun = measure_command(*command, "2")
    yield ResultRow(
        f"`batch`, {CAPTURES:,} one-minute captures",
        f"{two.wall_s:.2f} s ({two.cpu_s:.2f} s of CPU), {two.peak_bytes / MB:.0f} MB",
        "under 10 s and 512 MB",
        two.wall_s < 10 and two.peak_bytes < 512 * MB,
    )
    yield ResultRow(
        "`batch`, two cores against one",
        f"{one.wall_s / two.wall_s:.2f} times as fast",
        "at least 1.7",
        one.wall_s >= 1.7 * two.wall_s,
    )
    yield ResultRow(
        "`batch`, an unchanged rerun",
        f"{rerun.wall_s:.2f} s, {rerun.wall_s / two.wall_s:.1%} of the first run",
        "under 10%",
        rerun.wall_s < two.wall_s / 10,
    )


def export(scratch: Path) -> Iterator[ResultRow]:
    costs, tables = [], scratch / "tables"
    for hours in [2.4, 24]:
        capture = simulate(scratch / f"{hours}.tacho", f"{round(hours * 60)}m")
        costs.append(measured := measure_command(TACHO, "export", capture, "-o", tables, runs=1))
        size = sum(table.stat().st_size for table in tables.iterdir())
        yield ResultRow(
            f"`export`, {hours} hours ({capture.stat().st_size / MB:.0f} MB)",
            f"{measured.wall_s:.1f} s ({measured.cpu_s:.1f} s of CPU), "
            f"{measured.peak_bytes / MB:.0f} MB; writes {size / MB:.0f} MB of Parquet",
            "under 512 MB",
            measured.peak_bytes < 512 * MB,
        )
    short, long = costs
    time, memory = long.wall_s / short.wall_s, long.peak_bytes / short.peak_bytes
    yield ResultRow(
        "`export`, ten times the input",
        f"{time:.1f} times the time, {memory:.2f} times the memory",
        "at most 12 and 1.5",
        time <= 12 and memory <= 1.5,
    )
