"""One consequential thing that an agent does."""

import contextlib
import os
import subprocess
import time
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import TracebackType
from typing import Literal

from _deedbook_schema import record_pb2 as pb
from _deedbook_schema import sink_pb2
from typing_extensions import Self, Unpack

from ._errors import DeedbookError, Invalid, NotAllowed, Unavailable
from ._producer import Producer
from ._sink import log
from ._subject import Subject
from ._values import (
    Extras,
    Resource,
    Step,
    Text,
    amount,
    micros,
    outcome,
    text,
    wire_step,
)

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Command:
    """What `Run.action` was told will run."""

    step: Step | None
    cwd: Text
    rationale: str | None
    resources: Sequence[Resource]
    setting: pb.CommandDetails
    dry_run: bool
    deadline: datetime | timedelta | None
    extras: Extras


class Action(Subject):
    """From `Run.action`. Use it from one thread at a time.

    Entering its `with` block records the command durably, or raises so that the body does not
    run. Leaving records the result: `failed` for an exception, and otherwise `succeeded`, unless
    the body called `result` itself.
    """

    def __init__(
        self,
        producer: Producer,
        ids: pb.Header,
        command: Command,
        run_context: deque[bytes],
        require_receipt: bool,
    ) -> None:
        super().__init__(producer, ids, command.cwd)
        self.id = ids.action
        #: What `why` takes.
        self.ref = "/".join(
            each.replace("%", "%25").replace("/", "%2F")
            for each in (ids.agent, ids.run, ids.action)
        )
        self._command, self._run_context = command, run_context
        self._require_receipt = require_receipt
        self._proposal = b""
        # How long to wait for an approval. None if the ledger is not asked.
        self._patience: timedelta | None = None
        self._status: str | None = None
        # A forked child leaves the same `with` block, and must not record a second result.
        self._running_process: int | None = None

    def propose(
        self,
        rationale: str | None = None,
        *,
        steps: Iterable[Step] | None = None,
        resources: Iterable[Resource] | None = None,
        context: Iterable[bytes] | None = None,
        alternatives: Iterable[str] = (),
        confidence: float | None = None,
        reversible: bool | None = None,
        cost_micros: int | None = None,
        **extras: Unpack[Extras],
    ) -> bytes:
        """Records the plan, and returns the hash that an approval cites.

        The rationale, steps and resources default to those given to `Run.action`, and `context`
        to the latest 64 context records each of the run and of this action.
        """
        if confidence is not None and not 0 <= confidence <= 1:
            raise Invalid(f"confidence is {confidence}, and must be from 0 to 1")
        if isinstance(alternatives, str):
            raise Invalid("alternatives is a list of texts")
        command = self._command
        if steps is None:
            steps = [command.step] if command.step else []
        header = pb.Header(
            kind=pb.KIND_PROPOSAL,
            flags={None: 0, True: pb.FLAG_REVERSIBLE, False: pb.FLAG_IRREVERSIBLE}[reversible],
            cost=amount("cost_micros", cost_micros),
            context=self._known_context() if context is None else map(_hash, context),
        )
        plan = pb.ProposalDetails(
            steps=[wire_step(step) for step in steps],
            rationale=text((command.rationale or "") if rationale is None else rationale),
            alternatives=[text(each) for each in alternatives],
            confidence=confidence,
        )
        details = self._details(command.resources if resources is None else resources)
        details.proposal.CopyFrom(plan)
        self._proposal = self._record(header, details, extras)
        return self._proposal

    def validation(
        self,
        name: str,
        result: Literal["pass", "fail", "skipped"],
        *,
        model_judged: bool = False,
        dry_run: bool = False,
        **extras: Unpack[Extras],
    ) -> None:
        """Records a named check of the proposal."""
        header = pb.Header(
            kind=pb.KIND_VALIDATION,
            check=self._producer.id("name", name),
            outcome=outcome("result", result, "pass", "fail", "skipped"),
            flags=pb.FLAG_MODEL_JUDGED * model_judged | pb.FLAG_DRY_RUN * dry_run,
        )
        self._propose_if_owed()
        header.proposal = self._proposal or self._citations_if_reachable().proposal
        self._record(header, pb.Details(), extras)

    def approval(
        self,
        decision: Literal["granted", "denied", "waived"],
        *,
        proposal: bytes | None = None,
        person: str = "",
        automatic: bool = False,
        expires: datetime | timedelta | None = None,
        **extras: Unpack[Extras],
    ) -> None:
        """Records a decision, and returns once the ledger has it or, in an outage, the spool.

        Pass the `proposal` that was reviewed. Otherwise the ledger is asked for the latest, which
        may be newer, and `Unavailable` is raised if it cannot be.
        """
        header = pb.Header(
            kind=pb.KIND_APPROVAL,
            outcome=outcome("decision", decision, "granted", "denied", "waived"),
            flags=pb.FLAG_AUTOMATIC * automatic,
            expires=micros("expires", expires, extras.get("time")),
        )
        header.proposal = (self.latest_proposal() or b"") if proposal is None else _hash(proposal)
        header.MergeFrom(self._ids)
        _, batch = self._producer.add(header, pb.Details(person=text(person)), extras)
        self._producer.commit(batch, require_receipt=self._require_receipt)

    def latest_proposal(self) -> bytes | None:
        """Asks the ledger for the hash of this action's latest proposal."""
        return self._citations(insist=True).proposal or None

    def result(
        self,
        status: Literal["succeeded", "failed", "denied", "running"] | None = None,
        *,
        exit_code: int | None = None,
        output: str | bytes = "",
        resources: Iterable[Resource] = (),
        cost_micros: int | None = None,
        **extras: Unpack[Extras],
    ) -> None:
        """Records how it went, and the resources really touched.

        With no `status`, an exit code other than 0 means `failed`, and anything else `succeeded`.
        """
        if exit_code is not None and not -(2**31) <= exit_code < 2**31:
            raise Invalid(f"exit_code is {exit_code}, which does not fit in 32 bits")
        if status is None:
            status = "failed" if exit_code else "succeeded"
        header = pb.Header(
            kind=pb.KIND_RESULT,
            outcome=outcome("status", status, "succeeded", "failed", "denied", "running"),
            cost=amount("cost_micros", cost_micros),
        )
        details = self._details(resources)
        details.result.CopyFrom(pb.ResultDetails(exit_code=exit_code, output=text(output)))
        self._record(header, details, extras)
        self._status = status

    def enforced(self, wait: timedelta = timedelta()) -> Self:
        """Lets the `with` block run only if the ledger's policy allows its command.

        Entering waits up to `wait` for an approval, and then raises `NotAllowed`. If the ledger
        cannot be asked, it raises `Unavailable`. An action with no proposal gets one.
        """
        self._patience, self._require_receipt = wait, True
        return self

    def __enter__(self) -> Self:
        command = self._command
        if command.step is None:
            raise Invalid("an action that runs needs argv, script or tool")
        if self._running_process == os.getpid():
            raise Invalid(f"the action {self.id!r} is already running")
        header = pb.Header(
            kind=pb.KIND_COMMAND,
            flags=pb.FLAG_DRY_RUN * command.dry_run,
            expires=micros("deadline", command.deadline, command.extras.get("time")),
        )
        header.MergeFrom(self._ids)
        details = self._details(command.resources)
        details.command.CopyFrom(command.setting)
        details.command.step.CopyFrom(wire_step(command.step))
        with self._producer.deferring():
            # A proposal made at this moment can have no approvals.
            cited = sink_pb2.Citations()
            if not self._propose_if_owed():
                cited = self._citations_if_reachable()
            if self._patience is not None:
                if not (cited.proposal or self._proposal):
                    self.propose()
                cited = self._clearance(header, details, self._patience)
                header.expires = micros("deadline", command.deadline, command.extras.get("time"))
            header.proposal = cited.proposal or self._proposal
            header.approvals.extend(cited.approvals)
            header.context.extend(self._known_context())
            _, batch = self._producer.add(header, details, command.extras)
            try:
                self._producer.commit(batch, require_receipt=self._require_receipt)
            except BaseException as error:
                # The command may yet reach the ledger, which must not take it to have run.
                with contextlib.suppress(DeedbookError):
                    self.result("denied", note=f"Not run. {describe(error)}")
                raise
        self._status, self._running_process = None, os.getpid()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._running_process != os.getpid():
            return
        self._running_process = None
        if isinstance(error, SystemExit) and not error.code:
            error = None
        with keeping_first_error(error):
            if error is None and self._status is None:
                self.result("succeeded")
            elif error is not None and self._status not in ("failed", "denied"):
                self._record_failure(error)

    def _clearance(
        self, header: pb.Header, details: pb.Details, patience: timedelta
    ) -> sink_pb2.Citations:
        deadline = time.monotonic() + patience.total_seconds()
        while True:
            answer = self._producer.authorize(header, details)
            if answer.ruling == sink_pb2.RULING_ALLOW:
                return answer.citations
            needs_approval = answer.ruling == sink_pb2.RULING_NEEDS_APPROVAL
            if not needs_approval or time.monotonic() >= deadline:
                break
            time.sleep(_POLL_SECONDS)
        reasons = "; ".join(f"{each.message} ({each.code})" for each in answer.objections)
        # A result `denied` would count against the agent, and would stay if a second try ran.
        self.validation("enforce", "skipped", note=reasons)
        codes = [each.code for each in answer.objections]
        raise NotAllowed(f"{self.ref} may not run: {reasons}", codes, needs_approval)

    def _record_failure(self, error: BaseException) -> None:
        if isinstance(error, subprocess.CalledProcessError):
            output = "".join(text(each) for each in (error.stdout, error.stderr) if each)
            self.result("failed", exit_code=error.returncode, output=output)
        elif isinstance(error, subprocess.TimeoutExpired):
            self.result("failed", output=error.stdout or "", note=describe(error))
        else:
            self.result("failed", output=describe(error))

    def _propose_if_owed(self) -> bool:
        owed = self._command.rationale is not None and not self._proposal
        if owed:
            self.propose()
        return owed

    def _citations(self, *, insist: bool) -> sink_pb2.Citations:
        action = sink_pb2.ActionId(agent=self._ids.agent, run=self._ids.run, action=self.id)
        return self._producer.citations(action, insist=insist)

    def _citations_if_reachable(self) -> sink_pb2.Citations:
        try:
            return self._citations(insist=self._require_receipt)
        except Unavailable:
            if self._require_receipt:
                raise
            log.warning("%s cites no other party's proposal or approval: no ledger", self.ref)
            return sink_pb2.Citations()

    def _known_context(self) -> list[bytes]:
        return [*self._run_context.copy(), *self._context.copy()]


def _hash(value: bytes) -> bytes:
    if not isinstance(value, bytes) or len(value) != 32:
        raise Invalid("a record is cited by the 32 bytes that recording it returned")
    return value


def describe(error: BaseException | None) -> str:
    if error is None:
        return ""
    if isinstance(error, subprocess.SubprocessError):
        # Its message quotes the command as a list, which parts a flag from its secret value.
        return type(error).__name__
    return "".join(traceback.format_exception_only(error)).strip()


@contextlib.contextmanager
def keeping_first_error(first: BaseException | None) -> Iterator[None]:
    """A failure to record an error must not hide that error from its handler."""
    try:
        yield
    except DeedbookError as second:
        if first is None:
            raise
        log.error("cannot record a failure: %s", second)
