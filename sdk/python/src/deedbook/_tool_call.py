"""One call of a tool as one action. The decorator and the frameworks' adapters share it."""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
import json
import os
import subprocess
import threading
import uuid
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, TypeVar

from ._action import Action, describe, keeping_first_error
from ._effects import Effects, argument_names, check_names, class_of, resources_of, words
from ._errors import DeedbookError, Invalid, NotAllowed
from ._rules import identifier
from ._run import Run
from ._sink import log
from ._threads import in_thread
from ._values import text

_T = TypeVar("_T")

# Anybody may have written what such a call returns.
_UNTRUSTED_CLASSES = ("web", "mcp")

#: The attribute in which a decorated function keeps its `ToolSettings`.
SETTINGS_ATTRIBUTE = "_deedbook_settings"

#: The call whose tool is running.
running_call = contextvars.ContextVar["ToolCall | None"]("deedbook tool call", default=None)


@dataclass(frozen=True)
class ToolSettings:
    """How the calls of one tool are recorded."""

    effects: Effects
    #: How long to wait for an approval. None if the policy is not enforced.
    approval_timeout: timedelta | None


def approval_timeout(*, enforce: bool, wait: timedelta) -> timedelta | None:
    if wait and not enforce:
        raise Invalid("wait needs enforce=True")
    return wait if enforce else None


@dataclass(frozen=True)
class AdapterSettings:
    """What an adapter was told about all of its tools."""

    effects: Mapping[str, Effects]
    approval_timeout: timedelta | None

    def of_tool(self, name: str, function: object, default: Effects) -> ToolSettings:
        """Adds what the decorator says of the tool's function. Either of them may enforce."""
        decorated = getattr(function, SETTINGS_ATTRIBUTE, ToolSettings(default, None))
        effects = default if decorated.effects == Effects() else decorated.effects
        timeouts = [self.approval_timeout, decorated.approval_timeout]
        longest = max((each for each in timeouts if each is not None), default=None)
        return ToolSettings(self.effects.get(name, effects), longest)


@dataclass(frozen=True)
class Request:
    """A call as the model, or the program, asked for it."""

    tool: str
    arguments: Mapping[str, object]
    id: str = ""
    rationale: str = ""
    model: str = ""
    #: The latest message from whoever drives the agent.
    prompt: str = ""
    #: The JSON schema of each parameter, if the tool has one.
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """How a call ended, where an exception that leaves the tool does not say so."""

    status: Literal["succeeded", "failed", "running", "unknown"]
    output: str = ""
    exit_code: int | None = None
    note: str = ""


def outcome_of(value: object) -> Outcome:
    """The outcome of a tool that returned this value, or whose framework caught this error."""
    if isinstance(value, subprocess.CompletedProcess | subprocess.CalledProcessError):
        output = "".join(text(each) for each in (value.stdout, value.stderr) if each)
        return Outcome("failed" if value.returncode else "succeeded", output, value.returncode)
    if isinstance(value, BaseException):
        return Outcome("failed", describe(value))
    if inspect.isawaitable(value) or inspect.isgenerator(value):
        return Outcome("running", note="It returned work that is still to be done.")
    return Outcome("succeeded", shown(value))


def shown(value: object) -> str:
    """A value as text. Containers become JSON, in which redaction knows a secret by its name."""
    if isinstance(value, Mapping | list | tuple):
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, bytes):
        return text(value)
    return "" if value is None else str(value)


class _RunMemory:
    """What the tool calls of one run must not repeat."""

    def __init__(self) -> None:
        self.action_ids: dict[str, object] = {}
        self.prompt = ""
        self.prompt_lock = threading.Lock()


_memories = weakref.WeakKeyDictionary[Run, _RunMemory]()


class ToolCall:
    """Records a call around the tool's own code."""

    def __init__(
        self, run: Run, request: Request, settings: ToolSettings, function: object = None
    ) -> None:
        self._run = run
        self._request = request
        self._effects = _completed(settings.effects, run._tools.get(request.tool), request)
        self._approval_timeout = settings.approval_timeout
        self._memory = _memories.setdefault(run, _RunMemory())
        # Within another call, a subagent's prompt comes from a model and not from a person.
        self._prompt = "" if running_call.get() else request.prompt
        self._outcome: Outcome | None = None
        self._id = self._unused_id()
        self._process = os.getpid()
        self.class_ = class_of(self._effects)
        #: The decorator's settings of the tool's function, whose next call is this one.
        self.stands_for: ToolSettings | None = getattr(function, SETTINGS_ATTRIBUTE, None)
        #: Whether the command was recorded, and the tool allowed to start.
        self.has_started = False

    def report(self, outcome: Outcome) -> None:
        """States the outcome. The first report stands, as it comes from closest to the tool."""
        self._outcome = self._outcome or outcome

    def run(self, tool: Callable[[], _T]) -> _T:
        """Runs the tool, unless recording or the policy raises first."""
        self._record_prompt()
        action = self._action().__enter__()
        try:
            with self._running():
                value = tool()
        except BaseException as error:
            self._record_error(action, error)
            raise
        self.report(outcome_of(value))
        self._record_outcome(action)
        return value

    async def arun(self, tool: Callable[[], Awaitable[_T]]) -> _T:
        """As `run`, without blocking the event loop."""
        action = await self.start()
        try:
            with self._running():
                value = await tool()
        except BaseException as error:
            await in_thread(functools.partial(self._record_error, action, error))
            raise
        self.report(outcome_of(value))
        await self.finish(action)
        return value

    async def start(self) -> Action:
        """Records the command, for a tool that the framework runs between two hooks."""
        await in_thread(self._record_prompt)
        return await self._action().__aenter__()

    async def finish(self, action: Action) -> None:
        """Records the reported outcome of the action that `start` gave."""
        await in_thread(functools.partial(self._record_outcome, action))

    def record_past(self, outcome: Outcome) -> None:
        """Records a call that the model's provider has already run."""
        self._record_prompt()
        action = self._action()
        action._record_past_command()
        self.report(outcome)
        self._record_outcome(action)

    def record_refused(self, answer: str) -> None:
        """Records a call that the framework answered without running it."""
        self._record_prompt()
        action = self._action()
        action.propose()
        action.result("denied", output=answer)

    def refusal(self, error: DeedbookError) -> str:
        """What to tell the model of a call that could not start."""
        if not isinstance(error, NotAllowed):
            log.error("a call of %s was not run: %s", self._request.tool, error)
            return f"Deedbook did not run this call, as it could not record or check it: {error}"
        return f"Deedbook blocked this call. {error}"

    def _unused_id(self) -> str:
        """The call's own id, unless it is unfit or taken, as some providers repeat theirs."""
        try:
            wanted = identifier("id", self._request.id)
        except Invalid:
            return str(uuid.uuid4())
        claim = object()
        is_unused = self._memory.action_ids.setdefault(wanted, claim) is claim
        return wanted if is_unused else str(uuid.uuid4())

    def _record_prompt(self) -> None:
        with self._memory.prompt_lock:
            if self._prompt and self._prompt != self._memory.prompt:
                self._run.context("user", self._prompt, prompt=True)
                self._memory.prompt = self._prompt

    def _action(self) -> Action:
        request = self._request
        effects = self._effects
        if request.parameters:
            check_names(argument_names(effects), request.tool, request.parameters)
        arguments = {**_defaults(request.parameters), **request.arguments}
        command = arguments.get(effects.command) if effects.command else None
        folders = words(arguments.get(effects.cwd)) if effects.cwd else []
        action = self._run.action(
            self.class_,
            self._id,
            model_epoch=self._run._ids.model_epoch or request.model,
            script=command if isinstance(command, str) else "",
            argv=() if isinstance(command, str) else words(command),
            tool=request.tool,
            arguments=request.arguments,
            cwd=os.path.abspath(folders[0]) if folders else "",
            rationale=request.rationale or None,
            resources=resources_of(effects, arguments),
        )
        timeout = self._approval_timeout
        return action if timeout is None else action.enforced(timeout)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        self.has_started = True
        token = running_call.set(self)
        try:
            # A decorated function that the tool calls records in the same run.
            with self._run._as_current():
                yield
        finally:
            running_call.reset(token)

    def _record_error(self, action: Action, error: BaseException) -> None:
        if self._outcome is None:
            action.__exit__(type(error), error, error.__traceback__)
        else:
            with keeping_first_error(error):
                self._record_outcome(action)

    def _record_outcome(self, action: Action) -> None:
        # A forked child returns from the same call.
        if os.getpid() != self._process:
            return
        outcome = self._outcome or Outcome("unknown")
        if outcome.status == "unknown":
            action._record_unknown_result(outcome.note, outcome.output)
        else:
            action.result(
                outcome.status,
                exit_code=outcome.exit_code,
                output=outcome.output,
                note=outcome.note,
            )
        if self.class_ in _UNTRUSTED_CLASSES:
            self._run.context(self._request.tool, outcome.output, trusted=False)


def _completed(stated: Effects, in_settings: Effects | None, request: Request) -> Effects:
    """Takes the arguments' roles from the user's settings, where the program states none."""
    if in_settings is None or argument_names(stated):
        return stated
    # The settings serve all of the user's agents, and may mean another tool of this name.
    if not {*argument_names(in_settings)} <= {*request.parameters, *request.arguments}:
        return stated
    return dataclasses.replace(in_settings, class_=stated.class_)


def _defaults(parameters: Mapping[str, Any]) -> dict[str, object]:
    return {
        name: schema["default"]
        for name, schema in parameters.items()
        if isinstance(schema, Mapping) and "default" in schema
    }
