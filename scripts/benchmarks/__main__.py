"""Runs the topics named on the command line, or all of them, and prints one table."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from .measure import ResultRow

HELPER_MODULES = {
    "__main__",
    "baseline",
    "measure",
    "phase_counts",
    "processes",
    "recorder_scaling",
}


def main() -> int:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    topics = [module.name for module in modules if module.name not in HELPER_MODULES]
    if unknown := set(sys.argv[1:]) - set(topics):
        print(f"no topic {min(unknown)}: choose from {', '.join(topics)}", file=sys.stderr)
        return 2
    print("| Case | Measured | Target | Met |\n|---|---|---|---|")
    missed = False
    for topic in sys.argv[1:] or topics:
        with tempfile.TemporaryDirectory(prefix="tacho-bench-") as scratch:
            row: ResultRow
            for row in importlib.import_module(f".{topic}", __package__).run(Path(scratch)):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print(f"| {row.case} | {row.measured} | {row.target} | {met} |", flush=True)
                missed |= row.met is False
    return int(missed)


sys.exit(main())
