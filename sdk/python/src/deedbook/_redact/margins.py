"""Takes off colour codes and the margins of `grep` and of a diff, so that rules see a file."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator

from .lines import Piece, without_number
from .names import Span

_LINE_END = re.compile(rb"\n|\\n")
# `file:12:`, `file-13-`, and the same with no file.
_NUMBERED = re.compile(rb"[^\s:+-][^\s:]*(?::\d+:|-\d+-)|\d+[:-]")
# `file.yml:` and `file.yml-`.
_PATH = re.compile(rb"((?:[\w./][^\s:]*)?\.\w+)[:-]")
# A terminal's colour code, perhaps escaped as in JSON. `grep` ends each with `ESC[K`.
_COLOUR = re.compile(rb"(?:\x1b|(?<!\\)\\+u001[bB])\[[0-9;]*[mK]")
# Its group is the side of a diff that alone has the line. A line of dashes and a list have no sign.
_SIGN = re.compile(rb"(?P<old>-(?=---)|-(?!--| [!-\xff])|< )|(?P<new>\+|> )| |")


class Stripped:
    """Some lines of a text, without their margins."""

    def __init__(self, lines: Iterable[Piece]) -> None:
        self._lines = list(lines)
        self._starts = [0, *itertools.accumulate(len(line.text) for line in self._lines)]
        self.text = b"".join(line.text for line in self._lines)

    def source_of(self, span: Span) -> Span:
        """Where a span that is not empty lies in the source."""
        return Span(self._source(span.start), self._source(span.end - 1) + 1, span.kind)

    def _source(self, at: int) -> int:
        position = bisect.bisect_right(self._starts, at) - 1
        return self._lines[position].start + at - self._starts[position]


def without_colours(text: bytes) -> Stripped | None:
    """The text without its colour codes, unless it has none."""
    codes = [code.span() for code in _COLOUR.finditer(text)]
    if not codes:
        return None
    between = itertools.pairwise([(0, 0), *codes, (len(text), len(text))])
    return Stripped(Piece(start, text[start:end]) for (_, start), (end, _) in between)


def strip(text: bytes) -> Iterator[Stripped]:
    """What `text` shows behind its margins: nothing if it has none, and each side of a diff."""
    shown = _whole_lines(text)
    if len(shown) < 2 and not any(_sign(line)[0] for line in shown):
        return
    lines = [line.slice(_grep_margin(shown, position)) for position, line in enumerate(shown)]
    if lines != shown:
        yield Stripped(lines)
    if any(line.text.startswith(b"@@") or _sign(line)[0] for line in lines):
        signs = [_sign(line) for line in lines]
        for wanted in ("old", "new"):
            yield Stripped(
                line.slice(length)
                for line, (side, length) in zip(lines, signs, strict=True)
                if side in (None, wanted)
            )


def _sign(line: Piece) -> tuple[str | None, int]:
    """The side of a line, and the length of its sign."""
    sign = _SIGN.match(line.text)
    return (sign.lastgroup, sign.end()) if sign else (None, 0)


def _whole_lines(text: bytes) -> list[Piece]:
    """Each line with its line end, which may be escaped, and without its number."""
    bounds = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    spans = itertools.pairwise(bounds)
    return [without_number(Piece(start, text[start:end])) for start, end in spans if start < end]


def _grep_margin(lines: list[Piece], position: int) -> int:
    """The length of what `grep` put before a line.

    A path with no number could be a field's name, so it counts only if a neighbour has it too.
    """

    def path(at: int) -> bytes | None:
        found = _PATH.match(lines[at].text) if 0 <= at < len(lines) else None
        return found[1] if found else None

    if numbered := _NUMBERED.match(lines[position].text):
        return numbered.end()
    own = path(position)
    return len(own) + 1 if own and own in (path(position - 1), path(position + 1)) else 0
