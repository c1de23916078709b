"""Tests input that exceeds the limits in docs/reference/limits.md, with memory and time limited."""

import gzip
import json
import os
import struct
import subprocess
from pathlib import Path

from .harness import RECORDER, ROOT, TACHO, InScratch

# Each thread reserves address space, so their number must not depend on the number of cores.
WITH_RESOURCE_LIMITS = (
    'ulimit -v 1048576; ulimit -t 20; RAYON_NUM_THREADS=2 MALLOC_ARENA_MAX=1 exec timeout 120 "$@"'
)
FILE_BYTES = 8 << 30
CAPTURE = str(ROOT / "fixtures/captures/v1.tacho")
MASSIF = (ROOT / "fixtures/fuzz/massif").read_bytes().partition(b"n3:")[0]


def run_limited(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["bash", "-c", WITH_RESOURCE_LIMITS, "bash", *command], capture_output=True, text=True
    )


def write_huge(name: str, start: bytes) -> None:
    """Writes `start` and a hole, which takes no disk space but far exceeds the memory limit."""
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
            ("model bad.l3r", struct.pack("<20xI8xQ", 1_000_001, 256), "1000000 tensors"),
            ("allocs bad", b'{"' + b"a" * (8 << 20), "1 MiB"),
            ("allocs bad", b'{"other":' + b"[" * 100_000, "deep"),
            ("check good --budget bad", b"#", "256 KiB"),
        ]
        os.symlink(CAPTURE, "good")
        for line, start, cause in cases:
            with self.subTest(line=line, cause=cause):
                words = line.split()
                write_huge(words[-1], start)
                done = run_limited(TACHO, *words)
                self.assertEqual(done.returncode, 2, done.stderr)
                self.assertIn(words[-1], done.stderr)
                self.assertIn(cause, done.stderr)

    def heap(self, contents: bytes, *options: str) -> subprocess.CompletedProcess[str]:
        Path("heap").write_bytes(contents)
        return run_limited(TACHO, "heap", "heap", "--format=json", *options)

    def test_a_long_name_is_stored_once_however_often_it_is_used(self) -> None:
        name, uses = b"f" * (2 << 20), 50_000
        addresses = b"".join(b"i 1 1 1 1 %x\n" % line for line in range(uses))
        heaptrack = b"v 1 2\ns %s\n%st 1 0\na 3e8 1\n+ 0\n# ips: 1\n" % (name, addresses)
        tree = b"n1: 1000 all\nn%d: 1000 0x1: %s\n" % (uses, name) + b"n0: 0 0x2: g\n" * uses
        for contents in [heaptrack, MASSIF + tree]:
            done = self.heap(contents)
            self.assertEqual(done.returncode, 0, done.stderr)
            sites = json.loads(done.stdout)["types"]
            self.assertEqual([(len(it["name"]), it["bytes"]) for it in sites], [(2 << 20, 1000)])

    def test_names_that_decompress_or_multiply_beyond_their_limit_are_refused(self) -> None:
        start, string = b"v 1 2\n", b"s " + b"(" * (2 << 20) + b"\n"
        sites = b"".join(
            b"i 1 1 1 1 %x\nt %x 0\na 8 %x\n+ %x\n" % (n, n + 1, n + 1, n) for n in range(2000)
        )
        for contents, cause in [
            (gzip.compress(start) + gzip.compress(string) * 2000, "its strings take"),
            (start + string + sites + b"# ips: 1\n", "the names of its sites take"),
        ]:
            done = self.heap(contents)
            self.assertEqual(done.returncode, 2, done.stderr)
            self.assertIn(f"{cause} more than 256 MiB", done.stderr)

    def test_addresses_chosen_to_collide_are_no_slower(self) -> None:
        # After multiplication by rustc-hash's constant, these differ only in bits that it ignores.
        step, roots = pow(0xF1357AEA2E62A9C5, -1, 1 << 64), 200_000
        dump = b"".join(
            struct.pack("<3Qq", n * step % (1 << 64), 1, 8, -1) for n in range(1, roots + 1)
        )
        done = self.heap(dump + struct.pack("<4q", 0, 0, 0, -1), "--retained")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(json.loads(done.stdout)["types"][0]["retained_bytes"], 8 * roots)

    def test_deep_budgets_and_keys_are_refused(self) -> None:
        Path("deep.toml").write_text("forbid = " + "[" * 100_000)
        Path("dotted.toml").write_text("[max]\n" + "a." * 100_000 + "a = 1")
        for option in ["--budget=deep.toml", "--budget=dotted.toml", f"--max={'a.' * 50_000}a=1"]:
            with self.subTest(option=option[:20]):
                done = run_limited(TACHO, "check", CAPTURE, option)
                self.assertEqual(done.returncode, 2, done.stderr[:200])

    def test_the_recorder_skips_a_huge_file(self) -> None:
        os.mkdir("proc")
        write_huge("proc/meminfo", b"MemTotal: 1 kB\n")
        done = run_limited(RECORDER, "--once", "--sysroot=.", "--procfs=proc", "-o", "run.tacho")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stderr, "meminfo.*too large")
