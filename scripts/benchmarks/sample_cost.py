"""Compares the cost of a sample with the first release's, with both recorders running at once."""

from collections.abc import Iterator
from pathlib import Path

from .baseline import baseline_programs, ratio_row
from .board import costs_us_per_s
from .measure import RECORDER, ResultRow
from .recorder import SampleCost, compare, recorder, threads

# This covers a whole segment, and two refreshes of idle tasks.
SECONDS = 60


def run(scratch: Path) -> Iterator[ResultRow]:
    programs = [RECORDER, baseline_programs() / "tacho-record"]
    folders = [scratch / "ours", scratch / "theirs"]

    def costs(*options: object) -> list[SampleCost]:
        pairs = zip(folders, programs, strict=True)
        return compare([recorder(it, *options, program=program) for it, program in pairs], SECONDS)

    for total, active, limit in [(64, 4, 0.8), (1000, 4, 0.85), (64, 64, 0.85)]:
        with threads(scratch, total, active) as pid:
            ours, theirs = costs("--pid", pid)
        case = f"{total:,} threads, {active} active"
        yield ratio_row(f"{case}, a sample", ours.cpu_us, theirs.cpu_us, "µs", limit)
        if (total, active) == (64, 4):
            yield ratio_row(f"{case}, stored", ours.stored_bytes, theirs.stored_bytes, "B", 1.25)
    with threads(scratch, 64, 4):
        ours, theirs = costs("--all")
    yield ratio_row("`--all`, a sample", ours.cpu_us, theirs.cpu_us, "µs", 0.85)

    pairs = zip(folders, programs, strict=True)
    commands = [[str(program), "-o", str(it / "system.tacho")] for it, program in pairs]
    ours_us, theirs_us = costs_us_per_s(commands, SECONDS)
    yield ratio_row("The system and board alone, a sample", ours_us, theirs_us, "µs", 0.85)
