"""Records the tool calls of the OpenAI Agents SDK. Needs `deedbook[openai-agents]`."""

from ._hooks import RecordingHooks

__all__ = ["RecordingHooks"]
