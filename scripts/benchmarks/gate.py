"""How often `tacho check` is right, with five real runs a side and a 10% limit on CPU time."""

import json
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .measure import RECORDER, ROOT, TACHO, Row

TRIALS = 50
RUNS = 5
# Millions of rounds, each about 2 ms.
WORK = {"base": 50, "unchanged": 50, "costlier": 60}


def record_trial(program: Path, folder: Path) -> None:
    """The builds take turns, as the manual advises. No run is used in two trials."""
    for number in range(RUNS):
        for build, work in WORK.items():
            capture = folder / build / f"{number}.tacho"
            command: list[str | Path] = [RECORDER, "-o", capture, "--", program, str(work)]
            subprocess.run(command, stderr=subprocess.DEVNULL, check=True)


def check(folder: Path, build: str) -> tuple[int, float, float]:
    """The exit status, and the change and its noise in percent."""
    options = ["--baseline=base", "--max-increase=cpu.total_s=10%", "--format=json"]
    done = subprocess.run(
        [TACHO.absolute(), "check", build, *options], cwd=folder, stdout=subprocess.PIPE
    )
    limit = json.loads(done.stdout)["checks"][-1]
    return done.returncode, limit["change_pct"], limit["noise_pct"]


def run(scratch: Path) -> Iterator[Row]:
    program = scratch / "rounds"
    subprocess.run(["gcc", "-O2", "-o", program, ROOT / "fixtures/workloads/rounds.c"], check=True)
    folders = [scratch / str(trial) for trial in range(TRIALS)]
    for folder in folders:
        record_trial(program, folder)

    for build, case, right, least in [
        ("unchanged", "an unchanged program", 0, 49),
        ("costlier", "a program made 20% costlier", 1, 48),
    ]:
        statuses, changes, noises = zip(*(check(folder, build) for folder in folders), strict=True)
        times = Counter(statuses)
        yield Row(
            f"`check`, {case}, {TRIALS} trials",
            f"{times[0]} pass, {times[1]} fail, {times[3]} cannot tell; "
            f"median change {statistics.median(changes):+.1f}% ±{statistics.median(noises):.1f}%",
            f"at least {least} {'fail' if right else 'pass'}",
            times[right] >= least,
        )
