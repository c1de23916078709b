"""Checks that Tachograph names each fault of examples/faulty_pipeline.py, with its place.

check_faults.py CAPTURE faulty_pipeline.py
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def tacho(*args: str) -> Any:
    return json.loads(subprocess.check_output(["tacho", *args, "--format=json"]))


def main(capture: str, program: str) -> int:
    source = [line.strip() for line in Path(program).read_text().splitlines()]
    name = Path(program).name
    summary, wall = tacho("summary", capture), tacho("profile", capture, "--wall")
    findings = {finding["kind"]: finding["text"] for finding in summary["findings"]}
    own_functions = [it["name"] for it in summary["functions"] if it["module"].endswith(name)]
    holders = [wait["probable_holder"] for wait in wall["waits"] if wait["name"].endswith("add")]
    sleep = ("sleep", 1 + source.index("time.sleep(0.3)"))
    checks = {
        "the slow function": own_functions[:1] == ["edit_distance"],
        "the sleep under a lock": any(it and (it["reason"], it["line"]) == sleep for it in holders),
        "the memory leak": name in findings.get("memory_growth", ""),
        "the descriptor leak": name in findings.get("fd_growth", ""),
    }
    for fault, is_named in checks.items():
        print(f"{fault:24} {'named' if is_named else 'NOT NAMED'}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
