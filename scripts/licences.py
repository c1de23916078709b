#!/usr/bin/env python3
"""Prints the licences of the crates that are linked into one of our packages.

Usage: scripts/licences.py PACKAGE TARGET
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# A crate that bundles a C library includes these folders of the library, but does not compile them.
UNLINKED_FOLDERS = {"contrib", "examples", "programs", "tests"}
# Our own copies of these two texts are in every archive.
STANDARD_TERMS = re.compile(r"(MIT|Apache-2\.0)( (AND|OR) (MIT|Apache-2\.0))?")
SEPARATOR = "=" * 80


@dataclass
class Crate:
    name: str
    terms: str
    authors: list[str]
    repository: str | None
    folder: Path

    def licence_files(self) -> list[Path]:
        """Lists the crate's licence files, and those of the code that it bundles, such as zstd."""
        return sorted(
            file
            for file in self.folder.rglob("*")
            if LICENCE_FILE.match(file.name)
            and file.is_file()
            and file.suffix != ".rs"
            and UNLINKED_FOLDERS.isdisjoint(file.relative_to(self.folder).parts)
        )

    def has_own_licence(self) -> bool:
        return any(file.parent == self.folder for file in self.licence_files())


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def linked_crates(package: str, target: str) -> list[Crate]:
    # `cargo metadata` alone would count every optional dependency and every other member's.
    options = "--edges normal,no-proc-macro --prefix none".split()
    tree = cargo("tree", "--package", package, "--target", target, *options)
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform", target))
    return [
        Crate(name, p["license"], p["authors"], p["repository"], Path(p["manifest_path"]).parent)
        for p in metadata["packages"]
        if p["source"] and (name := f"{p['name']} v{p['version']}") in linked
    ]


def licence_fallback(crate: Crate, crates: list[Crate]) -> str:
    """Some crates are published without the licence file of their repository."""
    for other in crates:
        same = crate.repository and (other.repository, other.terms) == (
            crate.repository,
            crate.terms,
        )
        if same and other.has_own_licence():
            return f"the text is that of {other.name}, from the same repository"
    if STANDARD_TERMS.fullmatch(crate.terms or ""):
        holders = ", ".join(crate.authors) or "its authors"
        return f"copyright {holders}, on the terms in LICENSE-MIT and LICENSE-APACHE"
    sys.exit(f"{crate.name} has no licence file for its terms, {crate.terms}")


def main(package: str, target: str) -> None:
    crates = linked_crates(package, target)
    sources_by_text: dict[str, list[str]] = defaultdict(list)
    print(f"The crates in {package} for {target}, and then their licences.\n")
    for crate in crates:
        print(f"{crate.name}: {crate.terms}")
        if not crate.has_own_licence():
            print(f"    It has no licence file: {licence_fallback(crate, crates)}.")
        for file in crate.licence_files():
            text = file.read_text("utf-8").strip("\n")
            sources_by_text[text].append(f"{crate.name}: {file.relative_to(crate.folder)}")
    for text, sources in sources_by_text.items():
        print("", SEPARATOR, *sources, SEPARATOR, "", text, sep="\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
