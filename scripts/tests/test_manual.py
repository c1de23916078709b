"""The manual's commands print what it shows, its links resolve, and it names every option."""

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

# These need another machine, root, Docker, a terminal or a service, so only their usage is checked.
USAGE_ONLY = re.compile(r"^(ssh|sudo|docker|tacho view) | --(cgroup|on|sudo) ")
# These programs are run too, because they make the files that later examples read.
FILE_MAKERS = re.compile(r"(g\+\+|heaptrack|valgrind|pypy3|fixtures/npu/build) ")
NAME = r"(?:\.?/|[\w./]*(?:bin|release)/)?(tacho(?:-record)?)"
TACHO_ANYWHERE = re.compile(rf"""(?<![^\s'"]){NAME} +(?=-|[a-z]+(?: |$))""")
TACHO_FIRST = re.compile(rf"(?:\w+=\S+ )*(?:cat [^|]+\| )?{NAME}(?: |$)")
# These recordings would run for long, so a signal stops them once their capture exists.
ENDLESS = re.compile(r"\S*tacho-record(?!.*( -- |probe|--once|--help|--version))")

# Numbers, units and sparklines, which differ between live runs.
MEASUREMENT = re.compile(r".*\d.*|[µm]?s,?|([KMG]i)?B(/s)?:?|[▁-█·-]+")

STUB_SCRIPT = """#!/bin/sh
echo Loading model >>server.log
printf 'begin decode\\ncount tokens 32\\n' >>"$TACHO_MARKS"
sleep 0.1
echo end decode >>"$TACHO_MARKS"
"""
STUB_NAMES = ["infer", "infer-old", "app", "server"]
CAPTURE = "captures/simulated-rk3588.tacho"
FIXTURES = {
    "run.tacho": CAPTURE,
    "before.tacho": CAPTURE,
    "after.tacho": CAPTURE,
    "captures/run.tacho": CAPTURE,
    "var/lib/tacho/flight-00000001.tacho": CAPTURE,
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
    # System folders are redirected into the scratch folder.
    r"(?<=[ =])/(?=(var|run|tmp)/)": "",
    r"--pid (\d+|PID)": f"--pid {os.getpid()}",
    # The test machine may be hot, or have no thermal zone.
    r"--cool-to": "--sysroot fixtures/boards/rk3588 --cool-timeout 1ms --cool-to",
}
TIMEOUT_S = 120


def create_example_files(folder: Path) -> None:
    """Creates stand-ins for the files and programs that the manual names."""

    def place(name: str) -> Path:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / name

    for name in STUB_NAMES:
        place(name).write_text(STUB_SCRIPT)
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
    for match in TACHO_ANYWHERE.finditer(line):
        command = line[match.end() :]
        if match.start() and line[match.start() - 1] in "'\"":
            command = command.partition(line[match.start() - 1])[0]
        words = shlex.split(re.split(r" [|<>&]", command)[0])
        if match[1] == "tacho":
            # Anything after `--` is the recorded command's, and would be run.
            own = words[: words.index("--")] if "--" in words else words
            subprocess.run([TACHO, *own, "--help"], check=True, stdout=subprocess.DEVNULL)
            continue
        # The recorder rejects this option after it has validated the others, and before it acts.
        done = subprocess.run([RECORDER, "--procfs=/dev/null", *words], capture_output=True)
        assert b"/dev/null is not a folder" in done.stderr, done.stderr.decode()


def run(line: str, folder: Path) -> str:
    """Runs a command line in the folder, checks its exit status, and returns its stdout."""
    for pattern, replacement in REWRITES.items():
        line = re.sub(pattern, replacement, line)
    assert not re.search(r"(-o |--output[ =]|> ?)/(?!dev/null)", line), "unsafe output path"
    # A page may show several ways to record the same file.
    if output := re.match(r"\S*tacho(?:-record| run) (?:.* )?-o (\S+\.tacho)", line):
        (folder / output[1]).unlink(missing_ok=True)
    captures = set(folder.rglob("*.tacho"))
    endless = ENDLESS.match(line)
    with subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", f"exec {line}" if endless else line],
        cwd=folder,
        env={**os.environ, "HOME": str(folder), "PATH": f"{BIN.absolute()}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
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
            printed, errors = process.communicate(timeout=TIMEOUT_S)
        finally:
            process.kill()
    # The stand-ins are too brief and noisy to promise one verdict.
    allowed = {0, 1, 3} if re.match(r"\S*tacho check ", line) else {0}
    assert process.returncode in allowed, f"status {process.returncode}: {errors}"
    return printed


def check_output(line: str, quoted: str, printed: str) -> None:
    """Checks that the quoted passages, separated by lines of `...`, were printed in that order.

    Spacing is ignored. Measurements are compared only if the command reads a fixture.
    """

    def normalize(text: str) -> str:
        words = (it for it in text.split() if "fixtures/" in line or not MEASUREMENT.fullmatch(it))
        return "".join(f" {word} " for word in words)

    remaining = normalize(printed)
    for passage in filter(None, map(normalize, re.split(r"(?m)^\.\.\.$", quoted))):
        _, found, remaining = remaining.partition(passage)
        assert found, f"{' '.join(passage.split())!r} is not in the output:\n{printed}"


def long_options(*command: str | Path) -> set[str]:
    """Returns the long options of a command and of its subcommands."""
    text = subprocess.check_output([*command, "--help"], text=True)
    options = set(re.findall(r"(?m)^ {2,6}(?:-\w, )?(--[\w-]+)", text))
    listing = text.partition("\nOptions:")[0]
    subcommands = set(re.findall(r"(?m)^  (\w+)  ", listing)) - {"help"}
    return options.union(*(long_options(*command, name) for name in subcommands))


def try_examples(text: str) -> dict[str, str | None]:
    """Runs a page's commands in order, in one folder, and returns each one's error or None."""
    faults: dict[str, str | None] = {}
    quoted = manual.quoted_output(text)
    with tempfile.TemporaryDirectory() as scratch:
        create_example_files(Path(scratch))
        for line in manual.commands(text):
            runnable = TACHO_FIRST.match(line) or FILE_MAKERS.match(line)
            if not (runnable or TACHO_ANYWHERE.search(line)):
                continue
            try:
                if USAGE_ONLY.search(line):
                    check_usage(line)
                else:
                    assert runnable, "the command is neither safe to run nor in USAGE_ONLY"
                    check_output(line, quoted.get(line, ""), run(line, Path(scratch)))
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

    def test_wrong_output_is_caught(self) -> None:
        model = "tacho model fixtures/models/tiny.safetensors"
        for command, output, is_right in [
            (model, "F32 2 4,096\n...\nF16 1", True),
            (model, "F32 2 4,097", False),
            (model, "F16 1\n...\nF32 2", False),
            ("tacho summary run.tacho", "Memory ▁█ 1 GiB peak", True),
            ("tacho summary run.tacho", "Memory ▁█ 1 GiB mean", False),
        ]:
            with self.subTest(output=output):
                faults = try_examples(f"```console\n$ {command}\n{output}\n```\n")
                self.assertEqual(faults[command] is None, is_right, faults)

    def test_every_option_is_mentioned(self) -> None:
        options = long_options(RECORDER) | long_options(TACHO)
        self.assertGreater(len(options), 50)
        text = "".join(page.read_text() for page in manual.PAGES)
        self.assertEqual(options - set(re.findall(r"--[\w-]+", text)), {"--version"})

    def test_the_index_lists_every_page(self) -> None:
        index = ROOT / "docs/README.md"
        listed = {index.parent / link for link in manual.links(index.read_text())}
        self.assertEqual(set(ROOT.glob("docs/*/*.md")) - listed, set())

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
