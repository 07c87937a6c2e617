"""What a named file or folder holds, as the Rust SDK's `binding/content.rs` finds it."""

import contextlib
import fnmatch
import hashlib
import itertools
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ._names import Named
from ._redact import Redactor
from ._words import TOP, UNKNOWN

# A larger file or folder is not read, so only its age can show a change.
_FILE_BYTES_MAX = 1 << 30
_FOLDER_BYTES_MAX = 64 << 20
_FOLDER_FILES_MAX = 20_000
# How far below the top of the work tree a folder that a command prints is looked for.
_SEARCH_DEPTH = 4
# A larger file is not searched for secrets, as no record could show the rest of it.
_GUESSABLE_BYTES_MAX = 8 << 20
_SECRET_NAMES = ("pass", "secret", "token", "key", "cred", ".env")


class Found(NamedTuple):
    """What is at a name."""

    #: None if it is too large, is a pipe or a device, or may not be read by this user.
    digest: str | None
    #: The digest could confirm a guess at a secret.
    is_secret: bool
    #: When it last changed, in nanoseconds since 1970.
    changed: int


def inspect(folder: str, named: Named, redactor: Redactor) -> Found | None:
    """Looks at a name, starting from `folder`. Returns None if there is nothing there to bind."""
    name = named.path
    if name.startswith("~/") and "HOME" in os.environ:
        folder = os.environ["HOME"]
        name = name.removeprefix("~/")
    start, is_from_top, rest = name.rpartition(TOP)
    if is_from_top:
        top = _work_tree(Path(folder, start).resolve(strict=True))
        return _inspect_at(str(top), rest.lstrip("/"), named, redactor) if top else None
    if name.startswith(f"{UNKNOWN}/"):
        rest = name.partition("/")[2]
        return _inspect_anywhere(Path(folder).resolve(strict=True), rest, named, redactor)
    return _inspect_at(folder, name, named, redactor)


def file_digest(path: str) -> str:
    """Hashes a file as `sha256sum` does."""
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 16):
            hasher.update(piece)
    return f"sha256:{hasher.hexdigest()}"


def _work_tree(folder: Path) -> Path | None:
    return next((it for it in [folder, *folder.parents] if os.path.exists(it / ".git")), None)


def _inspect_anywhere(start: Path, rest: str, named: Named, redactor: Redactor) -> Found | None:
    """Looks for `rest` in the folders of the work tree around `start`, and in those above."""
    work_tree = _work_tree(start)
    if not rest.strip("./*"):
        # That is all of an unknown folder, which outside a work tree could be anything.
        return _inspect_at(str(work_tree), ".", named, redactor) if work_tree else None
    top = work_tree or start
    folders = {*_folders_below(top, _SEARCH_DEPTH), *_folders_below(start, 1)}
    # A folder above may hold the work tree, and much else.
    folders |= {it for it in start.parents if it.is_relative_to(top) or os.path.isfile(it / rest)}
    hasher = hashlib.sha256()
    matches = []
    for folder in sorted(folders, key=lambda folder: folder.parts):
        if found := _inspect_at(str(folder), rest, named, redactor):
            matches.append(found)
            place = "/".join(folder.relative_to(top).parts) if folder.is_relative_to(top) else ".."
            hasher.update(os.fsencode(place) + b"\0" + (found.digest or "").encode())
    if not matches:
        return None
    digest = f"sha256:{hasher.hexdigest()}" if all(found.digest for found in matches) else None
    return Found(digest, True, max(found.changed for found in matches))


def _folders_below(folder: Path, depth: int) -> Iterator[Path]:
    yield folder
    if depth > 0:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                    yield from _folders_below(Path(entry.path), depth - 1)


def _inspect_at(folder: str, name: str, named: Named, redactor: Redactor) -> Found | None:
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
            is_secret = named.is_value or may_be_secret(path, redactor, named.label)
            found = Found(file_digest(path), is_secret, 0)
    # Read after the content, so that a change in between shows.
    return found._replace(changed=max(found.changed, *_change_times(folder, name)))


def _inspect_matches(folder: str, pattern: str) -> Found | None:
    """Looks at what a pattern matches, as at a folder that holds only that."""
    literal = re.split(r"[*?[]", pattern)[0]
    if literal == pattern:
        return None
    base = pattern[: literal.rfind("/") + 1]
    parts = [part for part in pattern.removeprefix(base).split("/") if part not in ("", ".")]
    first = list(itertools.takewhile(lambda part: "**" not in part, parts))
    # In some shells `**` reaches any depth.
    below = parts[-1] if first != parts and "**" not in parts[-1] else None
    found = _inspect_folder(os.path.join(folder, base), first, below)
    if not found.changed:
        return None
    # Only its folder shows that a match has gone.
    return found._replace(changed=max(found.changed, *_change_times(folder, base)))


def _inspect_folder(path: str, pattern: Sequence[str], below: str | None = None) -> Found:
    """Hashes each file whose path starts as `pattern` says, and has a later part like `below`."""
    files: list[bytes] = []
    size = changed = 0
    for inner, entry in _walk(os.fsencode(path), b"", frozenset(), pattern):
        parts = PurePosixPath(os.fsdecode(inner)).parts
        is_below = below is None or fnmatch.filter(parts[len(pattern) :], below)
        if len(parts) >= len(pattern) and is_below:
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


def may_be_secret(path: str, redactor: Redactor, label: str = "") -> bool:
    """Whether the digest of a file could confirm a guess at a secret."""
    if os.path.getsize(path) > _GUESSABLE_BYTES_MAX:
        return False
    with open(path, "rb") as file:
        content = file.read(_GUESSABLE_BYTES_MAX).decode(errors="replace")
    names = f"{label} {os.path.basename(path)}".lower()
    # A script such as `rotate-keys` is no secret for its name, and a proposer may state its digest.
    is_named_so = not content.startswith("#!") and any(part in names for part in _SECRET_NAMES)
    return is_named_so or redactor.text(content) != content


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
