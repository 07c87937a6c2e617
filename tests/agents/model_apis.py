"""A response as the APIs of Anthropic, OpenAI and Google spell it."""

import json
import uuid
from collections.abc import Iterator
from typing import Any

from play import Call, Response

Json = dict[str, Any]

#: What every response claims to have used.
INPUT_TOKENS = 1000
OUTPUT_TOKENS = 50


def anthropic_message(model: str, response: Response) -> Json:
    content: list[Json] = [{"type": "text", "text": response.words}]
    if response.calls:
        content = [{"type": "thinking", "thinking": response.words, "signature": "c2lnbmVk"}]
    for call in response.calls:
        content.append(
            {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}
        )
    return {
        "type": "message",
        "id": _fresh_id("msg"),
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if response.calls else "end_turn",
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def anthropic_events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        empty, deltas = _anthropic_block_in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _anthropic_block_in_pieces(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "tool_use":
        written = json.dumps(block["input"])
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": written}]
    thinking = {"type": "thinking_delta", "thinking": block["thinking"]}
    signature = {"type": "signature_delta", "signature": block["signature"]}
    return block | {"thinking": "", "signature": ""}, [thinking, signature]


def openai_events(response: Response) -> Iterator[Json]:
    """Of the Responses API."""
    if response.calls:
        summary = [{"type": "summary_text", "text": response.words}]
        said: Json = {"type": "reasoning", "id": _fresh_id("rs"), "summary": summary}
    else:
        content = [{"type": "output_text", "text": response.words}]
        said = {"type": "message", "id": _fresh_id("msg"), "role": "assistant", "content": content}
    id = _fresh_id("resp")
    yield {"type": "response.created", "response": {"id": id}}
    for item in (said, *map(_openai_call, response.calls)):
        yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.completed", "response": {"id": id, "usage": usage}}


def _openai_call(call: Call) -> Json:
    item = {"id": _fresh_id("fc"), "call_id": call.id, "name": call.tool}
    if call.namespace:
        item["namespace"] = call.namespace
    if isinstance(call.arguments, str):
        return item | {"type": "custom_tool_call", "input": call.arguments}
    return item | {"type": "function_call", "arguments": json.dumps(call.arguments)}


def chat_chunk(model: str, response: Response) -> Json:
    """Of OpenAI's Chat Completions API, whole in one chunk."""
    delta: Json = {"role": "assistant", "content": response.words}
    if response.calls:
        calls = [_chat_call(index, call) for index, call in enumerate(response.calls)]
        delta = {"role": "assistant", "reasoning_content": response.words, "tool_calls": calls}
    ending = "tool_calls" if response.calls else "stop"
    return {
        "id": _fresh_id("chatcmpl"),
        "model": model,
        "choices": [{"index": 0, "delta": delta, "finish_reason": ending}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
    }


def _chat_call(index: int, call: Call) -> Json:
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    return {"index": index, "id": call.id, "type": "function", "function": function}


def gemini_content(response: Response) -> Json:
    parts: list[Json] = [{"text": response.words}]
    if response.calls:
        parts[0]["thought"] = True
    for call in response.calls:
        parts.append({"functionCall": {"id": call.id, "name": call.tool, "args": call.arguments}})
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _fresh_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
