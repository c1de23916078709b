"""What the topics share. Each has `run(scratch: Path) -> Iterator[Row]`."""

import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("TACHO_BIN", ROOT / "target/release"))
TACHO = BIN / "tacho"
RECORDER = BIN / "tacho-record"
MB = 1_000_000


@dataclass(frozen=True)
class Row:
    """One line of the table. A row without a target is there for comparison."""

    case: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_bytes: int


def need_packages(*packages: str) -> None:
    script = 'source scripts/setup.sh && need_packages "$@"'
    subprocess.run(["bash", "-c", script, "bash", *packages], cwd=ROOT, check=True)


@functools.cache
def simulator() -> Path:
    build = ["cargo", "build", "--quiet", "--release", "--locked", "-p", "tachograph-schema"]
    subprocess.run([*build, "--example", "simulate"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples/simulate"


def simulate(output: Path, duration: str, *options: str) -> Path:
    """Writes a synthetic capture of `60s` to `24h` at 10 Hz, or with `--count N` a folder of them.

    The other options are `--seed N`, `--tag KEY=VALUE` and `--scenario steady|throttling`.
    """
    subprocess.run([simulator(), "-o", output, "-d", duration, *options], check=True)
    return output


def cost(*command: str | Path, runs: int = 3, env: Mapping[str, str] | None = None) -> Cost:
    """The quickest of a few runs of a command, with its output thrown away."""
    # GNU time forks from a small process; a child of ours would inherit our own peak memory.
    need_packages("time")
    costs = []
    for _ in range(runs):
        with tempfile.NamedTemporaryFile("r") as report:
            start = time.perf_counter()
            subprocess.run(
                ["/usr/bin/time", "-f", "%U %S %M", "-o", report.name, *command],
                stdout=subprocess.DEVNULL,
                env={**os.environ, **(env or {})},
                check=True,
            )
            wall_s = time.perf_counter() - start
            user_s, system_s, peak_kib = report.read().split()
        costs.append(Cost(wall_s, float(user_s) + float(system_s), int(peak_kib) * 1024))
    return min(costs, key=lambda each: each.wall_s)
