"""Puts a wrapper around the code of each local tool.

The SDK's hooks cannot stop a single call, and see a failure only as the text that the model gets.
So a tool is wrapped, once and in place. A wrapper does nothing in a run that is not recorded.
"""

import functools
import inspect
import threading
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    LocalShellCommandRequest,
    LocalShellTool,
    RunContextWrapper,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    Tool,
)
from agents.mcp._compat import result_is_error
from agents.mcp.util import _MCPPolicyInvoker
from agents.run_internal.tool_execution import normalize_apply_patch_result, normalize_shell_output
from agents.tool import _FailureHandlingFunctionToolInvoker
from agents.tool_context import ToolContext

from .._effects import Effects
from .._errors import DeedbookError
from .._tool_call import Outcome, Request, ToolCall, running_call, shown
from . import _items

#: Makes the record of a call from its request, its default effects and the tool's function.
NewCall = Callable[[Request, Effects, object], ToolCall]

#: Each context in which a recorded call is about to start.
recorded_contexts = weakref.WeakKeyDictionary[RunContextWrapper[Any], NewCall]()

_WRAPPER_MARK = "_deedbook_wrapper"
_PATCH_EFFECTS = {
    "create_file": Effects(create="path"),
    "update_file": Effects(update="path"),
    "delete_file": Effects(delete="path"),
}
_lock = threading.Lock()


def wrap(tool: Tool) -> None:
    """Wraps the tool's code, unless that has been done."""
    if isinstance(tool, FunctionTool):
        _wrap_function(tool)
    elif isinstance(tool, CustomTool):
        _wrap_attribute(tool, "on_invoke_tool", _invoke_custom)
    elif isinstance(tool, ShellTool):
        _wrap_attribute(tool, "executor", functools.partial(_run_shell, tool.name))
    elif isinstance(tool, LocalShellTool):
        _wrap_attribute(tool, "executor", _run_local_shell)
    elif isinstance(tool, ApplyPatchTool):
        with _lock:
            if not isinstance(tool.editor, _Editor):
                tool.editor = _Editor(tool.name, tool.editor)


def _wrap_function(tool: FunctionTool) -> None:
    invoker: object = tool.on_invoke_tool
    while isinstance(invoker, _MCPPolicyInvoker):
        invoker = invoker._invoke
    invoke = functools.partial(_invoke_function, tool)
    if isinstance(invoker, _FailureHandlingFunctionToolInvoker):
        # Inside the handler that turns an exception into text.
        _wrap_attribute(invoker, "_invoke_tool_impl", invoke)
    else:
        _wrap_attribute(tool, "on_invoke_tool", invoke)
    server = tool._mcp_server_ref() if tool._mcp_server_ref else None
    if server is not None:
        _wrap_attribute(server, "call_tool", _call_mcp_tool)


def _wrap_attribute(owner: object, name: str, around: Callable[..., Awaitable[Any]]) -> None:
    """Replaces a callable with one that passes it, and its arguments, to `around`."""
    with _lock:
        inner = getattr(owner, name)
        if hasattr(inner, _WRAPPER_MARK):
            return

        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            return await around(inner, *args, **kwargs)

        # The SDK keeps its own marks on the callable.
        vars(wrapper).update(getattr(inner, "__dict__", {}))
        setattr(wrapper, _WRAPPER_MARK, True)
        setattr(owner, name, wrapper)


async def _invoke_function(
    tool: FunctionTool, invoke: Callable[..., Any], context: ToolContext[Any], written: str
) -> Any:
    body = functools.partial(_awaited, invoke, context, written)
    new_call = recorded_contexts.pop(context, None)
    if new_call is None:
        return await body()
    request = Request(
        tool=context.qualified_tool_name,
        arguments=_items.parsed_arguments(written),
        id=context.tool_call_id,
        parameters=tool.params_json_schema.get("properties", {}),
    )
    effects = Effects("mcp" if tool._mcp_server_ref else "")
    call = new_call(request, effects, getattr(tool, "__wrapped__", None))
    try:
        return await call.arun(body)
    except DeedbookError as error:
        # Text would not fit an output schema, so then the tool's own error handling answers.
        if call.has_started or tool.output_json_schema is not None:
            raise
        return call.refusal(error)


async def _call_mcp_tool(call_tool: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Reports a result's `isError`, which the SDK drops."""
    result = await call_tool(*args, **kwargs)
    call = running_call.get()
    if call is not None and call.class_ == "mcp" and result_is_error(result):
        said = [part.text for part in result.content if part.type == "text"]
        call.report(Outcome("failed", "\n".join(said)))
    return result


async def _invoke_custom(
    invoke: Callable[..., Any], context: ToolContext[Any], written: str
) -> Any:
    request = Request(context.qualified_tool_name, {"input": written}, context.tool_call_id)
    body = functools.partial(_awaited, invoke, context, written)
    return await _run(context, request, Effects(), body, _text_outcome)


async def _run_shell(name: str, execute: Callable[..., Any], asked: ShellCommandRequest) -> Any:
    script = "\n".join(asked.data.action.commands)
    request = Request(name, {"command": script}, asked.data.call_id)
    body = functools.partial(_awaited, execute, asked)
    return await _run(asked.ctx_wrapper, request, Effects(command="command"), body, _shell_outcome)


async def _run_local_shell(execute: Callable[..., Any], asked: LocalShellCommandRequest) -> Any:
    arguments = asked.data.action.model_dump(exclude_none=True)
    request = Request("local_shell", arguments, asked.data.call_id)
    effects = Effects(command="command", cwd="working_directory")
    body = functools.partial(_awaited, execute, asked)
    return await _run(asked.ctx_wrapper, request, effects, body, _shell_outcome)


class _Editor:
    """Records each operation of a patch, and passes it to the tool's own editor."""

    def __init__(self, tool: str, editor: object) -> None:
        self._tool = tool
        self._editor = editor

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_editor"), name)

    async def create_file(self, operation: ApplyPatchOperation) -> Any:
        return await self._apply(operation)

    async def update_file(self, operation: ApplyPatchOperation) -> Any:
        return await self._apply(operation)

    async def delete_file(self, operation: ApplyPatchOperation) -> Any:
        return await self._apply(operation)

    async def _apply(self, operation: ApplyPatchOperation) -> Any:
        body = functools.partial(_awaited, getattr(self._editor, operation.type), operation)
        if operation.ctx_wrapper is None:
            return await body()
        arguments = {"type": operation.type, "path": operation.path, "diff": operation.diff}
        effects = _PATCH_EFFECTS[operation.type]
        if operation.move_to:
            arguments["move_to"] = operation.move_to
            effects = Effects(delete="path", update="move_to")
        request = Request(self._tool, arguments, operation.call_id or "")
        return await _run(operation.ctx_wrapper, request, effects, body, _patch_outcome)


async def _run(
    context: RunContextWrapper[Any],
    request: Request,
    effects: Effects,
    body: Callable[[], Awaitable[Any]],
    read_outcome: Callable[[Any], Outcome],
) -> Any:
    """Runs a tool of which the SDK tells the model any exception's text, and so a refusal's."""
    new_call = recorded_contexts.get(context)
    if new_call is None:
        return await body()
    call = new_call(request, effects, None)

    async def reporting() -> Any:
        result = await body()
        call.report(read_outcome(result))
        return result

    try:
        return await call.arun(reporting)
    except DeedbookError as error:
        if call.has_started:
            raise
        raise DeedbookError(call.refusal(error)) from error


async def _awaited(function: Callable[..., Any], *arguments: object) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def _text_outcome(result: object) -> Outcome:
    return Outcome("succeeded", shown(result))


def _shell_outcome(result: object) -> Outcome:
    if not isinstance(result, ShellResult):
        return Outcome("unknown", shown(result), note="The executor gave no exit code.")
    entries = [normalize_shell_output(entry) for entry in result.output]
    output = "".join(entry.stdout + entry.stderr for entry in entries)
    for entry in entries:
        if entry.status == "timeout" or entry.exit_code:
            return Outcome("failed", output, entry.exit_code)
    if entries and all(entry.exit_code == 0 for entry in entries):
        return Outcome("succeeded", output, 0)
    return Outcome("unknown", output, note="The executor gave no exit code.")


def _patch_outcome(result: Any) -> Outcome:
    stated = normalize_apply_patch_result(result) or ApplyPatchResult()
    return Outcome("failed" if stated.status == "failed" else "succeeded", stated.output or "")
