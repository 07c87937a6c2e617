"""Finds the secrets that the built-in rules describe."""

import re
from collections.abc import Container, Iterator
from typing import Any

from . import blocks, margins, names, rows, tables
from .names import Span
from .rules import Check, Rule, candidates

# An escaped line end, a percent escape, the end of a terminal's colour code, or no word.
_BEFORE_A_TOKEN = re.compile(rb"(?s)(?:\\[nrt]|%..|[\[0-9]m|[^A-Za-z0-9]|^)\Z")
_LAYOUTS = {
    Check.BLOCK: blocks.find_in_yaml,
    Check.KUBERNETES: blocks.find_in_kubernetes,
    Check.TABLE: tables.find,
}


def find(text: bytes, checks: Container[Check] = frozenset(Check)) -> Iterator[Span]:
    """What the rules with one of these checks find."""
    for rule in candidates(text):
        if rule.check not in checks:
            continue
        if rule.check is Check.ASSIGNMENT:
            yield from _find_assigned(text, rule)
        elif rule.check is Check.ROWS:
            yield from rows.find(text, rule.pattern)
        elif rule.check in _LAYOUTS:
            if rule.pattern.search(text):
                yield from _LAYOUTS[rule.check](text)
        elif rule.within is None:
            yield from _find_matches(text, rule, 0, len(text))
        else:
            for place in rule.within.finditer(text):
                yield from _find_matches(text, rule, *place.span())


def find_behind_margins(text: bytes) -> Iterator[Span]:
    """The secrets that show only without colour codes, or the margins of `grep` or of a diff."""
    plain = margins.without_colours(text)
    if plain is None:
        yield from _find_in_lines(text)
        return
    for span in (*find(plain.text), *_find_in_lines(plain.text)):
        if span.start < span.end:
            yield plain.source_of(span)


def _find_in_lines(text: bytes) -> Iterator[Span]:
    for stripped in margins.strip(text):
        for span in find(stripped.text, {Check.CONTEXT, Check.WEAK_CONTEXT, *_LAYOUTS}):
            if span.start < span.end:
                yield stripped.source_of(span)


def _find_assigned(text: bytes, rule: Rule) -> Iterator[Span]:
    # A secret is read once, however many signs it holds.
    read_to = 0
    for sign in rule.pattern.finditer(text):
        if sign.start() >= read_to and (secret := names.assigned(text, *sign.span())):
            read_to = secret.end
            yield secret


def _find_matches(text: bytes, rule: Rule, start: int, end: int) -> Iterator[Span]:
    check = _in_context if rule.check in (Check.CONTEXT, Check.WEAK_CONTEXT) else _checked
    for match in rule.pattern.finditer(text, start, end):
        if secret := check(text, rule, match):
            yield secret


def _checked(text: bytes, rule: Rule, match: Any) -> Span | None:
    """The secret of one match, if it passes its rule's check."""
    start, end = match.span(1 if rule.pattern.groups and match.start(1) >= 0 else 0)
    found = text[start:end]
    if rule.check is Check.FLAG:
        kind = names.stable_kind_of(found)
        if not kind:
            return None
        start, end = names.value_at(text, match.end())
        return Span(start, end, kind) if names.could_be_argument(text[start:end]) else None
    if rule.check is Check.TOKEN:
        starts_word = _BEFORE_A_TOKEN.search(text[max(start - 3, 0) : start])
        passes = bool(starts_word and re.search(rb"[0-9A-Z]", found))
    else:
        passes = rule.check is Check.NONE or not names.is_placeholder(found)
    return Span(start, end, rule.kind) if passes else None


def _in_context(text: bytes, rule: Rule, match: Any) -> Span | None:
    """The value that a match names as a secret, if it could be one."""
    groups = {
        name.decode() if isinstance(name, bytes) else name: number
        for name, number in rule.pattern.groupindex.items()
    }
    name = match.group(groups["name"]) if "name" in groups else b""
    kind = names.kind_of(name) if name else rule.kind
    if not kind:
        return None
    if "secret" in groups:
        start, end = match.span(groups["secret"])
        is_quoted = text.endswith((b'"', b"'", b">"), 0, start)
    else:
        start, end = names.value_at(text, match.end())
        is_quoted = start > match.end()
    value = text[start:end]
    if value.isdigit() and names.is_count(name):
        is_secret = False
    elif rule.check is Check.WEAK_CONTEXT:
        is_secret = names.looks_secret(value)
    elif is_quoted:
        is_secret = names.could_be_secret(value) and not names.is_after_closing_quote(value)
    else:
        # With `@`, many programs read the value from a file.
        is_other = names.is_code(b"", value) or value.startswith(b"@")
        is_secret = names.could_be_argument(value) and not is_other
    return Span(start, end, kind) if is_secret else None
