"""Telling `DB_PASSWORD=hunter2` from `password = read_password()`."""

import functools
import re
from typing import NamedTuple

from . import rules

MARKER_START = b"[REDACTED:"

_ENDINGS = rules.words("secret_endings")
_PASSWORD_ABBREVIATIONS = rules.words("password_abbreviations")
_HASH_ENDINGS = rules.words("hash_endings")
_LAST_IN_CAPITALS = rules.words("secret_last_in_capitals")
_ANYWHERE_IN_CAPITALS = frozenset(rules.words("secret_anywhere_in_capitals"))
_HARMLESS_LAST = rules.words("harmless_last")
_HARMLESS_ENDINGS = tuple(
    word + end for word in rules.words("harmless_before") for end in (b"key", b"token")
)
_NOT_VALUES = rules.words("not_values")
_COUNTING_WORDS = rules.words("counting_words")
_VALUE_BYTES_MIN = 4
# Bounds the work on a text that is all names and signs.
_VALUE_BYTES_MAX = 16 << 10
_NAME_BYTES_MAX = 128

_NOT_LOWER = bytes(set(range(256)) - set(b"abcdefghijklmnopqrstuvwxyz"))
_WORD = re.compile(rb"[A-Za-z_]*")
_DIGIT = re.compile(rb"[0-9]")
_NUMBER = re.compile(rb"(?i)[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)")
_VARIABLE = re.compile(rb"\$(?:[A-Za-z_]*|[A-Z0-9_]*)")
_MASK = re.compile("(?:[*xX.]|…)*".encode())
_NAME = re.compile(rb"[\w.-]*")
_OPENING_QUOTE = re.compile(rb"""\\*["']""")
_BARE_VALUE = re.compile(rb"""(?:[^\x00-\x20\x7f"'`\\&;|\xc2]+|\xc2[^\x80-\x9f])*""")
_CODE_START = re.compile(rb"[A-Za-z_.:?!*]*")


class Span(NamedTuple):
    """A secret's place in a text."""

    start: int
    end: int
    kind: str


def _run_of(pattern: re.Pattern[bytes], text: bytes) -> bytes:
    match = pattern.match(text)
    return match.group() if match else b""


def is_capitals(text: bytes) -> bool:
    return text == text.upper()


def kind_of(name: bytes) -> str | None:
    """The kind of secret that a variable, field or flag of this name holds, if it holds one."""
    return stable_kind_of(name) or ("password" if names_hash(name) else None)


def names_hash(name: bytes) -> bool:
    """Whether a field of this name holds the hash of a password."""
    return name.lower().translate(None, _NOT_LOWER).endswith(_HASH_ENDINGS)


@functools.lru_cache(4096)
def stable_kind_of(name: bytes) -> str | None:
    """As `kind_of`, for the stable rules, which know no hashes."""
    words = re.findall(rb"[^_.-]+", name.lower().rstrip(_NOT_LOWER))
    if not words:
        return None
    *before, last = words
    joined = b"".join(words)
    names_secret = last in _LAST_IN_CAPITALS or _ANYWHERE_IN_CAPITALS & set(before)
    is_secret = (
        joined.endswith(_ENDINGS)
        or (last in _PASSWORD_ABBREVIATIONS and (before or name == b"Pwd"))
        or name == b"_auth"
        or (is_capitals(name) and last not in _HARMLESS_LAST and names_secret)
    )
    if not is_secret or joined.endswith(_HARMLESS_ENDINGS):
        return None
    return "password" if b"pass" in joined or last.startswith(b"pw") else "secret"


def is_count(name: bytes) -> bool:
    """Whether a number under this name is a count or a time, as under `max_token`."""
    before = name.lower()[:-5].rstrip(b"_-") if name.lower().endswith(b"token") else b""
    return before.startswith(_COUNTING_WORDS) or before.endswith(_COUNTING_WORDS)


def is_placeholder(value: bytes) -> bool:
    """A command substitution always stays, so that no command can hide as a value."""
    return bool(
        _VARIABLE.fullmatch(value)
        or value.startswith((b"${", b"{{", b"%(", b"`", MARKER_START))
        or b"$(" in value
        or value[:1] + value[-1:] in (b"<>", b"{}", b"%%", b"[]")
        or _MASK.fullmatch(value)
    )


def _is_path(value: bytes) -> bool:
    """Base64 can start with a slash too, but is long, and has capitals, digits and no dot."""
    if not value.startswith((b"/", b"./", b"../", b"~/")):
        return False
    is_mixed = value != value.lower() and _DIGIT.search(value)
    return not (len(value) >= 32 and is_mixed and not re.search(rb"[._-]", value))


def could_be_secret(value: bytes) -> bool:
    """Whether a value that stands under a secret's name could be one."""
    is_harmless = is_placeholder(value) or _is_path(value) or value.lower() in _NOT_VALUES
    return len(value) >= _VALUE_BYTES_MIN and not is_harmless


def could_be_argument(value: bytes) -> bool:
    """The same after a flag, where help texts put `TOKEN` and the next flag may follow."""
    word = value.rstrip(b".")
    is_help = _WORD.fullmatch(word) and is_capitals(word)
    return could_be_secret(word) and not word.startswith(b"-") and not is_help


def looks_secret(value: bytes) -> bool:
    """Whether a value looks like a secret by itself, where other words stand as often."""
    is_measure = not value.isdigit() and len(value.lstrip(b"0123456789.,:-")) <= 2
    is_other = re.search(rb"(?s)[ \t\n\f\r]|://|\A-|\A[12]...-..-", value)
    if len(value) < 6 or is_measure or is_other or not _DIGIT.search(value):
        return False
    return could_be_secret(value) and not is_code(b"", value)


def is_after_closing_quote(value: bytes) -> bool:
    """Whether the quote before a value closed a text, as in `grep "password=" file`."""
    return value.startswith((b" ", b",", b";", b")", b"|", b"&"))


def value_at(text: bytes, at: int) -> tuple[int, int]:
    """Where the value that starts at `at` lies, without its quotes, which may be escaped."""
    limit = min(at + _VALUE_BYTES_MAX, len(text))
    while limit < len(text) and text[limit] & 0xC0 == 0x80:
        limit -= 1
    rest = text[at:limit]
    if quote := _run_of(_OPENING_QUOTE, rest):
        inside = rest[len(quote) :]
        if len(quote) == 1:
            value = _run_of(re.compile(rb"(?s)(?:[^\n\\%s]+|\\.?)*" % quote), inside)
        else:
            value = inside.partition(quote)[0].partition(b"\n")[0]
        return at + len(quote), at + len(quote) + len(value)
    word = _run_of(_BARE_VALUE, rest)
    # A closing bracket that the value did not open belongs to the text around it.
    return at, at + len(word.rstrip(b"," if re.search(rb"[({\[]", word) else b",)}]"))


def _name_before(text: bytes, end: int) -> bytes:
    name = _run_of(_NAME, text[max(end - _NAME_BYTES_MAX, 0) : end][::-1])[::-1]
    # The `n` of an escaped line end is no part of it.
    is_escape = text.endswith(b"\\", 0, end - len(name)) and name.startswith((b"n", b"r", b"t"))
    return name[1:] if is_escape else name


def is_code(name: bytes, value: bytes) -> bool:
    """Whether an unquoted value reads as an expression: a call, an index, a field or a type."""
    start = _run_of(_CODE_START, value)
    is_field = start == value and re.search(rb"[.:]", start.rstrip(b"."))
    is_own_name = name.rpartition(b".")[2] == value and name != b"password"
    return bool(value.startswith((b"(", b"[", b"<", b"{"), len(start)) or is_field or is_own_name)


def assigned(text: bytes, sign_start: int, sign_end: int) -> Span | None:
    """The secret that an `=` or `:`, with its spaces, assigns to a secret-looking name."""
    name = _name_before(text, sign_start)
    kind = stable_kind_of(name)
    if not kind:
        return None
    start, end = value_at(text, sign_end)
    value, is_tight = text[start:end], text[sign_start:sign_end] == b"="
    if start > sign_end:
        is_secret = not is_after_closing_quote(value)
    elif value.startswith((b"=", b":")):
        # `==` compares, and `::` is a path in code.
        is_secret = False
    elif is_tight:
        is_secret = is_capitals(name) or not is_code(name, value)
    elif is_code(name, value):
        is_secret = False
    # With spaces it may be prose or code, so the value must look the part.
    elif _NUMBER.fullmatch(value):
        is_secret = kind == "password"
    elif _DIGIT.search(value):
        is_secret = len(value) >= 6
    else:
        ends_line = text[end : end + 1] in (b"", b"\n", b"\r", b"\\")
        is_secret = ends_line and (kind == "password" or is_capitals(name) or len(value) >= 20)
    return Span(start, end, kind) if is_secret and could_be_secret(value) else None
