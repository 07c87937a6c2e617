"""Tells placeholders and code from the secrets in whose place they stand."""

import re

from . import names, rules

_WORDS = frozenset(rules.words("placeholder_words"))
_QUALIFIERS = frozenset(rules.words("placeholder_qualifiers"))
_SETTINGS_AND_TYPES = rules.words("settings_and_types")
_NO_DIGITS = re.compile("(?:[a-z_. *-]|…)*".encode())
_ENDINGS = (b"...", "…".encode(), b"xxx", b"***", b"_")
# The code between two texts, as in `"token: " + token + "!"`.
_CONCATENATION = re.compile(rb"\+[A-Za-z _.]*(?:[(),;]|\+\Z)")
# Only the start of a password's hash, as in `$2b$12$...`.
_START_OF_HASH = re.compile(rb"(?s)(?=\$).*(?:\$\.\.\.\Z|x{8}\Z|\$<)")
_END_OF_ARGUMENT = re.compile(rb" *[,)}]")


def is_stand_in(text: bytes, start: int, end: int) -> bool:
    """Whether what a built-in rule found there is no secret after all."""
    value = text[start:end]
    if _is_placeholder(value) or _CONCATENATION.match(value) or _START_OF_HASH.match(value):
        return True
    # A variable that is escaped for a shell, or for Compose.
    if value.startswith((b"\\$", b"$${")) and names.is_placeholder(value[1:]):
        return True
    # A variable that holds the secret, as in `fields["password"] = userPassword`.
    is_in_code = (
        text.endswith((b"] = ", b":= "), 0, start)
        or (text.endswith(b" = ", 0, start) and names.is_capitals(value))
        or (text.endswith(b" ", 0, start) and _END_OF_ARGUMENT.match(text, end))
    )
    return bool(is_in_code and re.fullmatch(rb"[A-Za-z_]*", value) and names.stable_kind_of(value))


def _is_placeholder(value: bytes) -> bool:
    """Whether a value is written for its reader to replace, as `sk-...` and `your_key` are."""
    if value.lower() in _SETTINGS_AND_TYPES or value in (b"PASSWORD", b"PASS", b"TOKEN"):
        return True
    # An unquoted value ends at the space of `<your key>`.
    value = value.lower().lstrip(b"<")
    if not _NO_DIGITS.fullmatch(value):
        return False
    words = set(re.split(rb"[_. -]", value))
    is_qualified = words & _QUALIFIERS and value.endswith((b"key", b"token"))
    return bool(value.endswith(_ENDINGS) or words & _WORDS or is_qualified)
