"""Measures the summary of a day, and how each command's cost grows with ten times the input.

`trace` and `export` write far more than they read, and have rows in `views` and `batch`.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

from . import phase_counts, recorder_scaling
from .allocs import measurements
from .heap import make_dump
from .measure import (
    MB,
    TACHO,
    ResultRow,
    measure_command,
    need_packages,
    scaling_row,
    simulate,
    simulate_builds,
)


def captures(scratch: Path) -> Iterator[ResultRow]:
    short, long = (simulate(scratch / f"{length}.tacho", length) for length in ("144m", "24h"))
    day = measure_command(TACHO, "summary", long)
    yield ResultRow(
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
            measure_command(
                TACHO, command, it, *(it if word == "ITSELF" else word for word in options), runs=2
            )
            for it in (short, long)
        )
        yield scaling_row(f"`{command}`, 24 hours", *costs)


def stacks_and_jobs(scratch: Path) -> Iterator[ResultRow]:
    options = ["--stacks", "--npu-jobs"]
    short, long = (simulate(scratch / f"all-{it}.tacho", it, *options) for it in ("18m", "3h"))
    for command, *options in [
        ["summary"],
        ["profile"],
        ["report", "-o", str(scratch / "report.html")],
        ["trace", "-o", str(scratch / "trace.json")],
        ["export", "-o", str(scratch / "tables")],
    ]:
        costs = (measure_command(TACHO, command, it, *options, runs=2) for it in (short, long))
        yield scaling_row(f"`{command}`, 3 hours with stacks and NPU jobs", *costs)


def brief_tasks(scratch: Path) -> ResultRow:
    """Samples and tasks both grow tenfold, so a dense table of them would grow a hundredfold."""
    costs = []
    for length in ("102m", "17h"):
        capture = simulate(scratch / f"brief-{length}.tacho", length, "--brief-tasks")
        costs.append(measure_command(TACHO, "plot", capture, "-o", scratch / f"brief-{length}"))
    return scaling_row("`plot`, 17 hours with a brief child each minute", *costs)


def many_captures(scratch: Path) -> Iterator[ResultRow]:
    folders = [simulate_builds(scratch / f"{count}-captures", count) for count in (100, 1000)]
    costs = (measure_command(TACHO, "batch", it, "-o", f"{it}-results", runs=1) for it in folders)
    yield scaling_row("`batch`, 1,000 captures", *costs)
    costs = (measure_command(TACHO, "stats", it, "--by=tag.build", runs=1) for it in folders)
    yield scaling_row("`stats`, 1,000 captures", *costs)


def heaps(scratch: Path) -> Iterator[ResultRow]:
    need_packages("pypy3")
    small, large = scratch / "small.dump", scratch / "large.dump"
    # PyPy adds about 200,000 objects of its own.
    make_dump(small, 800_000)
    size = make_dump(large, 9_800_000)
    for command in ("heap", "heap --retained"):
        costs = (measure_command(TACHO, *command.split(), dump) for dump in (small, large))
        yield scaling_row(f"`{command}`, {size}", *costs)


def allocation_profiles(scratch: Path) -> ResultRow:
    costs, profile = [], scratch / "profile.json"
    for count in (50_000, 500_000):
        profile.write_text(json.dumps({"measurements": list(measurements(count))}))
        costs.append(measure_command(TACHO, "allocs", profile))
    return scaling_row("`allocs`, 500,000 measurements", *costs)


def models(scratch: Path) -> ResultRow:
    costs, model = [], scratch / "model.safetensors"
    for count in (20_000, 200_000):
        tensors = {
            f"layer.{n}.weight": {"dtype": "U8", "shape": [1], "data_offsets": [n, n + 1]}
            for n in range(count)
        }
        header = json.dumps(tensors).encode()
        model.write_bytes(struct.pack("<Q", len(header)) + header + bytes(count))
        costs.append(measure_command(TACHO, "model", model))
    return scaling_row("`model`, 200,000 tensors", *costs)


def run(scratch: Path) -> Iterator[ResultRow]:
    need_packages("gnuplot-nox", "fonts-dejavu-core")
    yield from captures(scratch)
    yield from stacks_and_jobs(scratch)
    yield brief_tasks(scratch)
    yield from many_captures(scratch)
    yield from heaps(scratch)
    yield allocation_profiles(scratch)
    yield models(scratch)
    yield from recorder_scaling.rows(scratch)
    yield from phase_counts.rows(scratch)
