"""What a tool's arguments say about the things that it touches."""

import dataclasses
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import get_args

from ._errors import Invalid
from ._settings import read_settings, settings_path
from ._values import Resource, Verb

_FILE_BYTES_MAX = 1 << 20


@dataclass(frozen=True)
class Effects:
    """Says which of a tool's arguments are resources or a command. With none, a call is opaque.

    Each verb takes the name of an argument, or a list of names. Such an argument holds a path or a
    URI, or a list of them.
    """

    #: The class of the tool's actions. By default `shell`, `edit`, `web`, `read` or `tool`.
    class_: str = ""
    _: KW_ONLY
    read: str | Sequence[str] = ()
    create: str | Sequence[str] = ()
    update: str | Sequence[str] = ()
    delete: str | Sequence[str] = ()
    execute: str | Sequence[str] = ()
    connect: str | Sequence[str] = ()
    #: The argument that holds a shell script, or a list of words.
    command: str = ""
    #: The argument that holds the folder which relative paths start from.
    cwd: str = ""


def class_of(effects: Effects) -> str:
    if effects.class_:
        return effects.class_
    if effects.command or effects.execute:
        return "shell"
    if effects.create or effects.update or effects.delete:
        return "edit"
    if effects.connect:
        return "web"
    return "read" if effects.read else "tool"


def argument_names(effects: Effects) -> list[str]:
    names = [name for name, _ in _verbs_by_argument(effects)]
    return [name for name in (*names, effects.command, effects.cwd) if name]


def check_names(names: Sequence[str], tool: str, parameters: Collection[str]) -> None:
    """Raises `Invalid` for a misspelt argument, which would let calls slip past a guard."""
    for name in names:
        if name not in parameters:
            known = ", ".join(parameters)
            raise Invalid(f"the tool {tool!r} has no argument {name!r}; it has: {known}")


def resources_of(effects: Effects, arguments: Mapping[str, object]) -> list[Resource]:
    return [
        Resource(uri, verb)
        for name, verb in _verbs_by_argument(effects)
        for uri in words(arguments.get(name))
        if uri
    ]


def words(value: object) -> list[str]:
    """The texts of a value that holds none, one or a list."""
    if value is None:
        return []
    if isinstance(value, list | tuple | set | frozenset):
        return [word for each in value for word in words(each)]
    if isinstance(value, bytes | os.PathLike):
        return [os.fsdecode(value)]
    return [str(value)]


def users_effects() -> dict[str, Effects]:
    """The tools that the user's `tools.toml` describes, by name."""
    path = settings_path("tools.toml", "DEEDBOOK_TOOLS")
    if path is None:
        return {}
    advice = "write one table for each tool, with lines such as delete = 'path'"
    tables = read_settings(path, holding="tools", advice=advice, bytes_max=_FILE_BYTES_MAX)
    keys = {field.name for field in dataclasses.fields(Effects)} - {"class_"}
    for tool, table in tables.items():
        if not isinstance(table, dict):
            raise Invalid(f"{path}: {tool!r} is no table; {advice}")
        for key, value in table.items():
            if key not in keys:
                raise Invalid(f"{path}: the tool {tool!r} has the unknown key {key!r}")
            names = value if isinstance(value, list) and key in get_args(Verb) else [value]
            if not all(isinstance(name, str) for name in names):
                raise Invalid(f"{path}: {key} of the tool {tool!r} must name an argument")
    return {tool: Effects(**table) for tool, table in tables.items()}


def _verbs_by_argument(effects: Effects) -> Iterator[tuple[str, Verb]]:
    for verb in get_args(Verb):
        for name in words(getattr(effects, verb)):
            yield name, verb
