"""Starting workloads and monitors, and reading what they have cost so far."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from .measure import ROOT, TACHO

Process = subprocess.Popen[bytes]


def build(scratch: Path, workload: str, *options: str) -> Path:
    source, program = ROOT / f"fixtures/workloads/{workload}.c", scratch / workload
    subprocess.run(["cc", "-O2", "-pthread", *options, "-o", program, source], check=True)
    return program


@contextlib.contextmanager
def running(
    *command: object, output: Path | None = None, env: Mapping[str, str] | None = None
) -> Iterator[Process]:
    """Has pipes for stdin and stdout, unless `output` takes the latter."""
    with contextlib.ExitStack() as stack:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=stack.enter_context(output.open("wb")) if output else subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=env,
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        yield process


def ask(workload: Process) -> list[int]:
    """Nudges a workload, and gives the numbers on its next line."""
    assert workload.stdin and workload.stdout
    workload.stdin.write(b"\n")
    return [int(word) for word in workload.stdout.readline().split()]


def cpu_us(process: Process) -> float:
    """With all its threads. The id is the one that `clock_getcpuclockid` would give."""
    return time.clock_gettime_ns(~process.pid << 3 | 2) / 1000


def memory_bytes(process: Process, key: str) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"\n{key}:")[1].split()[0]) * 1024


def samples(capture: Path) -> tuple[int, int]:
    """How many samples were taken, and how many were missed."""
    summary = subprocess.check_output([TACHO, "summary", capture, "--format", "json"])
    about = json.loads(summary)["capture"]
    return about["samples"], about["missed_samples"]
