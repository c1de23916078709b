"""Measures `tacho report`, `plot` and `trace` on long simulated captures."""

from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, ResultRow, measure_command, need_packages, simulate


def run(scratch: Path) -> Iterator[ResultRow]:
    need_packages("gnuplot-nox", "fonts-dejavu-core")
    day = simulate(scratch / "day.tacho", "24h", "--scenario", "throttling")

    page = scratch / "report.html"
    report = measure_command(TACHO, "report", day, "-o", page, runs=1)
    size = page.stat().st_size
    yield ResultRow(
        "`report`, 24 hours at 10 Hz",
        f"a page of {size / MB:.1f} MB; {report.wall_s:.1f} s, {report.peak_bytes / MB:.0f} MB",
        "a page under 5 MB",
        size < 5 * MB,
    )

    plot = measure_command(TACHO, "plot", day, "-o", scratch / "plots", runs=1)
    yield ResultRow(
        "`plot`, 24 hours at 10 Hz", f"{plot.wall_s:.1f} s, {plot.peak_bytes / MB:.0f} MB"
    )

    short, long = (
        measure_command(TACHO, "trace", simulate(scratch / f"{length}.tacho", length), "-o", "-")
        for length in ("18m", "180m")
    )
    ratio = long.cpu_s / short.cpu_s
    yield ResultRow(
        "`trace`, 3 hours compared with 18 minutes",
        f"{ratio:.1f} times the CPU ({long.cpu_s:.1f} s); "
        f"{long.peak_bytes / MB:.0f} MB compared with {short.peak_bytes / MB:.0f} MB",
        "at most 12 times the CPU",
        ratio <= 12,
    )
