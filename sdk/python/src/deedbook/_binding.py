"""What a step depends on beyond its visible words: named files, and values that redaction hides.

Each becomes an entry of the step's `digests`, so that an approval covers it. The entries must come
out as the `deedbook` command makes them, or its commands would differ from this package's plans.
"""

import contextlib
import fnmatch
import hashlib
import itertools
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from _deedbook_schema import record_pb2 as pb
from _deedbook_schema import sink_pb2

from . import _names
from ._content import TEXT_BYTES_MAX
from ._redact import Redactor
from .format1 import keyed

_MARKER_START = "[REDACTED:"
# A larger file or folder is not read, so only its age can show a change.
_FILE_BYTES_MAX = 1 << 30
_FOLDER_BYTES_MAX = 64 << 20
# No more of a folder's entries are looked at, even for their age.
_FOLDER_ENTRIES_MAX = 20_000
# A larger file is not searched for secrets, as nobody could guess all of it.
_GUESSABLE_BYTES_MAX = 64 << 10
_SECRET_NAMES = ("pass", "secret", "token", "key", "cred", ".env")
_BUILT_IN_RULES = Redactor([], {})


@dataclass
class Binding:
    """The files and the hidden values of one step, as they are at one moment."""

    #: Digests that anyone may see, by name.
    plain: dict[str, str] = field(default_factory=dict)
    #: Digests that would confirm a guess at a secret. Only the ledger's tags of them are stored.
    hidden: dict[str, bytes] = field(default_factory=dict)
    #: All that an approval must cover.
    inputs: list[sink_pb2.Input] = field(default_factory=list)

    def add_hidden_values(self, step: pb.Step, redactor: Redactor) -> None:
        """Adds what the step's record will leave out, as it is secret or too long."""
        texts = [*step.argv, step.script]
        shown = [*redactor.argv(list(step.argv)), redactor.text(step.script)]
        left_out = [text for text, seen in zip(texts, shown, strict=True) if _is_partial(seen)]
        if left_out:
            self._hide("(redacted)", left_out)
        # Beside a command line, a plan may leave the tool's arguments open.
        if not (step.argv or step.script) and _is_partial(redactor.json(step.arguments)):
            self._hide("(redacted arguments)", list(_texts_of(json.loads(step.arguments))))

    def add_files(self, step: pb.Step, folder: str) -> None:
        """Adds the files and folders that the step names. Relative names start from `folder`."""
        for named in _names.in_step(step):
            if all(known.name != named.name for known in self.inputs):
                # Most words are not paths at all.
                with contextlib.suppress(OSError, ValueError):
                    self._add_path(named, folder)

    def _hide(self, name: str, texts: Sequence[str]) -> None:
        self.hidden[name] = _digest_of_texts(texts)
        self.inputs.append(sink_pb2.Input(name=name))

    def _add_path(self, named: _names.Named, folder: str) -> None:
        name = named.path
        if name.startswith("~/") and "HOME" in os.environ:
            folder = os.environ["HOME"]
            name = name.removeprefix("~/")
        path = os.path.join(folder, name)
        if named.is_pattern and not os.path.exists(path):
            self._add_matches(named.name, folder, name)
            return
        found = os.stat(path)
        changed = 0
        if stat.S_ISREG(found.st_mode):
            with contextlib.suppress(OSError):
                self._add_file(named, path, found.st_size)
        elif stat.S_ISDIR(found.st_mode):
            if not named.may_be_folder:
                return
            changed = self._add_folder(named.name, path, [])
        # Read after the content, so that a change in between shows.
        changed = max(changed, *_change_times(folder, name))
        self.inputs.append(sink_pb2.Input(name=named.name, changed=max(changed // 1000, 1)))

    def _add_matches(self, name: str, folder: str, pattern: str) -> None:
        """Adds what a pattern matches, as a folder that holds only that."""
        base = pattern[: re.split(r"[*?[]", pattern)[0].rfind("/") + 1]
        parts = []
        for part in filter(None, pattern.removeprefix(base).split("/")):
            # In some shells it reaches any depth, so all that lies below is bound.
            if "**" in part:
                parts.append("*")
                break
            parts.append(part)
        if changed := self._add_folder(name, os.path.join(folder, base), parts):
            # Only its folder shows that a match has gone.
            changed = max(changed, *_change_times(folder, base))
            self.inputs.append(sink_pb2.Input(name=name, changed=changed // 1000))

    def _add_file(self, named: _names.Named, path: str, size: int) -> None:
        if size > _FILE_BYTES_MAX:
            return
        digest = _file_digest(path)
        if size <= _GUESSABLE_BYTES_MAX and _may_be_secret(named, path):
            self.hidden[named.name] = _digest_of_texts([digest])
        else:
            self.plain[named.name] = digest

    def _add_folder(self, name: str, path: str, pattern: Sequence[str]) -> int:
        """Adds the files whose paths start as `pattern` says, and returns their latest change."""
        walk = _walk(os.fsencode(path), b"", frozenset(), pattern)
        entries = list(itertools.islice(walk, _FOLDER_ENTRIES_MAX))
        is_whole = next(walk, None) is None
        entries = [
            it for it in entries if len(PurePosixPath(os.fsdecode(it[0])).parts) >= len(pattern)
        ]
        files = [(inner, found) for inner, found in entries if stat.S_ISREG(found.st_mode)]
        if entries and is_whole and sum(found.st_size for _, found in files) <= _FOLDER_BYTES_MAX:
            hasher = hashlib.sha256()
            with contextlib.suppress(OSError):
                for inner, _ in files:
                    digest = _file_digest(os.path.join(path, os.fsdecode(inner)))
                    hasher.update(inner + b"\0" + digest.encode())
                self.hidden[name] = _digest_of_texts([f"sha256:{hasher.hexdigest()}"])
        return max((found.st_ctime_ns for _, found in entries), default=0)


def add_program_digest(step: pb.Step) -> None:
    """Adds the digest of a script that is found on `PATH`, which a plan from `exec` states."""
    program = step.argv[0] if step.argv and "/" not in step.argv[0] else ""
    with contextlib.suppress(OSError, ValueError):
        if program and program not in step.digests and (path := shutil.which(program)):
            with open(path, "rb") as file:
                is_script = file.read(4) != b"\x7fELF"
            if is_script:
                step.digests[program] = _file_digest(path)


def _is_partial(shown: str) -> bool:
    return _MARKER_START in shown or len(shown.encode()) > TEXT_BYTES_MAX


def _digest_of_texts(texts: Sequence[str]) -> bytes:
    encoded = (text.encode() for text in texts)
    return keyed("source", b"".join(len(each).to_bytes(8, "big") + each for each in encoded))


def _texts_of(value: Any) -> Iterator[str]:
    """The keys, strings and whole numbers of a JSON value, in an order that no writer changes."""
    if isinstance(value, str) or type(value) is int:
        yield str(value)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_of(item)
    elif isinstance(value, dict):
        for name in sorted(value):
            yield name
            yield from _texts_of(value[name])


def _file_digest(path: str) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 16):
            hasher.update(piece)
    return f"sha256:{hasher.hexdigest()}"


def _may_be_secret(named: _names.Named, path: str) -> bool:
    """Uses the built-in rules alone, so that every machine decides alike."""
    with open(path, "rb") as file:
        content = file.read(_GUESSABLE_BYTES_MAX).decode(errors="replace")
    # A proposer may state a script's digest by hand.
    if content.startswith("#!"):
        return False
    names = f"{named.label} {named.path.rpartition('/')[2]}".lower()
    return any(part in names for part in _SECRET_NAMES) or _BUILT_IN_RULES.text(content) != content


def _walk(
    root: bytes, inner: bytes, above: frozenset[tuple[int, int]], pattern: Sequence[str]
) -> Iterator[tuple[bytes, os.stat_result]]:
    """Follows links, but not in a circle. What cannot be listed, a command cannot read either."""
    path = os.path.join(root, inner) if inner else root
    with contextlib.suppress(OSError):
        found = os.stat(path)
        identity = (found.st_dev, found.st_ino)
        if identity in above:
            return
        yield inner, found
        if stat.S_ISDIR(found.st_mode):
            for name in sorted(set(os.listdir(path)) - {b".git"}):
                if not pattern or _matches(os.fsdecode(name), pattern[0]):
                    within = os.path.join(inner, name)
                    yield from _walk(root, within, above | {identity}, pattern[1:])


def _matches(name: str, part: str) -> bool:
    return fnmatch.fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))


def _change_times(folder: str, name: str) -> Iterator[int]:
    """When the file last changed, and each link or folder that its name leads through."""
    yield os.stat(os.path.join(folder, name)).st_ctime_ns
    reached = folder
    for part in PurePosixPath(name).parts:
        reached = os.path.join(reached, part)
        found = os.lstat(reached)
        # A folder such as /tmp changes all the time, for reasons of its own.
        is_subfolder = not name.startswith("/") and part != ".."
        if is_subfolder or stat.S_ISLNK(found.st_mode):
            yield found.st_ctime_ns
