"""Who may write what, and what is erased: the fold of docs/format.md, for the bundle's verifier.

A record that breaks a rule raises `ValueError`.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from _deedbook_schema import governance_pb2 as gov
from _deedbook_schema import record_pb2 as pb

from . import format1
from ._note import LogKey, is_sound
from ._rules import identifier, is_governance, is_masked_copy, objection

CURRENT, LATE = 1, 2
_LAST_KNOWN_FIELD = 30
_USUAL_MINIMUM_DAYS = 183
_DAY_MICROS = 86_400_000_000


@dataclass(frozen=True)
class Record:
    header: pb.Header
    ledger_time: int
    #: For each part, whether the bundle holds it.
    carried: list[bool]

    @property
    def ids(self) -> tuple[str, str, str]:
        return self.header.agent, self.header.run, self.header.action


@dataclass
class Enrolled:
    enrolment: gov.Enrolment
    #: The issuer that enrolled it, if one did.
    issuer: "Enrolled | None" = None
    is_revoked: bool = False

    def standing(self, time: int) -> int | None:
        key = self.enrolment
        if self.is_revoked:
            return None
        if key.expires == 0 or time < key.expires:
            return CURRENT
        return LATE if time < key.expires + key.grace_seconds * 1_000_000 else None


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _body(header: pb.Header) -> str | None:
    """None if the record is not understood, and so grants nothing."""
    is_understood = all(1 <= field <= _LAST_KNOWN_FIELD for field in header.critical)
    return header.governance.WhichOneof("body") if is_understood else None


class Governance:
    def __init__(self, first: pb.Header) -> None:
        """The state after record 0."""
        genesis = first.governance.genesis
        _require(_body(first) == "genesis" and len(genesis.ledger) == 32, "it is not a genesis")
        is_own = first.key == format1.key_id(genesis.admin.public_key)
        _require(is_own and genesis.admin.role == gov.ROLE_ADMIN, "its admin did not sign it")
        self.ledger = genesis.ledger
        self.keys: dict[bytes, Enrolled] = {}
        #: Oldest first.
        self.log_keys: list[LogKey] = []
        self._named: dict[str, Enrolled] = {}
        # (principal, agent) for each agent key. The empty agent stands for all.
        self._agent_keys: set[tuple[str, str]] = set()
        self._tokens: dict[bytes, str] = {}
        self._live_tokens: set[bytes] = set()
        self._policy: int | None = None
        self._frozen: set[tuple[str, str, str]] = set()
        # For each (agent, class, environment), the size after its last change, and its level.
        self._levels: dict[tuple[str, str, str], tuple[int, int]] = {}
        self._holds: dict[str, gov.Hold] = {}
        self._minimum_days = _USUAL_MINIMUM_DAYS
        self._erased_parts: set[tuple[int, int | None]] = set()
        self._masked_parts: set[tuple[int, int]] = set()
        # For each (agent, run), the index, the `until` and the ledger time of its latest erasure.
        self._erased_runs: dict[tuple[str, str], tuple[int, int, int]] = {}
        self._has_erasure_cutoff = False
        self._erased_on_arrival: set[int] = set()
        self._add_key(Enrolled(genesis.admin))
        self._add_log_key(genesis.origin, genesis.log_key)

    def admit(self, header: pb.Header, now: int, earlier: Sequence[Record]) -> None:
        """Checks and folds the record that follows `earlier`, and came at ledger time `now`."""
        signer = self._existing(header.key)
        if why := objection(signer.enrolment, header):
            raise ValueError(why)
        if is_masked_copy(header):
            original = header.masked_copy.index, header.masked_copy.part
            _require(original in self._masked_parts, "no erasure masks what it is a copy of")
            return
        if not is_governance(header):
            if self._is_erased_on_arrival(header):
                self._erased_on_arrival.add(len(earlier))
            return
        _require(signer.standing(now) == CURRENT, "a revoked or expired key governs")
        index, body = len(earlier), header.governance
        if body.HasField("erasure"):
            self._check_erased_records(header, now, earlier)
        match _body(header):
            case "genesis":
                raise ValueError("only record 0 is a genesis")
            case "enrolment":
                self._enrol(signer, body.enrolment)
            case "revocation":
                self._revoke(signer, body.revocation.key)
            case "compromise":
                _require(body.compromise.from_index <= index, "a compromise starts after itself")
                self._revoke(signer, body.compromise.key, is_compromised=True)
            case "token":
                self._issue_token(body.token)
            case "token_revocation":
                _require(body.token_revocation.digest in self._tokens, "no token has this digest")
                self._live_tokens.discard(body.token_revocation.digest)
            case "succession":
                self._succeed(index, body.succession)
            case "policy":
                self._policy = index
            case "freeze":
                self._freeze(body.freeze)
            case "level":
                self._change_level(index, signer, header)
            case "erasure":
                self._erase(index, now, header)
            case "erasure_cutoff":
                self._has_erasure_cutoff = True
            case "hold":
                self._hold(body.hold)
            case "retention":
                self._retain(body.retention)
        if signer.enrolment.role == gov.ROLE_ADMIN:
            keys = itertools.chain([signer], self.keys.values())
            _require(any(map(_governs_for_good, keys)), "no admin key that never expires is left")

    def is_erased(self, index: int, record: Record, number: int) -> bool:
        if (index, number) in self._erased_parts:
            return _is_erasable(record.header, by_part=True)
        run_erased_at, _, _ = self._erased_runs.get(record.ids[:2], (0, 0, 0))
        is_with_run = index < run_erased_at or index in self._erased_on_arrival
        is_whole = (index, None) in self._erased_parts or is_with_run
        return is_whole and _is_erasable(record.header, by_part=False)

    def _is_erased_on_arrival(self, header: pb.Header) -> bool:
        if (header.agent, header.run) not in self._erased_runs:
            return False
        erased_at, until, ledger_time = self._erased_runs[header.agent, header.run]
        holds = self._holds_on(header.agent, header.run)
        if until == 0 and not self._has_erasure_cutoff:
            return True
        has_seen_erasure = not header.source and header.seen > erased_at
        return 0 < header.time <= (until or ledger_time) and not has_seen_erasure and not holds

    def _existing(self, key_id: bytes) -> Enrolled:
        _require(key_id in self.keys, "it names a key that is not enrolled")
        return self.keys[key_id]

    def _add_key(self, key: Enrolled) -> None:
        given = key.enrolment
        _require(is_sound(given.public_key), "a public key is not a sound Ed25519 key")
        for each in given.name, given.principal, *given.agents:
            identifier("a key's name, principal or agent", each)
        identifier("a key's run", given.run, required=False)
        _require(given.expires >= 0, "a key expires before 1970")
        key_id, namesake = format1.key_id(given.public_key), self._named.get(given.name)
        _require(key_id not in self.keys, "a public key is enrolled twice")
        _require(not namesake or namesake.is_revoked, "two keys in force have one name")
        is_limited = given.agents or given.run
        _require(not (given.role == gov.ROLE_ADMIN and is_limited), "an admin key has a scope")
        if given.role == gov.ROLE_AGENT:
            self._agent_keys.update((given.principal, agent) for agent in given.agents or [""])
        self.keys[key_id] = self._named[given.name] = key

    def _add_log_key(self, origin: str, public_key: bytes) -> None:
        self.log_keys.append(LogKey(identifier("the origin", origin), public_key))
        enrolment = gov.Enrolment(
            public_key=public_key, name="ledger", principal="ledger", role=gov.ROLE_LEDGER
        )
        self._add_key(Enrolled(enrolment))

    def _enrol(self, signer: Enrolled, given: gov.Enrolment) -> None:
        _require(given.role != gov.ROLE_LEDGER, "only a succession changes the log key")
        issuer = signer if signer.enrolment.role == gov.ROLE_ISSUER else None
        if issuer:
            _check_no_wider(issuer.enrolment, given)
        if given.replaces:
            self._revoke(signer, given.replaces)
        self._add_key(Enrolled(given, issuer))

    def _revoke(self, signer: Enrolled, key_id: bytes, *, is_compromised: bool = False) -> None:
        key = self._existing(key_id)
        may_revoke = signer.enrolment.role != gov.ROLE_ISSUER or key.issuer is signer
        _require(may_revoke, "an issuer revokes a key that it did not enrol")
        is_log_key = key.enrolment.role == gov.ROLE_LEDGER and not key.is_revoked
        _require(not is_log_key, "only a succession changes the log key")
        _require(is_compromised or not key.is_revoked, "a key is revoked twice")
        key.is_revoked = True
        if is_compromised:
            for issued in self.keys.values():
                issued.is_revoked |= issued.issuer is key

    def _issue_token(self, token: gov.Token) -> None:
        for each in token.name, *token.agents:
            identifier("a token's name or agent", each)
        is_new = len(token.digest) == 32 and token.digest not in self._tokens
        _require(is_new and token.expires >= 0, "a token's digest or expiry is not usable")
        names = (self._tokens[digest] for digest in self._live_tokens)
        _require(token.name not in names, "two tokens in force have one name")
        self._tokens[token.digest] = token.name
        self._live_tokens.add(token.digest)

    def _succeed(self, index: int, succession: gov.Succession) -> None:
        origins = [key.name for key in self.log_keys]
        origin_fits = {
            gov.SUCCESSION_CAUSE_ROTATION: succession.origin == origins[-1],
            gov.SUCCESSION_CAUSE_KEY_LOST: succession.origin == origins[-1],
            gov.SUCCESSION_CAUSE_HISTORY_LOST: succession.origin not in origins,
        }
        _require(origin_fits.get(succession.cause), "a succession's origin does not fit its cause")
        is_earlier = 1 <= succession.checkpoint_size <= index
        _require(is_earlier, "a succession names no earlier checkpoint")
        self.keys[format1.key_id(self.log_keys[-1].public_key)].is_revoked = True
        self._add_log_key(succession.origin, succession.log_key)

    def _freeze(self, freeze: gov.Freeze) -> None:
        scope = freeze.agent, getattr(freeze, "class"), freeze.environment
        if freeze.frozen:
            self._frozen.add(scope)
        else:
            _require(scope in self._frozen, "it lifts a freeze that is not in force")
            self._frozen.remove(scope)

    def _change_level(self, index: int, signer: Enrolled, header: pb.Header) -> None:
        change = header.governance.level
        start, end = getattr(change, "from"), change.to
        are_known = all(gov.LEVEL_OBSERVE <= it <= gov.LEVEL_AUTONOMOUS for it in (start, end))
        is_change = header.agent and are_known and start != end
        _require(is_change, "a level change needs an agent and two known levels")
        remit = header.agent, getattr(header, "class"), header.environment
        since, level = self._levels.get(remit, (0, start))
        _require(since <= change.checkpoint_size <= index, "a level change's checkpoint is stale")
        _require(start <= level, "a level change starts above the last level")
        if end > start:
            _require(end == start + 1, "a promotion skips a level")
            _require(change.policy_index == self._policy, "a promotion names no policy in force")
            _require(self._is_independent(signer, header.agent), "a promotion is not independent")
        self._levels[remit] = index + 1, end

    def _is_independent(self, key: Enrolled, agent: str) -> bool:
        holders = {it.enrolment.principal for it in (key, key.issuer) if it}
        holds_agents_key = not self._agent_keys.isdisjoint(itertools.product(holders, ["", agent]))
        is_machine = key.enrolment.role == gov.ROLE_LEDGER or key.enrolment.local
        return not (is_machine or holds_agents_key or agent in holders)

    def _holds_on(self, agent: str, run: str) -> list[gov.Hold]:
        return [
            it for it in self._holds.values() if it.agent in ("", agent) and it.run in ("", run)
        ]

    def _check_erased_records(self, header: pb.Header, now: int, earlier: Sequence[Record]) -> None:
        # An erasure has content exactly if it states a reason.
        retention = 0 if header.commitments else self._minimum_days * _DAY_MICROS
        for named in header.governance.erasure.parts:
            end = named.index + named.following + 1
            _require(end <= len(earlier), "it erases a later record")
            for record in earlier[named.index : end]:
                if _is_erasable(record.header, by_part=bool(named.parts)):
                    _require(not self._holds_on(*record.ids[:2]), "it erases a record under a hold")
                    is_old = not retention or now - record.ledger_time >= retention
                    _require(is_old, "it erases a record within the retention, with no reason")

    def _erase(self, index: int, now: int, header: pb.Header) -> None:
        erasure = header.governance.erasure
        identifier("an erasure's selector", erasure.selector, required=False)
        for named in erasure.parts:
            _require(not (named.following and named.parts), "it erases a range by part")
            numbers: list[int | None] = [*named.parts] or [None]
            indexes = range(named.index, named.index + named.following + 1)
            self._erased_parts.update(itertools.product(indexes, numbers))
        by_number = {(named.index, part) for named in erasure.parts for part in named.parts}
        masked = {(mask.index, mask.part) for mask in erasure.masks}
        _require(masked <= by_number, "it masks a part that it does not name by number")
        self._masked_parts |= masked
        _require(not (erasure.torn_writes and self._holds), "it erases a torn write under a hold")
        for it in erasure.runs:
            run = identifier("an erased agent", it.agent), identifier("an erased run", it.run)
            _require(not self._holds_on(*run), "it erases a run under a hold")
            _require(header.commitments, "it erases a run with no reason")
            self._erased_runs[run] = index, it.until, now

    def _hold(self, hold: gov.Hold) -> None:
        identifier("a hold's name", hold.name)
        for each in hold.agent, hold.run:
            identifier("a hold's agent or run", each, required=False)
        _require(hold.held != (hold.name in self._holds), "a hold is placed or released twice")
        if hold.held:
            self._holds[hold.name] = hold
        else:
            del self._holds[hold.name]

    def _retain(self, days: gov.Retention) -> None:
        is_crossed = days.HasField("maximum_days") and days.maximum_days < days.minimum_days
        _require(not is_crossed, "the maximum retention is below the minimum")
        self._minimum_days = days.minimum_days


def _is_erasable(header: pb.Header, *, by_part: bool) -> bool:
    """Governance is permanent, but for an export's manifest, whose filter may name content."""
    return not is_governance(header) or (by_part and header.kind == pb.KIND_EXPORT)


def _governs_for_good(key: Enrolled) -> bool:
    return key.enrolment.role == gov.ROLE_ADMIN and not (key.is_revoked or key.enrolment.expires)


def _check_no_wider(own: gov.Enrolment, given: gov.Enrolment) -> None:
    may_issue = {*own.may_issue} - {gov.ROLE_ISSUER, gov.ROLE_ADMIN}
    _require(given.role in may_issue, "an issuer enrols a role that it was not given")
    has_agents = not own.agents or (given.agents and {*given.agents} <= {*own.agents})
    _require(has_agents and own.run in ("", given.run), "an issuer enrols a wider key")
    outlives = own.expires and (
        given.expires > own.expires or given.grace_seconds > own.grace_seconds
    )
    _require(given.expires and not outlives, "an issuer enrols a key that lasts too long")
    _require(given.local or not own.local, "a local issuer enrols a key that attests")
