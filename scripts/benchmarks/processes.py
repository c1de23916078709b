"""Starts workloads and monitors, and reads their resource usage."""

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
    """Runs a command with pipes for stdin and stdout, or with stdout redirected to `output`."""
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


def send_and_read(workload: Process) -> list[int]:
    """Sends a workload a newline, and returns the numbers on its next line of output."""
    assert workload.stdin and workload.stdout
    workload.stdin.write(b"\n")
    return [int(word) for word in workload.stdout.readline().split()]


def cpu_us(process: Process) -> float:
    """Returns the CPU time of all threads, from the clock id of `clock_getcpuclockid`."""
    return time.clock_gettime_ns(~process.pid << 3 | 2) / 1000


def memory_bytes(process: Process, key: str) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"\n{key}:")[1].split()[0]) * 1024


def sample_counts(capture: Path) -> tuple[int, int]:
    """Returns the numbers of samples taken and missed."""
    summary = subprocess.check_output([TACHO, "summary", capture, "--format", "json"])
    info = json.loads(summary)["capture"]
    return info["samples"], info["missed_samples"]
