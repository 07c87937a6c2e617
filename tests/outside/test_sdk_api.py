"""The SDK's public names and signatures.

`sdk_api.txt` has a line for each promise. Never change or remove a line that was released. To add
the lines for new names, run this file.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import types
import typing
from pathlib import Path

import deedbook

PINNED = Path(__file__).with_name("sdk_api.txt")
PROTOCOLS = {"__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__len__"}
# Users get these from a `Recorder`, and do not make them.
NOT_CONSTRUCTED = {"deedbook.Run", "deedbook.Action"}
# Reflection cannot see what `__init__` sets. Their values are tested elsewhere.
ATTRIBUTE = re.compile(r"\bself\.([a-z]\w*)(?=[\w., ]* = )")


def spelled(hint):
    """The same in every version of Python, and without the private modules' names."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(sorted(map(spelled, arguments)))
    if origin is typing.Literal:
        return " | ".join(sorted(map(repr, arguments)))
    if origin:
        return f"{spelled(origin)}[{', '.join(map(spelled, arguments))}]"
    if isinstance(hint, typing.ForwardRef):
        return hint.__forward_arg__
    name = hint if isinstance(hint, str) else getattr(hint, "__name__", None) or repr(hint)
    return name.replace("NoneType", "None")


def of_function(path, function):
    """A line for each parameter, so that one more that is optional only adds a line."""
    signature = inspect.signature(function)
    parameters = [it for it in signature.parameters.values() if it.name != "self"]
    needed = [it.name for it in parameters if it.default is it.empty and it.kind.name[:3] != "VAR"]
    result = "" if inspect.isclass(function) else f" -> {spelled(signature.return_annotation)}"
    yield f"{path}({', '.join(needed)}){result}"
    for position, it in enumerate(parameters):
        if spelled(it.annotation).startswith("Unpack"):
            (fields,) = typing.get_args(it.annotation)
            for name, hint in typing.get_type_hints(fields).items():
                yield f"{path} takes {name}: {spelled(hint)}"
            continue
        place = {"KEYWORD_ONLY": "", "VAR_KEYWORD": "**"}.get(it.kind.name, f"#{position} ")
        end = "/" if it.kind is it.POSITIONAL_ONLY else ""
        default = "" if it.default is it.empty else f" = {it.default!r}"
        yield f"{path} takes {place}{it.name}{end}: {spelled(it.annotation)}{default}"


def is_of_framework(kind):
    return kind.__module__.partition(".")[0] in ("agents", "langchain")


def of_class(path, kind):
    for base in kind.__mro__[1:]:
        if issubclass(base, Exception):
            yield f"{path} is a {base.__name__}"
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for field in fields:
        yield f"{path}.{field.name}: {spelled(field.type)}"
    if "__init__" in vars(kind):
        if path not in NOT_CONSTRUCTED:
            yield from of_function(path, kind)
        if not fields:
            source = inspect.getsource(kind.__init__)
            yield from (f"{path}.{name}" for name in ATTRIBUTE.findall(source))
    for name, member in inspect.getmembers(kind):
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        # What an adapter inherits or overrides is its framework's to promise.
        if any(hasattr(base, name) for base in kind.__mro__ if is_of_framework(base)):
            continue
        if isinstance(member, property):
            yield f"{path}.{name}: {spelled(inspect.signature(member.fget).return_annotation)}"
        elif name in PROTOCOLS:
            yield f"{path}.{name}"
        elif inspect.isfunction(member) or inspect.ismethod(member):
            yield from of_function(f"{path}.{name}", member)


def promises():
    found = pkgutil.iter_modules(deedbook.__path__, "deedbook.")
    for name in ["deedbook", *(it.name for it in found if "._" not in it.name)]:
        module = importlib.import_module(name)
        for member in module.__all__:
            path, value = f"{name}.{member}", getattr(module, member)
            if inspect.isclass(value):
                yield from of_class(path, value)
            elif callable(value):
                yield from of_function(path, value)
            else:
                yield f"{path} = {value!r}"


def test_no_promise_is_broken():
    assert sorted({*PINNED.read_text().splitlines()} - {*promises()}) == []


def test_nothing_is_public_by_accident():
    assert sorted({*promises()} - {*PINNED.read_text().splitlines()}) == []


if __name__ == "__main__":
    pinned = PINNED.read_text().splitlines()
    PINNED.write_text("".join(f"{line}\n" for line in dict.fromkeys([*pinned, *promises()])))
