"""Removing secrets before a record is signed.

A text must come out as it does from the `deedbook` command, or a command recorded by one would
differ from its proposal recorded by the other. Places and lengths are therefore in UTF-8 bytes.
"""

import bisect
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from blake3 import blake3

from .._rules import ID_BYTES_MAX
from . import built_in, names
from .names import MARKER_START, Span
from .own import Own
from .rules import Check
from .stand_ins import is_stand_in

_MARKER = re.compile(re.escape(MARKER_START) + rb"[a-z0-9_-]*\]")
# JSON with more values than about this is redacted as text, as parsing would take much memory.
_JSON_VALUES_MAX = 32 << 10
# The fields that hold a name and its value.
_NAME_FIELDS = ("name", "key", "parameterkey")
_VALUE_FIELDS = ("value", "parametervalue")
# The fields in which a browser's tool names an input, and gives what to type there.
_INPUT_FIELDS = ("element", "selector", "locator")
_TYPED_FIELDS = ("text", "value")
# Spaces, also those of no width.
_AROUND_IDS = " \xa0\u1680\u2028\u2029\u202f\u205f\u2060\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200C))
)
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
        elif names.names_hash(name.encode()) and names.looks_secret(encoded):
            kind = "password"
        else:
            kind = names.stable_kind_of(name.encode())
        spans = self._spans(encoded)
        if kind and names.could_be_secret(encoded[start:]):
            spans += _without_stand_ins(encoded, [Span(start, len(encoded), kind)])
        if spans:
            return _replace(encoded, spans)
        return self._named_number(name, text) if encoded.isdigit() else text

    def _named_number(self, name: str, digits: str) -> str:
        """Redacts the digits of a field as they would be in a text."""
        line = f"{name}: {digits}".encode()
        for span in self._spans(line) if len(digits) >= 3 else ():
            if span.end > len(line) - len(digits):
                return _replace(digits.encode(), [Span(0, len(digits), span.kind)])
        return digits

    def id(self, id: str) -> str:
        """Gives an id its one spelling, and redacts it.

        A few digits of a salted digest keep ids apart that differ only in their secrets.
        """
        return self.key(unicodedata.normalize("NFC", id.strip(_AROUND_IDS)))

    def key(self, id: str) -> str:
        """Redacts an id or a map's key, and leaves its spelling as it is."""
        redacted = self.text(id)
        if redacted == id:
            return id
        tag = f" {blake3((self._own.salt + id).encode()).hexdigest()[:8]}"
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
        in_line = _spans_across(words)
        redacted, at, flag_kind = [], 0, None
        for word in words:
            spans = self._spans(word)
            spans += [
                Span(start - at, end - at, kind)
                for start, end, kind in in_line
                if at <= start and end <= at + len(word)
            ]
            if flag_kind and names.could_be_argument(word) and not is_stand_in(word, 0, len(word)):
                spans.append(Span(0, len(word), flag_kind))
            flag_kind = (
                names.stable_kind_of(word[2:]) if re.fullmatch(rb"--[^\s=]*", word) else None
            )
            redacted.append(_replace(word, spans))
            at += len(word) + 1
        return redacted

    def json(self, text: str) -> str:
        """JSON stays JSON, and is written anew only if it held a secret. Anything else is text."""
        if sum(map(text.count, ",[{")) > _JSON_VALUES_MAX:
            return self.text(text)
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
            known_as = dict.fromkeys(_VALUE_FIELDS, _paired_name(name, value))
            if _types_a_password(value):
                known_as |= dict.fromkeys(_TYPED_FIELDS, "password")
            return {
                self.text(field): self._value(known_as.get(field.lower()) or field, each)
                for field, each in value.items()
            }
        if type(value) is int:
            redacted = self._named_number(name, str(value))
            return value if redacted == str(value) else redacted
        if isinstance(value, list):
            is_argv = all(isinstance(each, str) for each in value)
            return [self._value(name, each) for each in (self.argv(value) if is_argv else value)]
        return value

    def _spans(self, text: bytes) -> list[Span]:
        found = [*built_in.find(text), *built_in.find_behind_margins(text)]
        return [*_without_stand_ins(text, found), *self._own.find(text)]


def _without_stand_ins(text: bytes, spans: Iterable[Span]) -> list[Span]:
    return [span for span in spans if not is_stand_in(text, span.start, span.end)]


def _spans_across(words: list[bytes]) -> list[Span]:
    """The secrets that show only when the words are read as one line."""
    line = b" ".join(words)
    # No shell reads these words, so nothing in one ends it.
    sealed = b" ".join(re.sub(rb"""[ \t\n\f\r"';&|\\]""", b"_", word) for word in words)
    spans = [
        *built_in.find(line, {Check.ARGUMENT}),
        *built_in.find(sealed, {Check.CONTEXT, Check.WEAK_CONTEXT}),
    ]
    return _without_stand_ins(line, spans)


def _paired_name(own_name: str, fields: dict[str, Any]) -> str | None:
    """The secret's name that an object gives its field `value`: in a field `name`, or its own."""
    given = [name for field, name in fields.items() if field.lower() in _NAME_FIELDS]
    all_names = [name for name in (*given, own_name) if isinstance(name, str)]
    return next((name for name in all_names if names.kind_of(name.encode())), None)


def _types_a_password(fields: dict[str, Any]) -> bool:
    inputs = [name for field, name in fields.items() if field.lower() in _INPUT_FIELDS]
    return any(isinstance(name, str) and "password" in name.lower() for name in inputs)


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
