"""One run of an agent."""

import contextlib
import contextvars
import functools
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from types import TracebackType

from _deedbook_schema import record_pb2 as pb
from typing_extensions import Self, Unpack

from ._action import Action, Command, describe, keeping_first_error
from ._effects import Effects
from ._errors import Invalid
from ._producer import Producer
from ._subject import Subject
from ._threads import in_thread
from ._values import Extras, Resource, Step, Text, text

# The runs whose `with` blocks the caller is in, the innermost last.
_entered_runs = contextvars.ContextVar[tuple["Run", ...]]("deedbook runs", default=())


class Run(Subject):
    """From `Recorder.run` or `Recorder.join`."""

    def __init__(
        self,
        producer: Producer,
        require_receipt: bool,
        tools: Mapping[str, Effects],
        agent: str,
        id: str,
        environment: str,
        model_epoch: str,
    ) -> None:
        ids = pb.Header(
            agent=producer.id("agent", agent),
            run=producer.id("run", id),
            environment=producer.id("environment", environment, required=False),
            model_epoch=producer.id("model_epoch", model_epoch, required=False),
        )
        super().__init__(producer, ids)
        self.agent, self.id = ids.agent, ids.run
        self._require_receipt = require_receipt
        # What the user's settings say of each tool.
        self._tools = tools
        # The process that owes the run's end. A forked child leaves the same `with` block.
        self._ending_process: int | None = None

    def action(
        self,
        class_: str,
        id: str | None = None,
        *,
        environment: str | None = None,
        model_epoch: str | None = None,
        argv: Sequence[Text] = (),
        script: str = "",
        tool: str = "",
        arguments: Mapping[str, object] | None = None,
        cwd: Text = "",
        digests: Mapping[str, str] | None = None,
        rationale: str | None = None,
        resources: Iterable[Resource] = (),
        sandbox: str = "",
        boot_id: str = "",
        credential: str = "",
        credential_scope: str = "",
        snapshot: str = "",
        dry_run: bool = False,
        deadline: datetime | timedelta | None = None,
        **extras: Unpack[Extras],
    ) -> Action:
        """Names an action, and records nothing yet.

        Entering its `with` block records the command that `argv`, `script` or `tool` gives, after
        a proposal if there is a `rationale`. `credential` names a credential, never its value.
        """
        ids = pb.Header()
        ids.CopyFrom(self._ids)
        ids.action = self._producer.id("action", str(uuid.uuid4()) if id is None else id)
        setattr(ids, "class", self._producer.id("class", class_, required=False))
        if environment is not None:
            ids.environment = self._producer.id("environment", environment, required=False)
        if model_epoch is not None:
            ids.model_epoch = self._producer.id("model_epoch", model_epoch, required=False)
        step = None
        if argv or script or tool or arguments is not None:
            step = Step(argv, script, tool, arguments, cwd, digests or {})
        elif digests:
            raise Invalid("digests belong to a step, which needs argv, script or tool")
        setting = pb.CommandDetails(
            sandbox=text(sandbox),
            boot_id=text(boot_id),
            credential=text(credential),
            credential_scope=text(credential_scope),
            snapshot=text(snapshot),
        )
        command = Command(
            step, cwd, rationale, tuple(resources), setting, dry_run, deadline, extras
        )
        return Action(self._producer, ids, command, self._context, self._require_receipt)

    def end(self, **extras: Unpack[Extras]) -> None:
        """Records the run's end."""
        header = pb.Header(kind=pb.KIND_RUN, outcome=pb.OUTCOME_ENDED, flags=pb.FLAG_LAST)
        self._record(header, pb.Details(), extras)
        self._ending_process = None

    def _start(self, header: pb.Header, details: pb.Details, extras: Extras) -> None:
        self._record(header, details, extras)
        self._ending_process = os.getpid()

    def __enter__(self) -> Self:
        _entered_runs.set((*_entered_runs.get(), self))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._leave()
        self._end_if_owed(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._leave()
        await in_thread(functools.partial(self._end_if_owed, error))

    @contextlib.contextmanager
    def _as_current(self) -> Iterator[None]:
        """Like the run's own `with` block, but does not end it."""
        self.__enter__()
        try:
            yield
        finally:
            self._leave()

    def _leave(self) -> None:
        # No token resets this, as a block may be left in another context than it was entered in.
        runs = list(_entered_runs.get())
        places = [place for place, run in enumerate(runs) if run is self]
        if places:
            del runs[places[-1]]
        _entered_runs.set(tuple(runs))

    def _end_if_owed(self, error: BaseException | None) -> None:
        if self._ending_process == os.getpid():
            with keeping_first_error(error):
                self.end(note=describe(error))


def current_run() -> Run:
    """The run of the innermost `with` block."""
    runs = _entered_runs.get()
    if not runs:
        raise Invalid(
            "no run to record in: call this within `with recorder.run(...)`, "
            "and within `with recorder.join(...)` in a thread of your own"
        )
    return runs[-1]
