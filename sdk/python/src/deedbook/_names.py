"""Finds the words of a step that may name files, as the Rust SDK's `binding/names.rs` does."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from _deedbook_schema import record_pb2 as pb

_PATH_BYTES_MAX = 4096
_NESTING_MAX = 4
# What these do does not depend on what their operands hold.
_CONTENT_BLIND = {"chmod", "chown", "du", "ls", "mkdir", "rm", "rmdir", "tee", "touch", "truncate"}
# After one of these, even a bare word names a folder.
_INPUT_FLAGS = {"-f", "-k", "--file", "--filename", "--kustomize"}
# What lies there belongs to a machine, and differs between two that run the same command.
_PROGRAM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/")
_SYSTEM_FOLDERS = (*_PROGRAM_FOLDERS, "/dev/", "/proc/", "/sys/")
# These lead from such a folder to anyone's files.
_WAYS_OUT = ("/../", "/shm/", "/cwd/", "/root/")
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}


class Named(NamedTuple):
    """A word that may be a path."""

    #: As the step spells it, so that it is the same on every machine.
    path: str
    #: The flag or the field whose value it is, if any.
    label: str
    may_be_folder: bool


def in_step(step: pb.Step) -> list[Named]:
    """The possible paths in a step's command line, or else in its tool's arguments."""
    finder = _Finder()
    finder.command(step.argv, 0)
    finder.script(step.script, 0)
    if step.arguments and not (step.argv or step.script):
        finder.value("", json.loads(step.arguments))
    return finder.found


class _Finder:
    def __init__(self) -> None:
        self.found: list[Named] = []
        # Where a script's `cd` has led: empty, or ending in a slash.
        self._folder = ""

    def script(self, script: str, depth: int) -> None:
        for words in _commands(script):
            if len(words) == 2 and words[0] == "cd":
                self._folder = self._resolve(words[1]).rstrip("/") + "/"
            else:
                self.command(words, depth)

    def command(self, words: Sequence[str], depth: int) -> None:
        if words and words[0] in _CONTENT_BLIND:
            return
        previous = ""
        has_shell = False
        for word in words:
            flag = previous if previous.startswith("-") else ""
            is_script = has_shell and flag.endswith("c") and not flag.startswith("--")
            if is_script and depth < _NESTING_MAX:
                self.script(word, depth + 1)
            else:
                self._word(flag, word)
            has_shell |= word.rpartition("/")[2] in _SHELLS
            previous = word

    def value(self, name: str, value: Any) -> None:
        if isinstance(value, str):
            self._add(name, value)
        elif isinstance(value, list):
            for item in value:
                self.value(name, item)
        elif isinstance(value, dict):
            for field, item in value.items():
                self.value(field, item)

    def _word(self, flag: str, word: str) -> None:
        """Adds the word, and what it holds in the forms `NAME=PATH`, `-xPATH` and `@PATH`."""
        self._add(flag, word)
        name, sign, value = word.rpartition("=")
        if sign:
            self._add(name, value)
        elif word.startswith("-") and not word.startswith("--"):
            self._add(word[:2], word[2:])

    def _add(self, label: str, word: str) -> None:
        word = word[1:] if word.startswith("@") else word.removeprefix("file://")
        if not word or len(word.encode()) > _PATH_BYTES_MAX:
            return
        path = self._resolve(word)
        if path.startswith(_SYSTEM_FOLDERS) and not any(way in path for way in _WAYS_OUT):
            return
        is_subfolder = "/" in word and not path.startswith("/") and bool(word.strip("./"))
        self.found.append(Named(path, label, is_subfolder or label in _INPUT_FLAGS))

    def _resolve(self, word: str) -> str:
        return word if word.startswith("/") else self._folder + word


def _commands(script: str) -> Iterator[list[str]]:
    """Splits a script into the words of each command, without the targets of output redirections.

    It follows quotes, and expands nothing.
    """
    words: list[str] = []
    word: list[str] = []
    quote = None
    is_output = False
    characters = iter(script)
    for character in characters:
        if character == quote:
            quote = None
        elif character == "\\" and quote != "'":
            word += next(characters, "").replace("\n", "")
        elif quote:
            word.append(character)
        elif character in "'\"":
            quote = character
        elif character in " \t<>\n;&|()`":
            if word:
                if not is_output:
                    words.append("".join(word))
                word = []
                is_output = False
            if character == ">":
                is_output = True
            elif character not in " \t<":
                is_output = False
                yield words
                words = []
        else:
            word.append(character)
    if word and not is_output:
        words.append("".join(word))
    yield words
