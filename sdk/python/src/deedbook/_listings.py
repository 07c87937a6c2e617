"""Commands that name files for another to read, as in the Rust SDK's `binding/listings.rs`."""

import itertools
from collections.abc import Sequence

from ._words import Word

# These take the names that another command has found.
_TAKERS = {"xargs", "parallel", "read", "mapfile", "readarray", "-exec", "-execdir", "cpio", "-T"}
# What these do does not depend on what their operands hold.
CONTENT_BLIND = {"chown", "du", "ls", "mkdir", "rm", "rmdir", "tee", "touch", "truncate"}
# With one of these, `git` or `grep` prints names.
_LISTING_FLAGS = {"--name-only", "-rl", "-lr"}


def has_taker(commands: Sequence[Sequence[Word]]) -> bool:
    """Whether any of a script's commands reads the files that another lists."""
    for command in commands:
        words = (word.text for word in command)
        from_taker = list(itertools.dropwhile(lambda word: word not in _TAKERS, words))
        programs = (word for word in from_taker[1:] if word[:1].isalpha() and word != "sudo")
        if from_taker and next(programs, None) not in CONTENT_BLIND:
            return True
    return False


def is_passed_on(commands: Sequence[Sequence[Word]], position: int) -> bool:
    """Whether what the command at `position` finds goes on, by a pipe, `<(…)` or `-exec`."""
    following = [word.text for it in commands[position + 1 : position + 2] for word in it]
    before = [word.text for word in commands[position - 1]] if position else []
    return following == ["|"] or before == ["("] or has_taker([commands[position]])


def of(command: Sequence[Word]) -> list[Word]:
    """The folders and patterns that cover all which a command may list."""
    words = [word.text for word in command]
    match words:
        case ["ls", *_]:
            listed = [word for word in command[1:] if _is_operand(word)]
        case ["find", *_]:
            listed = list(itertools.takewhile(_is_operand, command[1:]))
        case ["git", "ls-files", *_]:
            listed = [_pathspec(word) for word in command[2:] if _is_operand(word)]
        case ["fd" | "rg", *_]:
            listed = []
        case _ if _LISTING_FLAGS.intersection(words):
            listed = []
        case _:
            return []
    listed = listed or [Word(".")]
    has_alternatives = not {"-o", "-or", "!", "-not"}.isdisjoint(words)
    if words[0] == "find" and "-name" in words[:-1] and not has_alternatives:
        name = words[words.index("-name") + 1]
        return [_at_any_depth(folder.text, name) for folder in listed]
    return listed


def _is_operand(word: Word) -> bool:
    return not word.text.startswith("-")


def _pathspec(word: Word) -> Word:
    """To git, a wildcard also matches a slash."""
    folder, slash, name = word.text.rpartition("/")
    return _at_any_depth(folder if slash else ".", name) if "*" in name else word


def _at_any_depth(folder: str, name: str) -> Word:
    return Word(f"{folder}/**/{name}", is_expanded=True)
