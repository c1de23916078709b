"""Files from earlier releases still open, and their interfaces still work.

Each folder in fixtures/releases was made by that release's own binaries. Never edit one to make
a test pass.
"""

import contextlib
import html
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
from release_snapshot import contents, observe, options

from .harness import BIN, ROOT, TACHO, InScratch, run

RELEASES = sorted((ROOT / "fixtures/releases").glob("*/interface.json"))


def batch_rows() -> list[Any]:
    query = "SELECT capture, recording_id, samples, complete FROM 'batch/runs/*.parquet' ORDER BY 1"
    return list(duckdb.sql(query).fetchall())


class Compatibility(InScratch):
    def releases(self) -> Iterator[dict[str, Any]]:
        """Yields each release's snapshot, with a copy of its files as the current folder."""
        self.assertTrue(RELEASES)
        for snapshot in RELEASES:
            with contextlib.chdir(shutil.copytree(snapshot.parent, snapshot.parent.name)):
                yield json.loads(snapshot.read_text())

    def test_captures_are_read_completely(self) -> None:
        for release in self.releases():
            run(TACHO, "verify", "captures", *release["contents"])
            for capture, expected in release["contents"].items():
                with self.subTest(capture):
                    self.assertTrue(expected["complete"])
                    self.assertEqual(contents(capture, BIN), expected)

    def test_every_flag_and_value_remains(self) -> None:
        for release in self.releases():
            for command, released in release["options"].items():
                with self.subTest(command):
                    self.assertEqual(set(released) - set(options(command, BIN)), set())

    def test_every_exit_status_key_and_column_remains(self) -> None:
        for release in self.releases():
            for command, released in release["commands"].items():
                with self.subTest(command):
                    found = observe(command, BIN)
                    self.assertEqual(found["status"], released["status"])
                    changed = {
                        field: (kind, found["fields"].get(field, "absent"))
                        for field, kind in released["fields"].items()
                        if field not in found["fields"]
                        or kind not in (None, found["fields"][field])
                    }
                    self.assertEqual(changed, {})

    def test_a_batch_folder_is_indexed_extended_and_rebuilt(self) -> None:
        for _ in self.releases():
            released = batch_rows()
            Path("batch/index.html").unlink()
            run(TACHO, "batch", "--index-only", "-o", "batch")
            index = html.unescape(Path("batch/index.html").read_text())
            for capture, *_ in released:
                self.assertIn(capture, index)
            for outputs in Path("batch/captures").iterdir():
                self.assertIn(f"captures/{outputs.name}/trace.json.gz", index)

            # Rows of both releases are read together.
            shutil.copy(ROOT / "fixtures/captures/simulated-rk3588.tacho", "new.tacho")
            self.assertIn(f"{len(released)} kept", run(TACHO, "batch", "new.tacho", "-o", "batch"))
            self.assertEqual(batch_rows()[:-1], released)

            run(TACHO, "batch", "captures", "new.tacho", "-o", "batch")
            self.assertEqual(batch_rows()[:-1], released)
