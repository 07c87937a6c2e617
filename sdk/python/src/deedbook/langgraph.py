"""Records the tool calls of a LangGraph graph or a LangChain agent. Needs `deedbook[langgraph]`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from ._effects import Effects
from ._errors import DeedbookError
from ._run import current_run
from ._tool_call import (
    AdapterSettings,
    Outcome,
    Request,
    ToolCall,
    approval_timeout,
    outcome_of,
    shown,
)

__all__ = ["ToolRecorder"]

_Answer = ToolMessage | Command[Any]


class ToolRecorder(AgentMiddleware):
    """Records each tool call as an action of the run in whose `with` block the graph is invoked.

    Give it to `create_agent` as the last middleware, or take a graph's node from `tool_node`.
    `effects` describes tools by name. With `enforce`, a call that the policy does not allow within
    `wait` is not run, and the model is told why.
    """

    def __init__(
        self,
        effects: Mapping[str, Effects] | None = None,
        *,
        enforce: bool = False,
        wait: timedelta = timedelta(),
    ) -> None:
        timeout = approval_timeout(enforce=enforce, wait=wait)
        self._settings = AdapterSettings(effects or {}, timeout)
        self._messages_key = "messages"

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` with these tools and options, whose calls are recorded."""
        recorder = ToolRecorder()
        recorder._settings = self._settings
        recorder._messages_key = options.get("messages_key", self._messages_key)
        return ToolNode(
            tools,
            wrap_tool_call=recorder.wrap_tool_call,
            awrap_tool_call=recorder.awrap_tool_call,
            **options,
        )

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Answer]
    ) -> _Answer:
        """LangGraph calls this around each tool under `invoke` and `stream`."""
        call = self._call(request)

        def tool() -> _Answer:
            return _reported(call, handler(_watched(request, call)))

        try:
            return call.run(tool)
        except DeedbookError as error:
            if call.has_started:
                raise
            return _refusal(request, call.refusal(error))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Answer]]
    ) -> _Answer:
        """LangGraph calls this around each tool under `ainvoke` and `astream`."""
        call = self._call(request)

        async def tool() -> _Answer:
            return _reported(call, await handler(_watched(request, call)))

        try:
            return await call.arun(tool)
        except DeedbookError as error:
            if call.has_started:
                raise
            return _refusal(request, call.refusal(error))

    def _call(self, request: ToolCallRequest) -> ToolCall:
        asked = request.tool_call
        messages = _messages(request.state, self._messages_key)
        response = _response_with(asked["id"], messages)
        metadata = response.response_metadata
        prompts = [each.text for each in messages if isinstance(each, HumanMessage)]
        described = Request(
            tool=asked["name"],
            arguments=asked["args"],
            id=asked["id"] or "",
            rationale=_rationale(response),
            model=metadata.get("model_name") or metadata.get("model") or "",
            prompt=prompts[-1] if prompts else "",
            parameters=request.tool.args if request.tool else {},
        )
        function = getattr(request.tool, "func", None) or getattr(request.tool, "coroutine", None)
        settings = self._settings.of_tool(asked["name"], function, Effects())
        return ToolCall(current_run(), described, settings, function)


class _ErrorWatcher(BaseCallbackHandler):
    """Sees a tool's exception, of which `ToolNode` may keep only the text."""

    run_inline = True

    def __init__(self, call: ToolCall) -> None:
        self._call = call

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        if isinstance(error, GraphInterrupt):
            note = "Interrupted. If the graph is resumed, the tool starts again as a new action."
            self._call.report(Outcome("unknown", note=note))
        elif isinstance(error, ParentCommand):
            self._call.report(Outcome("succeeded", note="Passed control to the parent graph."))
        elif isinstance(error, Exception):
            self._call.report(outcome_of(error))


def _watched(request: ToolCallRequest, call: ToolCall) -> ToolCallRequest:
    """The request with a copy of its tool, which reports an exception to the call."""
    if request.tool is None:
        return request
    callbacks = request.tool.callbacks
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.add_handler(_ErrorWatcher(call), inherit=False)
    else:
        callbacks = [*(callbacks or ()), _ErrorWatcher(call)]
    return request.override(tool=request.tool.model_copy(update={"callbacks": callbacks}))


def _reported(call: ToolCall, answer: _Answer) -> _Answer:
    if isinstance(answer, ToolMessage):
        is_error = answer.status == "error"
        call.report(Outcome("failed" if is_error else "succeeded", shown(answer.content)))
    else:
        # A `Command` may hold the graph's whole state.
        call.report(Outcome("succeeded", note="Returned a command to the graph."))
    return answer


def _refusal(request: ToolCallRequest, message: str) -> ToolMessage:
    asked = request.tool_call
    return ToolMessage(message, name=asked["name"], tool_call_id=asked["id"], status="error")


def _messages(state: object, key: str) -> Sequence[object]:
    if isinstance(state, list):
        return state
    found = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
    return found or ()


def _response_with(call_id: str | None, messages: Sequence[object]) -> AIMessage:
    """The model's message that asks for the call, or an empty one."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            if any(each["id"] == call_id for each in message.tool_calls):
                return message
    return AIMessage("")


def _rationale(response: AIMessage) -> str:
    parts = [block.get("reasoning") or block.get("text") for block in response.content_blocks]
    return "\n\n".join(part for part in parts if isinstance(part, str) and part)
