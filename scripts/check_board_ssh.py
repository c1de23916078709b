"""Checks `tacho run --on` against the emulated arm64 board, which serves ssh with dropbear.

`scripts/test-board` passes tacho, its scratch folder, and the command that boots the board.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from check_results import report

TACHO, SCRATCH, BOOT = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
PROGRAMS = SCRATCH / "root/work"
RUN = [str(TACHO), "run", "--on", "board", "--no-summary", "-o", "ssh.tacho", "--force"]


def configure_ssh(port: int) -> None:
    """Puts an `ssh` first on PATH that knows only the board."""
    (SCRATCH / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser root\nIdentityFile {SCRATCH}/key\nBatchMode yes\n"
        f"UserKnownHostsFile {SCRATCH}/known_hosts\nStrictHostKeyChecking accept-new\n"
    )
    wrapper = SCRATCH / "bin/ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {SCRATCH}/ssh_config "$@"\n')
    wrapper.chmod(0o755)
    os.environ["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"


def run(*words: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [*RUN, *words], cwd=SCRATCH, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != status:
        sys.exit(f"tacho run {shlex.join(map(str, words))}: {done.returncode}\n{done.stderr}")
    return done


def analyse(command: str) -> Any:
    return json.loads(subprocess.check_output([TACHO, command, SCRATCH / "ssh.tacho", "--json"]))


def recorder_class() -> str:
    """Returns the ELF class of the recorder that the board is given."""
    return {"\x01": "32-bit", "\x02": "64-bit"}[
        run("--", "sh", "-c", "head -c 5 /proc/$PPID/exe").stdout[4]
    ]


def check_recording() -> Iterator[tuple[str, bool]]:
    pushed = ["--push", str(PROGRAMS / "brief_children"), "--cwd", "work", "--"]
    first = run(*pushed, "./brief_children", "100", "50000")
    yield "the first run copies the recorder", "copied tacho-record" in first.stderr
    summary = analyse("summary")
    yield "the capture is complete", summary["capture"]["complete"]
    yield "it is from the arm64 kernel", summary["host"]["arch"] == "aarch64"
    actual_s, expected_s = summary["cpu"]["total_s"], int(first.stdout) / 1e6
    yield (
        f"CPU time: {actual_s:.3f} is within 1% of the true {expected_s:.3f}",
        abs(actual_s - expected_s) <= 0.01 * expected_s,
    )

    words = ["two  words", 'it\'s "quoted"', "$(id) `id` *", ""]
    script = 'for word; do echo "[$word]"; done; echo oops >&2; exit 3'
    second = run(*pushed, "sh", "-c", script, "sh", *words, status=3)
    yield "a second run copies nothing", "copied" not in second.stderr
    yield "arguments arrive unchanged", second.stdout == "".join(f"[{it}]\n" for it in words)
    yield "stderr stays apart", "oops\n" in second.stderr

    run("--stacks", "--push", PROGRAMS / "nested_calls", "--", "./nested_calls", "2000000")
    names = [function["name"] for function in analyse("profile")["functions"]]
    yield "--stacks brings its helper, which samples the program", "inner" in names


def check_signals() -> Iterator[tuple[str, bool]]:
    script = "trap 'echo >hung-up; exit' HUP; echo ready; while :; do sleep 1; done"
    for number in (signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen(
            # This script may have been started with SIGINT ignored, as a background job is.
            ["env", "--default-signal", *RUN, "--quiet", "--", "sh", "-c", script],
            cwd=SCRATCH,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as job:
            assert job.stdout and job.stdout.readline() == b"ready\n"
            os.killpg(job.pid, number)
        if number == signal.SIGINT:
            yield "Ctrl-C ends the command", analyse("summary")["exit"]["signal"] == number
    names = run(
        "--", "sh", "-c", "until [ -e hung-up ]; do sleep 1; done; sleep 6; cat /proc/[0-9]*/comm"
    )
    # The two are this run's own relay and recorder.
    yield (
        "a lost connection sends SIGHUP, and leaves no recorder",
        names.stdout.count("tacho-") == 2,
    )


def check_architecture() -> Iterator[tuple[str, bool]]:
    yield "a 64-bit system gets the aarch64 recorder", recorder_class() == "64-bit"
    run("--push", PROGRAMS / "armv7/sh", "--cwd", "/bin", "--", "sh", "-c", ":")
    yield "a 32-bit system on that kernel gets the armv7 recorder", recorder_class() == "32-bit"
    yield "its capture is complete", analyse("summary")["capture"]["complete"]


def main() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    configure_ssh(port)
    # The board can reach nothing, and only this port reaches it.
    network = ["-netdev", f"user,id=link,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"]
    boot = [*BOOT, *network, "-device", "virtio-net-device,netdev=link"]
    with subprocess.Popen(boot, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as board:
        try:
            assert board.stdout and any(b"READY" in line for line in board.stdout)
            results = [*check_recording(), *check_signals(), *check_architecture()]
        finally:
            board.terminate()
    return report("board over ssh", results)


sys.exit(main())
