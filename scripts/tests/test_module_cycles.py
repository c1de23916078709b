"""No module imports a sibling that imports it back, directly or through other siblings.

A module depends on a sibling if it, or any module inside it, names a path that leads into that
sibling, or an item that their parent imports from it by name. Paths between a module and its own
parent or children are not counted. Unit tests count like any other code.

The files' paths give the module tree, so modules that are declared inside macros are covered.
"""

import graphlib
import re
import tomllib
import unittest
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from .harness import ROOT

ModulePath = tuple[str, ...]

# Comments and literals are matched first, so that nothing inside them is read as code.
TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | [bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
    | (?P<code> \w+ | :: | \S )""",
    re.VERBOSE | re.DOTALL,
)


def tokenize(source: str) -> list[str]:
    return [match["code"] for match in TOKEN.finditer(source) if match["code"]] + [""]


def expand_path(tokens: list[str], start: int, prefix: ModulePath = ()) -> Iterator[ModulePath]:
    """Yields the path at `start`, or each path in a group such as `a::{b, c::{d, e}}`."""
    if tokens[start] == "{":
        depth = 0
        for index in range(start, len(tokens)):
            depth += (tokens[index] == "{") - (tokens[index] == "}")
            if depth == 0:
                return
            if depth == 1 and tokens[index] in "{," and tokens[index + 1] != "}":
                yield from expand_path(tokens, index + 1, prefix)
    elif tokens[start + 1] == "::":
        yield from expand_path(tokens, start + 2, (*prefix, tokens[start]))
    else:
        yield (*prefix, tokens[start])


def named_paths(source: str, file_module: ModulePath, library: str) -> Iterator[ModulePath]:
    """Yields each path that starts with `crate`, `super` or the library's name, made absolute."""
    tokens = tokenize(source)
    # Each open brace has an entry: the module that the code inside it belongs to.
    scopes = [file_module]
    for index, token in enumerate(tokens):
        if token == "{":
            is_inline_module = tokens[index - 2] == "mod"
            scopes.append((*scopes[-1], tokens[index - 1]) if is_inline_module else scopes[-1])
        elif token == "}":
            scopes.pop()
        elif token in ("crate", "super", library) and tokens[index + 1] == "::":
            if tokens[index - 1] != "::":
                yield from (resolve(it, scopes[-1], library) for it in expand_path(tokens, index))


def resolve(path: ModulePath, module: ModulePath, library: str) -> ModulePath:
    for name in path:
        if name in ("crate", library):
            module = ()
        elif name == "super":
            module = module[:-1]
        elif name != "self":
            module = (*module, name)
    return module


def imports_from_children(source: str, module: ModulePath) -> dict[ModulePath, ModulePath]:
    """Maps `m::X` to `m::a::X` for each `use a::X` or `use self::a::X` in the module `m`."""
    tokens = tokenize(source)
    starts = (index + 1 for index, token in enumerate(tokens) if token == "use")
    paths = (path for start in starts for path in expand_path(tokens, start))
    return {(*module, path[-1]): resolve(path, module, "") for path in paths}


def module_of(file: str) -> ModulePath:
    parts = Path(file).with_suffix("").parts
    return parts[:-1] if parts[-1] == "mod" or parts in [("lib",), ("main",)] else parts


def find_cycles(sources: Mapping[str, str], library: str) -> list[str]:
    """Describes the cycles in a crate, given the text of each file by its path below `src/`."""
    modules = {module_of(file) for file in sources}
    origins = {
        alias: origin
        for file, source in sources.items()
        for alias, origin in imports_from_children(source, module_of(file)).items()
        if origin[: len(alias) - 1] == alias[:-1] and alias not in modules
    }
    # For each module, the siblings that it uses, and one file that shows each use.
    uses: dict[ModulePath, dict[ModulePath, str]] = defaultdict(dict)
    for file, source in sorted(sources.items()):
        module = module_of(file)
        for path in named_paths(source, module, library):
            for depth in range(1, len(module) + 1):
                path = origins.get(path[:depth], path)
                if module[:depth] != path[:depth]:
                    if len(path) >= depth and path[:depth] in modules:
                        uses[module[:depth]].setdefault(path[:depth], file)
                    break
    cycles: list[str] = []
    while True:
        try:
            graphlib.TopologicalSorter(uses).prepare()
            return cycles
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            # Removing the cycle's edges lets the search go on to the next one.
            files = [uses[user].pop(used) for user, used in pairwise(cycle)]
            names = " -> ".join("::".join(module) for module in cycle)
            cycles.append(f"{names} (in {', '.join(files)})")


class ModuleCycles(unittest.TestCase):
    def test_no_crate_has_a_cycle(self) -> None:
        folders = [it.parent / "src" for it in ROOT.glob("*/Cargo.toml")]
        folders += [it.parent / "src" for it in ROOT.glob("*/*/Cargo.toml")]
        self.assertGreaterEqual(len(folders), 3)
        cycles = []
        for folder in sorted(folders):
            manifest = tomllib.loads((folder.parent / "Cargo.toml").read_text())
            library = manifest.get("lib", {}).get("name", manifest["package"]["name"])
            sources = {str(it.relative_to(folder)): it.read_text() for it in folder.rglob("*.rs")}
            found = find_cycles(sources, library.replace("-", "_"))
            cycles += [f"{folder.relative_to(ROOT)}: {cycle}" for cycle in found]
        if cycles:
            self.fail("\n".join(["these modules import each other:", *cycles]))

    def test_each_form_of_path_is_followed(self) -> None:
        for file, source in [
            ("a.rs", "use crate::b::B;"),
            ("a.rs", "fn f() { super::b::g::<u8>() }"),
            ("a.rs", "use crate::{c::{C, D}, b::{self, B},};"),
            ("a.rs", "use {std::fs, crate::b as other};"),
            ("a.rs", "use library::b::*;"),
            ("a.rs", "mod tests { use super::super::b; }"),
            ("a.rs", "fn f<'a>(_: &'a u8) { ['\"', '{', '\\'']; $crate::b::g(\"\") }"),
            ("a.rs", "use crate::ReExported;"),
            ("a/inner.rs", "use super::super::b::B;"),
        ]:
            with self.subTest(source):
                sources = {"a/mod.rs": "", "b.rs": "use crate::a::A;", file: source}
                sources["lib.rs"] = "pub use self::b::{B, ReExported};"
                expected = f"a -> b -> a (in {file}, b.rs)"
                self.assertEqual(find_cycles(sources, "library"), [expected])

    def test_a_longer_cycle_between_nested_modules_is_named(self) -> None:
        sources = {"m/a.rs": "use super::b;", "m/b.rs": "use crate::m::c;", "m/c.rs": "super::a::A"}
        expected = "m::a -> m::b -> m::c -> m::a (in m/a.rs, m/b.rs, m/c.rs)"
        self.assertEqual(find_cycles(sources, "library"), [expected])

    def test_comments_strings_and_other_modules_of_the_same_name_are_not_imports(self) -> None:
        for source in [
            "/// See [`crate::b`].",
            'const A: &str = r#"" crate::b ""#;',
            "mod tests { use super::b; }",
            "use crate::c::{b, d::b};",
            "pub(crate) use other::b;",
        ]:
            with self.subTest(source):
                sources = {"a.rs": source, "b.rs": "use crate::a::A;"}
                self.assertEqual(find_cycles(sources, "library"), [])
