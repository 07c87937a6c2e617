"""Finds secrets in rows that follow a list of columns, as in SQL or a result in JSON."""

import re
from collections.abc import Generator, Iterator
from typing import Any

from . import names
from .lines import Piece, lines, without_number
from .names import Span
from .rules import compile_pattern

# One cell, with the bracket that may open its row and the sign that ends it. Its text is group 1 or
# 2 if it is quoted, and group 3 is the sign.
_CELL = compile_pattern(
    r"""[\s,]*[(\[]?\s*(?:'((?:[^'\n]|'')*)'|\\*"([^"\n]*?)\\*"|[\w$?:.@-]+(?:\([^()]*\))?)"""
    r"\s*([,)\]])"
)
# The start of a `CREATE TABLE`, whose table is group 1, or of an `INSERT` that lists no columns,
# whose table is group 2.
_STATEMENT = compile_pattern(
    r"""(?i)create table (?:if not exists )?([\w."`\\]+)\s*\("""
    r"""|insert into ([\w."`\\]+)\s+values\s*"""
)
_NAME_EDGE = re.compile(rb'[ \t"`\\]')
_LIST_SIGN = re.compile(rb"[(),;]")
# The quote that ends a JSON string.
_STRING_END = re.compile(rb'(?<!\\)"')


def find(text: bytes, columns: Any) -> Iterator[Span]:
    """Each quoted cell whose column has a secret's name. `columns` finds the lists of columns."""
    at = 0
    while listed := columns.search(text, at):
        at = listed.end()
        kinds = [names.kind_of(name.strip(b' \t\n\f\r"`\\')) for name in listed[1].split(b",")]
        if text.endswith((b";\n", b";\r\n"), 0, at):
            at = yield from _find_in_copied(text, at, b"\n", b"\t", kinds)
            continue
        if text.endswith(b";\\n", 0, at):
            at = yield from _find_in_copied(text, at, b"\\n", b"\\t", kinds)
            continue
        at = yield from _find_in_cells(text, at, kinds)
    if b"CREATE TABLE" in text or b"create table" in text:
        yield from _find_in_dump(text)


def _find_in_cells(text: bytes, at: int, kinds: list[str | None]) -> Generator[Span, None, int]:
    """The secrets in the bracketed rows from `at` on. Returns where they end."""
    column = 0
    while cell := _CELL.match(text, at):
        start, end = cell.span(1 if cell.start(1) >= 0 else 2)
        kind = kinds[column] if column < len(kinds) else None
        if kind and start >= 0 and names.could_be_secret(text[start:end]):
            yield Span(start, end, kind)
        column = column + 1 if cell[3] == b"," else 0
        at = cell.end()
    return at


def _find_in_dump(text: bytes) -> Iterator[Span]:
    """The secrets in each `INSERT` that lists no columns, by those of its `CREATE TABLE`."""
    tables: dict[bytes, list[str | None]] = {}
    at = 0
    while statement := _STATEMENT.search(text, at):
        at = statement.end()
        table = _NAME_EDGE.sub(b"", statement[1] or statement[2])
        if statement[1]:
            tables[table], at = _declared_columns(text, at)
        elif table in tables:
            at = yield from _find_in_cells(text, at, tables[table])


def _declared_columns(text: bytes, start: int) -> tuple[list[str | None], int]:
    """The kind of secret in each column that is declared from `start` on, and where they end."""
    kinds: list[str | None] = []
    depth = 0
    for sign in _LIST_SIGN.finditer(text, start):
        if sign[0] == b"(":
            depth += 1
        elif depth > 0:
            depth -= sign[0] == b")"
        else:
            declared = lines(text[start : sign.start()])
            words = (word for line in declared for word in _NAME_EDGE.split(line.text) if word)
            kinds.append(names.kind_of(next(words, b"")))
            start = sign.end()
            if sign[0] != b",":
                return kinds, start
    return kinds, len(text)


def _find_in_copied(
    text: bytes, at: int, line_end: bytes, tab: bytes, kinds: list[str | None]
) -> Generator[Span, None, int]:
    """The secrets in the rows of a `COPY`, which may be escaped. Returns where they end."""
    while at < len(text):
        end = text.find(line_end, at)
        line = Piece(at, text[at:] if end < 0 else text[at:end])
        row = without_number(line).trim(b"\r")
        cells = list(row.split(tab))
        # A row that was cut short has fewer cells.
        is_row = min(len(kinds), 2) <= len(cells) <= len(kinds)
        if not is_row or row.text.lstrip(b"\\") == b".":
            return at
        for whole, kind in zip(cells, kinds, strict=False):
            quote = None if tab == b"\t" else _STRING_END.search(whole.text)
            cell = whole.slice(0, quote.start()) if quote else whole
            if kind and cell.text != b"\\\\N" and names.could_be_secret(cell.text):
                yield cell.span(kind)
        at += len(line.text) + len(line_end)
    return len(text)
