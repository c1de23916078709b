"""The manual's commands run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import manual
from .harness import BIN, RECORDER, ROOT, TACHO, examples

# All that is checked for its usage alone: it needs another machine, root, Docker or a service.
USAGE_ONLY = re.compile(r"^(ssh|sudo|docker) | --cgroup ")
# Lines of these programs run too, since they make the files that later examples read.
PROFILERS = re.compile(r"(g\+\+|heaptrack|valgrind|pypy3) ")
NAME = r"(?:\.?/|[\w./]*(?:bin|release)/)?(tacho(?:-record)?)"
ANYWHERE = re.compile(rf"""(?<![^\s'"]){NAME} +(?=-|[a-z]+(?: |$))""")
FIRST = re.compile(rf"(?:\w+=\S+ )*(?:cat [^|]+\| )?{NAME}(?: |$)")
# These run for real, and are stopped by a signal once their capture has begun.
ENDLESS = re.compile(r"\S*tacho-record(?!.*( -- |probe|--once|--help|--version))")

PROGRAM = """#!/bin/sh
echo Loading model >>server.log
printf 'begin decode\\ncount tokens 32\\n' >>"$TACHO_MARKS"
sleep 0.1
echo end decode >>"$TACHO_MARKS"
"""
PROGRAMS = ["infer", "infer-old", "app", "server"]
CAPTURE = "captures/simulated-rk3588.tacho"
FIXTURES = {
    "run.tacho": CAPTURE,
    "before.tacho": CAPTURE,
    "after.tacho": CAPTURE,
    "captures/run.tacho": CAPTURE,
    "profile.json": "allocs/grouped.json",
    "model.rknn": "models/synthetic.l3r",
    "model.gguf": "models/tiny.gguf",
}
LINKS = {
    "tacho-record": RECORDER,
    "target/release": BIN.absolute(),
    "fixtures": ROOT / "fixtures",
    "examples": ROOT / "examples",
}
REWRITES = {
    # The system's folders move into the scratch folder.
    r"(?<=[ =])/(?=(var|run|tmp)/)": "",
    r"--pid (\d+|PID)": f"--pid {os.getpid()}",
    # The machine that runs this may be hot, or have no thermometer.
    r"--cool-to": "--sysroot fixtures/boards/rk3588 --cool-timeout 1ms --cool-to",
}
TIMEOUT_S = 120


def furnish(folder: Path) -> None:
    """Stand-ins for the files and programs that the manual names."""

    def place(name: str) -> Path:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / name

    for name in PROGRAMS:
        place(name).write_text(PROGRAM)
        place(name).chmod(0o755)
    for name, fixture in FIXTURES.items():
        shutil.copy(ROOT / "fixtures" / fixture, place(name))
    for name, target in LINKS.items():
        place(name).symlink_to(target.absolute())
    for name in ["run/app/depth", "run/app/rail"]:
        place(name).write_text("7\n")
    place("serve.py").write_text("import time\ntime.sleep(0.3)\n")
    place("budget.toml").write_text(examples("ci.md", "toml")[0])


def check_usage(line: str) -> None:
    for match in ANYWHERE.finditer(line):
        command = line[match.end() :]
        if match.start() and line[match.start() - 1] in "'\"":
            command = command.partition(line[match.start() - 1])[0]
        words = shlex.split(re.split(r" [|<>&]", command)[0])
        if match[1] == "tacho":
            subprocess.run([TACHO, *words, "--help"], check=True, stdout=subprocess.DEVNULL)
            continue
        # The recorder looks at this option once it has accepted the rest, and before it acts.
        done = subprocess.run([RECORDER, "--procfs=/dev/null", *words], capture_output=True)
        assert b"/dev/null is not a folder" in done.stderr, done.stderr.decode()


def run(line: str, folder: Path) -> None:
    for pattern, replacement in REWRITES.items():
        line = re.sub(pattern, replacement, line)
    assert not re.search(r"(-o |--output[ =]|> ?)/(?!dev/null)", line), "it writes elsewhere"
    # A page may show several ways to record the same file.
    if output := re.match(r"\S*tacho-record (?:.* )?-o (\S+\.tacho)", line):
        (folder / output[1]).unlink(missing_ok=True)
    captures = set(folder.rglob("*.tacho"))
    endless = ENDLESS.match(line)
    with subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", f"exec {line}" if endless else line],
        cwd=folder,
        env={**os.environ, "HOME": str(folder), "PATH": f"{BIN.absolute()}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        deadline = time.monotonic() + TIMEOUT_S
        while endless and process.poll() is None and time.monotonic() < deadline:
            if set(folder.rglob("*.tacho")) - captures:
                process.send_signal(signal.SIGTERM)
                break
            time.sleep(0.05)
        try:
            _, errors = process.communicate(timeout=TIMEOUT_S)
        finally:
            process.kill()
    # The stand-ins are too brief and noisy to promise one verdict.
    fine = {0, 1, 3} if re.match(r"\S*tacho check ", line) else {0}
    assert process.returncode in fine, f"status {process.returncode}: {errors}"


def try_examples(text: str) -> dict[str, str | None]:
    """Runs a page's commands in order, in one folder, and gives the fault of each."""
    faults: dict[str, str | None] = {}
    with tempfile.TemporaryDirectory() as scratch:
        furnish(Path(scratch))
        for line in manual.commands(text):
            runnable = FIRST.match(line) or PROFILERS.match(line)
            if not (runnable or ANYWHERE.search(line)):
                continue
            try:
                if USAGE_ONLY.search(line):
                    check_usage(line)
                else:
                    assert runnable, "it is neither safe to run nor listed in USAGE_ONLY"
                    run(line, Path(scratch))
                faults.setdefault(line, None)
            except (AssertionError, subprocess.SubprocessError) as fault:
                faults[line] = str(fault)
    return faults


class Manual(unittest.TestCase):
    def test_commands_run(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(try_examples, (page.read_text() for page in manual.PAGES)))
        self.assertGreater(sum(map(len, results)), 40)
        for page, faults in zip(manual.PAGES, results, strict=True):
            for line, fault in faults.items():
                with self.subTest(page=page.name, line=line):
                    self.assertIsNone(fault)

    def test_wrong_commands_are_caught(self) -> None:
        wrong = [
            "tacho summary absent.tacho",
            "tacho check run.tacho --max cpu.no_such_key=1",
            "tacho-record --no-such-option",
            "sudo tacho-record --once -d 1",
            "ssh board 'tacho-record --warmup 1 -- ./infer' > run.tacho",
        ]
        page = "```sh\n{}\n{} # why\n{}\n```\n\n    {}\n\n```console\n$ {}\n```\n".format(*wrong)
        self.assertEqual([line for line, fault in try_examples(page).items() if fault], wrong)

    def test_links_resolve(self) -> None:
        links = [(page, link) for page in manual.PAGES for link in manual.links(page.read_text())]
        self.assertGreater(len(links), 20)
        for page, link in links:
            with self.subTest(page=page.name, link=link):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                self.assertTrue(target.exists())
                if anchor:
                    self.assertIn(anchor, manual.anchors(target))
