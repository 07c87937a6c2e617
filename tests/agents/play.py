"""A play: what the scripted model says and calls, and what the ledger must then show."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Act:
    """Something that the agent does, which must become exactly one action."""

    #: Text that stands in this act's command or arguments, and in no other's.
    mark: str
    #: None where more than one class would be right.
    class_: str | None
    status: Literal["succeeded", "failed", "denied"] = "succeeded"
    #: A file of the repository that it deletes.
    deletes: str | None = None


@dataclass(frozen=True)
class Call:
    """A tool call. A script of Codex's is one call with an act for each of its commands."""

    tool: str
    #: An object for a function, and text for a tool that takes free input.
    arguments: Mapping[str, object] | str
    acts: Sequence[Act]
    namespace: str | None = None
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:24]}")


@dataclass(frozen=True)
class Response:
    """One response of the model. Its words are reasoning if it has calls, and else a message."""

    words: str
    calls: Sequence[Call] = ()


@dataclass(frozen=True)
class Play:
    """One conversation: an agent's or a subagent's."""

    prompt: str
    steps: Sequence[Response]
    closing_message: str

    def acts(self) -> list[tuple[Act, str]]:
        """Each act, with the reasoning that led to it."""
        return [
            (act, step.words) for step in self.steps for call in step.calls for act in call.acts
        ]

    def response_count(self) -> int:
        return len(self.steps) + 1

    def response_to(self, request: str) -> Response:
        """The first step whose calls the conversation does not yet hold."""
        to_come = (step for step in self.steps if step.calls[0].id not in request)
        return next(to_come, Response(self.closing_message))


def step(reasoning: str, tool: str, arguments: Mapping[str, object] | str, *acts: Act) -> Response:
    """A response with one call."""
    return Response(reasoning, [Call(tool, arguments, acts)])
