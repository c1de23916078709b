"""Checks what `scripts/test-board` recorded against what the kernels themselves counted."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from check_results import report

MIB = 1 << 20
TACHO, RESULTS = Path(sys.argv[1]), Path(sys.argv[2])


def summary(name: str, *options: str) -> str:
    command = [str(TACHO), "summary", str(RESULTS / f"{name}.tacho"), *options]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def summary_json(name: str, *options: str) -> Any:
    return json.loads(summary(name, "--format", "json", *options))


def check_close(what: str, actual: float, expected: float, tolerance: float) -> tuple[str, bool]:
    description = f"{what}: {actual:.3f} is within {tolerance:.0%} of the true {expected:.3f}"
    return description, abs(actual - expected) <= tolerance * expected


def check_launched(name: str) -> Iterator[tuple[str, bool]]:
    run = summary_json(name)
    yield f"{name}: the capture is complete", run["capture"]["complete"]
    yield f"{name}: the command succeeded", run["exit"]["code"] == 0
    yield f"{name}: no CPU time went missing", not run["cpu"]["lower_bound"]
    expected_s = int((RESULTS / f"{name}.us").read_text()) / 1e6
    yield check_close(f"{name}: CPU time", run["cpu"]["total_s"], expected_s, 0.01)


def profile(name: str, *options: str) -> str:
    command = [str(TACHO), "profile", str(RESULTS / f"{name}.tacho"), *options]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def share_of_stacks(name: str, calls: str, *options: str) -> float:
    """Returns the share of the sampled time in stacks that contain `calls`, such as `main;run`."""
    folded = re.sub(r" \([^();]*\)", "", profile(name, "--format=folded", *options))
    lines = (line.rsplit(" ", 1) for line in folded.splitlines())
    # An ordinary user gets no stacks for time in the kernel.
    weights = [(f";{stack};", int(weight)) for stack, weight in lines if "[kernel]" not in stack]
    matching = sum(weight for stack, weight in weights if f";{calls};" in stack)
    return matching / sum(weight for _, weight in weights)


def check_stacks() -> Iterator[tuple[str, bool]]:
    for name, calls, options in [
        ("native", "main;outer;middle;inner", []),
        ("python", "Py_BytesMain", ["--native"]),
        ("leaf", "[truncated];inner", []),
    ]:
        share = share_of_stacks(name, calls, *options)
        yield f"{name}: {share:.1%} of the native stacks have {calls}", share >= 0.95
    for name in ("python", "no_perf"):
        worker = (RESULTS / f"{name}.pid").read_text().strip()
        share = share_of_stacks(name, "<module>;work_in_child", "--process", worker)
        # The worker has native stacks until its interpreter is found, which is slow on an emulator.
        yield f"{name}: the forked worker's function has {share:.1%} of its time", share > 0.5
        yield f"{name}: the command succeeded", summary_json(name)["exit"]["code"] == 0

    syscalls = json.loads(profile("syscalls", "--format=json", "--native"))
    cpu = summary_json("syscalls")["cpu"]
    # A busy host delays the emulator's timer, which then skips samples.
    self_s = sum(function["self_s"] for function in syscalls["functions"])
    yield check_close("syscalls: the functions' time", self_s, cpu["total_s"], 0.1)
    top = syscalls["functions"][0]
    yield "syscalls: the kernel has the largest share", top["name"] == "[kernel]"
    yield check_close("syscalls: the [kernel] row", top["self_s"], cpu["system_s"], 0.1)

    for name, expected in [
        ("leaf", "only the running function"),
        ("no_perf", "perf_event_paranoid"),
        ("sibling", "may not be read"),
    ]:
        missing = json.dumps(summary_json(name)["missing"])
        yield f'{name}: the reason for what is missing says "{expected}"', expected in missing


def check_npu_jobs(name: str) -> Iterator[tuple[str, bool]]:
    driver, jobs = (
        json.loads((RESULTS / f"{name}.json").read_text()),
        summary_json(name)["npu_jobs"],
    )
    counts = [jobs["count"], jobs["failed"], [core["jobs"] for core in jobs["cores"]]]
    expected = [driver["jobs"], driver["failed"], driver["core_jobs"]]
    yield (
        f"{name}: the jobs, failures and jobs by core are the driver's, {counts}",
        counts == expected,
    )
    yield (
        f"{name}: each frame has its rknn_run",
        jobs["calls"]["rknn_run"]["count"] == driver["jobs"],
    )
    yield check_close(f"{name}: hardware time", jobs["busy_s"], driver["hardware_s"], 0.01)


def check_gpu() -> Iterator[tuple[str, bool]]:
    requests = json.loads((RESULTS / "gpu.json").read_text())["jobs"]
    # This run has no NPU, so `npu_jobs` is null unless a job was recorded.
    recorded = summary_json("gpu")["npu_jobs"]
    yield "gpu: another driver's requests are not jobs", (requests, recorded) == (5, None)
    peak = summary_json("dma_bufs")["processes"][0]["peak_dma_buf_bytes"]
    yield f"dma_bufs: each buffer counts once, in {peak} bytes", peak == 24 * MIB
    # The program stops leaking after six seconds, and growth that has ended is no finding.
    findings = summary_json("dma_bufs", "--to=6")["findings"]
    yield "dma_bufs: the leak is found", "dma_buf_growth" in (it["kind"] for it in findings)


def checks() -> Iterator[tuple[str, bool]]:
    yield from check_launched("work")
    work = summary_json("work")
    yield "work: the kernel is an arm64 one", work["host"]["arch"] == "aarch64"
    # This kernel adds a thread's pages to its process's count 64 at a time, so its peak RSS lags.
    peak, lag = work["memory"]["peak_rss_bytes"], 64 * 4096
    yield f"work: the 40 MiB spike shows, as {peak / MIB:.2f}", 40 * MIB - lag <= peak < 50 * MIB
    yield "work: no NPU is reported", work["npu"] is None
    yield (
        "probe names the NPU",
        "NPU" in json.dumps(json.loads((RESULTS / "probe.json").read_text())),
    )

    limited, text = summary_json("limited"), summary("limited")
    print(text)
    counted = dict(line.split() for line in (RESULTS / "limited.stat").read_text().splitlines())
    cgroup = limited["cgroup"]
    yield check_close("limited: CPU time", cgroup["cpu_s"], int(counted["usage_usec"]) / 1e6, 0.01)
    yield check_close(
        "limited: throttled", cgroup["throttled_s"], int(counted["throttled_usec"]) / 1e6, 0.01
    )
    yield "limited: one OOM kill", cgroup["oom_kills"] == 1
    yield "limited: the memory limit", cgroup["memory_limit_bytes"] == 32 * MIB
    yield "limited: the summary reports both", "throttled for" in text and "1 OOM kill" in text
    kinds = {finding["kind"] for finding in limited["findings"]}
    yield "limited: the findings include cpu_starved and killed", kinds >= {"cpu_starved", "killed"}

    full = summary_json("full")
    yield "full disk: the command succeeded", full["exit"]["code"] == 0
    yield "full disk: the recorder failed", int((RESULTS / "full.status").read_text()) == 125
    yield "full disk: the data loss is reported", "No space left" in json.dumps(full["findings"])

    yield from check_stacks()
    yield from check_npu_jobs("npu")
    yield from check_npu_jobs("npu_armv7")
    yield from check_gpu()

    for arch in ("armv7", "x86_64"):
        yield from check_launched(arch)
        # The value is above 2^31, and must not wrap in a 32-bit recorder.
        ddr_hz = int(Path("fixtures/boards/rk3588/sys/class/devfreq/dmc/cur_freq").read_text())
        yield (
            f"{arch}: the DDR clock",
            summary_json(arch)["clocks"]["dmc"]["max_hz"] == ddr_hz > 1 << 31,
        )


sys.exit(report("board", checks()))
