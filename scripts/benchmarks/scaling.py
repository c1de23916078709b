"""The summary of a day, and how each command's cost grows with ten times the input.

`trace` and `export` write far more than they read, and have rows in `views` and `batch`.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

from . import orphans, phase_counts
from .allocs import measurements
from .heap import make_dump
from .measure import MB, TACHO, Row, cost, growth, need_packages, simulate


def captures(scratch: Path) -> Iterator[Row]:
    short, long = (simulate(scratch / f"{length}.tacho", length) for length in ("144m", "24h"))
    day = cost(TACHO, "summary", long)
    yield Row(
        f"`summary`, 24 hours at 10 Hz ({long.stat().st_size / MB:.0f} MB)",
        f"{day.wall_s:.1f} s, {day.peak_bytes / MB:.0f} MB",
        "3 s and 512 MB",
        day.wall_s <= 3 and day.peak_bytes <= 512 * MB,
    )
    for command, *options in [
        ["summary"],
        ["verify"],
        ["memory"],
        ["check", "--max", "cpu.mean_pct=800"],
        ["diff", "ITSELF"],
        ["report", "-o", str(scratch / "report.html")],
        ["plot", "-o", str(scratch / "plots")],
    ]:
        costs = (
            cost(
                TACHO, command, it, *(it if word == "ITSELF" else word for word in options), runs=2
            )
            for it in (short, long)
        )
        yield growth(f"`{command}`, 24 hours", *costs)


def brief_tasks(scratch: Path) -> Row:
    """Both the samples and the tasks grow tenfold, and a whole log would grow a hundredfold."""
    costs = []
    for length in ("102m", "17h"):
        capture = simulate(scratch / f"brief-{length}.tacho", length, "--brief-tasks")
        costs.append(cost(TACHO, "plot", capture, "-o", scratch / f"brief-{length}"))
    return growth("`plot`, 17 hours with a brief child each minute", *costs)


def batches(scratch: Path) -> Row:
    costs = []
    for count in (100, 1000):
        folder = simulate(scratch / f"{count}-captures", "60s", "--count", str(count))
        costs.append(cost(TACHO, "batch", folder, "-o", scratch / f"{count}-results", runs=1))
    return growth("`batch`, 1,000 captures", *costs)


def heaps(scratch: Path) -> Iterator[Row]:
    need_packages("pypy3")
    small, large = scratch / "small.dump", scratch / "large.dump"
    # PyPy's own objects come on top, some 200,000 of them.
    make_dump(small, 800_000)
    size = make_dump(large, 9_800_000)
    for command in ("heap", "heap --retained"):
        costs = (cost(TACHO, *command.split(), dump) for dump in (small, large))
        yield growth(f"`{command}`, {size}", *costs)


def allocation_profiles(scratch: Path) -> Row:
    costs, profile = [], scratch / "profile.json"
    for count in (50_000, 500_000):
        profile.write_text(json.dumps({"measurements": list(measurements(count))}))
        costs.append(cost(TACHO, "allocs", profile))
    return growth("`allocs`, 500,000 measurements", *costs)


def models(scratch: Path) -> Row:
    costs, model = [], scratch / "model.safetensors"
    for count in (20_000, 200_000):
        tensors = {
            f"layer.{n}.weight": {"dtype": "U8", "shape": [1], "data_offsets": [n, n + 1]}
            for n in range(count)
        }
        header = json.dumps(tensors).encode()
        model.write_bytes(struct.pack("<Q", len(header)) + header + bytes(count))
        costs.append(cost(TACHO, "model", model))
    return growth("`model`, 200,000 tensors", *costs)


def run(scratch: Path) -> Iterator[Row]:
    need_packages("gnuplot-nox", "fonts-dejavu-core")
    yield from captures(scratch)
    yield brief_tasks(scratch)
    yield batches(scratch)
    yield from heaps(scratch)
    yield allocation_profiles(scratch)
    yield models(scratch)
    yield from orphans.rows(scratch)
    yield from phase_counts.rows(scratch)
