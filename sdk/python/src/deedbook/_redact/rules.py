"""The built-in rules and words, from the file that the `deedbook` command is built with.

They run on RE2, as recorded text is untrusted and `re` can take quadratic time over it.
"""

import enum
import sys
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

import re2  # type: ignore[import-untyped]

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Check(enum.Enum):
    """What a match must pass besides its pattern. `redaction.toml` explains each."""

    NONE = "none"
    TOKEN = "token"
    VALUE = "value"
    ARGUMENT = "argument"
    FLAG = "flag"
    ASSIGNMENT = "assignment"


class Rule(NamedTuple):
    kind: str
    check: Check
    pattern: Any


FILE = tomllib.loads((resources.files("_deedbook_schema") / "redaction.toml").read_text("utf-8"))

_BYTEWISE = re2.Options()
_BYTEWISE.encoding = re2.Options.Encoding.LATIN1
_RULES = [
    Rule(rule["kind"], Check(rule["check"]), re2.compile(rule["pattern"].encode(), _BYTEWISE))
    for rule in FILE["rule"]
]
_LITERALS = re2.Set.SearchSet(_BYTEWISE)
for _rule in FILE["rule"]:
    _LITERALS.Add(f"(?i){'|'.join(map(re2.escape, _rule['literals']))}".encode())
_LITERALS.Compile()


def words(name: str) -> tuple[bytes, ...]:
    """One of the file's lists of words."""
    return tuple(word.encode() for word in FILE["words"][name])


def candidates(text: bytes) -> Iterator[Rule]:
    """The rules that could match, in order."""
    for position in sorted(_LITERALS.Match(text) or ()):
        yield _RULES[position]
