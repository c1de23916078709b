"""Helpers for the topics, each of which has `run(scratch: Path) -> Iterator[ResultRow]`."""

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
# Ten times the input may take at most this many times the time, the memory and the disk space.
MAX_GROWTH = 12
BLOCK_BYTES = 4096
BUILDS = 50


@dataclass(frozen=True)
class ResultRow:
    """One line of the table. A row without a target is only for comparison."""

    case: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class CommandCost:
    wall_s: float
    cpu_s: float
    peak_bytes: int
    # This counts all that the command and its children wrote, including temporary files and stdout.
    written_bytes: int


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

    The other options are `--seed N`, `--tag KEY=VALUE`, `--scenario steady|throttling`,
    `--stacks`, `--npu-jobs` and `--brief-tasks`.
    """
    subprocess.run([simulator(), "-o", output, "-d", duration, *options], check=True)
    return output


def simulate_builds(folder: Path, count: int) -> Path:
    """Writes one-minute captures, divided equally among `BUILDS` values of the tag `build`."""
    for build in range(BUILDS):
        options = ["--count", str(count // BUILDS), "--seed", str(build * count)]
        simulate(folder / str(build), "60s", *options, "--tag", f"build={build}")
    return folder


def bytes_written() -> int:
    """Returns the bytes that this process and the children that it has reaped passed to `write`."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["wchar"])


def measure_command(
    *command: str | Path, runs: int = 3, env: Mapping[str, str] | None = None
) -> CommandCost:
    """Returns the cost of the fastest of a few runs of a command. Its output is discarded."""
    # GNU time forks from a small process; a child of ours would inherit our own peak memory.
    need_packages("time")
    costs = []
    for _ in range(runs):
        with tempfile.NamedTemporaryFile("r") as report:
            written_before, start = bytes_written(), time.perf_counter()
            subprocess.run(
                ["/usr/bin/time", "-f", "%U %S %M", "-o", report.name, *command],
                stdout=subprocess.DEVNULL,
                env={**os.environ, **(env or {})},
                check=True,
            )
            wall_s = time.perf_counter() - start
            written = bytes_written() - written_before
            user_s, system_s, peak_kib = report.read().split()
        costs.append(
            CommandCost(wall_s, float(user_s) + float(system_s), int(peak_kib) * 1024, written)
        )
    return min(costs, key=lambda each: each.wall_s)


def scaling_row(case: str, small: CommandCost, large: CommandCost) -> ResultRow:
    """Checks a command's time, memory and disk space against those for a tenth of the input."""
    times = large.wall_s / small.wall_s
    memory = large.peak_bytes / small.peak_bytes
    # Even the shortest output takes a block of the disk.
    disk = max(large.written_bytes, BLOCK_BYTES) / max(small.written_bytes, BLOCK_BYTES)
    return ResultRow(
        f"{case}, compared with a tenth of the input",
        f"{times:.1f} times the time ({large.wall_s:.2f} s), "
        f"{memory:.1f} times the memory ({large.peak_bytes / MB:.0f} MB), "
        f"{disk:.1f} times the disk ({large.written_bytes / MB:.1f} MB)",
        f"at most {MAX_GROWTH} times each",
        max(times, memory, disk) <= MAX_GROWTH,
    )
