"""The lines of a text as tools show it: perhaps numbered, or escaped inside a JSON string."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .names import Span

# `  12→`, or the padded number and tab of `cat -n`.
_NUMBER = re.compile(r" *[0-9]+→| +[0-9]+\t".encode())


class Piece(NamedTuple):
    """A part of a text that knows its place there."""

    start: int
    text: bytes

    def span(self, kind: str) -> Span:
        return Span(self.start, self.start + len(self.text), kind)

    def slice(self, start: int, end: int | None = None) -> "Piece":
        return Piece(self.start + start, self.text[start:end])

    def trim(self, edges: bytes) -> "Piece":
        rest = self.text.lstrip(edges)
        return Piece(self.start + len(self.text) - len(rest), rest.rstrip(edges))

    def split(self, separator: bytes) -> Iterator["Piece"]:
        start = self.start
        for text in self.text.split(separator):
            yield Piece(start, text)
            start += len(text) + len(separator)


def lines(text: bytes) -> Iterator[Piece]:
    """Each line, without its number and its line end."""
    for real in Piece(0, text).split(b"\n"):
        pieces = [real]
        if b"\\n" in real.text:
            pieces = [each for string in real.split(b'"') for each in string.split(b"\\n")]
        for piece in pieces:
            line = Piece(piece.start, piece.text.rstrip(b"\r\\").removesuffix(b"\\r"))
            yield without_number(line)


def without_number(line: Piece) -> Piece:
    number = _NUMBER.match(line.text)
    return line.slice(number.end()) if number else line
