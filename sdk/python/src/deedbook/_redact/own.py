"""What only this user knows to be secret: their patterns, and their environment's values."""

import codecs
import contextlib
import functools
import json
import os
import re
import secrets
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import re2  # type: ignore[import-untyped]

from .._errors import Invalid
from .._values import text as valid_text
from .names import Span, could_be_secret, kind_of
from .rules import words

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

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
        path = _settings_folder() / "redact.salt"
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


def _settings_folder() -> Path:
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if sys.platform == "darwin":
        settings = os.path.expanduser("~/Library/Application Support")
    return Path(settings, "deedbook")


def users_patterns() -> dict[str, str]:
    """From the file that the `deedbook` command reads. No error quotes it, as it may be secret."""
    named = os.environ.get("DEEDBOOK_REDACT")
    path = Path(named or _settings_folder() / "redact.toml")
    if not named and not os.path.exists(path):
        return {}
    try:
        with path.open("rb") as file:
            data = file.read(_FILE_BYTES_MAX + 1)
    except OSError as error:
        raise Invalid(f"cannot read the patterns in {path}: {error.strerror}") from None
    if len(data) > _FILE_BYTES_MAX:
        raise Invalid(f"{path} is larger than 64 KiB")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig") + "\n")
    except UnicodeError:
        raise Invalid(f"{path} is neither UTF-8 nor UTF-16 with a byte-order mark") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at (line \d+)", str(error))
        place = f"{path}, {line.group(1)}" if line else path
        raise Invalid(f"{place}: write each pattern once, as kind = 'expression'") from None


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
