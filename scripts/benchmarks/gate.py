"""Measures how often `tacho check` is right, with five runs per build and a 10% CPU limit."""

import json
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .measure import RECORDER, ROOT, TACHO, ResultRow

TRIALS = 50
RUNS = 5
# Each build runs this many million iterations. A million takes about 2 ms.
WORK = {"base": 50, "unchanged": 50, "costlier": 60}


def record_trial(program: Path, folder: Path) -> None:
    """The builds alternate, as the manual advises. No run is used in two trials."""
    for number in range(RUNS):
        for build, work in WORK.items():
            capture = folder / build / f"{number}.tacho"
            command: list[str | Path] = [RECORDER, "-o", capture, "--", program, str(work)]
            subprocess.run(command, stderr=subprocess.DEVNULL, check=True)


def check(folder: Path, build: str) -> tuple[int, float, float]:
    """Returns the exit status, and the change and its noise in percent."""
    options = ["--baseline=base", "--max-increase=cpu.total_s=10%", "--format=json"]
    done = subprocess.run(
        [TACHO.absolute(), "check", build, *options], cwd=folder, stdout=subprocess.PIPE
    )
    limit = json.loads(done.stdout)["checks"][-1]
    return done.returncode, limit["change_pct"], limit["noise_pct"]


def run(scratch: Path) -> Iterator[ResultRow]:
    program = scratch / "fixed_work"
    subprocess.run(
        ["gcc", "-O2", "-o", program, ROOT / "fixtures/workloads/fixed_work.c"], check=True
    )
    folders = [scratch / str(trial) for trial in range(TRIALS)]
    for folder in folders:
        record_trial(program, folder)

    for build, case, expected_status, min_correct in [
        ("unchanged", "an unchanged program", 0, 49),
        ("costlier", "a program made 20% costlier", 1, 48),
    ]:
        statuses, changes, noises = zip(*(check(folder, build) for folder in folders), strict=True)
        counts = Counter(statuses)
        yield ResultRow(
            f"`check`, {case}, {TRIALS} trials",
            f"{counts[0]} pass, {counts[1]} fail, {counts[3]} inconclusive; "
            f"median change {statistics.median(changes):+.1f}% ±{statistics.median(noises):.1f}%",
            f"at least {min_correct} {'fail' if expected_status else 'pass'}",
            counts[expected_status] >= min_correct,
        )
