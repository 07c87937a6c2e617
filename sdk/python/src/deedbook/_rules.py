"""The ledger's rules for a header.

A recorder checks them early, as one bad record would cost its whole batch.
"""

import re

from _deedbook_schema import governance_pb2 as gov
from _deedbook_schema import record_pb2 as pb

from ._errors import Invalid

ID_BYTES_MAX = 256
_NOT_IN_AN_ID = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_IDS = "agent run action class environment model_epoch check incident parent_run".split()
# The start of the year 9000.
_TIME_MAX = 221_845_392_000_000_000

_KINDS = {
    value.number: value.name.removeprefix("KIND_").lower()
    for value in pb.Header.DESCRIPTOR.file.enum_types_by_name["Kind"].values
}
_KIND_OF_BODY = dict.fromkeys(["enrolment", "revocation", "compromise"], "key")
_KIND_OF_BODY["token_revocation"] = "token"
_KIND_OF_BODY["reconciliation"] = "succession"
_KIND_OF_BODY["erasure_cutoff"] = "recovery"
_OF_AN_ACTION = {"proposal", "validation", "approval", "command", "result"}
_OWN_WORK = {"unknown", "run", "context", "proposal", "validation", "command", "result"}
_WRITES: dict[int, set[str]] = {
    gov.ROLE_AGENT: _OWN_WORK,
    gov.ROLE_EXECUTOR: _OWN_WORK | {"egress", "rollback"},
    gov.ROLE_SANDBOX: _OWN_WORK | {"egress", "rollback"},
    gov.ROLE_APPROVER: {"unknown", "approval", "incident", "level"},
    gov.ROLE_MONITOR: {"unknown", "validation", "health", "incident"},
    gov.ROLE_ISSUER: {"key"},
    gov.ROLE_LEDGER: {"recovery", "level", "export", "validation", "masked_copy"},
}
KNOWN_ROLES = {*_WRITES, gov.ROLE_ADMIN, gov.ROLE_IMPORTER}


def identifier(name: str, value: str, *, required: bool = True) -> str:
    if required and not value:
        raise Invalid(f"{name} is empty")
    if _NOT_IN_AN_ID.search(value):
        raise Invalid(f"{name} has a control character, or is not valid Unicode")
    if len(value.encode()) > ID_BYTES_MAX:
        raise Invalid(f"{name} is longer than {ID_BYTES_MAX} bytes")
    return value


def is_governance(header: pb.Header) -> bool:
    return header.kind >= pb.KIND_GENESIS


def is_masked_copy(header: pb.Header) -> bool:
    return header.kind == pb.KIND_MASKED_COPY and header.HasField("masked_copy")


def _kind(header: pb.Header) -> str:
    if header.kind == pb.KIND_MASKED_COPY and not is_masked_copy(header):
        return "unknown"
    return _KINDS.get(header.kind, "unknown governance" if is_governance(header) else "unknown")


def check_header(header: pb.Header) -> None:
    """Raises `Invalid` unless it is well formed, whoever signed it."""
    if header.version != 1 or header.kind <= 0:
        raise Invalid("its version is not 1, or it has no kind")
    required = set() if is_governance(header) else {"agent", "run"}
    if _kind(header) in _OF_AN_ACTION:
        required.add("action")
    for name in _IDS:
        identifier(name, getattr(header, name), required=name in required)
    if not (0 <= header.time < _TIME_MAX and 0 <= header.expires < _TIME_MAX):
        raise Invalid("a time is not between the years 1970 and 9000")
    optional = filter(None, [header.proposal, header.source])
    if any(
        len(it) != 32 for it in (*header.commitments, *header.approvals, *header.context, *optional)
    ):
        raise Invalid("a hash is not 32 bytes")
    body = header.governance.WhichOneof("body")
    is_misplaced = body and _KIND_OF_BODY.get(body, body) != _kind(header)
    if is_misplaced or header.HasField("governance") != is_governance(header):
        raise Invalid("its governance body does not match its kind")


def objection(key: gov.Enrolment, header: pb.Header) -> str | None:
    """Why the key may not write the record, if its role or scope forbids that."""
    if key.role in (gov.ROLE_ADMIN, gov.ROLE_IMPORTER) and not is_masked_copy(header):
        fits_role = is_governance(header) == (key.role == gov.ROLE_ADMIN)
    else:
        fits_role = _kind(header) in _WRITES.get(key.role, ())
    if not fits_role:
        return f"the role of key {key.name!r} may not write {_kind(header)} records"
    # An issuer's scope bounds the keys that it enrols instead.
    if header.kind == pb.KIND_KEY:
        return None
    if key.agents and header.agent not in key.agents:
        return f"agent {header.agent!r} is outside the scope of key {key.name!r}"
    if key.run and header.run != key.run:
        return f"run {header.run!r} is outside the scope of key {key.name!r}"
    return None
