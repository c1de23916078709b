"""Takes a snapshot of a release's files and interface, which every later release is tested against.

    python3 scripts/release_snapshot.py FOLDER_OF_BINARIES fixtures/releases/COMMIT

Run it as root, with pyarrow installed. The captures are recorded in new namespaces, so that
they contain nothing about the host's other processes.
"""

import csv
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet

FIXTURES = Path(__file__).parents[1].absolute() / "fixtures"
PROGRAMS = ["tacho", "tacho-record"]

# Maps each JSON key, column and file to its type, or to None if only null was seen.
FieldTypes = dict[str, str | None]

RECORD_SCRIPT = r"""
hostname bench
cat >job <<'.'
exec >>"${TACHO_MARKS:-/dev/null}"
echo begin load; seq 2000000 | sort | wc -l >/dev/null; echo end load; echo mark loaded
for step in 1 2 3 4 5; do echo begin step id=$step; sleep 0.2; echo count frames 2; echo end step id=$step; done
.
record() { tacho-record --sysroot /tmp/board --system-interval 0.2 --tag build=1 "$@"; }
record -o captures/launch.tacho -- sh job
record -o captures/failed.tacho -- sh -c 'exit 7' || true
record -o captures/rotated --rotate 400ms --flush 200ms -- sh job
record -o captures/repeated --repeat 3 -- sh job
sh job & record -o captures/attach.tacho --pid $!
sh job & record -o captures/all.tacho --all -d 1
rm job
tacho batch captures -o batch --with trace
rm -r batch/.work
"""
CAPTURES = [
    *(f"captures/{name}.tacho" for name in ["launch", "failed", "attach", "all"]),
    "captures/rotated",
]

# Each shell command's exit status, JSON on stdout and files in `out` are part of the interface.
LAUNCH, LONG = "captures/launch.tacho", "$FIXTURES/captures/simulated-rk3588.tacho"
LIMITS = "--max cpu.total_s=99 --min phases.step.count=1 --forbid killed"
MODELS = ["tiny.gguf", "tiny.onnx", "tiny.safetensors", "synthetic.l3r"]
PYPY_HEAP = "$FIXTURES/heap/heap.dump.zst $FIXTURES/heap/typeids.txt.zst"
COMMANDS = [
    *(f"tacho summary {capture} --format json" for capture in [*CAPTURES, LONG]),
    f"tacho summary {LAUNCH} --format sample-json --phase step --from 0.1 --to 1m",
    *(f"tacho memory {LAUNCH} --format {layout}" for layout in ["json", "audit-json"]),
    f"tacho memory {LONG} --at peak --model $FIXTURES/models/tiny.gguf --format json",
    f"tacho trace {LAUNCH} -o out/trace.json.gz",
    f"tacho plot {LAUNCH} -o out --threads",
    f"tacho report {LAUNCH} captures/attach.tacho -o out/report.html",
    *(f"tacho export {LONG} -o out --format {layout}" for layout in ["parquet", "csv", "jsonl"]),
    "tacho batch captures -o out --with trace,plot,report --group-by build -j 1 --shard 1/1",
    f"tacho diff captures/repeated {LAUNCH} --all --format json",
    f"tacho diff {LAUNCH} {LONG} --format json",
    f"tacho check {LAUNCH} {LIMITS} --junit out/junit.xml --format json",
    f"tacho check {LAUNCH} --max phases.step.count=4 --format json",
    f"tacho check {LAUNCH} --baseline captures/repeated --max-increase phases.step.count=5% "
    "--max-decrease phases.step.count=5% --format json",
    f"tacho check {LAUNCH} --max no.such.key=1",
    "tacho check captures/failed.tacho --max cpu.total_s=99 --format json",
    "tacho check captures/rotated/flight-00000001.tacho --max cpu.total_s=99 --format json",
    "tacho verify captures",
    f"head -c -1 {LONG} >cut.tacho; tacho verify cut.tacho",
    "tacho summary absent.tacho",
    "tacho no-such-command",
    "tacho allocs $FIXTURES/allocs/grouped.json --format json -f maxTemp --pack",
    f"tacho heap {PYPY_HEAP} --retained --format json",
    *(
        f"tacho heap $FIXTURES/fuzz/{profile} {baseline} --format json"
        for profile in ["heaptrack", "massif"]
        for baseline in ["", f"--baseline $FIXTURES/fuzz/{profile}"]
    ),
    *(
        f"tacho model $FIXTURES/models/{model} --format {layout}"
        for model in MODELS
        for layout in ["json", "audit-json"]
    ),
    "tacho-record probe --sysroot $FIXTURES/boards/rk3588 --json",
    "tacho-record -o out/run.tacho -- true",
    "tacho-record -o out/runs --repeat 2 -- true",
    "tacho-record -o out/flight --rotate 1h -d 1ms",
    "tacho-record -o out/run.tacho -- sh -c 'exit 7'",
    "tacho-record -o out/run.tacho -- ./absent",
    f"tacho-record -o out/run.tacho -- ./{LAUNCH}",
    f"tacho-record -o {LAUNCH} -- true",
    f"tacho-record -o {LAUNCH} --once",
    "tacho-record --no-such-option",
]


def shell(script: str, binaries: Path) -> subprocess.CompletedProcess[str]:
    path = f"{binaries}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "FIXTURES": str(FIXTURES)}
    return subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)


def options(command: str, binaries: Path) -> list[str]:
    """Lists the flags in a command's help, and each value that it lists for one."""
    found: list[str] = []
    flag = ""
    for line in shell(f"{command} --help", binaries).stdout.splitlines():
        if declared := re.match(r" +(?:(-\w), )?(--[\w-]+)", line):
            flag = declared[2]
            found += [name for name in declared.groups() if name]
        if listed := re.match(r" +- ([\w-]+):", line) or re.search(r"values: (.*?)\]", line):
            found += [f"{flag} {value}" for value in listed[1].split(", ")]
    return found


def subcommands(program: str, binaries: Path) -> list[str]:
    listing = shell(f"{program} --help", binaries).stdout.partition("\nOptions:")[0]
    names = re.findall(r"^  (\w+)  ", listing, re.MULTILINE)
    return [f"{program} {name}" for name in names if name != "help"]


def add_json(fields: FieldTypes, path: str, value: object) -> None:
    kinds = {bool: "boolean", int: "number", float: "number", str: "string", list: "list"}
    fields[path] = fields.get(path) if value is None else kinds.get(type(value), "object")
    if isinstance(value, dict):
        for key, inner in value.items():
            add_json(fields, f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            add_json(fields, f"{path}[]", inner)


def columns(file: Path) -> Iterator[tuple[str, str]]:
    if file.suffix == ".parquet":
        yield from ((it.name, str(it.type)) for it in pyarrow.parquet.read_schema(file))
    elif file.suffix == ".csv":
        with file.open(newline="") as table:
            yield from ((name, "column") for name in next(csv.reader(table)))


def add_file(fields: FieldTypes, file: Path) -> None:
    # A batch names its files by a hash, and the layout of its state files is private.
    name = re.sub(r"\b[0-9a-f]{16,}\b", "KEY", str(file))
    if {"state", ".work"} & set(file.parts):
        return
    fields[name] = "file"
    fields.update((f"{name}:{column}", kind) for column, kind in columns(file))
    if file.name.endswith(".json.gz"):
        add_json(fields, f"{name}:", json.loads(gzip.decompress(file.read_bytes())))
    elif file.suffix == ".jsonl":
        for line in file.read_text().splitlines():
            add_json(fields, f"{name}:", json.loads(line))


def observe(command: str, binaries: Path) -> dict[str, Any]:
    """Runs a command in the current folder, which holds the release's captures."""
    shutil.rmtree("out", ignore_errors=True)
    done = shell(command, binaries)
    fields: FieldTypes = {}
    if done.stdout.startswith(("{", "[")):
        add_json(fields, "stdout:", json.loads(done.stdout))
    for file in sorted(Path("out").rglob("*")):
        if file.is_file():
            add_file(fields, file)
    return {"status": done.returncode, "fields": fields}


def contents(capture: str, binaries: Path) -> dict[str, Any]:
    """Returns summary values that show whether the whole capture was read."""
    summary = json.loads(shell(f"tacho summary {capture} --format json", binaries).stdout)
    return {
        "complete": summary["capture"]["complete"],
        "samples": summary["capture"]["samples"],
        "exit": summary["exit"] and summary["exit"]["code"],
        "cpu_s": summary["cpu"]["total_s"],
        "peak_rss_bytes": summary["memory"]["peak_rss_bytes"],
        "threads": {str(it["pid"]): len(it["threads"]) for it in summary["processes"]},
        "peak_c": {name: zone["peak_c"] for name, zone in summary["thermal"].items()},
        "phase_runs": {name: phase["count"] for name, phase in summary["phases"].items()},
        "counts": {name: count["total"] for name, count in summary["markers"]["counts"].items()},
    }


def main(binaries: Path, destination: Path) -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        os.chdir(scratch)
        for program in PROGRAMS:
            shutil.copy(binaries / program, program)
        shutil.copytree(FIXTURES / "boards/rk3588", "board", symlinks=True)
        isolated = ["unshare", "--pid", "--fork", "--mount-proc", "--uts", "--net"]
        setup = "mount --bind . /tmp; cd /tmp; PATH=/tmp:$PATH; exec sh -e script"
        Path("script").write_text(RECORD_SCRIPT)
        subprocess.run([*isolated, "sh", "-ec", setup], check=True)
        for stored in ["captures", "batch"]:
            shutil.copytree(stored, destination / stored)
        commands = PROGRAMS + [it for program in PROGRAMS for it in subcommands(program, binaries)]
        snapshot = {
            "contents": {capture: contents(capture, binaries) for capture in CAPTURES},
            "options": {command: options(command, binaries) for command in commands},
            "commands": {command: observe(command, binaries) for command in COMMANDS},
        }
    (destination / "interface.json").write_text(json.dumps(snapshot, indent=0) + "\n")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
