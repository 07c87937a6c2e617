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
from ._folders import file_digest
from ._redact import Redactor
from .format1 import keyed

_MARKER_START = "[REDACTED:"
# Ends the name for what git ignores in a folder. That differs between checkouts, so no plan binds
# it. A command states it, and a change since the proposal needs a grant that accepts it.
_IGNORED_ENDING = " (ignored by git)"


class Question(NamedTuple):
    """A file or a hidden value, for which the ledger says what a step is to state."""

    #: A digest of its name among the step's digests.
    name: bytes
    digest: bytes
    #: It is a file in which this process knows of no secret.
    may_be_shown: bool


@dataclass
class Binding:
    """The files and the hidden values of one step, as they are at one moment."""

    #: The digests of the files in which this process knows of no secret, by name.
    plain: dict[str, str] = field(default_factory=dict)
    #: The ledger chooses each entry's form, so two parties agree even if one knows more secrets.
    questions: dict[str, Question] = field(default_factory=dict)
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
        shared = _inputs.Inspector(folder, redactor, takes_ignored=False)
        ignored = _inputs.Inspector(folder, redactor, takes_ignored=True)
        for named in dict.fromkeys(_names.in_step(step)):
            if all(known.name != named.name for known in self.inputs):
                # Most words are not paths at all.
                with contextlib.suppress(OSError, ValueError):
                    if found := shared.inspect(named):
                        self._add_found(named.name, found)
                        if found := ignored.inspect(named):
                            self._add_found(named.name + _IGNORED_ENDING, found)
        self.add_program(step, redactor)

    def add_program(self, step: pb.Step, redactor: Redactor) -> None:
        """Adds a script that is found on `PATH`, as a plan from `exec` does."""
        program = step.argv[0] if step.argv and "/" not in step.argv[0] else ""
        with contextlib.suppress(OSError, ValueError):
            if program and program not in self.questions and (path := shutil.which(program)):
                with open(path, "rb") as file:
                    is_script = file.read(4) != b"\x7fELF"
                if is_script:
                    is_secret = _inputs.may_be_secret(path, redactor)
                    self._add_file(program, file_digest(path), is_secret=is_secret)

    def take_ignored_files_of(self, earlier: "Binding") -> None:
        """Takes the files that git ignores as they were in an earlier binding of the same step."""
        self.questions = {name: it for name, it in self.questions.items() if not _is_ignored(name)}
        self.questions |= {name: it for name, it in earlier.questions.items() if _is_ignored(name)}
        self.inputs = [it for it in self.inputs if not _is_ignored(it.name)]
        self.inputs += [it for it in earlier.inputs if _is_ignored(it.name)]

    def _add_found(self, name: str, found: _inputs.Found) -> None:
        self._add_file(name, found.digest, is_secret=found.is_secret)
        self.inputs.append(sink_pb2.Input(name=name, changed=max(found.changed // 1000, 1)))

    def _add_file(self, name: str, digest: str | None, *, is_secret: bool) -> None:
        if digest is None:
            return
        self.questions[name] = _question(name, [digest], may_be_shown=not is_secret)
        if not is_secret:
            self.plain[name] = digest

    def _hide(self, name: str, texts: Sequence[str]) -> None:
        self.questions[name] = _question(name, texts, may_be_shown=False)
        self.inputs.append(sink_pb2.Input(name=name))


def _is_ignored(name: str) -> bool:
    return name.endswith(_IGNORED_ENDING)


def _question(name: str, texts: Sequence[str], *, may_be_shown: bool) -> Question:
    return Question(_digest_of_texts([name]), _digest_of_texts(texts), may_be_shown)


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
