"""Finds the words of a step that may name files, as the Rust SDK's `binding/names.rs` does."""

import enum
import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from _deedbook_schema import record_pb2 as pb

from . import _listings, _words
from ._words import PATH_BYTES_MAX, START, TOP, UNKNOWN, Variables, Word, with_environment

_NESTING_MAX = 4
# These read no folder, so to them a word such as `.` is text.
_TEXT_TOOLS = {"awk", "cut", "jq", "sed", "sort", "tr", "yq"}
# The same goes for these, unless another command takes what they print.
_PRINTERS = {"echo", "printf"}
# A command may follow one of these.
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "{", "!"}
# Between one of these and its end, a command may not run.
_BLOCK_STARTS = {"if", "case", "for", "while", "until"}
_BLOCK_ENDS = {"fi", "esac", "done"}
# A script is read once for each choice of which of its first so many doubtful `cd`s happen.
_BRANCHES_MAX = 6
# In a tool's arguments, these hold a command line.
_COMMAND_FIELDS = {"cmd", "command", "command_line", "commandLine", "script"}
# All that the value of one of these names is read.
_INPUT_FLAGS = {"-f", "-k", "--file", "--filename", "--kustomize", "-chdir", "--chdir"}
# The value of one of these is written, and not read.
_OUTPUT_FLAGS = {"-o", "-out", "--out", "--out-file", "--outfile", "--output", "--output-file"}
_OUTPUT_FLAGS |= {"--log", "--log-file", "--logfile"}
# Ends the name of a word with a variable that this process lacks. The ledger knows it.
_GUESSED_ENDING = " (any value)"
_LIST_ITEMS_MAX = 64
# What lies there belongs to a machine, and differs between two that run the same command.
_PROGRAM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/")
_SYSTEM_FOLDERS = (*_PROGRAM_FOLDERS, "/dev/", "/proc/", "/sys/")
# These lead from such a folder to anyone's files.
_WAYS_OUT = ("/../", "/shm/", "/cwd/", "/root/")
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}
# These run the file that follows them. A version, as in `python3.12`, is left out.
_RUNNERS = _SHELLS | {"python", "node", "ruby", "perl", "php", "source", "exec"}
_RUNNERS |= {"env", "sudo", "nice", "nohup", "time", "timeout", "command"}


class _Place(enum.Enum):
    """What its place in a command says of a word."""

    #: A program or a script, which is an input whatever its name.
    PROGRAM = enum.auto()
    #: An argument, a part of one, or a string in a tool's arguments.
    ARGUMENT = enum.auto()
    #: The value of a shell variable, or an argument of a text tool.
    TEXT = enum.auto()

    def of_part(self) -> "_Place":
        """The place of a part of a word, such as the value in `NAME=PATH`."""
        return _Place.ARGUMENT if self is _Place.PROGRAM else self


class Named(NamedTuple):
    """A word that may be a path."""

    #: As the step spells it, so that it is the same on every machine.
    name: str
    #: The name, with the variables of this process's environment filled in. It may start with
    #: `UNKNOWN` for a folder that may be anywhere, or have `TOP`.
    path: str
    #: A shell would take the wildcards in it for a pattern.
    is_pattern: bool
    #: The flag or the field whose value it is, if any.
    label: str
    may_be_folder: bool
    #: It follows a flag such as `-f`, so nothing in a folder of this name is left out.
    is_input: bool
    #: What it holds may become an argument, as a password does in `$(cat FILE)`.
    is_value: bool


def in_step(step: pb.Step) -> list[Named]:
    """The possible paths in a step's command line, or else in its tool's arguments."""
    first = _read(step, 0)
    others = range(1, 1 << min(first.branches_met, _BRANCHES_MAX))
    return first.found + [named for skipped in others for named in _read(step, skipped).found]


def _read(step: pb.Step, branches_skipped: int) -> "_Finder":
    finder = _Finder(branches_skipped)
    argv = [Word(text) for text in step.argv]
    if _listings.has_taker([argv]):
        finder.add_listed(argv)
    finder.command(argv, 0)
    finder.script(step.script, 0)
    if step.arguments and not (step.argv or step.script):
        finder.value("", json.loads(step.arguments))
    return finder


class _Finder:
    def __init__(self, branches_skipped: int) -> None:
        self.found: list[Named] = []
        # Where a script's `cd` has led: empty, or ending in a slash.
        self._folder = ""
        self._variables = Variables()
        # Whether a shell expands the word that is being read.
        self._is_expanding = False
        # Whether the command that is being read prints into another's words.
        self._is_substituted = False
        # Whether the script that is being read has a command such as `xargs`.
        self._has_taker = False
        # How many `cd`s have been met that may not happen, and a bit for each that is taken not to.
        self.branches_met = 0
        self._branches_skipped = branches_skipped

    def script(self, script: str, depth: int) -> None:
        outer = previous = self._folder
        subshells: list[tuple[str, str]] = []
        commands = list(_words.commands(script))
        has_taker = _listings.has_taker(commands)
        self._has_taker |= has_taker
        open_blocks = 0
        follows_and_or = False
        for position, whole in enumerate(commands):
            if not whole:
                continue
            words = list(itertools.dropwhile(lambda word: word.text in _KEYWORDS, whole))
            # The keywords, and the word that follows them.
            for word in whole[: len(whole) - len(words) + 1]:
                open_blocks += (word.text in _BLOCK_STARTS) - (word.text in _BLOCK_ENDS)
            is_in_doubt = open_blocks > 0 or follows_and_or
            follows_and_or = whole[0].text == _words.AND_OR
            if depth < _NESTING_MAX:
                for inner in (inner for word in words for inner in word.substitutions):
                    was_substituted = self._is_substituted
                    self._is_substituted = True
                    self.script(inner, depth + 1)
                    self._is_substituted = was_substituted
            if self._is_substituted or (has_taker and _listings.is_passed_on(commands, position)):
                self.add_listed(words)
            self._is_expanding = bool(words) and words[-1].is_expanded
            match [word.text for word in words]:
                case ["("]:
                    subshells.append((self._folder, previous))
                case [")"]:
                    if subshells:
                        self._folder, previous = subshells.pop()
                case ["cd" | "pushd", *_] if is_in_doubt and self._skips_branch():
                    pass
                case ["cd", "-"] | ["popd"]:
                    self._folder, previous = previous, self._folder
                case ["cd"]:
                    previous = self._enter("~")
                case ["cd" | "pushd", folder] | ["cd", "--" | "-L" | "-P", folder]:
                    previous = self._enter(folder)
                case ["eval", *parts] if depth < _NESTING_MAX:
                    self.script(" ".join(parts), depth + 1)
                case _:
                    self.command(words, depth)
        self._folder = outer

    def command(self, words: Sequence[Word], depth: int) -> None:
        self._variables.note([self._anchor(word.text) for word in words])
        if words and words[0].text in _listings.CONTENT_BLIND:
            return
        outer = self._folder
        previous = program = ""
        only_assigns = all("=" in word.text for word in words)
        place = _Place.TEXT if only_assigns else _Place.PROGRAM
        has_shell = False
        for word, is_expanded, _ in words:
            self._is_expanding = is_expanded
            # To `unzip`, `-o` means to overwrite, and the archive follows.
            is_flag = previous.startswith("-") and (program, previous) != ("unzip", "-o")
            flag = previous if is_flag else ""
            previous = word
            if (folder := _folder_option(program, flag, word)) is not None:
                self._enter(folder)
                continue
            is_script = has_shell and flag.endswith("c") and not flag.startswith("--")
            if is_script and depth < _NESTING_MAX:
                self.script(word, depth + 1)
                continue
            # As a command, `.` runs a script. After an interpreter, it is a folder to run.
            is_run_folder = word == "." and place is _Place.PROGRAM and program
            self._word(flag, word, _Place.ARGUMENT if is_run_folder else place)
            name = word.rpartition("/")[2]
            has_shell |= name in _SHELLS
            is_setting = word.startswith(tuple("-0123456789")) or "=" in word
            if place is _Place.PROGRAM and not is_setting and flag not in _OUTPUT_FLAGS:
                program = name
                place = _place_after(program, self._is_substituted or self._has_taker)
            elif name in _SHELLS:
                place = _Place.PROGRAM
        self._folder = outer

    def value(self, name: str, value: Any) -> None:
        if isinstance(value, str) and name in _COMMAND_FIELDS and " " in value:
            self.script(value, 0)
        elif isinstance(value, str):
            self._is_expanding = False
            self._add(name, value, _Place.ARGUMENT)
        elif isinstance(value, list):
            for item in value:
                self.value(name, item)
        elif isinstance(value, dict):
            for field, item in value.items():
                self.value(field, item)

    def add_listed(self, command: Sequence[Word]) -> None:
        for listed in _listings.of(command):
            self._is_expanding = listed.is_expanded
            self._list("-f", listed.text, _Place.ARGUMENT)

    def _skips_branch(self) -> bool:
        """Whether the next `cd` that may not happen is taken not to, in this reading."""
        self.branches_met += 1
        return bool(self._branches_skipped >> ((self.branches_met - 1) % _BRANCHES_MAX) & 1)

    def _enter(self, folder: str) -> str:
        """Changes the folder, and returns the one that it leaves."""
        left = self._folder
        if self._is_expanding:
            choices = self._variables.expand(folder)
            folder = choices[0] if len(choices) == 1 else UNKNOWN
        # Nothing that starts from a longer one is short enough to be a path.
        self._folder = (self._resolve(folder).rstrip("/") + "/")[:PATH_BYTES_MAX]
        return left

    def _word(self, flag: str, word: str, place: _Place) -> None:
        """Adds the word, and what it holds in the forms `NAME=PATH`, `-xPATH` and `@PATH`."""
        self._list(flag, word, place)
        name, sign, value = word.rpartition("=")
        if sign:
            self._list(name, value, place.of_part())
            # As in `type=bind,source=PATH,target=/src`.
            for name, sign, value in (
                it.rpartition("=") for it in word.split(",")[:_LIST_ITEMS_MAX]
            ):
                if sign:
                    self._list(name, value, place.of_part())
        elif word.startswith("-") and not word.startswith("--"):
            self._list(word[:2], word[2:], place.of_part())

    def _list(self, label: str, word: str, place: _Place) -> None:
        """Adds the word, and what it holds in the forms `PATH,PATH` and `PATH:TARGET`."""
        if self._is_expanding:
            self._add_expanded(label, word, place)
        else:
            self._add(label, word, place)
        # The end of an expansion with a space, as in `${V:+-f PATH}`.
        if word.endswith("}") and "{" not in word:
            self._add(label, word[:-1], place)
        if ("," in word or ":" in word) and "://" not in word:
            for item in word.split(",")[:_LIST_ITEMS_MAX]:
                self._add(label, item.partition(":")[0], place.of_part())

    def _add_expanded(self, label: str, word: str, place: _Place) -> None:
        for choice in self._variables.expand(word):
            if _is_any_path(choice) and (choice != word or UNKNOWN in choice):
                continue
            self._add(label, choice, place)
            value = with_environment(choice)
            if value != word and " " in value:
                pieces = [piece for piece in value.split(" ") if not _is_any_path(piece)]
                for piece in pieces[:_LIST_ITEMS_MAX]:
                    # A space of the word's own makes it a sentence, and no list of names.
                    self._add(label, piece, _Place.TEXT if " " in word else place)

    def _add(self, label: str, word: str, place: _Place) -> None:
        spelled = word[1:] if word.startswith("@") else word.removeprefix("file://")
        if not spelled or len(spelled.encode()) > PATH_BYTES_MAX:
            return
        word = spelled.removeprefix(START)
        name = self._resolve(spelled)
        path = name.removeprefix(START)
        if self._is_expanding or "$" in self._folder:
            word = with_environment(word)
            path = with_environment(path)
            if _words.lacks_variable(name):
                name += _GUESSED_ENDING
        if self._is_expanding and UNKNOWN in word and _is_any_path(word):
            return
        unresolved = path
        # What a command prints need not start from the folder that the script has entered.
        if word.startswith(UNKNOWN) and self._folder:
            entered = self._folder
            self._folder = ""
            self._add(label, spelled, place)
            self._folder = entered
        path = _with_wildcards(unresolved)
        is_output = label in _OUTPUT_FLAGS or path.endswith(".log") or path.startswith("/var/log")
        if is_output and place is not _Place.PROGRAM:
            return
        if path.startswith(_SYSTEM_FOLDERS) and not any(way in path for way in _WAYS_OUT):
            return
        is_input = label in _INPUT_FLAGS
        is_path = "/" in word and any(character.isalnum() for character in word.replace(TOP, "."))
        may_be_folder = is_input or is_path or place is _Place.ARGUMENT
        is_pattern = self._is_expanding and any(wildcard in path for wildcard in "*?[")
        is_pattern |= "*" in self._folder or path != unresolved
        is_value = self._is_substituted
        self.found.append(Named(name, path, is_pattern, label, may_be_folder, is_input, is_value))

    def _resolve(self, word: str) -> str:
        filled = with_environment(word) if self._is_expanding else word
        return word if _is_whole(filled) else self._folder + word

    def _anchor(self, word: str) -> str:
        """Ties a folder that a variable is given, as in `ROOT=$PWD`, to where the script now is."""
        name, _, value = word.partition("=")
        if not value.startswith(("$PWD", "${PWD}", "${GIT_WORK_TREE}")):
            return word
        start = "" if _is_whole(with_environment(self._folder)) else START
        return f"{name}={start}{self._folder}{value}"


def _place_after(program: str, is_output_taken: bool) -> _Place:
    """The place of the word that follows a program."""
    if program == "." or program.rstrip("0123456789.") in _RUNNERS:
        return _Place.PROGRAM
    is_text = program in _TEXT_TOOLS or (program in _PRINTERS and not is_output_taken)
    return _Place.TEXT if is_text else _Place.ARGUMENT


def _is_whole(path: str) -> bool:
    """Whether a path does not start from the folder that a script has entered."""
    return path == "~" or path.startswith(("/", "~/", START))


def _folder_option(program: str, flag: str, word: str) -> str | None:
    """The folder in which `env` or `sudo` is told, by this word, to run its command."""
    short = {"env": "-C", "sudo": "-D"}.get(program)
    if short is None:
        return None
    if flag in (short, "--chdir"):
        return word
    return word.removeprefix("--chdir=") if word.startswith("--chdir=") else None


def _is_any_path(expanded: str) -> bool:
    """Whether nothing is known of a word. Binding the whole folder would stop honest work."""
    return not expanded.replace(UNKNOWN, "").strip("*/")


def _with_wildcards(path: str) -> str:
    """Puts a wildcard for each unknown part, except a folder with which the path starts."""
    start = f"{UNKNOWN}/" if path.startswith(f"{UNKNOWN}/") else ""
    return start + path.removeprefix(start).replace(UNKNOWN, "*")
