"""Finds secrets in tables: below a heading that names them, or beside such a name."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import names
from .lines import Piece, lines
from .names import Span

# The first of these that a line holds separates its cells.
_SEPARATORS = (b"|", "│".encode(), b"\t", b"  ", b",", b";")
_CELL_EDGES = b" \t\"'`"
_CELLS_MAX = 256
_NAME = re.compile(rb"[\w. #-]{0,64}")
_DRAWN = re.compile("[-=]|─".encode())


class _Table(NamedTuple):
    separator: bytes
    #: For each column, the kind of secret that it holds.
    kinds: list[str | None]


class _Row(NamedTuple):
    separator: bytes
    cells: list[Piece]

    def is_ruled(self) -> bool:
        """Whether it is surely a table's, and no code that is laid out with spaces."""
        return self.separator not in (b"  ", b"\t")

    def may_be_pipeline(self) -> bool:
        has_spaces = any(b" " in cell.text for cell in self.cells)
        return self.separator == b"|" and bool(self.cells[0].text) and has_spaces

    def as_headings(self) -> list[str | None]:
        texts = [cell.text for cell in self.cells]
        are_headings = not self.may_be_pipeline() and all(
            _NAME.fullmatch(text) and not names.looks_secret(text) and text.count(b" ") < 4
            for text in texts
        )
        return [_kind_of_heading(text) if are_headings else None for text in texts]

    def find_below(self, table: _Table) -> Iterator[Span]:
        for column, (cell, kind) in enumerate(zip(self.cells, table.kinds, strict=True)):
            if kind:
                # The first column may instead hold names, of which the first was a secret's.
                is_first = not any(earlier.text for earlier in self.cells[:column])
                takes_words = kind == "password" and self.is_ruled() and not is_first
                if _is_secret(cell.text, kind) or (takes_words and _is_secret_word(cell.text)):
                    yield cell.span(kind)

    def find_beside(self, *, may_be_headings: bool) -> Iterator[Span]:
        if self.may_be_pipeline():
            return
        is_pair = sum(bool(cell.text) for cell in self.cells) == 2
        for name, value in itertools.pairwise(self.cells):
            if _NAME.fullmatch(name.text) and (kind := _kind_of_heading(name.text)):
                is_variable = b"_" in name.text and names.is_capitals(name.text)
                takes_words = is_pair and self.is_ruled() and (is_variable or not may_be_headings)
                if _is_secret(value.text, kind) or (takes_words and _is_secret_word(value.text)):
                    yield value.span(kind)


def find(text: bytes) -> Iterator[Span]:
    """Each cell that its table names as a secret."""
    table = None
    for line in lines(text):
        if _DRAWN.search(line.text) and not re.search(rb"[A-Za-z0-9]", line.text):
            continue
        row = _row(line.trim(b" \t"), table)
        if row is None:
            table = None
        elif table and table.separator == row.separator and len(table.kinds) == len(row.cells):
            yield from row.find_below(table)
            yield from row.find_beside(may_be_headings=False)
        else:
            yield from row.find_beside(may_be_headings=True)
            # A row with an empty cell does not end a table of secrets.
            kinds = row.as_headings()
            if any(kinds) or not (table and any(table.kinds)):
                table = _Table(row.separator, kinds)


def _row(line: Piece, table: _Table | None) -> _Row | None:
    separators = (table.separator, *_SEPARATORS) if table else _SEPARATORS
    separator = next((each for each in separators if each in line.text), None)
    if separator is None:
        return None
    cells: list[Piece] = []
    is_csv = separator in (b",", b";")
    is_in_quotes = False
    for cell in itertools.islice(line.split(separator), _CELLS_MAX):
        if is_in_quotes:
            cells[-1] = Piece(cells[-1].start, cells[-1].text + separator + cell.text)
        elif cell.text or separator != b"  ":
            cells.append(cell)
        is_in_quotes ^= is_csv and cell.text.count(b'"') % 2 == 1
    # Code and prose have a space after a comma, or only one word before it.
    is_one_word = len(cells) == 2 and not cells[1].text
    if is_csv and (is_one_word or any(cell.text.startswith(b" ") for cell in cells)):
        return None
    return _Row(separator, [cell.trim(_CELL_EDGES) for cell in cells])


def _kind_of_heading(heading: bytes) -> str | None:
    # Tables of settings have a column `KEY`.
    return None if heading in (b"KEY", b"AUTH") else names.kind_of(heading.replace(b" ", b"_"))


def _is_secret(cell: bytes, kind: str) -> bool:
    """Beside `token`, a number is more often a count."""
    return names.looks_secret(cell) and (kind == "password" or not cell.isdigit())


def _is_secret_word(cell: bytes) -> bool:
    return b" " not in cell and names.could_be_argument(cell) and not names.is_code(b"", cell)
