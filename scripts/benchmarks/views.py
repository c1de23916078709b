"""`tacho report`, `plot` and `trace` on long simulated captures."""

from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, Row, cost, need_packages, simulate


def run(scratch: Path) -> Iterator[Row]:
    need_packages("gnuplot-nox", "fonts-dejavu-core")
    day = simulate(scratch / "day.tacho", "24h", "--scenario", "throttling")

    page = scratch / "report.html"
    report = cost(TACHO, "report", day, "-o", page, runs=1)
    size = page.stat().st_size
    yield Row(
        "`report`, 24 hours at 10 Hz",
        f"a page of {size / MB:.1f} MB; {report.wall_s:.1f} s, {report.peak_bytes / MB:.0f} MB",
        "a page under 5 MB",
        size < 5 * MB,
    )

    plot = cost(TACHO, "plot", day, "-o", scratch / "plots", runs=1)
    yield Row("`plot`, 24 hours at 10 Hz", f"{plot.wall_s:.1f} s, {plot.peak_bytes / MB:.0f} MB")

    short, long = (
        cost(TACHO, "trace", simulate(scratch / f"{length}.tacho", length), "-o", "-")
        for length in ("18m", "180m")
    )
    ratio = long.cpu_s / short.cpu_s
    yield Row(
        "`trace`, 3 hours beside 18 minutes",
        f"{ratio:.1f} times the CPU ({long.cpu_s:.1f} s); "
        f"{long.peak_bytes / MB:.0f} MB beside {short.peak_bytes / MB:.0f} MB",
        "at most 12 times the CPU",
        ratio <= 12,
    )
