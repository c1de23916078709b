"""Holds a summary on stdin against what examples/inference.py measured for itself.

tacho summary CAPTURE --format json | check_inference.py OWN.json
"""

import json
import sys
from pathlib import Path

CPU_TOLERANCE = 0.02
RATE_TOLERANCE = 0.005
SHORTEST_S = 1.0
# Seen from outside, each thread's CPU clock lags by up to a tick, which is 2% of a small figure.
LEAST_SAMPLED_CPU_S = 1.0


def main(own_path: str) -> int:
    phases = json.load(sys.stdin)["phases"]
    print(f"{'Phase':10} {'Figure':22} {'Program':>9} {'Capture':>9} {'Apart':>7}")
    failed = False
    for name, own in json.loads(Path(own_path).read_text()).items():
        recorded = phases[name]
        rows = [("CPU s, from cpu=", own["cpu_s"], recorded["cpu_s"], CPU_TOLERANCE)]
        if own["cpu_s"] >= LEAST_SAMPLED_CPU_S:
            rows.append(("CPU s, sampled", own["cpu_s"], recorded["tree_cpu_s"], CPU_TOLERANCE))
        if "sentences" in own:
            count, rate = recorded["counts"]["sentences"], own["sentences"] / own["duration_s"]
            rows.append(("sentences", own["sentences"], count["total"], 0))
            rows.append(("sentences/s", rate, count["per_s"], RATE_TOLERANCE))
        for figure, expected, actual, tolerance in rows:
            apart = abs(actual / expected - 1)
            if own["duration_s"] < SHORTEST_S:
                verdict = "too brief to judge"
            else:
                verdict = "ok" if apart <= tolerance else "TOO FAR"
                failed |= apart > tolerance
            print(f"{name:10} {figure:22} {expected:9.3f} {actual:9.3f} {apart:7.2%}  {verdict}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
