"""Input past the limits of docs/limits.md, under a cap on memory and time."""

import os
import struct
import subprocess
from pathlib import Path

from .harness import RECORDER, ROOT, TACHO, InScratch

# Each thread reserves address space, so their number must not follow the machine's cores.
CAPPED = (
    'ulimit -v 1048576; ulimit -t 20; RAYON_NUM_THREADS=2 MALLOC_ARENA_MAX=1 exec timeout 120 "$@"'
)
FILE_BYTES = 8 << 30
CAPTURE = str(ROOT / "fixtures/captures/v1.tacho")
MASSIF = (ROOT / "fixtures/fuzz/massif").read_bytes().partition(b"n3:")[0]


def capped(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["bash", "-c", CAPPED, "bash", *command], capture_output=True, text=True)


def write_huge(name: str, start: bytes) -> None:
    """The rest is a hole, which takes no space and is far more than the cap lets anyone hold."""
    Path(name).write_bytes(start)
    os.truncate(name, FILE_BYTES)


def gguf(tensors: int, keys: int) -> bytes:
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


class Limits(InScratch):
    def test_huge_and_deep_files_are_refused(self) -> None:
        arrays = struct.pack("<QcI", 1, b"k", 9) + struct.pack("<IQ", 9, 1) * 100_000
        tree = b"".join(b" " * depth + b"n1: 1000 0x1: f\n" for depth in range(10_002))
        cases = [
            ("summary bad", b"", "capture"),
            ("heap bad", b"v 10400 3\nX " + b"a" * 4096, "4 MiB"),
            ("heap bad", MASSIF + tree, "deep"),
            ("heap bad", struct.pack("<8q", 4096, 1, 1 << 60, -1, 0, 0, 0, -1), "byte"),
            ("model bad", gguf(2_000_000, 0), "tensors"),
            ("model bad", gguf(0, 1) + struct.pack("<Q", 1 << 32), "header"),
            ("model bad", gguf(0, 1) + arrays, "deep"),
            ("model bad.safetensors", struct.pack("<Q", 1 << 32) + b'{"', "header"),
            ("allocs bad", b'{"' + b"a" * (8 << 20), "1 MiB"),
            ("allocs bad", b'{"other":' + b"[" * 100_000, "deep"),
            ("check good --budget bad", b"#", "256 KiB"),
        ]
        os.symlink(CAPTURE, "good")
        for line, start, cause in cases:
            with self.subTest(line=line, cause=cause):
                words = line.split()
                write_huge(words[-1], start)
                done = capped(TACHO, *words)
                self.assertEqual(done.returncode, 2, done.stderr)
                self.assertIn(words[-1], done.stderr)
                self.assertIn(cause, done.stderr)

    def test_deep_budgets_and_keys_are_refused(self) -> None:
        Path("deep.toml").write_text("forbid = " + "[" * 100_000)
        Path("dotted.toml").write_text("[max]\n" + "a." * 100_000 + "a = 1")
        for option in ["--budget=deep.toml", "--budget=dotted.toml", f"--max={'a.' * 50_000}a=1"]:
            with self.subTest(option=option[:20]):
                done = capped(TACHO, "check", CAPTURE, option)
                self.assertEqual(done.returncode, 2, done.stderr[:200])

    def test_the_recorder_goes_on_without_a_huge_file(self) -> None:
        os.mkdir("proc")
        write_huge("proc/meminfo", b"MemTotal: 1 kB\n")
        done = capped(RECORDER, "--once", "--sysroot=.", "--procfs=proc", "-o", "run.tacho")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stderr, "meminfo.*too large")
