"""Splits a script into words and expands them, as the Rust SDK's `binding/words.rs` does."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from operator import length_hint
from typing import NamedTuple

# A word stands for no more words than this. Past it, a wildcard stands for the choices.
_CHOICES_MAX = 64
PATH_BYTES_MAX = 4096
# Stands for a part of a word that is known only when the command runs.
UNKNOWN = "…"
# Stands for the top folder of the work tree in which a command runs.
TOP = "(top)"
# Starts a path from the folder in which the step starts, whatever a script has entered since.
START = "(start)/"
#: Stands for `&&` and for `||`, after which a command may not run.
AND_OR = "&&"
# Assignments may follow these words.
_ASSIGNERS = {"declare", "env", "export", "local", "readonly", "sudo", "-i"}
_NAME = r"([A-Za-z_][A-Za-z0-9_]*)"
# `$NAME`, `${NAME}`, `${NAME:-DEFAULT}` and `${NAME:?}`, or else any other expansion.
_EXPANSION = re.compile(
    rf"\$(?:{_NAME}|\{{{_NAME}(?::?[-=]([^}}$]*)|:?\?[^}}$]*)?\}}"
    r"|\{[^}$]*\}|[0-9@*])"
)
# The innermost braces with a list, or with a range.
_BRACES = re.compile(r"\{(?:([^{},]*,[^{}]*)|[0-9A-Za-z]+\.\.[0-9A-Za-z.]+)\}")
_CHARACTER_CLASS = re.compile(r"\[!?\[:[a-z]+:\]\]")


class Word(NamedTuple):
    """One word of a command, without its quotes."""

    text: str
    #: It has a variable, a wildcard or a brace that no quote keeps from the shell.
    is_expanded: bool = False
    #: The scripts whose output is part of it. The text has `UNKNOWN` in their place.
    substitutions: tuple[str, ...] = ()


class Variables:
    """Every value that a script may have given each variable so far."""

    def __init__(self) -> None:
        self._values: dict[str, list[str]] = {}

    def note(self, words: Sequence[str]) -> None:
        """Notes what a command assigns. Earlier values stay, as the command may not run."""
        match words:
            case ["for", name, "in", *values]:
                for value in values:
                    self._assign(name, value)
            case ["read", *names]:
                for name in names:
                    self._assign(name, UNKNOWN)
        leading = itertools.takewhile(lambda word: "=" in word or word in _ASSIGNERS, words)
        for name, sign, value in (word.partition("=") for word in leading):
            if sign:
                self._assign(name, value)

    def expand(self, word: str) -> list[str]:
        """The words that a shell may make of one, with `UNKNOWN` for what the text does not say.

        The environment's variables are left in.
        """
        if len(word.encode()) > PATH_BYTES_MAX:
            return []
        words = [""]
        rest = 0
        for found in _EXPANSION.finditer(word):
            name = found[1] or found[2]
            choices = self._values.get(name, [found[0]]) if name else [UNKNOWN]
            if not name and len(words) == 1:
                choices = self._edits_of(found[0])
            if len(choices) * len(words) > _CHOICES_MAX:
                choices = [UNKNOWN]
            between = word[rest : found.start()]
            words = [start + between + choice for start in words for choice in choices]
            words = [each for each in words if len(each.encode()) <= PATH_BYTES_MAX]
            rest = found.end()
        return _without_braces([_CHARACTER_CLASS.sub("?", start + word[rest:]) for start in words])

    def _edits_of(self, expansion: str) -> list[str]:
        """What `${FILE%.tmpl}` and its like may give: anything here, or in the value's folder."""
        values = self._values.get(re.split("[%#/:]", expansion.lstrip("${"))[0], [])
        edits = [f"{value.rpartition('/')[0]}/{UNKNOWN}" for value in values if "/" in value]
        return [*edits[: _CHOICES_MAX - 1], UNKNOWN]

    def _assign(self, name: str, value: str) -> None:
        values = self._values.get(name, []) + self.expand(value)
        self._values[name] = values if len(values) <= _CHOICES_MAX else [UNKNOWN]


def _without_braces(words: list[str]) -> list[str]:
    position = 0
    while position < len(words):
        word = words[position]
        if found := _BRACES.search(word):
            choices = (found[1] or "*").split(",")
            if len(words) + len(choices) - 1 > _CHOICES_MAX:
                choices = ["*"]
            expanded = [word[: found.start()] + each + word[found.end() :] for each in choices]
            words[position : position + 1] = expanded
        else:
            position += 1
    return words


def _output_of(script: str) -> str:
    match script.split():
        case ["pwd"]:
            return "${PWD}"
        case ["git", "rev-parse", "--show-toplevel"]:
            return "${GIT_WORK_TREE}"
        case ["mktemp", *_]:
            # A new folder holds nothing to bind.
            return "/dev/null"
    return UNKNOWN


def _until_closed(characters: Iterator[str]) -> Iterator[str]:
    """Takes what stands before the parenthesis that closes one just read."""
    depth = 1
    for character in characters:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return
        yield character


def lacks_variable(text: str) -> bool:
    """Whether the text has a variable that the environment lacks, with a default or not."""
    names = {found[1] or found[2] for found in _EXPANSION.finditer(text)}
    return any(not os.environ.get(it) for it in names - {None, "HOME", "PWD", "GIT_WORK_TREE"})


def with_environment(text: str) -> str:
    """Fills in this process's environment, which a command that it starts inherits."""

    def fill(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if name == "HOME" and text.startswith("$"):
            return "~"
        if name == "PWD":
            return "."
        if name == "GIT_WORK_TREE":
            return os.environ.get(name, TOP)
        default = UNKNOWN if found[3] is None else found[3]
        return (name and os.environ.get(name)) or default

    return _EXPANSION.sub(fill, text)


def commands(script: str) -> Iterator[list[Word]]:
    """Splits a script into the words of each command, without the targets of output redirections.

    It follows quotes, and expands nothing. Each parenthesis, `|` and `AND_OR` is a command.
    """
    words: list[Word] = []
    word: list[str] = []
    scripts: list[str] = []
    quote = None
    is_output = is_expanded = is_after_dollar = False
    characters = iter(script)
    for character in characters:
        if character == quote:
            quote = None
        elif character == "\\" and quote != "'":
            word += next(characters, "").replace("\n", "")
        elif quote != "'" and (character == "`" or (character == "(" and is_after_dollar)):
            if character == "`":
                scripts.append("".join(itertools.takewhile(lambda it: it != "`", characters)))
            else:
                word.pop()
                scripts.append("".join(_until_closed(characters)))
            word.append(_output_of(scripts[-1]))
            is_expanded = True
        elif quote:
            is_expanded |= character == "$" and quote == '"'
            word.append(character)
        elif character in "'\"":
            quote = character
        elif character in " \t<>\n;&|()":
            if word:
                if not is_output:
                    words.append(Word("".join(word), is_expanded, tuple(scripts)))
                word = []
                scripts = []
                is_output = is_expanded = False
            if character == ">":
                is_output = True
            elif character not in " \t<":
                is_output = False
                yield words
                words = []
                if character in "&|" and script.startswith(
                    character, len(script) - length_hint(characters)
                ):
                    next(characters)
                    yield [Word(AND_OR)]
                elif character in "()|":
                    yield [Word(character)]
        else:
            is_expanded |= character in "$*?[{"
            word.append(character)
        is_after_dollar = character == "$"
    if word and not is_output:
        words.append(Word("".join(word), is_expanded, tuple(scripts)))
    yield words
