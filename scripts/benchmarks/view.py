"""The response times of `tacho top` and `tacho view` on a 24-hour capture."""

import fcntl
import os
import pty
import random
import re
import select
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, TACHO, ResultRow, measure_command, simulate

COLUMNS, ROWS = 120, 40
MAX_TOP_S = 0.15
MAX_FIRST_SCREEN_S = 0.3
MAX_KEY_S = 0.05
MAX_MEMORY = 256 * MB
KEYS_PER_CASE = 30
# The screen is taken to be complete when nothing has been written for this long.
QUIET_S = 0.3
TIMEOUT_S = 60
RIGHT, CTRL_L = "\x1b[C", "\x0c"


class Viewer:
    """`tacho view` in a pseudo-terminal."""

    def __init__(self, capture: Path) -> None:
        self.terminal, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        self.output = b""
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [TACHO, "view", capture], stdin=child, stdout=child, start_new_session=True
        )
        os.close(child)

    def read(self, timeout_s: float) -> bool:
        """Adds to the output, and returns whether there was anything to add."""
        if not select.select([self.terminal], [], [], timeout_s)[0]:
            return False
        self.output += os.read(self.terminal, 1 << 16)
        return True

    def time_until(self, text: str) -> float:
        """Returns the time from the start until `text` was written."""
        while text.encode() not in self.output:
            if not self.read(TIMEOUT_S):
                raise TimeoutError(f"the viewer never showed {text}")
        return time.perf_counter() - self.started

    def press(self, keys: str) -> float:
        """Returns the time from some keys to the last output that they caused."""
        pressed = written = time.perf_counter()
        os.write(self.terminal, keys.encode())
        while self.read(QUIET_S):
            written = time.perf_counter()
        return written - pressed

    def table_time(self) -> str:
        """Repaints the screen, and returns the elapsed time at which its table starts."""
        self.output = b""
        self.press(CTRL_L)
        found = re.search(r"· ([\dhms.]+) to ", self.output.decode())
        if not found:
            raise RuntimeError("the viewer shows no table")
        return found[1]

    def quit(self) -> int:
        """Returns the peak RSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        os.write(self.terminal, b"q")
        self.process.wait(TIMEOUT_S)
        os.close(self.terminal)
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def time_row(case: str, time_s: float, limit_s: float) -> ResultRow:
    return ResultRow(
        case, f"{1e3 * time_s:.0f} ms", f"under {1e3 * limit_s:.0f} ms", time_s < limit_s
    )


def keys_row(case: str, viewer: Viewer, presses: list[str]) -> ResultRow:
    """Times some key presses. The table must have moved, so that doing nothing cannot pass."""
    before = viewer.table_time()
    times_s = [viewer.press(keys) for keys in presses]
    return ResultRow(
        case,
        f"median {1e3 * statistics.median(times_s):.0f} ms, slowest {1e3 * max(times_s):.0f} ms",
        f"under {1e3 * MAX_KEY_S:.0f} ms",
        max(times_s) < MAX_KEY_S and viewer.table_time() != before,
    )


def run(scratch: Path) -> Iterator[ResultRow]:
    capture = simulate(scratch / "day.tacho", "24h")
    summary_s = measure_command(TACHO, "summary", capture, runs=1).wall_s
    yield ResultRow("`summary` of the whole day", f"{1e3 * summary_s:.0f} ms")
    for moment in ["13h", "2026-01-02T01:00:00Z"]:
        top_s = measure_command(TACHO, "top", capture, "--at", moment).wall_s
        yield time_row(
            f"`top --at {moment}`, {summary_s / top_s:.0f} times as fast", top_s, MAX_TOP_S
        )

    viewer = Viewer(capture)
    yield time_row("`view`: the first screen", viewer.time_until("Process"), MAX_FIRST_SCREEN_S)
    yield ResultRow("The timeline has filled in", f"{1e3 * viewer.time_until('Memory'):.0f} ms")
    viewer.press("")
    yield keys_row("A step with the whole day on the screen", viewer, [RIGHT] * KEYS_PER_CASE)
    moments = random.Random(1).sample(range(86_400), KEYS_PER_CASE)
    yield keys_row("A jump to a random time", viewer, [f"g{moment}\r" for moment in moments])
    yield keys_row("A step of a second", viewer, [RIGHT] * KEYS_PER_CASE)
    zooms_s = [viewer.press(key) for key in "-" * 10 + "+" * 10]
    yield ResultRow("The slowest zoom, at any level", f"{1e3 * max(zooms_s):.0f} ms")
    peak = viewer.quit()
    yield ResultRow(
        "Peak RSS", f"{peak / MB:.0f} MB", f"at most {MAX_MEMORY // MB} MB", peak <= MAX_MEMORY
    )
