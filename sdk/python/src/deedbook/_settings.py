"""The user's settings files, which the `deedbook` command reads too."""

import codecs
import os
import re
import sys
from pathlib import Path
from typing import Any

from ._errors import Invalid

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def settings_folder() -> Path:
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if sys.platform == "darwin":
        settings = os.path.expanduser("~/Library/Application Support")
    return Path(settings, "deedbook")


def settings_path(name: str, variable: str) -> Path | None:
    """The file that the variable names, or else the one in the settings folder, if it is there."""
    if named := os.environ.get(variable):
        return Path(named)
    path = settings_folder() / name
    return path if os.path.exists(path) else None


def read_settings(path: Path, *, holding: str, advice: str, bytes_max: int) -> dict[str, Any]:
    """Reads a TOML file. No error quotes it, as it may be secret."""
    try:
        with path.open("rb") as file:
            data = file.read(bytes_max + 1)
    except OSError as error:
        raise Invalid(f"cannot read the {holding} in {path}: {error.strerror}") from None
    if len(data) > bytes_max:
        raise Invalid(f"{path} is larger than {bytes_max >> 10} KiB")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig") + "\n")
    except UnicodeError:
        raise Invalid(f"{path} is neither UTF-8 nor UTF-16 with a byte-order mark") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at (line \d+)", str(error))
        place = f"{path}, {line.group(1)}" if line else path
        raise Invalid(f"{place}: {advice}") from None
