#!/usr/bin/env python3
"""tacho-record -o run.tacho -- examples/phases.py"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MARKS = open(os.environ.get("TACHO_MARKS", os.devnull), "ab", buffering=0)


def mark(text: str) -> None:
    clocks = f"t={time.monotonic_ns()} cpu={time.process_time_ns()}"
    MARKS.write(f"{text} {clocks} tid={threading.get_native_id()}\n".encode())


@contextmanager
def phase(name: str) -> Iterator[None]:
    mark(f"begin {name}")
    try:
        yield
    finally:
        mark(f"end {name}")


if __name__ == "__main__":
    with phase("load"):
        weights = list(range(200_000))
    mark("mark ready")
    with phase("decode"):
        for _ in range(50):
            with phase("token"):
                sum(weights)
                mark("count tokens 1")
