"""Compares `tacho heap` with `cat`, on real dumps of PyPy heaps with millions of small objects."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, ResultRow, measure_command, need_packages

# Each row makes four objects on the heap.
PROGRAM = """
import gc, sys
rows = [(str(n), None, True) for n in range(int(sys.argv[2]) // 4)]
gc.dump_rpy_heap(sys.argv[1])
"""


def make_dump(path: Path, objects: int) -> str:
    """Writes a dump of at least that many objects, and describes it."""
    subprocess.run(["pypy3", "-c", PROGRAM, path, str(objects)], check=True)
    found = json.loads(subprocess.check_output([TACHO, "heap", path, "--format", "json"]))
    if found["objects"] < objects:
        raise RuntimeError(f"PyPy made only {found['objects']} of {objects} objects")
    return f"{found['objects'] / 1e6:.1f} million objects ({path.stat().st_size / MB:.0f} MB)"


def run(scratch: Path) -> Iterator[ResultRow]:
    need_packages("pypy3")
    dump = scratch / "heap.dump"

    size = make_dump(dump, 1_000_000)
    cat = measure_command("cat", dump, runs=9)
    histogram = measure_command(TACHO, "heap", dump, runs=9)
    limit_s = 2 * cat.wall_s + 0.05
    yield ResultRow(
        f"`heap`, {size}",
        f"{histogram.wall_s * 1e3:.0f} ms; `cat` {cat.wall_s * 1e3:.0f} ms",
        f"twice `cat`, plus 50 ms: {limit_s * 1e3:.0f} ms",
        histogram.wall_s <= limit_s,
    )
    retained = measure_command(TACHO, "heap", dump, "--retained")
    yield ResultRow(
        f"`heap --retained`, {size}",
        f"{retained.wall_s:.2f} s, {retained.peak_bytes / MB:.0f} MB",
    )

    size = make_dump(dump, 10_000_000)
    large = measure_command(TACHO, "heap", dump)
    yield ResultRow(
        f"`heap`, {size}",
        f"{large.peak_bytes / MB:.0f} MB, {large.wall_s:.2f} s",
        "under 64 MB",
        large.peak_bytes < 64 * MB,
    )
