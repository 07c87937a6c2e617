"""One consequential thing that an agent does."""

import asyncio
import contextlib
import functools
import os
import subprocess
import threading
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

from ._binding import Binding, Question
from ._errors import DeedbookError, Invalid, NotAllowed, Refused, SpoolError, Unavailable
from ._producer import Producer
from ._sink import log
from ._subject import Subject
from ._threads import awaitable, in_thread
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


@dataclass(frozen=True)
class _Bound:
    """A step with the digests of its files and hidden values, as they were at one moment."""

    step: pb.Step
    binding: Binding


class Action(Subject):
    """From `Run.action`. Use it from one thread at a time.

    Entering its `with` block records the command durably, or raises so that the body does not
    run, as after a person's denial. Leaving records the result: `failed` for an exception, and
    otherwise `succeeded`, unless the body called `result` itself. `async with` does the same
    without blocking the event loop.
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
        # The step of that proposal, if the action made it unasked.
        self._implied_step: pb.Step | None = None
        # The ledger's tags, so that an outage does not make a command differ from its plan.
        # The files as they were when the ledger let the checks run. What git ignores is taken
        # from here, as checks leave reports and caches there, and would void every approval.
        self._before_checks: Binding | None = None
        self._tags: dict[Question, str] = {}
        # How long to wait for an approval. None if the policy is not enforced.
        self._approval_timeout: timedelta | None = None
        self._status: str | None = None
        # A forked child leaves the same `with` block, and must not record a second result.
        self._running_process: int | None = None
        # Set when the task that waits for an approval is cancelled.
        self._cancelled = threading.Event()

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

        The plan binds the values that redaction hides, and the files that its first step names.
        An earlier step may yet make those of a later one.
        """
        if confidence is not None and not 0 <= confidence <= 1:
            raise Invalid(f"confidence is {confidence}, and must be from 0 to 1")
        if isinstance(alternatives, str):
            raise Invalid("alternatives is a list of texts")
        if steps is None:
            steps = [self._command.step] if self._command.step else []
        header = pb.Header(
            kind=pb.KIND_PROPOSAL,
            flags={None: 0, True: pb.FLAG_REVERSIBLE, False: pb.FLAG_IRREVERSIBLE}[reversible],
            cost=amount("cost_micros", cost_micros),
            context=self._known_context() if context is None else map(_hash, context),
        )
        plan = pb.ProposalDetails(
            steps=[
                self._bind(step, with_files=place == 0).step for place, step in enumerate(steps)
            ],
            rationale=text((self._command.rationale or "") if rationale is None else rationale),
            alternatives=[text(each) for each in alternatives],
            confidence=confidence,
        )
        details = self._details(self._command.resources if resources is None else resources)
        details.proposal.CopyFrom(plan)
        self._proposal = self._record(header, details, extras)
        self._implied_step = None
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
        if self._owes_proposal():
            step = self._command.step
            self._imply_plan(self._bind(step).step if step else None)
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

    aresult = awaitable(result)

    def enforced(self, wait: timedelta = timedelta()) -> Self:
        """Lets the `with` block run only if the ledger's policy allows its command.

        Entering waits up to `wait` for an approval, and then raises `NotAllowed`. If the ledger
        cannot be asked, it raises `Unavailable`. An action with no proposal gets one.
        """
        self._approval_timeout = wait
        self._require_receipt = True
        return self

    def authorize(self, checks: Iterable[str] = (), wait: timedelta = timedelta()) -> None:
        """Waits until the policy would allow the command once the named `checks` have passed.

        Call it before any check runs, so that none runs for a command that will be refused. It
        raises as an enforced block does, makes the block enforced, and spends no approval.
        """
        if isinstance(checks, str):
            raise Invalid("checks is a list of names")
        self.enforced(self._approval_timeout or timedelta())
        question = sink_pb2.Intent(purpose=sink_pb2.PURPOSE_PREVIEW, checks=list(checks))
        with self._noting_outage():
            bound, _ = self._await_permission(question, self._prepare()[0], wait)
        if question.checks:
            self._before_checks = bound.binding

    def __enter__(self) -> Self:
        command = self._command
        if self._running_process == os.getpid():
            raise Invalid(f"the action {self.id!r} is already running")
        with self._producer.deferring():
            with self._noting_outage():
                bound, cited = self._prepare()
                if self._approval_timeout is None:
                    self._check_denials(bound)
                else:
                    question = sink_pb2.Intent(purpose=sink_pb2.PURPOSE_RUN)
                    bound, cited = self._await_permission(question, bound, self._approval_timeout)
            self._before_checks = None
            header, details = self._command_record(bound.step)
            header.proposal = cited.proposal or self._proposal
            header.approvals.extend(cited.approvals)
            _, batch = self._producer.add(header, details, command.extras)
            try:
                self._producer.commit(batch, require_receipt=self._require_receipt)
            except BaseException as error:
                # The command may yet reach the ledger, which must not take it to have run.
                with contextlib.suppress(DeedbookError):
                    self._record_not_run(pb.KIND_RESULT, pb.OUTCOME_DENIED, error)
                raise
        self._status = None
        self._running_process = os.getpid()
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

    async def __aenter__(self) -> Self:
        try:
            return await in_thread(
                self.__enter__, interrupt=self._cancelled.set, undo=Action._withdraw
            )
        finally:
            self._cancelled.clear()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        await in_thread(functools.partial(self.__exit__, kind, error, trace))

    def _withdraw(self) -> None:
        """Records that the command, though signed, did not run, as its task was cancelled."""
        self._running_process = None
        with contextlib.suppress(DeedbookError):
            self._record_not_run(pb.KIND_RESULT, pb.OUTCOME_DENIED, asyncio.CancelledError())

    def _record_past_command(self) -> None:
        """Records a command that has already run elsewhere, so there is nothing to ask."""
        bound, _ = self._prepare()
        header, details = self._command_record(bound.step)
        header.proposal = self._proposal
        self._record(header, details, self._command.extras)

    def _record_unknown_result(self, note: str, output: str = "") -> None:
        details = pb.Details(result=pb.ResultDetails(output=text(output)))
        self._record(pb.Header(kind=pb.KIND_RESULT), details, {"note": note})
        self._status = "unknown"

    def _step(self) -> Step:
        if self._command.step is None:
            raise Invalid("an action that runs needs argv, script or tool")
        return self._command.step

    def _command_record(self, step: pb.Step) -> tuple[pb.Header, pb.Details]:
        command = self._command
        header = pb.Header(
            kind=pb.KIND_COMMAND,
            flags=pb.FLAG_DRY_RUN * command.dry_run,
            expires=micros("deadline", command.deadline, command.extras.get("time")),
            context=self._known_context(),
        )
        header.MergeFrom(self._ids)
        details = self._details(command.resources)
        # The ledger reads paths out of the command too. The working folder may have been deleted.
        with contextlib.suppress(FileNotFoundError):
            details.cwd = text(os.path.abspath(command.cwd))
        details.command.CopyFrom(command.setting)
        details.command.step.CopyFrom(step)
        return header, details

    def _prepare(self) -> tuple[_Bound, sink_pb2.Citations]:
        """Binds the command, and proposes it if the action needs a plan and has none."""
        step = self._step()
        # A deadline that cannot be recorded must stop the action before its proposal is.
        micros("deadline", self._command.deadline, self._command.extras.get("time"))
        if self._owes_proposal():
            bound = self._bind(step)
            self._imply_plan(bound.step)
            return bound, sink_pb2.Citations()
        cited = self._citations_if_reachable()
        has_plan = bool(cited.proposal or self._proposal)
        if not has_plan and self._approval_timeout is None:
            return _Bound(self._with_program_digest(wire_step(step)), Binding()), cited
        bound = self._bind(step)
        # A check may have changed a file since the implied plan, on which nobody has decided.
        is_undecided = cited.proposal == self._proposal and not cited.approvals
        if not has_plan or (is_undecided and self._implied_step not in (None, bound.step)):
            self._imply_plan(bound.step)
            return bound, sink_pb2.Citations()
        return bound, cited

    def _with_program_digest(self, step: pb.Step) -> pb.Step:
        """Notes which script runs, where no plan calls for more."""
        binding = Binding()
        binding.add_program(step, self._producer.redactor)
        step.digests.update({**binding.plain, **step.digests})
        return step

    def _bind(self, step: Step, *, with_files: bool = True) -> _Bound:
        bound = wire_step(step)
        binding = Binding()
        binding.add_hidden_values(bound, self._producer.redactor)
        if with_files:
            binding.add_files(
                bound, os.path.abspath(step.cwd or self._command.cwd), self._producer.redactor
            )
        if with_files and self._before_checks:
            binding.take_ignored_files_of(self._before_checks)
        questions = list(binding.questions.values())
        try:
            tags = self._producer.tags(self._action_id(), questions, insist=self._require_receipt)
            self._tags.update(zip(questions, tags, strict=False))
        except Unavailable:
            if self._require_receipt:
                raise
            if any(not it.may_be_shown and it not in self._tags for it in questions):
                log.warning("%s does not bind its hidden values: no ledger", self.ref)
        for name, question in binding.questions.items():
            digest = self._tags.get(question) or binding.plain.get(name)
            if digest and name not in bound.digests:
                bound.digests[name] = digest
        return _Bound(bound, binding)

    def _ask(self, question: sink_pb2.Intent, bound: _Bound) -> sink_pb2.Authorization:
        header, details = self._command_record(bound.step)
        intent = sink_pb2.Intent(header=header, details=details, inputs=bound.binding.inputs)
        intent.MergeFrom(question)
        return self._producer.authorize(intent, insist=self._require_receipt)

    def _await_permission(
        self, question: sink_pb2.Intent, bound: _Bound, wait: timedelta
    ) -> tuple[_Bound, sink_pb2.Citations]:
        """Returns the step that was allowed, and what its command must cite."""
        deadline = time.monotonic() + wait.total_seconds()
        answer = self._ask(question, bound)
        while answer.ruling == sink_pb2.RULING_NEEDS_APPROVAL and time.monotonic() < deadline:
            if self._cancelled.wait(_POLL_SECONDS):
                break
            # A file may change during the wait, and a server may restart.
            with contextlib.suppress(Unavailable):
                bound = self._bind(self._step())
                answer = self._ask(question, bound)
        if answer.ruling != sink_pb2.RULING_ALLOW:
            raise self._refusal(answer)
        return bound, answer.citations

    def _check_denials(self, bound: _Bound) -> None:
        try:
            answer = self._ask(sink_pb2.Intent(purpose=sink_pb2.PURPOSE_DENIALS), bound)
        except (Unavailable, Refused):
            # The command's own record meets the same, and then `require_receipt` decides.
            return
        # A server from before this question was added answers by its policy.
        if any(each.code in ("denied", "like-denied") for each in answer.objections):
            raise self._refusal(answer)

    def _refusal(self, answer: sink_pb2.Authorization) -> NotAllowed:
        reasons = "; ".join(f"{each.message} ({each.code})" for each in answer.objections)
        codes = [each.code for each in answer.objections]
        needs_approval = answer.ruling == sink_pb2.RULING_NEEDS_APPROVAL
        return NotAllowed(f"{self.ref} may not run: {reasons}", codes, needs_approval)

    @contextlib.contextmanager
    def _noting_outage(self) -> Iterator[None]:
        """The ledger records its own refusals. If it cannot be asked, the spool gets the record."""
        try:
            yield
        except (Unavailable, SpoolError) as error:
            is_blocked = self._approval_timeout is not None and isinstance(error, Unavailable)
            # Otherwise there is nothing on record that this would explain.
            if is_blocked or self._proposal:
                # Unlike a result, a skipped check does not stand in the way of a second try.
                with contextlib.suppress(DeedbookError):
                    self._record_not_run(pb.KIND_VALIDATION, pb.OUTCOME_SKIPPED, error)
            raise

    def _record_not_run(self, kind: "pb.Kind", outcome: "pb.Outcome", cause: BaseException) -> None:
        header = pb.Header(kind=kind, outcome=outcome, check="enforce")
        details = pb.Details(result=pb.ResultDetails() if kind == pb.KIND_RESULT else None)
        self._record(header, details, {"note": f"Not run. {describe(cause)}"})

    def _record_failure(self, error: BaseException) -> None:
        if isinstance(error, subprocess.CalledProcessError):
            output = "".join(text(each) for each in (error.stdout, error.stderr) if each)
            self.result("failed", exit_code=error.returncode, output=output)
        elif isinstance(error, subprocess.TimeoutExpired):
            self.result("failed", output=error.stdout or "", note=describe(error))
        elif isinstance(error, asyncio.CancelledError):
            # A thread or a child process outlives the task that awaited it.
            if self._status is None:
                self._record_unknown_result("Cancelled while it ran.")
        else:
            self.result("failed", output=describe(error))

    def _owes_proposal(self) -> bool:
        return self._command.rationale is not None and not self._proposal

    def _imply_plan(self, step: pb.Step | None) -> None:
        header = pb.Header(kind=pb.KIND_PROPOSAL, context=self._known_context())
        details = self._details(self._command.resources)
        details.proposal.rationale = text(self._command.rationale or "")
        details.proposal.steps.extend([step] if step else [])
        self._proposal = self._record(header, details, {})
        self._implied_step = step

    def _action_id(self) -> sink_pb2.ActionId:
        return sink_pb2.ActionId(agent=self._ids.agent, run=self._ids.run, action=self.id)

    def _citations(self, *, insist: bool) -> sink_pb2.Citations:
        return self._producer.citations(self._action_id(), insist=insist)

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
