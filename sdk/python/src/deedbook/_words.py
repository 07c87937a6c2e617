"""Splits a script into words and expands them, as the Rust SDK's `binding/words.rs` does."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

# `$NAME`, `${NAME}` and `${NAME:-DEFAULT}`.
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::?-([^}$]*))?\})", re.ASCII)


class Word(NamedTuple):
    """One word of a command, without its quotes."""

    text: str
    #: It has a variable, a wildcard or a brace that no quote keeps from the shell.
    is_expanded: bool = False


def fill(text: str, value: Callable[[str, str | None], str | None]) -> str:
    """Replaces each variable for which `value`, given its name and its default, has a text."""

    def replace(found: re.Match[str]) -> str:
        known = value(found[1] or found[2], found[3])
        return found[0] if known is None else known

    return _VARIABLE.sub(replace, text)


def alternatives(word: str) -> Iterator[str]:
    """The words that the first `{a,b}` in a word stands for, or else the word itself."""
    before, _, rest = word.partition("{")
    within, closing, after = rest.partition("}")
    if closing and "," in within and not before.endswith("$"):
        yield from (before + choice + after for choice in within.split(","))
    else:
        yield word


def commands(script: str) -> Iterator[list[Word]]:
    """Splits a script into the words of each command, without the targets of output redirections.

    It follows quotes, and expands nothing. Each parenthesis is listed as a command of its own.
    """
    words: list[Word] = []
    word: list[str] = []
    quote = None
    is_output = is_expanded = False
    characters = iter(script)
    for character in characters:
        if character == quote:
            quote = None
        elif character == "\\" and quote != "'":
            word += next(characters, "").replace("\n", "")
        elif quote:
            is_expanded |= character == "$" and quote == '"'
            word.append(character)
        elif character in "'\"":
            quote = character
        elif character in " \t<>\n;&|()`":
            if word:
                if not is_output:
                    words.append(Word("".join(word), is_expanded))
                word = []
                is_output = is_expanded = False
            if character == ">":
                is_output = True
            elif character not in " \t<":
                is_output = False
                yield words
                words = []
                if character in "()":
                    yield [Word(character)]
        else:
            is_expanded |= character in "$*?[{"
            word.append(character)
    if word and not is_output:
        words.append(Word("".join(word), is_expanded))
    yield words
