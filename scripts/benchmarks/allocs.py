"""Compares `tacho allocs` on 100,000 measurements with Python's `json` doing only the I/O."""

import json
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, ResultRow, measure_command

MEASUREMENTS = 100_000
MODULES = 500
THREADS = 4

# This is Python's best case. `dumps` without indentation runs in C, unlike `dump`, and the events
# are loaded before the clock starts, so computing them costs nothing.
PYTHON = """
import gc, json, sys, time
with open(sys.argv[2]) as file:
    trace = json.load(file)
gc.freeze()
start = time.process_time()
with open(sys.argv[1]) as file:
    profile = json.load(file)
with open("/dev/null", "w") as out:
    out.write(json.dumps(trace))
print(time.process_time() - start)
"""


def measurements(count: int) -> Iterator[dict[str, object]]:
    """Yields calls on a few threads, in the order in which they end, as CMSSW logs them."""
    rng = random.Random(1)
    clocks = [150_000] * THREADS
    calls = []
    for index in range(count):
        start = clocks[index % THREADS] + rng.randint(1, 20)
        end = clocks[index % THREADS] = start + rng.randint(0, 900)
        calls.append((end, start))
    for index, (end, start) in enumerate(sorted(calls)):
        size = int(10 ** rng.uniform(0, 7))
        yield {
            "timeRange": [start, end],
            "transition": "event",
            "sync": {"run": 1, "lumi": 1, "event": index // MODULES},
            "activity": "process",
            "alloc": {
                "nAlloc": rng.randint(0, 5000),
                "nDealloc": rng.randint(0, 5000),
                "added": rng.choice([size, size, -size, 0]),
                "minTemp": -size,
                "maxTemp": 2 * size,
                "max1Alloc": size,
            },
            "record": {"callID": 0},
            "label": f"trackProducer{rng.randrange(MODULES)}",
        }


def run(scratch: Path) -> Iterator[ResultRow]:
    ordered, grouped, trace = (scratch / f"{name}.json" for name in ("ordered", "grouped", "trace"))
    calls = list(measurements(MEASUREMENTS))
    ordered.write_text(json.dumps({"measurements": calls}, indent=2))
    modules: dict[object, list[dict[str, object]]] = {}
    for call in calls:
        modules.setdefault(call.pop("label"), []).append(call)
    grouped.write_text(json.dumps({"source": [], "clearEvent": [], "modules": modules}, indent=2))
    subprocess.run([TACHO, "allocs", ordered, "-o", trace], check=True)

    command: list[str | Path] = [sys.executable, "-c", PYTHON, ordered, trace]
    python_s = min(float(subprocess.check_output(command)) for _ in range(3))
    sizes = f"{ordered.stat().st_size / MB:.0f} MB in, {trace.stat().st_size / MB:.0f} MB out"
    yield ResultRow(f"Python's json, load and dump ({sizes})", f"{python_s:.2f} s of CPU")

    cases: dict[str, list[str | Path]] = {
        "time-ordered": [ordered],
        "--pack": [ordered, "--pack"],
        "grouped": [grouped],
    }
    for name, arguments in cases.items():
        cost = measure_command(TACHO, "allocs", *arguments, runs=5)
        ratio = python_s / cost.cpu_s
        yield ResultRow(
            f"allocs, {MEASUREMENTS:,} measurements, {name}",
            f"{cost.cpu_s:.2f} s of CPU, {ratio:.0f} times faster; {cost.peak_bytes / MB:.0f} MB",
            "10 times faster; under 64 MB",
            ratio >= 10 and cost.peak_bytes < 64 * MB,
        )
