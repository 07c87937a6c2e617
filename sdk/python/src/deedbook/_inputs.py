"""What a named file or folder holds, as the Rust SDK's `binding/content.rs` finds it."""

import contextlib
import hashlib
import itertools
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from . import _folders
from ._folders import Selection, file_digest, work_tree
from ._names import Named
from ._redact import Redactor
from ._words import TOP, UNKNOWN

# A larger file is not read, so only its age can show a change.
_FILE_BYTES_MAX = 1 << 30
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


class Inspector:
    """Looks at names that start from one folder: at what git ignores there, or at the rest."""

    def __init__(self, folder: str, redactor: Redactor, *, takes_ignored: bool) -> None:
        self._folder = folder
        self._takes_ignored = takes_ignored
        self._redactor = redactor
        # The folders in which a name with an unknown start is looked for.
        self._searched: list[Path] = []

    def inspect(self, named: Named) -> Found | None:
        """Returns None if there is nothing to bind at this name."""
        folder = self._folder
        name = named.path
        if (name == "~" or name.startswith("~/")) and "HOME" in os.environ:
            folder = os.environ["HOME"]
            name = name[2:] or "."
        start, is_from_top, rest = name.rpartition(TOP)
        if is_from_top:
            top = work_tree(Path(folder, start).resolve(strict=True))
            return self._inspect_at(str(top), rest.lstrip("/"), named) if top else None
        if name.startswith(f"{UNKNOWN}/"):
            return self._inspect_anywhere(name.partition("/")[2], named)
        return self._inspect_at(folder, name, named)

    def _inspect_anywhere(self, rest: str, named: Named) -> Found | None:
        """Looks for `rest` in the work tree's folders, or else below this one, and above."""
        start = Path(self._folder).resolve(strict=True)
        top = work_tree(start) or start
        if not rest.strip("./*"):
            # That is all of an unknown folder.
            return self._inspect_at(str(top), ".", named)
        # A folder above may hold the work tree, and much else.
        above = [folder for folder in top.parents if os.path.isfile(folder / rest)]
        self._searched = self._searched or _folders.all_within(top)
        hasher = hashlib.sha256()
        matches = []
        for folder in above + self._searched:
            if found := self._inspect_at(str(folder), rest, named):
                matches.append(found)
                place = ".." if folder in above else "/".join(folder.relative_to(top).parts)
                hasher.update(os.fsencode(place) + b"\0" + (found.digest or "").encode())
        if not matches:
            return None
        digest = f"sha256:{hasher.hexdigest()}" if all(found.digest for found in matches) else None
        return Found(digest, True, max(found.changed for found in matches))

    def _inspect_at(self, folder: str, name: str, named: Named) -> Found | None:
        path = os.path.join(folder, name)
        if self._takes_ignored and (named.is_input or not os.path.isdir(path)):
            return None
        if not os.path.exists(path):
            return _inspect_matches(folder, name) if named.is_pattern else None
        found = Found(None, False, 0)
        if os.path.isdir(path):
            selection = (
                Selection()
                if named.is_input
                else _folders.own_files(path, takes_ignored=self._takes_ignored)
            )
            if selection is None or not named.may_be_folder:
                return None
            found = _inspect_folder(path, selection)
        elif os.path.isfile(path) and os.path.getsize(path) <= _FILE_BYTES_MAX:
            with contextlib.suppress(OSError):
                is_secret = named.is_value or may_be_secret(path, self._redactor, named.label)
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
    below = parts[-1] if first != parts and "**" not in parts[-1] else None
    found = _inspect_folder(os.path.join(folder, base), Selection(first, below))
    if not found.changed:
        return None
    # Only its folder shows that a match has gone.
    return found._replace(changed=max(found.changed, *_change_times(folder, base)))


def _inspect_folder(path: str, selection: Selection) -> Found:
    digest, changed = _folders.digest(path, selection)
    return Found(digest, True, changed)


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


def _change_times(folder: str, name: str) -> Iterator[int]:
    """When the file last changed, and each link or folder that its name leads through."""
    yield os.stat(os.path.join(folder, name)).st_ctime_ns
    reached = folder
    for part in PurePosixPath(name).parts:
        reached = os.path.join(reached, part)
        found = os.lstat(reached)
        if stat.S_ISLNK(found.st_mode):
            yield found.st_ctime_ns
        elif part != ".." and not Path(folder).is_relative_to(reached):
            yield _latest_move(reached, found)


def _latest_move(path: str, found: os.stat_result) -> int:
    """When a folder may last have been moved into place, which also changes the one above."""
    parent = os.path.realpath(os.path.dirname(path))
    # A folder such as /tmp changes all the time, and so tells nothing.
    if found.st_ctime_ns == found.st_mtime_ns and parent in _folders.SHARED_FOLDERS:
        return 0
    return min(found.st_ctime_ns, os.stat(parent).st_ctime_ns)
