"""The summary of a day, and how each command that reads a capture grows with its input."""

from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, Row, cost, simulate


def run(scratch: Path) -> Iterator[Row]:
    short, long = (simulate(scratch / f"{length}.tacho", length) for length in ("144m", "24h"))
    day = cost(TACHO, "summary", long)
    yield Row(
        f"`summary`, 24 hours at 10 Hz ({long.stat().st_size / MB:.0f} MB)",
        f"{day.wall_s:.1f} s, {day.peak_bytes / MB:.0f} MB",
        "3 s and 512 MB",
        day.wall_s <= 3 and day.peak_bytes <= 512 * MB,
    )
    # `trace` and `export` write far more than they read, and have rows of their own.
    for command, *options in [
        ["summary"],
        ["verify"],
        ["memory"],
        ["check", "--max", "cpu.mean_pct=800"],
        ["diff", "ITSELF"],
        ["report", "-o", str(scratch / "report.html")],
        ["plot", "-o", str(scratch / "plots")],
    ]:
        small, large = (
            cost(
                TACHO, command, it, *(it if word == "ITSELF" else word for word in options), runs=2
            )
            for it in (short, long)
        )
        ratio = large.wall_s / small.wall_s
        yield Row(
            f"`{command}`, 24 hours beside 2.4",
            f"{ratio:.1f} times the time ({large.wall_s:.1f} s); "
            f"{large.peak_bytes / MB:.0f} MB beside {small.peak_bytes / MB:.0f} MB",
            "at most 12 times the time",
            ratio <= 12,
        )
