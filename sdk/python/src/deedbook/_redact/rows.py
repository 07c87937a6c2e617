"""Finds secrets in rows that follow a list of columns, as in SQL's `INSERT` or a result in JSON."""

from collections.abc import Iterator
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
        column = 0
        while cell := _CELL.match(text, at):
            start, end = cell.span(1 if cell.start(1) >= 0 else 2)
            kind = kinds[column] if column < len(kinds) else None
            if kind and start >= 0 and names.could_be_secret(text[start:end]):
                yield Span(start, end, kind)
            column = column + 1 if cell[3] == b"," else 0
            at = cell.end()
