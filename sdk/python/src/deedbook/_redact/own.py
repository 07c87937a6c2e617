"""What only this user knows to be secret: their patterns, and their environment's values."""

import contextlib
import functools
import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import re2  # type: ignore[import-untyped]

from .._errors import Invalid
from .._settings import read_settings, settings_folder, settings_path
from .._values import text as valid_text
from .names import Span, could_be_secret, kind_of
from .rules import words

_FILE_BYTES_MAX = 64 << 10
# A shorter value would turn up by chance.
_VALUE_BYTES_MIN = 8
_SALT_DIGITS = 32
_EVERYDAY = words("everyday_values")


class Own:
    def __init__(self, patterns: Iterable[tuple[str, str]], environment: Mapping[str, str]) -> None:
        self._patterns = [(kind, _compile(kind, pattern)) for kind, pattern in sorted(patterns)]
        self._values: set[bytes] = set()
        for name, spaced in environment.items():
            value = valid_text(spaced).strip()
            plain = value.encode()
            if len(plain) < _VALUE_BYTES_MIN or plain in _EVERYDAY:
                continue
            if kind_of(os.fsencode(name)) and could_be_secret(plain):
                quoted = json.dumps(value, ensure_ascii=False)[1:-1].encode()
                self._values |= {plain, quoted, plain.replace(b"\n", b"\r\n")}

    @functools.cached_property
    def salt(self) -> str:
        """Keys the tag of a redacted id. The user's file of it is made on first use."""
        fresh = secrets.token_hex(_SALT_DIGITS // 2)
        path = settings_folder() / "redact.salt"
        # Another process may win the race, and its salt is as good.
        with contextlib.suppress(OSError):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile("w", dir=path.parent) as file:
                    file.write(fresh)
                    file.flush()
                    os.link(file.name, path)
        try:
            stored = path.read_text("utf-8").strip()
        except (OSError, UnicodeError):
            return fresh
        return stored if len(stored) >= _SALT_DIGITS else fresh

    def find(self, text: bytes) -> Iterator[Span]:
        for kind, pattern in self._patterns:
            group = pattern.groupindex.get(b"secret", pattern.groupindex.get("secret", 0))
            for match in pattern.finditer(text):
                start, end = match.span(group if match.start(group) >= 0 else 0)
                yield Span(start, end, kind)
        for value in self._values:
            start = text.find(value)
            while start >= 0:
                yield Span(start, start + len(value), "environment")
                start = text.find(value, start + len(value))


def users_patterns() -> dict[str, str]:
    """From the file that the `deedbook` command reads."""
    path = settings_path("redact.toml", "DEEDBOOK_REDACT")
    if path is None:
        return {}
    advice = "write each pattern once, as kind = 'expression'"
    return read_settings(path, holding="patterns", advice=advice, bytes_max=_FILE_BYTES_MAX)


def _compile(kind: str, pattern: object) -> Any:
    if not re.fullmatch("[a-z0-9_-]{1,40}", kind):
        raise Invalid("a pattern's kind is up to 40 small letters, digits, `-` and `_`")
    if not isinstance(pattern, str):
        raise Invalid(f"the pattern `{kind}` is not a string")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = valid_text(error.args[0]).partition(":")[0]
        raise Invalid(f"the pattern `{kind}` is not a regular expression: {cause}") from None
