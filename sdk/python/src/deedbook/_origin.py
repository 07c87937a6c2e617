"""Who works on this machine, and what it is called. The `deedbook` command finds the same."""

import os
import re
import socket
from collections.abc import Iterator
from pathlib import Path

MACHINE_LABEL = "machine"
_FILE_CHARS_MAX = 1 << 20
_NAME_CHARS_MAX = 1024
_SECTION = re.compile(r"\s*\[([^]]*)]")
_EMAIL = re.compile(r'\s*email\s*=\s*(?:"([^"]*)|([^#;]*))', re.IGNORECASE)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _read(path: Path) -> str:
    """The text of a plain file, or nothing. Opening a pipe would wait for its writer."""
    if not os.path.isfile(path):
        return ""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_FILE_CHARS_MAX)
    except OSError:
        return ""


def _email_in(config: Path) -> str:
    section = ""
    email = ""
    for line in _read(config).splitlines():
        if found := _SECTION.match(line):
            section = found[1].strip().lower()
        elif section == "user" and (found := _EMAIL.match(line)):
            email = (found[1] or found[2] or "").strip() or email
    return email


def _git_configs() -> Iterator[Path]:
    """The user's own come before the repository's, so that one person has one name."""
    home = Path(os.path.expanduser("~"))
    yield home / ".gitconfig"
    yield Path(_variable("XDG_CONFIG_HOME") or home / ".config", "git", "config")
    try:
        here = Path.cwd()
    except OSError:
        return
    for top in (here, *here.parents):
        if os.path.exists(top / ".git"):
            link = _read(top / ".git").removeprefix("gitdir:").strip()
            own = top / (link or ".git")
            yield own / _read(own / "commondir").strip() / "config"
            return


def person() -> str:
    """The person that this process works for, or nothing."""
    emails = filter(None, map(_email_in, _git_configs()))
    name = (
        _variable("DEEDBOOK_PERSON")
        or next(emails, "")
        or _variable("USER")
        or _variable("LOGNAME")
    )
    return name[:_NAME_CHARS_MAX]


def machine() -> str:
    return (_variable("DEEDBOOK_MACHINE") or socket.gethostname())[:_NAME_CHARS_MAX]
