"""Builds the first release, which the topics measure beside today's programs."""

import functools
import os
import subprocess
from pathlib import Path

from .measure import ROOT, ResultRow

COMMIT = "881ab9b"


@functools.cache
def baseline_programs() -> Path:
    """Returns the folder of that commit's `tacho` and `tacho-record`. They are built only once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    source = cache / "tachograph" / f"baseline-{COMMIT}"
    if not (source / "Cargo.lock").exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    build = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", "target"]
    subprocess.run(build, cwd=source, check=True)
    return source / "target/release"


def ratio_row(case: str, ours: float, theirs: float, unit: str, limit: float) -> ResultRow:
    """Checks a cost against the baseline's cost in the same run."""
    ratio = ours / theirs
    measured = f"{ours:,.4g} {unit}; {COMMIT} {theirs:,.4g} {unit}: {ratio:.2f}"
    return ResultRow(
        f"{case}, compared with {COMMIT}", measured, f"at most {limit}", ratio <= limit
    )
