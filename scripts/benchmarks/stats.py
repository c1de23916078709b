"""Measures `tacho stats` on 1,000 one-minute captures, and on the results of batches of 10,000."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import BUILDS, MB, RECORDER, ROOT, TACHO, ResultRow, measure_command, simulate_builds

CAPTURES = 1000
BATCH_RUNS = 10_000
# This is a minute at 30 frames a second. The simulator runs each of its phases only once.
FRAMES = 1800
VALUES = ["--value=cpu.total_s", "--value=markers.counts.frames.per_s"]
BY_BUILD = ["--by=tag.build", *VALUES]


def run(scratch: Path) -> Iterator[ResultRow]:
    captures = scratch / "simulated"
    simulate_builds(captures, CAPTURES)
    options = [*BY_BUILD, "--latency=inference"]
    yield row(f"{CAPTURES:,} one-minute captures", captures, options, CAPTURES, 5)

    results = batch_of_copies(captures, BATCH_RUNS // CAPTURES)
    yield row(f"a batch of {BATCH_RUNS:,}", results, options, BATCH_RUNS, 1)
    yield row("the same with the default values", results, ["--by=tag.build"], BATCH_RUNS, 1)

    captures, workload = scratch / "frames", ROOT / "fixtures/workloads/frames.py"
    for build in range(BUILDS):
        options = ["-o", str(captures / f"{build}.tacho"), "--tag", f"build={build}", "--quiet"]
        command = [sys.executable, str(workload), str(FRAMES), "10", str(build)]
        subprocess.run([RECORDER, *options, "--", *command], check=True)
    results = batch_of_copies(captures, BATCH_RUNS // BUILDS)
    case = f"a batch of {BATCH_RUNS:,} with {BATCH_RUNS * FRAMES:,} runs of the phase"
    yield row(case, results, [*BY_BUILD, "--latency=decode"], BATCH_RUNS, 1)
    yield row("the same in one group", results, [*VALUES, "--latency=decode"], BATCH_RUNS, 1)


def batch_of_copies(captures: Path, copies: int) -> Path:
    """A copy of a capture in another folder is a run of its own, with its own files in the results."""
    folder, results = captures.with_suffix(".copies"), captures.with_suffix(".results")
    for copy in range(copies):
        shutil.copytree(captures, folder / str(copy), copy_function=os.link)
    subprocess.run([TACHO, "batch", folder, "-o", results], check=True, stdout=subprocess.DEVNULL)
    return results


def row(case: str, path: Path, options: list[str], runs: int, limit_s: float) -> ResultRow:
    command: list[str | Path] = [TACHO, "stats", path, *options, "--json"]
    if (found := json.loads(subprocess.check_output(command))["runs"]) != runs:
        raise RuntimeError(f"stats found {found} runs instead of {runs}")
    cost = measure_command(*command)
    return ResultRow(
        f"`stats`, {case}",
        f"{cost.wall_s:.2f} s ({cost.cpu_s:.2f} s of CPU), {cost.peak_bytes / MB:.0f} MB",
        f"under {limit_s} s",
        cost.wall_s < limit_s,
    )
