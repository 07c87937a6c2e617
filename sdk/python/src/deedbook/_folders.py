"""What a folder holds, or a pattern's part of it, as in the Rust SDK's `binding/folders.rs`."""

import contextlib
import fnmatch
import hashlib
import os
import stat
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

# A larger folder is not read, so only its age can show a change.
_BYTES_MAX = 64 << 20
_FILES_MAX = 20_000
# These belong to the whole machine, and change all the time for reasons of its own.
SHARED_FOLDERS = {"/", "/dev", "/home", "/proc", "/run", "/sys", "/tmp", "/usr", "/var"}
SHARED_FOLDERS |= {"/var/tmp"}
# The parts of a ledger that change as it records a command and its approval.
_LEDGER_PARTS = {"aside", "catalog", "index", "keys", "run", "segments", "spool", "witnessed"}


class Selection(NamedTuple):
    """The files of a folder that are bound. By default, all."""

    #: What the first parts of a path must match.
    pattern: Sequence[str] = ()
    #: After `**`, which in some shells reaches any depth, what a later part must match.
    below: str | None = None
    #: Leaves out what changes while a command waits for its approval: top logs, and a ledger.
    is_own_files: bool = False
    #: Leaves out the hidden entries, in which programs keep their state.
    is_home: bool = False
    #: What git ignores in the folder, and whether that is taken, or the rest.
    ignored: frozenset[Path] = frozenset()
    takes_ignored: bool = False

    def may_lead_on(self, path: str, depth: int) -> bool:
        name = os.path.basename(path)
        if depth <= len(self.pattern):
            part = self.pattern[depth - 1]
            is_visible = part.startswith(".") or not name.startswith(".")
            return is_visible and fnmatch.fnmatchcase(name, part)
        if not self.is_own_files:
            return True
        if not self.takes_ignored and Path(path) in self.ignored:
            return False
        is_log = name.endswith(".log") and os.path.isfile(path)
        is_state = self.is_home and name.startswith(".")
        return not (depth == 1 and (is_log or is_state)) and not _is_part_of_ledger(path)

    def has(self, folder: str, inner: str) -> bool:
        if self.takes_ignored:
            path = Path(folder, inner)
            return not self.ignored.isdisjoint([path, *path.parents])
        parts = PurePosixPath(inner).parts
        if self.below is None:
            return len(parts) >= len(self.pattern)
        return bool(fnmatch.filter(parts[len(self.pattern) :], self.below))


def own_files(folder: str, *, takes_ignored: bool) -> Selection | None:
    """Returns None for a folder that is nobody's own, such as `/tmp`, or has no such part."""
    real = os.path.realpath(folder)
    if real in SHARED_FOLDERS:
        return None
    ignored = _ignored_in(folder) if work_tree(Path(real)) else frozenset()
    top_logs = {it for it in ignored if it.parent == Path(folder) and it.name.endswith(".log")}
    if takes_ignored and ignored == set(filter(Path.is_file, top_logs)):
        return None
    is_home = "HOME" in os.environ and os.path.realpath(os.environ["HOME"]) == real
    return Selection(
        is_own_files=True, is_home=is_home, ignored=ignored, takes_ignored=takes_ignored
    )


def work_tree(folder: Path) -> Path | None:
    return next((it for it in [folder, *folder.parents] if os.path.exists(it / ".git")), None)


def _ignored_in(folder: str) -> frozenset[Path]:
    """Asks git what it ignores. If git cannot say, or ignores the folder whole, that is nothing."""
    # The repository's settings could otherwise name a program for git to run.
    git = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored"]
    git += ["--exclude-standard", "--directory"]
    try:
        done = subprocess.run(
            git, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError:
        return frozenset()
    names = (Path(os.fsdecode(name)) for name in done.stdout.split(b"\0"))
    return frozenset(folder / name for name in names if name.name not in ("", ".."))


def all_within(top: Path) -> list[Path]:
    """A folder and all that are below it on its file system, in the order of their paths."""
    device = top.stat().st_dev
    found = [top]
    for folder in found:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries if folder.stat().st_dev == device else ():
                is_folder = entry.is_dir(follow_symlinks=False) and entry.name != ".git"
                if is_folder and not _is_part_of_ledger(entry.path):
                    found.append(Path(entry.path))
    return sorted(found, key=lambda folder: [os.fsencode(part) for part in folder.parts])


def digest(folder: str, selection: Selection) -> tuple[str | None, int]:
    """Hashes the selected files, if they can be read, and says when one last changed."""
    files: list[str] = []
    size = changed = on_the_way = 0
    for inner, entry in _walk(folder, "", frozenset(), selection):
        # Only these show that a file has gone, or that an older one took its place.
        own = os.lstat(os.path.join(folder, inner))
        if stat.S_ISLNK(own.st_mode) or stat.S_ISDIR(own.st_mode):
            on_the_way = max(on_the_way, own.st_ctime_ns)
        if selection.has(folder, inner):
            changed = max(changed, entry.st_ctime_ns)
            if stat.S_ISREG(entry.st_mode) and len(files) <= _FILES_MAX:
                size += entry.st_size
                files.append(inner)
    if changed:
        changed = max(changed, on_the_way)
    if size <= _BYTES_MAX and len(files) <= _FILES_MAX:
        hasher = hashlib.sha256()
        with contextlib.suppress(OSError):
            for inner in files:
                text = file_digest(os.path.join(folder, inner))
                hasher.update(os.fsencode(inner) + b"\0" + text.encode())
            return f"sha256:{hasher.hexdigest()}", changed
    return None, changed


def file_digest(path: str) -> str:
    """Hashes a file as `sha256sum` does."""
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 16):
            hasher.update(piece)
    return f"sha256:{hasher.hexdigest()}"


def _is_part_of_ledger(path: str) -> bool:
    folder, name = os.path.split(path)
    marker = Path(folder, "FORMAT")
    with contextlib.suppress(OSError):
        if name in _LEDGER_PARTS and marker.is_file() and marker.stat().st_size < 64:
            return marker.read_bytes().startswith(b"deedbook ledger ")
    return False


def _walk(
    root: str, inner: str, above: frozenset[tuple[int, int]], selection: Selection
) -> Iterator[tuple[str, os.stat_result]]:
    """Follows links, but not in a circle. What cannot be listed, a command cannot read either."""
    path = os.path.join(root, inner) if inner else root
    with contextlib.suppress(OSError):
        found = os.stat(path)
        identity = (found.st_dev, found.st_ino)
        if identity in above:
            return
        yield inner, found
        if stat.S_ISDIR(found.st_mode):
            for name in sorted(set(os.listdir(path)) - {".git"}, key=os.fsencode):
                if selection.may_lead_on(os.path.join(path, name), len(above) + 1):
                    within = os.path.join(inner, name)
                    yield from _walk(root, within, above | {identity}, selection)
