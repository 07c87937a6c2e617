"""The records that may be about a whole run or about one action."""

import os
from collections import deque
from collections.abc import Iterable
from typing import Literal

from _deedbook_schema import record_pb2 as pb
from typing_extensions import Unpack

from ._producer import Producer
from ._values import Extras, Resource, Text, one_of, outcome, text, wire_resources

_CONTEXT_CITED_MAX = 64


class Subject:
    def __init__(self, producer: Producer, ids: pb.Header, cwd: Text = "") -> None:
        self._producer, self._ids, self._cwd = producer, ids, cwd
        self._context: deque[bytes] = deque(maxlen=_CONTEXT_CITED_MAX)

    def context(
        self,
        source: Text = "",
        content: str = "",
        *,
        digest: str = "",
        trusted: bool | None = None,
        prompt: bool = False,
        truncated: bool = False,
        compaction: bool = False,
        **extras: Unpack[Extras],
    ) -> bytes:
        """Records something that the agent was told or read. Returns the hash to cite it by."""
        flags = {None: 0, True: pb.FLAG_TRUSTED, False: pb.FLAG_UNTRUSTED}[trusted]
        flags |= pb.FLAG_PROMPT * prompt | pb.FLAG_TRUNCATED * truncated
        header = pb.Header(kind=pb.KIND_CONTEXT, flags=flags | pb.FLAG_COMPACTION * compaction)
        details = pb.ContextDetails(source=text(source), digest=text(digest), text=text(content))
        cited = self._record(header, pb.Details(context=details), extras)
        self._context.append(cited)
        return cited

    def egress(
        self,
        verdict: Literal["allowed", "denied"],
        *,
        host: str = "",
        method: str = "",
        url: str = "",
        secret: str = "",
        resources: Iterable[Resource] = (),
        **extras: Unpack[Extras],
    ) -> None:
        """Records an outbound request. `secret` names the secret swapped in, never its value."""
        header = pb.Header(
            kind=pb.KIND_EGRESS, outcome=outcome("verdict", verdict, "allowed", "denied")
        )
        details = self._details(resources)
        details.egress.CopyFrom(
            pb.EgressDetails(
                host=text(host), method=text(method), url=text(url), secret=text(secret)
            )
        )
        self._record(header, details, extras)

    def health(
        self,
        probe: str,
        status: Literal["healthy", "degraded", "unhealthy"],
        **extras: Unpack[Extras],
    ) -> None:
        """Records a probe made afterwards."""
        header = pb.Header(
            kind=pb.KIND_HEALTH,
            check=self._producer.id("probe", probe),
            outcome=outcome("status", status, "healthy", "degraded", "unhealthy"),
        )
        self._record(header, pb.Details(), extras)

    def rollback(
        self,
        status: Literal["succeeded", "failed"],
        *,
        snapshot: str = "",
        automatic: bool = False,
        resources: Iterable[Resource] = (),
        **extras: Unpack[Extras],
    ) -> None:
        """Records an undo, and whether it worked."""
        header = pb.Header(
            kind=pb.KIND_ROLLBACK,
            outcome=outcome("status", status, "succeeded", "failed"),
            flags=pb.FLAG_AUTOMATIC * automatic,
        )
        details = self._details(resources)
        details.rollback.CopyFrom(pb.RollbackDetails(snapshot=text(snapshot)))
        self._record(header, details, extras)

    def incident(
        self,
        id: str,
        event: Literal["opened", "closed"],
        severity: Literal["low", "medium", "high", "critical"],
        *,
        person: str = "",
        **extras: Unpack[Extras],
    ) -> None:
        """Records a later verdict. One incident's `id` may span actions and runs."""
        level = one_of("severity", severity, "low", "medium", "high", "critical")
        header = pb.Header(
            kind=pb.KIND_INCIDENT,
            incident=self._producer.id("incident", id),
            outcome=outcome("event", event, "opened", "closed"),
            severity=f"SEVERITY_{level}",
        )
        self._record(header, pb.Details(person=text(person)), extras)

    def _details(self, resources: Iterable[Resource]) -> pb.Details:
        details = pb.Details(resources=wire_resources(resources))
        if details.resources:
            details.cwd = text(os.path.abspath(self._cwd))
        return details

    def _record(self, header: pb.Header, details: pb.Details, extras: Extras) -> bytes:
        header.MergeFrom(self._ids)
        return self._producer.record(header, details, extras)
