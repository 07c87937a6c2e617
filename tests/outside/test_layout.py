"""Holds the Rust code to the layout that docs/architecture.md shows."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).parents[2]

# Each crate's folder, and the other crates that it may depend on.
CRATES = {
    "proto": set(),
    "query": {"proto"},
    "store": {"proto", "query"},
    "store/cluster": {"proto", "query", "store"},
    "sdk/rust": {"proto"},
    "capture/observe": set(),
    "capture": {"proto", "query", "sdk", "observe"},
    ".": {"proto", "query", "store", "cluster", "sdk", "capture"},
}

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|r(#+)".*?"\1|'\\?"'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
UNIT_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse ([^;<]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def flattened(tree):
    """`a::{b, c::{d}}` as `a::b` and `a::c::d`."""
    prefix, brace, rest = tree.strip().partition("{")
    if not brace:
        return [prefix] if prefix else []
    branches, depth = [""], 0
    for character in rest.removesuffix("}"):
        depth += (character == "{") - (character == "}")
        if character == "," and depth == 0:
            branches.append("")
        else:
            branches[-1] += character
    return [prefix + path for branch in branches for path in flattened(branch)]


class Crate:
    """A crate's modules, each a tuple of names, and the paths that they mention."""

    def __init__(self, source):
        self.mentions = {}
        self.imports = {}
        for file in source.rglob("*.rs"):
            names = file.relative_to(source).with_suffix("").parts
            if names == ("main",) or "tests" in names:
                continue
            module = names[:-1] if names[-1] in ("mod", "lib") else names
            code = UNIT_TESTS.sub("", COMMENT_OR_STRING.sub("", file.read_text()))
            imports = {}
            for tree in USE.findall(code):
                for item in flattened(tree):
                    path, _, alias = item.partition(" as ")
                    path = path.removesuffix("::self").split("::")
                    imports[alias or path[-1]] = path
            inline = [path.split("::") for path in INLINE_PATH.findall(USE.sub("", code))]
            self.imports[module] = imports
            self.mentions[module] = [*imports.values(), *inline]

    def home_of(self, path, module):
        """The module that defines what `path` names in `module`, past any re-export."""
        for position, name in enumerate(path):
            imported = self.imports[module].get(name)
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.mentions:
                module = (*module, name)
            elif imported and position > 0:
                return self.home_of([*imported, *path[position + 1 :]], module)
            elif name != "self":
                break
        return module

    def cycle(self):
        """Modules of one folder that import one another in a ring, if there are any."""
        needs = defaultdict(set)
        for module, paths in self.mentions.items():
            for path in paths:
                home = self.home_of(path, module)
                # A module and its own children are one unit, so only the first fork counts.
                for depth, (ours, theirs) in enumerate(zip(module, home, strict=False), start=1):
                    if ours != theirs:
                        needs["::".join(module[:depth])].add("::".join(home[:depth]))
                        break
        try:
            graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as error:
            return error.args[1][::-1]
        return None


@pytest.mark.parametrize("folder", CRATES)
def test_a_crate_depends_only_on_those_below_it(folder):
    manifest = tomllib.loads((ROOT / folder / "Cargo.toml").read_text())
    ours = [name for name in manifest.get("dependencies", ()) if name.startswith("deedbook-")]
    assert {name.removeprefix("deedbook-") for name in ours} <= CRATES[folder]


def test_every_crate_is_listed():
    members = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["members"]
    assert {".", *members} == CRATES.keys()


@pytest.mark.parametrize("folder", CRATES)
def test_no_modules_import_each_other(folder):
    assert Crate(ROOT / folder / "src").cycle() is None


def test_a_cycle_is_found_behind_a_re_export(tmp_path):
    (tmp_path / "lib.rs").write_text("mod keys;\nmod store;\npub use store::Disk;\n")
    (tmp_path / "keys.rs").write_text("use crate::{Disk, Error};\n")
    (tmp_path / "store.rs").write_text("// crate::keys::Key\n")
    assert Crate(tmp_path).cycle() is None
    (tmp_path / "store.rs").write_text("fn sign(key: super::keys::Key) {}\n")
    assert set(Crate(tmp_path).cycle()) == {"keys", "store"}
