"""Exports, checked by OCSF's own schema and by the Python verifier of bundles."""

import base64
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from deedbook.bundle import BundleError, verify

TIME, MILLISECONDS = "2026-02-01T10:00:00.123456Z", 1_769_940_000_123
VERBS = {"create": 1, "read": 2, "update": 3, "delete": 4, "execute": 99}


@pytest.fixture
def filled(ledger):
    """An approved action for each verb, one of which strays; and two that were stopped."""
    lines = {"agent": [], "approver": [], "executor": []}

    def say(role, action, **fields):
        place = {"action": action, "class": "deploy", "environment": action}
        ids = {"agent": "bot", "run": f"run-{action}", "time": TIME}
        lines[role].append(json.dumps(ids | (place if fields["kind"] != "run" else {}) | fields))

    for verb in VERBS:
        named = [{"uri": f"k8s://prod/{verb}", "verb": verb}]
        say("agent", verb, kind="run", goal=f"goal of {verb}", model="m-1", on_behalf_of="Zoë")
        say("agent", verb, kind="proposal", steps=[{"argv": ["do", verb]}], resources=named)
        say("approver", verb, kind="approval", decision="granted")
        say("executor", verb, kind="command", argv=["do", verb.replace("delete", "more")])
        say("executor", verb, kind="result", status="succeeded", exit_code=0, resources=named)
    say("agent", "refused", kind="proposal")
    say("approver", "refused", kind="approval", decision="denied")
    say("executor", "blocked", kind="command", script="=1+1\n<script>", sandbox="box-1")
    say("executor", "blocked", kind="result", status="denied")
    for role, said in lines.items():
        ledger(f"record - --key {ledger.key(role)}", "\n".join(said))
    ledger("incident open delete --key approver.key --reason outage")
    return ledger


def bundle(ledger, flags=""):
    ledger(f"export --format bundle --out out --force {flags}")
    return Path("out").read_bytes()


def signed_again(data, edit, secret=None):
    """As whoever holds the log key could forge it. `edit` gets the body and the manifest."""
    end = len(data) - 4 - int.from_bytes(data[-4:], "big")
    title, line, _, signature, _ = data[end:-4].decode().split("\n")
    manifest = json.loads(line)
    body = edit(data[:end], manifest)
    manifest |= {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
    key_file = json.loads(next(Path("ledger/keys").glob("log-*")).read_text())
    key = Ed25519PrivateKey.from_private_bytes(secret or bytes.fromhex(key_file["seed"]))
    text, (start, _, old) = f"{title}\n{json.dumps(manifest)}\n", signature.rpartition(" ")
    new = base64.b64encode(base64.b64decode(old)[:4] + key.sign(text.encode())).decode()
    note = f"{text}\n{start} {new}\n".encode()
    return body + note + len(note).to_bytes(4, "big")


def test_events_follow_the_ocsf_schema(filled):
    filled("export --format ocsf --out events")
    events = [json.loads(line) for line in Path("events").read_text().splitlines()]
    raw = get_ocsf_schema("1.8.0")
    names, validators = {6003: "api_activity", 2004: "detection_finding"}, {}
    for event in events:
        name, profiles = names[event["class_uid"]], event["metadata"]["profiles"]
        if name not in validators:
            schema = OcsfJsonSchemaEmbedded(raw).get_class_schema(name, profiles)
            validators[name] = Draft202012Validator(schema)
        validators[name].validate(event)
        assert not validators[name].is_valid(event | {"invented": 1})
        assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
        assert {event.get(it, MILLISECONDS) for it in ("start_time", "end_time")} == {event["time"]}
        assert event["unmapped"]["proof"]["records"]
        for coded in ("status", "severity", "action", "disposition"):
            known = raw["classes"][name]["attributes"][f"{coded}_id"]["enum"]
            assert known[str(event[f"{coded}_id"])]["caption"] == event[coded]

    *actions, finding = events
    by_id = {event["unmapped"]["ref"].rpartition("/")[2]: event for event in actions}
    assert {verb: by_id[verb]["activity_id"] for verb in VERBS} == VERBS
    outcomes = [by_id[it]["disposition"] for it in ("read", "refused", "blocked")]
    assert outcomes == ["Approved", "Rejected", "Blocked"]
    assert by_id["delete"]["disposition"] == "Logged"
    assert by_id["read"]["metadata"]["profiles"] == ["ai_operation", "security_control"]
    assert by_id["read"]["ai_model"]["name"] == "m-1"
    assert finding["finding_info"]["types"] == ["plan-mismatch"]
    assert finding["finding_info"]["related_events"] == [
        {"uid": by_id["delete"]["metadata"]["uid"]}
    ]


def test_both_verifiers_agree_on_honest_bundles(filled):
    held = filled("checkpoint")
    filled("key revoke agent-key")
    filled("erase --run run-read --reason asked --yes")
    filled("erase --run run-create --reason asked --yes")
    Path("trust").write_text(filled("trust"))
    command = [sys.executable, "-m", "deedbook.bundle", "out", "trust"]
    ours = [
        os.path.abspath(os.environ["DEEDBOOK"]),
        "verify",
        "--bundle",
        "out",
        "--trust",
        "trust",
    ]
    for flags, rows, is_complete in [
        ("", 7, True),
        ("--environment delete --until 2026-03-01", 1, True),
        ("--run run-read --complete", 1, True),
        ("--run run-read", 1, False),
        ("--agent bot", 7, False),
        ("--since 1h", 7, True),
        ("--since 2026-02-02 --until 2026-03-01", 0, True),
        ("--resource k8s://prod/update --environment update", 1, False),
        ("--agent nobody", 0, False),
    ]:
        verdict = verify(bundle(filled, flags), filled("trust"), held)
        assert (verdict.rows, verdict.complete) == (rows, is_complete)
        for verifier in command, [*ours, "--json"]:
            done = subprocess.run(verifier, capture_output=True, check=False)
            assert done.returncode == (0 if is_complete else 3), flags
            assert json.loads(done.stdout)["records"] == verdict.records
    with pytest.raises(BundleError, match="supplied checkpoint"):
        verify(Path("out").read_bytes(), filled("trust"), filled("checkpoint"))


def test_both_verifiers_choose_an_action_by_labels_and_a_time_that_lie_apart(filled):
    late = {"agent": "bot", "run": "run-read", "action": "read", "time": "2026-03-05T00:00:00Z"}
    line = json.dumps(late | {"kind": "rollback", "status": "succeeded"})
    filled("record - --key executor.key", line)
    data = bundle(filled, "--environment read --since 2026-03-01 --until 2026-04-01")
    assert verify(data, filled("trust")).rows == 1


def test_an_excerpt_with_restated_records_passes_only_as_one(filled):
    filled("key new shared --role executor --agent bot --agent other --out shared.key")
    about = {"kind": "command", "run": "r", "action": "a", "argv": ["true"]}
    lines = [json.dumps(about | {"agent": agent}) for agent in ("other", "bot")]
    filled("record - --key shared.key", "\n".join(lines))
    Path("policy.toml").write_text("[[rule]]\nagent = 'other'\n[[rule]]\nclass = 'deploy'\n")
    filled("policy set policy.toml")
    filled("erase --run r --reason asked --yes")
    honest, trust = bundle(filled, "--agent bot"), filled("trust")
    assert verify(honest, trust).rows == 8

    def call_it_complete(body, manifest):
        del manifest["excerpt"]
        return body

    with pytest.raises(BundleError, match="is no excerpt"):
        verify(signed_again(honest, call_it_complete), trust)


def test_masked_copies_and_late_records_pass(filled):
    def record(action, **fields):
        about = {"kind": "command", "agent": "bot", "run": "r", "action": action}
        filled("record - --key executor.key", json.dumps(about | fields))

    record("a", script="unlock quokka-7731 wombat-2209")
    for word in "quokka-7731", "wombat-2209":
        filled(f"erase --text {word} --reason leak --yes")
    trust = filled("trust")
    for flags in "", "--run r", "--run r --complete", "--run run-read":
        data = bundle(filled, flags)
        assert (b"unlock __erased__ __erased__" in data) == ("run-read" not in flags)
        assert verify(data, trust).rows

    filled("erase --run r --reason asked --yes")
    record("b", script="echo later")
    data = bundle(filled, "--run r")
    assert b"echo later" in data and b"unlock" not in data
    assert verify(data, trust).rows == 2


def test_the_pinned_bundles_of_every_version_pass():
    golden = Path(__file__).parent.parent / "golden"
    trust = (golden / "format-1/ledger.trust").read_text()
    paths = [golden / "format-1/all.bundle", *golden.glob("bundles/*.bundle")]
    verdicts = {path.stem: verify(path.read_bytes(), trust) for path in paths}
    assert [name for name, it in verdicts.items() if not it.complete] == ["excerpt-2"]
    assert verdicts["period-1"].rows < verdicts["period-2"].rows


def test_forged_bundles_fail(filled):
    honest, trust = bundle(filled, "--environment delete"), filled("trust")
    assert verify(signed_again(honest, lambda body, _: body), trust).rows == 1
    # The incident is the last batch, and its note the last part: a salt and 8 bytes.
    incident = honest.index(b"outage") + len(b"outage")
    header = honest.rindex(b"\x08\x01\x12\x10", 0, incident)

    def widen(body, manifest):
        manifest["filter"]["environment"] = None
        return body

    for why, edit in [
        ("is left out", widen),
        ("is left out", lambda body, _: body[: incident - 28] + bytes(4)),
        ("not the checkpoint's", lambda body, _: body[: header - 4 - 147]),
        ("its commitment", lambda body, _: body.replace(b"more", b"less")),
        ("is not signed", lambda body, _: body.replace(b"run-read", b"run-reed")),
    ]:
        with pytest.raises(BundleError, match=why):
            verify(signed_again(honest, edit), trust)
    with pytest.raises(BundleError, match="no log key"):
        verify(signed_again(honest, lambda body, _: body, secret=bytes(range(32))), trust)
    for at in range(0, len(honest), 97):
        for broken in (honest[:at], honest[:at] + bytes([honest[at] ^ 1]) + honest[at + 1 :]):
            with pytest.raises(BundleError):
                verify(broken, trust)
