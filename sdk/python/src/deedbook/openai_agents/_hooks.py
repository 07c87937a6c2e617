"""The hooks that follow one run of the SDK."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    ComputerTool,
    Handoff,
    ModelResponse,
    RunContextWrapper,
    RunHooks,
    Tool,
    TResponseInputItem,
)
from agents.models import get_default_model
from agents.tool_context import ToolContext

from .._action import Action
from .._effects import Effects
from .._run import Run
from .._threads import in_thread
from .._tool_call import (
    AdapterSettings,
    Outcome,
    Request,
    ToolCall,
    ToolSettings,
    approval_timeout,
    shown,
)
from . import _items, _wrapping


@dataclass
class _Asked:
    """A call in a model's response, which the model has not yet seen answered."""

    request: Request
    is_computer_call: bool
    has_reached_tool: bool = False


class RecordingHooks(RunHooks[Any]):
    """Records each tool call as an action of `run`. Pass it to `Runner.run` as `hooks`.

    `effects` describes tools by name. With `enforce`, a call that the policy does not allow within
    `wait` is not run, and the model is told why. A subclass calls each method that it overrides.
    """

    def __init__(
        self,
        run: Run,
        effects: Mapping[str, Effects] | None = None,
        *,
        enforce: bool = False,
        wait: timedelta = timedelta(),
    ) -> None:
        self._run = run
        timeout = approval_timeout(enforce=enforce, wait=wait)
        self._settings = AdapterSettings(effects or {}, timeout)
        self._asked: dict[str, _Asked] = {}
        # Weak, as a context that these hooks kept alive would in turn keep them alive.
        self._prompts = WeakKeyDictionary[RunContextWrapper[Any], str]()
        self._computer_calls = WeakKeyDictionary[RunContextWrapper[Any], tuple[ToolCall, Action]]()

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        """Records as denied each call that the SDK answered without running its tool."""
        items = [_as_item(each) for each in input_items]
        self._prompts[context] = _items.latest_prompt(items)
        for id in list(self._asked):
            answer = _items.answer_to(id, items)
            asked = None if answer is None else self._asked.pop(id, None)
            if answer and asked and not asked.has_reached_tool:
                call = self._call(asked.request, Effects(), None)
                await in_thread(functools.partial(call.record_refused, shown(answer.get("output"))))

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        """Notes the reason for each call, and records those that the provider has run."""
        items = [_as_item(each) for each in response.output]
        for item in _items.calls(items):
            request = Request(
                tool=_items.tool_name(item),
                arguments=_items.arguments(item),
                id=_items.call_id(item),
                rationale=_items.rationale(items),
                prompt=self._prompts.get(context, ""),
            )
            if _items.is_hosted(item, items):
                settings = ToolSettings(_items.hosted_effects(item), approval_timeout=None)
                call = ToolCall(self._run, request, settings)
                outcome = _items.hosted_outcome(item, items)
                await in_thread(functools.partial(call.record_past, outcome))
            elif request.tool not in _handoff_names(agent):
                self._asked[request.id] = _Asked(request, item["type"] == "computer_call")

    async def on_tool_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool
    ) -> None:
        """Has the call that follows recorded."""
        if isinstance(tool, ComputerTool):
            await self._start_computer_call(context)
            return
        _wrapping.wrap(tool)
        model = _model_name(context, agent)
        _wrapping.recorded_contexts[context] = functools.partial(self._tools_call, model)

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        """Ends a computer's call. Any other tool's wrapper has recorded the result."""
        if isinstance(tool, ComputerTool):
            call, action = self._computer_calls.pop(context)
            call.report(Outcome("succeeded"))
            await call.finish(action)

    async def _start_computer_call(self, context: RunContextWrapper[Any]) -> None:
        """A computer has no one function to wrap. Its calls run one by one, in the order asked."""
        waiting = (
            asked.request
            for asked in self._asked.values()
            if asked.is_computer_call and not asked.has_reached_tool
        )
        call = self._tools_call("", next(waiting, Request("computer", {})), Effects(), None)
        self._computer_calls[context] = (call, await call.start())

    def _tools_call(
        self, model: str, request: Request, effects: Effects, function: object
    ) -> ToolCall:
        """The record of a call that has reached its tool, with the reason that the model gave."""
        request = dataclasses.replace(request, model=model)
        asked = self._asked.get(request.id)
        if asked is not None:
            asked.has_reached_tool = True
            said = asked.request
            request = dataclasses.replace(request, rationale=said.rationale, prompt=said.prompt)
        return self._call(request, effects, function)

    def _call(self, request: Request, effects: Effects, function: object) -> ToolCall:
        settings = self._settings.of_tool(request.tool, function, effects)
        return ToolCall(self._run, request, settings, function)


def _as_item(item: Any) -> _items.Item:
    return item if isinstance(item, Mapping) else item.model_dump(exclude_none=True)


def _handoff_names(agent: Agent[Any]) -> list[str]:
    return [
        each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
        for each in agent.handoffs
    ]


def _model_name(context: RunContextWrapper[Any], agent: Agent[Any]) -> str:
    """Empty if the context lacks the run's configuration, whose model overrides the agent's."""
    if not isinstance(context, ToolContext) or context.run_config is None:
        return ""
    model = context.run_config.model or agent.model or get_default_model()
    return model if isinstance(model, str) else str(getattr(model, "model", ""))
