"""Compares the cost and the results of `tacho-record --stacks` with those of perf and py-spy."""

import contextlib
import functools
import json
import math
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .measure import MB, RECORDER, ROOT, TACHO, ResultRow, need_packages
from .processes import Process, running

NATIVE_HZ, PYTHON_HZ = 99, 25
WARM_UP_S, NATIVE_S, PYTHON_S = 2, 18, 10
# Shares are compared at a higher rate, which makes the sampling error smaller.
PYTHON_SHARES_HZ = 200
TOP_FUNCTIONS = 10
# By chance, one of 20 shares is this many standard errors out in one run of 100.
MAX_STANDARD_ERRORS = 3.5

# A stack lists function names from the outermost to the innermost.
Stack = tuple[str, ...]


@dataclass(frozen=True)
class Profile:
    weights: Counter[Stack]
    samples: int

    def from_main(self) -> "Profile":
        """Keeps the samples that unwind to `main`, without the frames outside it."""
        weights: Counter[Stack] = Counter()
        for stack, weight in self.weights.items():
            if "main" in stack:
                weights[stack[stack.index("main") :]] += weight
        return Profile(weights, round(self.samples * weights.total() / self.weights.total()))

    def shares(self, innermost_only: bool) -> dict[str, float]:
        counts: Counter[str] = Counter()
        for stack, weight in self.weights.items():
            counts.update(dict.fromkeys(stack[-1:] if innermost_only else stack, weight))
        return {name: count / self.weights.total() for name, count in counts.most_common()}


def plain_name(frame: str) -> str:
    """Removes what the tools spell differently: templates, parameters, return types and places."""
    if frame.startswith("<"):
        return frame.split()[0]
    count = 1
    while count:
        frame, count = re.subn(r"(?<!\.)<[^<>]*>|\([^()]*\)|\[[^][]*\]", "", frame)
    words = [word for word in frame.split() if word != "const"]
    return words[-1] if words else "?"


def parse_folded(text: str) -> Counter[Stack]:
    weights: Counter[Stack] = Counter()
    for line in text.splitlines():
        frames, weight = line.rsplit(" ", 1)
        # perf is asked for samples of user code only.
        if frames and "[kernel]" not in frames:
            weights[tuple(map(plain_name, frames.split(";")))] += int(weight)
    return weights


def read_capture(capture: Path) -> Profile:
    def profile(form: str) -> str:
        return subprocess.check_output([TACHO, "profile", capture, "--format", form], text=True)

    return Profile(parse_folded(profile("folded")), json.loads(profile("json"))["samples"])


def read_perf(data: Path, program: Path) -> tuple[Profile, set[str]]:
    """Returns the profile, and the names of the functions that are in the program itself."""
    options = ["--input", str(data), "--no-inline", "--fields", "ip,sym,dso"]
    text = subprocess.check_output(["perf", "script", *options], text=True)
    weights: Counter[Stack] = Counter()
    own = set()
    for sample in text.strip().split("\n\n"):
        frames = re.findall(r"^\s*\w+ (.*) \((.*)\)$", sample, re.MULTILINE)
        weights[tuple(plain_name(name) for name, _ in reversed(frames))] += 1
        own |= {plain_name(name) for name, file in frames if file == str(program)}
    return Profile(weights, weights.total()), own


def compare_shares(ours: Profile, theirs: Profile, names: set[str] | None) -> tuple[str, float]:
    """Compares the shares of the other tool's top functions, by self time and by total time.

    Returns a description, and the largest difference in standard errors.
    """
    points, standard_errors = [], []
    for innermost_only in (True, False):
        our_shares, their_shares = ours.shares(innermost_only), theirs.shares(innermost_only)
        top = [name for name in their_shares if names is None or name in names][:TOP_FUNCTIONS]
        for name in top:
            our, their = our_shares.get(name, 0), their_shares[name]
            mean = (our + their) / 2
            error = math.sqrt(mean * (1 - mean) * (1 / ours.samples + 1 / theirs.samples))
            points.append(100 * abs(our - their))
            standard_errors.append(abs(our - their) / error if our != their else 0)
    description = (
        f"{len(points)} shares differ by at most {max(points):.1f} points and "
        f"{max(standard_errors):.1f} standard errors, in {ours.samples} and {theirs.samples} samples"
    )
    return description, max(standard_errors)


def agreement_row(
    case: str, ours: Profile, theirs: Profile, names: set[str] | None = None
) -> ResultRow:
    measured, errors = compare_shares(ours, theirs, names)
    target = f"at most {MAX_STANDARD_ERRORS} standard errors"
    return ResultRow(case, measured, target, errors <= MAX_STANDARD_ERRORS)


def process_tree(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(each for child in children for each in process_tree(child))]


def tree_cpu_s(process: Process) -> float:
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in process_tree(process.pid))


def tree_peak_bytes(process: Process) -> int:
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in process_tree(process.pid))
    return sum(int(text.split("\nVmHWM:")[1].split()[0]) * 1024 for text in texts)


def python_thread_cpu_s(recorder: Process) -> float:
    """Returns the CPU time of the thread that samples Python. The rest is the native sampler's."""
    tasks = (
        task for pid in process_tree(recorder.pid) for task in Path(f"/proc/{pid}/task").iterdir()
    )
    (task,) = (task for task in tasks if (task / "comm").read_text() == "python\n")
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def cpu_spent(seconds: float, *clocks: Callable[[], float]) -> list[float]:
    """Waits for the tools to start, and returns how far each CPU clock then advances."""
    time.sleep(WARM_UP_S)
    before = [clock() for clock in clocks]
    time.sleep(seconds)
    return [clock() - first for clock, first in zip(clocks, before, strict=True)]


@contextlib.contextmanager
def profiler(*command: object) -> Iterator[Process]:
    """Runs a profiler, and then stops it as Ctrl-C would."""
    with running(*command) as process:
        yield process
        process.send_signal(signal.SIGINT)
        process.wait()


def native_cost(target: Process, *command: object) -> tuple[float, int]:
    """Returns a profiler's CPU time as a share of its target's, and its peak memory.

    A busy thread has a whole core. On a loaded machine it has less, and so gives fewer samples.
    """
    with profiler(*command, "--pid", target.pid) as tool:
        tool_s, target_s = cpu_spent(NATIVE_S, lambda: tree_cpu_s(tool), lambda: tree_cpu_s(target))
        return tool_s / target_s, tree_peak_bytes(tool)


def native(scratch: Path, recorders: dict[str, Path]) -> Iterator[ResultRow]:
    program, capture, data = scratch / "word_index", scratch / "native.tacho", scratch / "perf.data"
    source = ROOT / "fixtures/workloads/word_index.cpp"
    subprocess.run(["c++", "-O2", "-fomit-frame-pointer", "-o", program, source], check=True)
    perf = ["perf", "record", "--no-buildid-cache", "--call-graph", "dwarf", "-e", "cpu-clock:u"]
    case = "Native stacks of one busy C++ thread"
    with running(program) as target:
        perf_share, perf_peak = native_cost(target, *perf, "-F", NATIVE_HZ, "-o", data)
        for build, recorder in recorders.items():
            share, peak = native_cost(target, recorder, "--stacks", "--force", "-o", capture)
            yield ResultRow(
                f"{case}, {build}: CPU of the recorder and its helper",
                f"{share:.2%} of a core; perf, which unwinds later, {perf_share:.2%}",
                "at most 1%",
                share <= 0.01,
            )
            yield ResultRow(
                f"{case}, {build}: peak RSS of both",
                f"{peak / MB:.1f} MB; perf {perf_peak / MB:.1f} MB",
                "at most 16 MB",
                peak <= 16 * MB,
            )
    ours, (theirs, own_functions) = read_capture(capture), read_perf(data, program)

    size, perf_size = capture.stat().st_size / ours.samples, data.stat().st_size / theirs.samples
    yield ResultRow(
        f"{case}: bytes of the whole file for each sample",
        f"{size:.0f}; perf {perf_size:,.0f}",
        "at most a hundredth of perf's",
        size <= perf_size / 100,
    )
    complete, perf_complete = (each.from_main().samples / each.samples for each in (ours, theirs))
    yield ResultRow(
        f"{case}: samples that unwind to `main`",
        f"{complete:.1%}; perf {perf_complete:.1%}",
        "at least 95%",
        complete >= 0.95,
    )
    # perf may know more names in the system's libraries, from debug files that happen to be there.
    yield agreement_row(
        f"{case}: top functions against perf", ours.from_main(), theirs.from_main(), own_functions
    )


@functools.cache
def py_spy(rate_hz: int) -> list[object]:
    script = "source scripts/setup.sh && need_python bench py-spy==0.4.3 && command -v py-spy"
    program = subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).strip()
    return [program, "record", "--format", "raw", "--rate", rate_hz]


@contextlib.contextmanager
def python_workload(busy_threads: int) -> Iterator[int]:
    workload = ROOT / "fixtures/workloads/compare_texts.py"
    with running(sys.executable, workload, busy_threads) as target:
        assert target.stdout
        target.stdout.readline()
        yield target.pid


def python_cost(scratch: Path, build: str, program: Path, busy_threads: int) -> ResultRow:
    """Runs the recorder and py-spy at the same time, on the same process."""
    spy_command = [*py_spy(PYTHON_HZ), "--nonblocking", "-o", scratch / "py-spy.txt"]
    with (
        python_workload(busy_threads) as pid,
        profiler(program, "--stacks", "--force", "-o", scratch / "py.tacho", "--pid", pid) as tool,
        profiler(*spy_command, "--pid", pid) as spy,
    ):
        ours_s, whole_s, theirs_s = cpu_spent(
            PYTHON_S,
            lambda: python_thread_cpu_s(tool),
            lambda: tree_cpu_s(tool),
            lambda: tree_cpu_s(spy),
        )
        peak = tree_peak_bytes(tool)
    ours_us, theirs_us = (spent_s * 1e6 / PYTHON_S / PYTHON_HZ for spent_s in (ours_s, theirs_s))
    return ResultRow(
        f"A Python sample of three threads, {busy_threads} of them busy, {build}",
        f"{ours_us:.0f} µs; `py-spy --nonblocking` {theirs_us:.0f} µs. With counters and native "
        f"stacks, {whole_s / PYTHON_S:.2%} of a core and {peak / MB:.1f} MB",
        "at most py-spy's",
        ours_us <= theirs_us,
    )


def python_agreement(scratch: Path) -> Iterator[ResultRow]:
    """Compares the tools' results with each on a fixed core.

    A sampler on the workload's own core preempts it, and so reads a stack that stands still. One
    on another core reads a stack while it changes, and gives the time of some very short calls to
    their neighbours.
    """
    own_core, other_core = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    output = scratch / "shares"

    def record(core: int, *command: object) -> None:
        output.unlink(missing_ok=True)
        with profiler("taskset", "--cpu-list", core, *command, "--pid", pid, "-o", output):
            time.sleep(PYTHON_S)

    def our_profile(core: int) -> Profile:
        record(core, RECORDER, f"--stacks={PYTHON_SHARES_HZ}")
        return read_capture(output)

    def their_profile(option: str) -> Profile:
        record(other_core, *py_spy(PYTHON_SHARES_HZ), option)
        weights = parse_folded(output.read_text())
        return Profile(weights, weights.total())

    with python_workload(1) as pid:
        os.sched_setaffinity(pid, {own_core})
        beside, preempting = our_profile(other_core), our_profile(own_core)
        # Pausing wakes the idle threads, which py-spy would take for active without --gil.
        nonblocking, pausing = their_profile("--nonblocking"), their_profile("--gil")
    case = "Python's top functions, sampled from"
    yield agreement_row(f"{case} another core, against `py-spy --nonblocking`", beside, nonblocking)
    yield agreement_row(f"{case} the same core, against py-spy with pauses", preempting, pausing)
    for tool, profile in ("the recorder", beside), ("`py-spy --nonblocking`", nonblocking):
        measured, _ = compare_shares(profile, pausing, None)
        yield ResultRow(f"{case} another core by {tool}, against py-spy with pauses", measured)


def install_static_build(folder: Path) -> Path:
    """Builds the static programs for this machine, and returns the recorder."""
    arch = platform.machine()
    subprocess.run([ROOT / "scripts/cross-build", arch], stdout=sys.stderr, check=True)
    for program in ("tacho-record", "tacho-stacks"):
        shutil.copy(ROOT / f"dist/{program}-{arch}", folder / program)
    return folder / "tacho-record"


def static_size() -> ResultRow:
    files = sorted(ROOT.glob("dist/tacho-stacks-*"))
    sizes = {file.name.rsplit("-", 1)[1]: file.stat().st_size for file in files}
    measured = ", ".join(f"{arch} {size / MB:.2f} MB" for arch, size in sizes.items())
    return ResultRow(
        "Static `tacho-stacks`", measured, "at most 4 MB", max(sizes.values()) <= 4 * MB
    )


def run(scratch: Path) -> Iterator[ResultRow]:
    need_packages("g++", "linux-perf", "util-linux")
    recorders = {"built by cargo": RECORDER, "static": install_static_build(scratch)}
    yield from native(scratch, recorders)
    for build, recorder in recorders.items():
        for busy_threads in (1, 3):
            yield python_cost(scratch, build, recorder, busy_threads)
    yield from python_agreement(scratch)
    yield static_size()
