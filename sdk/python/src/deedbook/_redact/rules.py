"""The built-in rules and words, from the file that the `deedbook` command is built with.

They run on RE2, as recorded text is untrusted and `re` can take quadratic time over it.
"""

import enum
import functools
import re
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
    CONTEXT = "context"
    WEAK_CONTEXT = "weak-context"
    BLOCK = "block"
    TABLE = "table"
    ROWS = "rows"
    KUBERNETES = "kubernetes"


class Rule(NamedTuple):
    kind: str
    check: Check
    pattern: Any
    within: Any | None


FILE = tomllib.loads((resources.files("_deedbook_schema") / "redaction.toml").read_text("utf-8"))

_BYTEWISE = re2.Options()
_BYTEWISE.encoding = re2.Options.Encoding.LATIN1
_LITERALS = re2.Set.SearchSet(_BYTEWISE)
for _rule in FILE["rule"]:
    _literals = _rule["literals"] or FILE["words"]["name_stems"]
    _LITERALS.Add(b"(?i)" + b"|".join(re2.escape(each.encode()) for each in _literals))
_LITERALS.Compile()


def words(name: str) -> tuple[bytes, ...]:
    """One of the file's lists of words."""
    return tuple(word.encode() for word in FILE["words"][name])


def compile_pattern(pattern: str) -> Any:
    """Compiles a pattern bytewise, with the file's fragments."""
    while "{{" in pattern:
        pattern = re.sub(r"{{(\w+)}}", lambda used: FILE["fragments"][used[1]], pattern)
    return re2.compile(pattern.encode(), _BYTEWISE)


@functools.cache
def _rule_at(position: int) -> Rule:
    rule = FILE["rule"][position]
    within = compile_pattern(rule["within"]) if "within" in rule else None
    return Rule(rule["kind"], Check(rule["check"]), compile_pattern(rule["pattern"]), within)


def candidates(text: bytes) -> Iterator[Rule]:
    """The rules that could match, in order."""
    for position in sorted(_LITERALS.Match(text) or ()):
        yield _rule_at(position)
