"""Helpers that run the debug binaries in a scratch folder."""

import contextlib
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("TACHO_BIN", ROOT / "target/debug"))
TACHO = BIN / "tacho"
RECORDER = BIN / "tacho-record"


class InScratch(unittest.TestCase):
    """Each test runs in an empty folder."""

    def setUp(self) -> None:
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} exited with {done.returncode}: {done.stderr}"
    return done.stdout


def simulate(output: str, *options: str) -> None:
    run(BIN / "examples/simulate", "-o", output, *options)


def examples(page: str, language: str) -> list[str]:
    """Returns the code blocks of a page of the manual, so that its examples are tested."""
    text = (ROOT / "docs/reference" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks, f"docs/reference/{page} has no {language} in it"
    return blocks
