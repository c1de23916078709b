"""`tacho allocs` on 100,000 measurements, beside Python's `json` doing only the input and output."""

import json
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, Row, cost

MEASUREMENTS = 100_000
MODULES = 500
THREADS = 4

# Python at its quickest: `dumps` without indentation runs in C, which `dump` does not. The events
# are loaded before the clock starts, so it pays nothing for working them out.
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
    """Calls on a few threads, in the order in which they end, as CMSSW logs them."""
    chance = random.Random(1)
    clocks = [150_000] * THREADS
    calls = []
    for index in range(count):
        start = clocks[index % THREADS] + chance.randint(1, 20)
        end = clocks[index % THREADS] = start + chance.randint(0, 900)
        calls.append((end, start))
    for index, (end, start) in enumerate(sorted(calls)):
        size = int(10 ** chance.uniform(0, 7))
        yield {
            "timeRange": [start, end],
            "transition": "event",
            "sync": {"run": 1, "lumi": 1, "event": index // MODULES},
            "activity": "process",
            "alloc": {
                "nAlloc": chance.randint(0, 5000),
                "nDealloc": chance.randint(0, 5000),
                "added": chance.choice([size, size, -size, 0]),
                "minTemp": -size,
                "maxTemp": 2 * size,
                "max1Alloc": size,
            },
            "record": {"callID": 0},
            "label": f"trackProducer{chance.randrange(MODULES)}",
        }


def run(scratch: Path) -> Iterator[Row]:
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
    yield Row(f"Python's json, load and dump ({sizes})", f"{python_s:.2f} s of CPU")

    cases: dict[str, list[str | Path]] = {
        "time-ordered": [ordered],
        "--pack": [ordered, "--pack"],
        "grouped": [grouped],
    }
    for name, arguments in cases.items():
        spent = cost(TACHO, "allocs", *arguments, runs=5)
        ratio = python_s / spent.cpu_s
        yield Row(
            f"allocs, {MEASUREMENTS:,} measurements, {name}",
            f"{spent.cpu_s:.2f} s of CPU, {ratio:.0f} times faster; {spent.peak_bytes / MB:.0f} MB",
            "10 times faster; under 64 MB",
            ratio >= 10 and spent.peak_bytes < 64 * MB,
        )
