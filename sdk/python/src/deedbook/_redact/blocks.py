"""Finds secrets that stand on the lines below their name, as in YAML."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from . import names
from .lines import Piece, lines
from .names import Span

_QUOTES_AND_SPACES = b"\"' \t,"


class _Line(NamedTuple):
    #: Counts the dash of a list and the sign of a diff too.
    indent: int
    is_only_indent: bool
    #: Of `name: value`. Any other line is all value.
    name: bytes | None
    value: Piece
    whole: Piece


class _Block(NamedTuple):
    indent: int
    kind: str
    #: `|` or `>` made the lines below text. Otherwise they may be further fields, or code.
    is_text: bool


def _lines(text: bytes) -> Iterator[_Line]:
    for line in lines(text):
        if not line.text.strip(b" \t\n\f\r"):
            continue
        indent = len(line.text) - len(line.text.lstrip(b" +-"))
        content = line.slice(indent)
        whole = content.trim(_QUOTES_AND_SPACES)
        before, colon, _ = content.text.partition(b":")
        name = before.strip(_QUOTES_AND_SPACES)
        if colon and re.fullmatch(rb"[\w.-]*", name):
            value = content.slice(len(before) + 1).trim(_QUOTES_AND_SPACES)
            yield _Line(indent, False, name, value, whole)
        else:
            yield _Line(indent, not content.text, None, whole, whole)


def _is_secret_line(line: bytes) -> bool:
    """To a shell, `name: |` starts a pipeline, so a line that reads as a command stays."""
    is_command = b" " in line and re.search(rb" -|[/;|&]", line)
    return names.could_be_secret(line) and not is_command


def find_in_yaml(text: bytes) -> Iterator[Span]:
    """The lines of each block that has a secret's name."""
    block = None
    # The kind of secret that the latest `name:` gives to the `value:` after it.
    paired = None
    for line in _lines(text):
        if block and line.indent > block.indent:
            if block.is_text:
                if _is_secret_line(line.whole.text):
                    yield line.whole.span(block.kind)
                continue
            if b":" not in line.whole.text and names.looks_secret(line.whole.text):
                yield line.whole.span(block.kind)
        block = None
        is_open = re.fullmatch(rb"(?:[|>][-+0-9]*)?", line.value.text)
        if line.name in (b"name", b"key"):
            paired = names.kind_of(line.value.text)
        kind = paired if line.name == b"value" else names.kind_of(line.name or b"")
        if kind and is_open:
            block = _Block(line.indent, kind, is_text=bool(line.value.text))


def find_in_kubernetes(text: bytes) -> Iterator[Span]:
    """The values under `data` and `stringData` in each object of the kind `Secret`."""
    # An object's kind may come after its data.
    data: list[Span] = []
    is_secret = has_data = False
    data_indent = None
    for line in _lines(text):
        if data_indent is not None and line.indent > data_indent and not line.is_only_indent:
            if _is_secret_line(line.value.text):
                data.append(line.value.span("secret"))
        else:
            data_indent = None
            if line.name == b"kind":
                is_secret |= line.value.text == b"Secret"
            elif line.name in (b"data", b"stringData"):
                data_indent = line.indent
                has_data = True
            # A line of dashes, or the first field of the next object.
            elif line.is_only_indent or (line.name == b"apiVersion" and has_data):
                data.clear()
                is_secret = has_data = False
        if is_secret:
            yield from data
            data.clear()
