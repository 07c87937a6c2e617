"""What a step depends on beyond its visible words: named files, and values that redaction hides.

Each becomes an entry of the step's `digests`, so that an approval covers it. The entries must come
out as the `deedbook` command makes them, or its commands would differ from this package's plans.
"""

import contextlib
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from _deedbook_schema import record_pb2 as pb
from _deedbook_schema import sink_pb2

from . import _inputs, _names
from ._content import TEXT_BYTES_MAX
from ._redact import Redactor
from .format1 import keyed

_MARKER_START = "[REDACTED:"


class HiddenValue(NamedTuple):
    """What the ledger makes a tag of."""

    #: A digest of its name among the step's digests.
    name: bytes
    digest: bytes


@dataclass
class Binding:
    """The files and the hidden values of one step, as they are at one moment."""

    #: Digests that anyone may see, by name.
    plain: dict[str, str] = field(default_factory=dict)
    #: Digests that would confirm a guess at a secret. Only the ledger's tags of them are stored.
    hidden: dict[str, HiddenValue] = field(default_factory=dict)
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

    def add_files(self, step: pb.Step, folder: str, redactor: Redactor) -> None:
        """Adds the files and folders that the step names. Relative names start from `folder`."""
        for named in _names.in_step(step):
            if all(known.name != named.name for known in self.inputs):
                # Most words are not paths at all.
                with contextlib.suppress(OSError, ValueError):
                    self._add_path(named, folder, redactor)

    def _add_path(self, named: _names.Named, folder: str, redactor: Redactor) -> None:
        found = _inputs.inspect(folder, named, redactor)
        if found is None:
            return
        changed = max(found.changed // 1000, 1)
        if found.digest and found.is_secret:
            self._hide(named.name, [found.digest], changed)
            return
        if found.digest:
            self.plain[named.name] = found.digest
        self.inputs.append(sink_pb2.Input(name=named.name, changed=changed))

    def _hide(self, name: str, texts: Sequence[str], changed: int = 0) -> None:
        self.hidden[name] = HiddenValue(_digest_of_texts([name]), _digest_of_texts(texts))
        self.inputs.append(sink_pb2.Input(name=name, changed=changed))


def add_program_digest(step: pb.Step, redactor: Redactor) -> None:
    """Adds the digest of a script that is found on `PATH`, which a plan from `exec` states."""
    program = step.argv[0] if step.argv and "/" not in step.argv[0] else ""
    with contextlib.suppress(OSError, ValueError):
        if program and program not in step.digests and (path := shutil.which(program)):
            with open(path, "rb") as file:
                is_script = file.read(4) != b"\x7fELF"
            if is_script and not _inputs.may_be_secret(path, redactor):
                step.digests[program] = _inputs.file_digest(path)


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
