"""Compares a summary on stdin with examples/inference.py's own measurements.

tacho summary CAPTURE --format json | check_inference.py MEASUREMENTS.json
"""

import json
import sys
from pathlib import Path

CPU_TOLERANCE = 0.02
RATE_TOLERANCE = 0.005
MIN_DURATION_S = 1.0
# Read from another process, a thread's CPU clock lags by up to a tick, or 2% of a small value.
MIN_SAMPLED_CPU_S = 1.0


def main(measurements_path: str) -> int:
    phases = json.load(sys.stdin)["phases"]
    print(f"{'Phase':10} {'Metric':22} {'Program':>9} {'Capture':>9} {'Error':>7}")
    failed = False
    for name, measured in json.loads(Path(measurements_path).read_text()).items():
        recorded = phases[name]
        rows = [("CPU s, from cpu=", measured["cpu_s"], recorded["cpu_s"], CPU_TOLERANCE)]
        if measured["cpu_s"] >= MIN_SAMPLED_CPU_S:
            rows.append(
                ("CPU s, sampled", measured["cpu_s"], recorded["tree_cpu_s"], CPU_TOLERANCE)
            )
        if "sentences" in measured:
            count, rate = (
                recorded["counts"]["sentences"],
                measured["sentences"] / measured["duration_s"],
            )
            rows.append(("sentences", measured["sentences"], count["total"], 0))
            rows.append(("sentences/s", rate, count["per_s"], RATE_TOLERANCE))
        for metric, expected, actual, tolerance in rows:
            error = abs(actual / expected - 1)
            if measured["duration_s"] < MIN_DURATION_S:
                verdict = "too short to check"
            else:
                verdict = "ok" if error <= tolerance else "FAILED"
                failed |= error > tolerance
            print(f"{name:10} {metric:22} {expected:9.3f} {actual:9.3f} {error:7.2%}  {verdict}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
