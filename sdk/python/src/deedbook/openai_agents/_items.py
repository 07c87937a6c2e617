"""Reads the items of a model's input and output, each as the JSON that the Responses API has."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._effects import Effects
from .._tool_call import Outcome, shown

Item = Mapping[str, Any]

# The program runs these. The provider runs any other call.
_LOCAL_CALLS = {
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
    "computer_call",
}
_HOSTED_CLASSES = {
    "web_search_call": "web",
    "file_search_call": "search",
    "tool_search_call": "search",
    "mcp_call": "mcp",
    "code_interpreter_call": "shell",
    "shell_call": "shell",
}
_ARGUMENT_FIELDS = ("action", "actions", "operation", "input", "code", "queries", "revised_prompt")
_OUTPUT_FIELDS = ("error", "output", "outputs", "results")


def calls(response: Sequence[Item]) -> Iterator[Item]:
    return (item for item in response if item.get("type", "").endswith("_call"))


def call_id(call: Item) -> str:
    return str(call.get("call_id") or call.get("id") or "")


def tool_name(call: Item) -> str:
    name = call.get("name") or call["type"].removesuffix("_call")
    prefix = call.get("namespace") or call.get("server_label")
    return f"{prefix}.{name}" if prefix else str(name)


def arguments(call: Item) -> Mapping[str, object]:
    if "arguments" in call:
        return parsed_arguments(call["arguments"])
    return {name: call[name] for name in _ARGUMENT_FIELDS if name in call}


def parsed_arguments(written: object) -> Mapping[str, object]:
    """A model's JSON object. Anything else is kept as it was written."""
    try:
        value = json.loads(written or "{}") if isinstance(written, str) else written
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"input": written}


def answer_to(id: str, items: Sequence[Item]) -> Item | None:
    """The latest item that answers the call with this id."""
    for item in reversed(items):
        if item.get("call_id") == id and item.get("type", "").endswith("_output"):
            return item
    return None


def is_hosted(call: Item, response: Sequence[Item]) -> bool:
    return call["type"] not in _LOCAL_CALLS or answer_to(call_id(call), response) is not None


def hosted_effects(call: Item) -> Effects:
    """Names no resource, as a hosted tool's paths are not this machine's."""
    return Effects(_HOSTED_CLASSES.get(call["type"], "tool"))


def hosted_outcome(call: Item, response: Sequence[Item]) -> Outcome:
    answer = answer_to(call_id(call), response) or call
    output = shown(next((answer[name] for name in _OUTPUT_FIELDS if name in answer), None))
    endings = [each["outcome"] for each in answer["output"]] if _is_shell_output(answer) else []
    has_failed_command = any(ending.get("exit_code") != 0 for ending in endings)
    if answer.get("status") == "failed" or answer.get("error") or has_failed_command:
        return Outcome("failed", output)
    return Outcome("succeeded" if answer.get("status") == "completed" else "unknown", output)


def rationale(response: Sequence[Item]) -> str:
    """The reasoning and the text of a response."""
    said = [item for item in response if item.get("type") in ("reasoning", "message")]
    texts = [_text(item.get(name)) for item in said for name in ("summary", "content")]
    return "\n\n".join(filter(None, texts))


def latest_prompt(items: Sequence[Item]) -> str:
    prompts = [item for item in items if item.get("role") == "user"]
    return _text(prompts[-1].get("content")) if prompts else ""


def _is_shell_output(item: Item) -> bool:
    return item.get("type") == "shell_call_output"


def _text(content: str | Sequence[Item] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(part["text"] for part in content or () if part.get("text"))
