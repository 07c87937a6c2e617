"""Finds secrets in rows that follow a list of columns, as in SQL or a result in JSON."""

from collections.abc import Generator, Iterator
from typing import Any

from . import names
from .names import Span
from .rules import compile_pattern

# One cell, with the bracket that may open its row and the sign that ends it. Its text is group 1 or
# 2 if it is quoted, and group 3 is the sign.
_CELL = compile_pattern(
    r"""[\s,]*[(\[]?\s*(?:'((?:[^'\n]|'')*)'|\\*"([^"\n]*?)\\*"|[\w$?:.@-]+(?:\([^()]*\))?)"""
    r"\s*([,)\]])"
)


def find(text: bytes, columns: Any) -> Iterator[Span]:
    """Each quoted cell whose column has a secret's name. `columns` finds the lists of columns."""
    at = 0
    while listed := columns.search(text, at):
        at = listed.end()
        kinds = [names.kind_of(name.strip(b' \t\n\f\r"`\\')) for name in listed[1].split(b",")]
        if text.endswith((b";\n", b";\r\n"), 0, at):
            at = yield from _find_in_copied(text, at, kinds)
            continue
        column = 0
        while cell := _CELL.match(text, at):
            start, end = cell.span(1 if cell.start(1) >= 0 else 2)
            kind = kinds[column] if column < len(kinds) else None
            if kind and start >= 0 and names.could_be_secret(text[start:end]):
                yield Span(start, end, kind)
            column = column + 1 if cell[3] == b"," else 0
            at = cell.end()


def _find_in_copied(text: bytes, at: int, kinds: list[str | None]) -> Generator[Span, None, int]:
    """The secrets in the rows of a `COPY`, with tabs between cells. Returns where they end."""
    while at < len(text):
        end = text.find(b"\n", at)
        row = text[at:] if end < 0 else text[at:end]
        cells = row.rstrip(b"\r").split(b"\t")
        if row.startswith(b"\\.") or len(cells) != len(kinds):
            return at
        start = at
        for cell, kind in zip(cells, kinds, strict=True):
            if kind and names.could_be_secret(cell):
                yield Span(start, start + len(cell), kind)
            start += len(cell) + 1
        at += len(row) + 1
    return len(text)
