"""Measures how each command's cost grows with phases times counts. `scaling` runs this."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .measure import MB, RECORDER, TACHO, CommandCost, ResultRow, measure_command, scaling_row

COMMANDS = ["summary", "summary --format json", "diff", "check", "report", "batch"]
MAX_BYTES = 256 * MB


def record(scratch: Path, phases: int, counts: int) -> Path:
    """Records a run in which every phase is left open, and so holds every count."""
    lines, capture = scratch / "lines", scratch / f"{phases}-phases-{counts}-counts.tacho"
    begins = [f"begin phase{n}\n" for n in range(phases)]
    lines.write_text("".join(begins + [f"count item{n} 1\n" for n in range(counts)]))
    command = ["sh", "-c", 'cat "$0" >>"$TACHO_MARKS"; sleep 0.3', str(lines)]
    subprocess.run(
        [RECORDER, "--force", "-o", capture, "--", *command], stderr=subprocess.DEVNULL, check=True
    )
    return capture


def measure(command: str, capture: Path) -> CommandCost:
    """Returns the fastest of three runs. Results are deleted first, or `batch` would reuse them."""
    results = capture.with_suffix("")
    options: dict[str, list[str | Path]] = {
        "diff": [capture],
        "check": ["--baseline", capture, "--max", "phases.phase0.counts.item0.total=1"],
        "report": ["-o", results / "report.html"],
        "batch": ["-o", results],
    }
    costs = []
    for _ in range(3):
        shutil.rmtree(results, ignore_errors=True)
        costs.append(
            measure_command(TACHO, *command.split(), capture, *options.get(command, []), runs=1)
        )
    return min(costs, key=lambda each: each.wall_s)


def rows(scratch: Path) -> Iterator[ResultRow]:
    # A summary has at most 20,000 pairs. The first case stays within that, and the second does not.
    for small, large in [((40, 50), (400, 50)), ((100, 100), (1000, 1000))]:
        captures = [record(scratch, *size) for size in (small, large)]
        case = f"{large[0]:,} open phases and {large[1]:,} counts"
        peaks = []
        for command in COMMANDS:
            few, many = (measure(command, capture) for capture in captures)
            peaks.append((many.peak_bytes, command))
            yield scaling_row(f"`{command}`, {case}", few, many)
        peak, command = max(peaks)
        yield ResultRow(
            f"Peak memory for {case}",
            f"{peak / MB:.0f} MB, by `{command}`",
            f"{MAX_BYTES // MB} MB",
            peak <= MAX_BYTES,
        )
