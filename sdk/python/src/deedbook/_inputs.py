"""What a named file or folder holds, as the Rust SDK's `binding/content.rs` finds it."""

import contextlib
import fnmatch
import hashlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ._names import Named
from ._redact import Redactor
from ._words import UNKNOWN

# A larger file or folder is not read, so only its age can show a change.
_FILE_BYTES_MAX = 1 << 30
_FOLDER_BYTES_MAX = 64 << 20
_FOLDER_FILES_MAX = 20_000
# How far below the top of the work tree a folder that a command prints is looked for.
_SEARCH_DEPTH = 4
# A larger file is not searched for secrets, as nobody could guess all of it.
_GUESSABLE_BYTES_MAX = 64 << 10
_SECRET_NAMES = ("pass", "secret", "token", "key", "cred", ".env")
_BUILT_IN_RULES = Redactor([], {})


class Found(NamedTuple):
    """What is at a name."""

    #: None if it is too large, is a pipe or a device, or may not be read by this user.
    digest: str | None
    #: The digest could confirm a guess at a secret.
    is_secret: bool
    #: When it last changed, in nanoseconds since 1970.
    changed: int


def inspect(folder: str, named: Named) -> Found | None:
    """Looks at a name, starting from `folder`. Returns None if there is nothing there to bind."""
    name = named.path
    if name.startswith("~/") and "HOME" in os.environ:
        folder = os.environ["HOME"]
        name = name.removeprefix("~/")
    start, is_anywhere, rest = name.partition(f"{UNKNOWN}/")
    if is_anywhere:
        return _inspect_anywhere(Path(folder, start).resolve(strict=True), rest, named)
    return _inspect_at(folder, name, named)


def file_digest(path: str) -> str:
    """Hashes a file as `sha256sum` does."""
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 16):
            hasher.update(piece)
    return f"sha256:{hasher.hexdigest()}"


def _inspect_anywhere(start: Path, rest: str, named: Named) -> Found | None:
    """Looks for `rest` in the folders of the work tree around `start`, and in those above."""
    ancestors = [start, *start.parents]
    work_tree = next((it for it in ancestors if os.path.exists(it / ".git")), None)
    if not rest.strip("./*"):
        # That is all of an unknown folder. Only a work tree's top is a likely guess.
        if work_tree and named.path.startswith(UNKNOWN):
            return _inspect_at(str(work_tree), rest, named)
        return None
    top = work_tree or start
    folders = [*_folders_below(top, _SEARCH_DEPTH)]
    # A folder above may hold the work tree, and much else.
    folders += [it for it in ancestors if it.is_relative_to(top) or os.path.isfile(it / rest)]
    return _together([found for it in folders if (found := _inspect_at(str(it), rest, named))])


def _folders_below(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    if depth > 0:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                    yield from _folders_below(Path(entry.path), depth - 1)


def _together(matches: Sequence[Found]) -> Found | None:
    """Takes several files for one input. Copies of one file count once."""
    if not matches:
        return None
    changed = max(found.changed for found in matches)
    if any(found.digest is None for found in matches):
        return Found(None, False, changed)
    digests = sorted({found.digest for found in matches if found.digest})
    if len(digests) == 1:
        return Found(digests[0], any(found.is_secret for found in matches), changed)
    return Found(f"sha256:{hashlib.sha256(''.join(digests).encode()).hexdigest()}", True, changed)


def _inspect_at(folder: str, name: str, named: Named) -> Found | None:
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        return _inspect_matches(folder, name) if named.is_pattern else None
    found = Found(None, False, 0)
    if os.path.isdir(path):
        if not named.may_be_folder:
            return None
        found = _inspect_folder(path, [])
    elif os.path.isfile(path) and os.path.getsize(path) <= _FILE_BYTES_MAX:
        with contextlib.suppress(OSError):
            found = Found(file_digest(path), may_be_secret(path, named.label), 0)
    # Read after the content, so that a change in between shows.
    return found._replace(changed=max(found.changed, *_change_times(folder, name)))


def _inspect_matches(folder: str, pattern: str) -> Found | None:
    """Looks at what a pattern matches, as at a folder that holds only that."""
    literal = re.split(r"[*?[]", pattern)[0]
    if literal == pattern:
        return None
    base = pattern[: literal.rfind("/") + 1]
    parts = []
    for part in filter(None, pattern.removeprefix(base).split("/")):
        # In some shells it reaches any depth, so all that lies below is bound.
        if "**" in part:
            parts.append("*")
            break
        parts.append(part)
    found = _inspect_folder(os.path.join(folder, base), parts)
    if not found.changed:
        return None
    # Only its folder shows that a match has gone.
    return found._replace(changed=max(found.changed, *_change_times(folder, base)))


def _inspect_folder(path: str, pattern: Sequence[str]) -> Found:
    """Hashes the name and the content of each file whose path starts as `pattern` says."""
    files: list[bytes] = []
    size = changed = 0
    for inner, entry in _walk(os.fsencode(path), b"", frozenset(), pattern):
        if len(PurePosixPath(os.fsdecode(inner)).parts) >= len(pattern):
            changed = max(changed, entry.st_ctime_ns)
            if stat.S_ISREG(entry.st_mode) and len(files) <= _FOLDER_FILES_MAX:
                size += entry.st_size
                files.append(inner)
    if size <= _FOLDER_BYTES_MAX and len(files) <= _FOLDER_FILES_MAX:
        hasher = hashlib.sha256()
        with contextlib.suppress(OSError):
            for inner in files:
                digest = file_digest(os.path.join(path, os.fsdecode(inner)))
                hasher.update(inner + b"\0" + digest.encode())
            return Found(f"sha256:{hasher.hexdigest()}", True, changed)
    return Found(None, False, changed)


def may_be_secret(path: str, label: str = "") -> bool:
    """Uses the built-in rules alone, so that every machine decides alike."""
    if os.path.getsize(path) > _GUESSABLE_BYTES_MAX:
        return False
    with open(path, "rb") as file:
        content = file.read(_GUESSABLE_BYTES_MAX).decode(errors="replace")
    names = f"{label} {os.path.basename(path)}".lower()
    # A script such as `rotate-keys` is no secret for its name, and a proposer may state its digest.
    is_named_so = not content.startswith("#!") and any(part in names for part in _SECRET_NAMES)
    return is_named_so or _BUILT_IN_RULES.text(content) != content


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
