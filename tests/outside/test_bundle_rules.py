"""Both verifiers judge bundles of histories that no honest ledger would store.

Every signature and hash in them is right, so only the rule in question can refuse one.
"""

import base64
import hashlib
import json
import os
import struct
import subprocess

import pytest
from _deedbook_schema import governance_pb2 as gov
from _deedbook_schema import record_pb2 as pb

from deedbook import Key, format1
from deedbook.bundle import BundleError, verify

LEDGER, ORIGIN = bytes(range(32)), "deedbook/test"
NOW, DAY = 1_800_000_000_000_000, 86_400_000_000
SOON = NOW + DAY
KINDS = {"enrolment": "KEY", "revocation": "KEY", "compromise": "KEY", "token_revocation": "TOKEN"}


def key(name):
    return Key(hashlib.sha256(name.encode()).digest())


def enrolment(holder, role, **fields):
    usual = {"public_key": key(holder).public_key, "name": holder, "principal": holder}
    return gov.Enrolment(role=f"ROLE_{role.upper()}", **usual | fields)


def govern(sort, by="admin", ids=None, how=None, **fields):
    """A record is its signer, its header, and what is unusual about its batch."""
    kind = f"KIND_{KINDS.get(sort, sort.upper())}"
    header = pb.Header(kind=kind, governance={sort: fields}, **ids or {})
    getattr(header.governance, sort).SetInParent()
    return by, header, how or {}


def genesis(admin=None, **fields):
    usual = {"ledger": LEDGER, "origin": ORIGIN, "log_key": key("log").public_key}
    return govern("genesis", admin=admin or enrolment("admin", "admin"), **usual | fields)


def enrol(holder, role, by="admin", **fields):
    body = {"enrolment": enrolment(holder, role, **fields)}
    return by, pb.Header(kind=pb.KIND_KEY, governance=body), {}


def revoke(name, by="admin"):
    return govern("revocation", by, key=key(name).id)


def said(by="bot", how=None, **fields):
    return by, pb.Header(**{"kind": pb.KIND_RUN, "agent": "a", "run": "r"} | fields), how or {}


def token(name="t", digest=b"1" * 32, **fields):
    return govern("token", name=name, digest=digest, **fields)


def level(start, end, by="admin", size=1, policy=2, agent="a"):
    fields = {"from": start, "to": end, "checkpoint_size": size, "policy_index": policy}
    return govern("level", by, {"agent": agent}, **fields)


def succeed(cause="ROTATION", origin=ORIGIN, size=1, new="log2"):
    fields = {"origin": origin, "checkpoint_size": size, "log_key": key(new).public_key}
    return govern("succession", cause=f"SUCCESSION_CAUSE_{cause}", **fields)


def erase(reason=True, days=0, **fields):
    return govern("erasure", how={"part": reason, "time": NOW + days * DAY}, **fields)


def hold(held=True, **fields):
    return govern("hold", **{"name": "h", "held": held} | fields)


def issuer(**fields):
    return enrol(
        "issuer", "issuer", may_issue=["ROLE_AGENT", "ROLE_APPROVER", "ROLE_ADMIN"], **fields
    )


def issued(role="agent", **fields):
    return enrol("new", role, "issuer", **{"expires": SOON} | fields)


POLICY, RUN, FIRST = govern("policy"), [{"agent": "a", "run": "r"}], [{"index": 2}]
# Each history follows a genesis and the enrolment of `bot`, an agent key for the agent `a`.
SOUND = {
    "nothing more": [],
    "an unknown kind and field": [said(kind=40, how={"tail": b"\xa0\x38\1"})],
    "a rule that is not understood": [govern("hold", ids={"critical": [99]})],
    "an issued key": [
        issuer(agents=["a"]),
        issued(agents=["a"]),
        said("new"),
        revoke("new", "issuer"),
    ],
    "a name used again": [revoke("bot"), enrol("bot2", "agent", name="bot")],
    "a replaced admin": [enrol("admin2", "admin", name="admin", replaces=key("admin").id)],
    "a late record": [
        enrol("old", "agent", expires=NOW, grace_seconds=9),
        said("old", {"standing": 2}),
    ],
    "a token's name used again": [
        token(),
        govern("token_revocation", digest=b"1" * 32),
        token(digest=b"2" * 32),
    ],
    "a lifted freeze": [govern("freeze", frozen=True), govern("freeze")],
    "demotions": [POLICY, enrol("p", "approver"), level(4, 3, "p"), level(3, 1, "log", size=5)],
    "a rotation": [succeed()],
    "lost history": [succeed("HISTORY_LOST", "deedbook/test/2")],
    "an erasure with a reason": [said(), hold(), hold(False), erase(parts=FIRST, runs=RUN)],
    "an erasure beside a hold": [said(), hold(agent="b"), erase(parts=FIRST, runs=RUN)],
    "an erasure after the retention": [said(), erase(False, 183, parts=FIRST)],
    "a range over an export": [govern("export"), hold(), erase(parts=FIRST)],
    "a shorter retention": [said(), govern("retention"), erase(False, parts=FIRST)],
}
BROKEN = {
    "has no kind": [said(kind=0)],
    "run is empty": [said(run="")],
    "action is empty": [said(kind=pb.KIND_RESULT)],
    "control character": [said(environment="a\nb")],
    "longer than 256": [said(check="c" * 257)],
    "between the years": [said(time=-1)],
    "not 32 bytes": [said(approvals=[b"short"])],
    "does not match its kind": [said("admin", kind=pb.KIND_HOLD, governance={"retention": {}})],
    "does not match its kind; none": [said("admin", kind=pb.KIND_HOLD)],
    "wrong wire type": [said(how={"tail": b"\x48\1"})],
    "is malformed; start link": [said(how={"link": b"1" * 32})],
    "is malformed; first number": [said(how={"first": 2**63})],
    "may not write": [said(kind=pb.KIND_HEALTH)],
    "outside the scope": [said(agent="b")],
    "revoked or expired": [revoke("bot"), said()],
    "revoked or expired; by its issuer's mark": [
        issuer(),
        issued(),
        govern("compromise", key=key("issuer").id),
        said("new"),
    ],
    "expired key governs": [
        enrol("old", "admin", expires=NOW, grace_seconds=9),
        govern("policy", "old", how={"standing": 2}),
    ],
    "only record 0": [genesis()],
    "sound Ed25519 key; small order": [enrol("k", "agent", public_key=bytes([1]) + bytes(31))],
    "sound Ed25519 key; no point": [enrol("k", "agent", public_key=bytes([2]) + bytes(31))],
    "principal or agent is empty": [enrol("k", "agent", principal="")],
    "before 1970": [enrol("k", "agent", expires=-1)],
    "enrolled twice": [enrol("bot", "agent", name="other")],
    "keys in force have one name": [enrol("k", "agent", name="bot")],
    "admin key has a scope": [enrol("k", "admin", run="r")],
    "only a succession; enrolled": [enrol("k", "ledger")],
    "only a succession; revoked": [revoke("log")],
    "not enrolled": [revoke("stranger")],
    "revoked twice": [revoke("bot"), revoke("bot")],
    "starts after itself": [govern("compromise", key=key("bot").id, from_index=3)],
    "no admin key": [enrol("k", "admin", expires=SOON), revoke("admin")],
    "not given": [issuer(), issued("executor")],
    "not given; an admin": [issuer(), issued("admin")],
    "wider key; all agents": [issuer(agents=["a"]), issued()],
    "wider key; another agent": [issuer(agents=["a"]), issued(agents=["a", "b"])],
    "wider key; all runs": [issuer(run="r"), issued()],
    "lasts too long; for ever": [issuer(), issued(expires=0)],
    "lasts too long; expiry": [issuer(expires=SOON - 1), issued()],
    "lasts too long; grace": [issuer(expires=SOON), issued(grace_seconds=1)],
    "that attests": [issuer(local=True), issued()],
    "did not enrol": [issuer(), revoke("bot", "issuer")],
    "did not enrol; by replacing": [issuer(), issued(replaces=key("bot").id)],
    "name or agent is empty": [token("")],
    "not usable": [token(), token("other")],
    "not usable; expiry": [token(expires=-1)],
    "tokens in force have one name": [token(), token(digest=b"2" * 32)],
    "no token has": [govern("token_revocation", digest=b"1" * 32)],
    "not in force": [govern("freeze", agent="a", frozen=True), govern("freeze")],
    "two known levels": [level(5, 1)],
    "two known levels; no agent": [level(2, 1, agent="")],
    "is stale": [level(3, 2), level(2, 1, size=2)],
    "above the last": [level(3, 1), level(3, 2, size=3)],
    "skips a level": [POLICY, level(1, 3)],
    "no policy in force": [POLICY, POLICY, level(1, 2)],
    "not independent; the log key": [POLICY, level(1, 2, "log")],
    "not independent; the agent's holder": [
        POLICY,
        enrol("p", "approver", principal="bot"),
        level(1, 2, "p"),
    ],
    "not independent; local": [POLICY, enrol("p", "approver", local=True), level(1, 2, "p")],
    "not independent; issued by the agent": [
        POLICY,
        issuer(principal="a"),
        issued("approver"),
        level(1, 2, "new"),
    ],
    "fit its cause; new origin": [succeed(origin="other")],
    "fit its cause; old origin": [succeed("HISTORY_LOST")],
    "fit its cause; no cause": [succeed("UNSPECIFIED")],
    "no earlier checkpoint": [succeed(size=3)],
    "a later record": [erase(parts=FIRST)],
    "a range by part": [said(), erase(parts=[{"index": 1, "following": 1, "parts": [0]}])],
    "record under a hold": [said(), hold(run="r"), erase(parts=FIRST)],
    "under a hold; an export": [
        govern("export"),
        hold(),
        erase(parts=[{"index": 2, "parts": [0]}]),
    ],
    "masks a part that it does not name": [said(), erase(parts=FIRST, masks=[{"index": 1}])],
    "torn write under a hold": [hold(agent="b"), erase(torn_writes=[{"file": "f"}])],
    "run under a hold": [hold(), erase(runs=RUN)],
    "run with no reason": [erase(False, runs=RUN)],
    "within the retention": [said(), erase(False, 182, parts=FIRST)],
    "placed or released twice": [hold(), hold()],
    "placed or released twice; never placed": [hold(False)],
    "below the minimum": [govern("retention", minimum_days=2, maximum_days=0)],
}
START = [genesis(), enrol("bot", "agent", agents=["a"])]


def piece(data):
    return struct.pack(">I", len(data)) + data


def encoded(data):
    return base64.b64encode(data).decode()


class Forged:
    """One batch for each record, and an empty filter."""

    def __init__(self, history):
        self.body, self.leaves = b"deedbook bundle 1\n", []
        self.origin, self.log = ORIGIN, key("log")
        for by, header, how in history:
            self.add(key(by), pb.Header.FromString(header.SerializeToString()), **how)

    def add(
        self, by, header, time=NOW, standing=1, part=False, first=0, link=format1.ZERO, tail=b""
    ):
        parts = [bytes(16) + pb.Details(note="asked").SerializeToString()] * part
        header.commitments.extend(format1.keyed("content", it) for it in parts)
        header.version, header.key, header.stream, header.number = 1, by.id, os.urandom(16), first
        wire = header.SerializeToString() + tail
        envelope = format1.Envelope(by.id, header.stream, first, link, [wire])
        signature = by.sign(envelope.signed_message(LEDGER))
        self.body += struct.pack(">qB", time, standing) + envelope.place() + link + signature
        self.body += b"".join(map(piece, [wire, *parts]))
        previous = format1.keyed("chain", self.leaves[-1]) if self.leaves else format1.ZERO
        hashes = envelope.hash(signature), previous
        self.leaves.append(format1.leaf(len(self.leaves), time, wire, *hashes, late=standing == 2))
        if header.kind == pb.KIND_SUCCESSION:
            self.origin, self.log = header.governance.succession.origin, key("log2")

    def key_id(self):
        return hashlib.sha256(f"{self.origin}\n\1".encode() + self.log.public_key).digest()[:4]

    def trust(self):
        public = encoded(b"\1" + self.log.public_key)
        return f"log {self.origin}+{self.key_id().hex()}+{public}\nquorum none\n"

    def note(self, text, by=None):
        signature = (by or self.log).sign(text.encode())
        return f"{text}\n— {self.origin} {encoded(self.key_id() + signature)}\n"

    def checkpoint(self, by=None):
        root = encoded(format1.root(self.leaves))
        return self.note(f"{self.origin}\n{len(self.leaves)}\n{root}\n", by)

    def bundle(self, edit=str, **fields):
        manifest = {"format": "bundle", "filter": {"opaque": False}, "rows": 0, "time": NOW}
        manifest |= {"bytes": len(self.body), "sha256": hashlib.sha256(self.body).hexdigest()}
        manifest |= {"agents": [], "witnessed": [], "notes": [], "checkpoint": self.checkpoint()}
        note = self.note(f"deedbook export 1\n{edit(json.dumps(manifest | fields))}\n").encode()
        return self.body + note + struct.pack(">I", len(note))


@pytest.fixture
def judge(tmp_path):
    """Returns the Python verifier's objection, once the Rust one agrees on whether there is any."""

    def both(bundle, trust, held=None):
        command = [os.path.abspath(os.environ["DEEDBOOK"]), "verify"]
        for name, data in ("bundle", bundle), ("trust", trust), ("checkpoint", held):
            if data:
                (tmp_path / name).write_bytes(data if name == "bundle" else data.encode())
                command += [f"--{name}", tmp_path / name]
        theirs = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True)
        try:
            verify(bundle, trust, held)
        except BundleError as error:
            assert theirs.returncode in (1, 2), error
            return str(error)
        assert theirs.returncode == 0, theirs
        return ""

    return both


@pytest.mark.parametrize("name", SOUND)
def test_both_accept(judge, name):
    forged = Forged(START + SOUND[name])
    assert judge(forged.bundle(), forged.trust(), forged.checkpoint()) == ""


@pytest.mark.parametrize("name", BROKEN)
def test_both_refuse_the_last_record(judge, name):
    *before, last = START + BROKEN[name]
    sound, broken = Forged(before), Forged([*before, last])
    assert judge(sound.bundle(), sound.trust()) == ""
    assert name.partition(";")[0] in judge(broken.bundle(), broken.trust())


def test_only_the_program_refuses_a_promotion_that_was_not_earned(tmp_path):
    forged = Forged([*START, POLICY, enrol("p", "approver"), level(2, 3, "p")])
    verify(forged.bundle(), forged.trust())
    (tmp_path / "bundle").write_bytes(forged.bundle())
    (tmp_path / "trust").write_text(forged.trust())
    command = [os.path.abspath(os.environ["DEEDBOOK"]), "verify", "--json"]
    command += ["--bundle", "bundle", "--trust", "trust"]
    theirs = subprocess.run(command, cwd=tmp_path, env={"HOME": "."}, capture_output=True)
    assert theirs.returncode == 1
    assert b'"rule":"governance"' in theirs.stdout


def test_both_refuse_a_false_start(judge):
    for why, first in [
        ("not a genesis", POLICY),
        ("not a genesis", genesis(ledger=b"short")),
        ("did not sign", genesis(enrolment("admin", "importer"))),
        ("did not sign", genesis(enrolment("other", "admin"))),
        ("another log key", genesis(origin="elsewhere")),
    ]:
        forged = Forged([first])
        assert why in judge(forged.bundle(), forged.trust())


def test_both_refuse_a_bad_manifest_trust_file_or_checkpoint(judge):
    forged = Forged(START)
    bundle, trust, unsigned = forged.bundle(), forged.trust(), forged.checkpoint(by=key("other"))
    signed_wrongly_too = forged.checkpoint() + unsigned.rpartition("\n\n")[2]
    for why, *given in [
        ("`rows` is missing or malformed", forged.bundle(rows=False), trust),
        ("`notes` is missing or malformed", forged.bundle(notes=[1]), trust),
        ("`opaque` is malformed", forged.bundle(filter={"opaque": 0}), trust),
        ("`since` is malformed", forged.bundle(filter={"opaque": False, "since": 0.5}), trust),
        ("a field twice", forged.bundle(lambda text: '{"rows": 9, ' + text[1:]), trust),
        ("not signed by", forged.bundle(checkpoint=signed_wrongly_too), trust),
        ("only logs", bundle, trust + "quorum none\n"),
        ("only logs", bundle, trust + "nonsense\n"),
        ("listed twice", bundle, trust.splitlines(keepends=True)[0] + trust),
        ("did not sign the supplied", bundle, trust, unsigned),
        ("did not sign the supplied", bundle, trust, forged.checkpoint().replace(ORIGIN, "other")),
    ]:
        assert why in judge(*given)
