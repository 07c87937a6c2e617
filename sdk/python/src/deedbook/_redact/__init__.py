"""Removing secrets before a record is signed.

A text must come out as it does from the `deedbook` command, or a command recorded by one would
differ from its proposal recorded by the other. Places and lengths are therefore in UTF-8 bytes.
"""

import bisect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from blake3 import blake3

from .._rules import ID_BYTES_MAX
from . import names
from .names import MARKER_START, Span
from .own import Own
from .rules import Check, candidates

_MARKER = re.compile(re.escape(MARKER_START) + rb"[a-z0-9_-]*\]")
# An escaped line end, a percent escape, the end of a terminal's colour code, or no word.
_BEFORE_A_TOKEN = re.compile(rb"(?s)(?:\\[nrt]|%..|[\[0-9]m|[^A-Za-z0-9]|^)\Z")
_UNDECODED = re.compile("([\udc80-\udcff]+)")


class Redactor:
    """The built-in rules, with one user's patterns and the secrets of one environment."""

    def __init__(self, patterns: Iterable[tuple[str, str]], environment: Mapping[str, str]) -> None:
        self._own = Own(patterns, environment)

    def text(self, text: str) -> str:
        return self.named("", text)

    def named(self, name: str, text: str) -> str:
        """Redacts the value of a field or a label."""
        if not text:
            return text
        encoded, start = text.encode(), 0
        kind: str | None
        if name.lower() in ("authorization", "proxy-authorization"):
            start, kind = encoded.find(b" ") + 1, "authorization"
        elif name.lower() in ("cookie", "set-cookie"):
            kind = "cookie"
        else:
            kind = names.kind_of(name.encode())
        spans = self._spans(encoded)
        if kind and names.could_be_secret(encoded[start:]):
            spans.append(Span(start, len(encoded), kind))
        return _replace(encoded, spans) if spans else text

    def id(self, id: str) -> str:
        """A few digits of a digest keep two ids apart that differ only in their secrets."""
        redacted = self.text(id)
        if redacted == id:
            return id
        tag = f" {blake3(id.encode()).hexdigest()[:8]}"
        return redacted.encode()[: ID_BYTES_MAX - len(tag)].decode(errors="ignore") + tag

    def data(self, data: bytes) -> bytes:
        """A zero byte marks a binary file, which a marker would break."""
        if b"\0" in data:
            return data
        pieces = _UNDECODED.split(data.decode(errors="surrogateescape"))
        pieces[::2] = map(self.text, pieces[::2])
        return "".join(pieces).encode(errors="surrogateescape")

    def argv(self, argv: Sequence[str]) -> list[str]:
        """A flag's value is the next argument, so they are read together."""
        words = [word.encode() for word in argv]
        in_line = list(_find_built_in(b" ".join(words), only=Check.ARGUMENT))
        redacted, at, flag_kind = [], 0, None
        for word in words:
            spans = self._spans(word)
            spans += [
                Span(start - at, end - at, kind)
                for start, end, kind in in_line
                if at <= start and end <= at + len(word)
            ]
            if flag_kind and names.could_be_argument(word):
                spans.append(Span(0, len(word), flag_kind))
            flag_kind = names.kind_of(word[2:]) if re.fullmatch(rb"--[^\s=]*", word) else None
            redacted.append(_replace(word, spans))
            at += len(word) + 1
        return redacted

    def json(self, text: str) -> str:
        """JSON stays JSON, and is written anew only if it held a secret. Anything else is text."""
        try:
            value = json.loads(text)
            redacted = self._value("", value)
        except (ValueError, RecursionError):
            return self.text(text)
        if redacted == value:
            return text
        return json.dumps(redacted, ensure_ascii=False, separators=(",", ":"))

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, str):
            return self.named(name, value)
        if isinstance(value, dict):
            return {self.text(field): self._value(field, each) for field, each in value.items()}
        if isinstance(value, list):
            is_argv = all(isinstance(each, str) for each in value)
            return [self._value(name, each) for each in (self.argv(value) if is_argv else value)]
        return value

    def _spans(self, text: bytes) -> list[Span]:
        return [*_find_built_in(text), *self._own.find(text)]


def _find_built_in(text: bytes, only: Check | None = None) -> Iterator[Span]:
    for rule in candidates(text):
        if only not in (None, rule.check):
            continue
        # A secret is read once, however many signs it holds.
        read_to = 0
        for match in rule.pattern.finditer(text):
            start, end = match.span(1 if rule.pattern.groups and match.start(1) >= 0 else 0)
            found = text[start:end]
            if rule.check is Check.ASSIGNMENT:
                if start >= read_to and (secret := names.assigned(text, start, end)):
                    read_to = secret.end
                    yield secret
            elif rule.check is Check.FLAG:
                if kind := names.kind_of(found):
                    start, end = names.value_at(text, match.end())
                    if names.could_be_argument(text[start:end]):
                        yield Span(start, end, kind)
            elif rule.check is Check.TOKEN:
                starts_word = _BEFORE_A_TOKEN.search(text[max(start - 3, 0) : start])
                if starts_word and re.search(rb"[0-9A-Z]", found):
                    yield Span(start, end, rule.kind)
            elif rule.check is Check.NONE or not names.is_placeholder(found):
                yield Span(start, end, rule.kind)


def _replace(text: bytes, spans: list[Span]) -> str:
    """Spans that overlap become one, of the kind of the first. What lies in a marker stays."""
    markers = [marker.span() for marker in _MARKER.finditer(text)] if spans else []
    pieces, done = [], 0
    for start, end, kind in sorted(spans, key=lambda span: span.start):
        before = bisect.bisect_right(markers, start, key=lambda marker: marker[0])
        if start == end or (before and end <= markers[before - 1][1]):
            continue
        if start >= done:
            pieces += [text[done:start], MARKER_START, kind.encode(), b"]"]
        done = max(done, end)
    return b"".join([*pieces, text[done:]]).decode(errors="replace")
