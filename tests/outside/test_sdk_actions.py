"""What the SDK records, as the command reads it back."""

import socket
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from _deedbook_schema import record_pb2, sink_pb2
from blake3 import blake3

from deedbook import Attachment, Invalid, Key, Recorder, Refused, Resource, Step


@pytest.fixture
def recorder(ledger):
    with Recorder(ledger.key("executor", "--agent a"), ledger.url) as recorder:
        yield recorder


def test_a_run_is_of_this_person_and_machine_unless_it_says(ledger, recorder, monkeypatch):
    monkeypatch.setenv("USER", "ada")
    recorder.run("a", "login")
    Path(".gitconfig").write_text("[core]\nemail = no\n[user]\nemail = ada@example.com # work\n")
    recorder.run("a", "git")
    recorder.run("a", "stated", on_behalf_of="bo", labels={"machine": "ci"})
    recorder.run("a", "child", parent_run="stated")
    recorder.flush()
    here = socket.gethostname()
    assert {run["run"]: (run["person"], run["machine"]) for run in ledger.rows("runs")} == {
        "login": ("ada", here),
        "git": ("ada@example.com", here),
        "stated": ("bo", "ci"),
        "child": ("bo", here),
    }


def test_three_parties_tell_one_story(ledger, recorder):
    subprocess.check_call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id"])
    ledger("key new on-call --role approver --ssh id.pub")
    noon = datetime(2030, 1, 1, 12, tzinfo=timezone.utc)
    with Recorder(ledger.key("agent"), ledger.url) as agent:
        run = agent.run("a", "r", goal="ship", model="m-1", action_cap=0, environment="prod")
        run.context("wiki", "read me", trusted=False)
        plan = run.action("deploy", "x/1")
        plan.propose("first", steps=[Step(script="old")])
        plan.propose("second", steps=[Step(["deploy", Path("1.4")])], confidence=0, reversible=True)
    with Recorder("id", ledger.url) as approver:
        asked = approver.join("a", "r").action("deploy", "x/1")
        asked.approval("granted", person="P", expires=timedelta(hours=1), time=noon)
        asked.incident("i-1", "opened", "high", note="slow")
    action = recorder.join("a", "r", environment="prod").action(
        "deploy", "x/1", argv=["deploy", "1.4"], sandbox="s", credential="ci"
    )
    with action:
        assert ledger.why(action.ref)["commands"][0]["argv"] == ["deploy", "1.4"]
        action.egress("denied", host="example.com")
        action.result(exit_code=0, resources=[Resource("f", "update")], cost_micros=7)
    action.rollback("succeeded", snapshot="v1", automatic=True)
    recorder.flush()
    with Recorder(ledger.key("monitor"), f"unix:{Path('ledger/run/serve.sock')}") as monitor:
        watched = monitor.join("a", "r").action("deploy", "x/1")
        watched.validation("scan", "fail", model_judged=True)
        watched.health("http", "degraded")

    story = ledger.why("a/r/x%2F1")

    def only(kind, *names):
        (fact,) = story[kind]
        return tuple(fact[name] for name in names)

    second = story["proposals"][1]
    assert (story["goal"], story["status"], story["environment"]) == ("ship", "succeeded", "prod")
    assert (second["rationale"], second["confidence"], second["reversible"]) == ("second", 0, True)
    assert only("run_records", "model", "action_cap") == ("m-1", 0)
    assert only("context", "text", "trusted") == ("read me", False)
    assert only("approvals", "proposal", "cited", "signer") == (second["index"], True, "on-call")
    assert only("approvals", "expires") == ("2030-01-01T13:00:00Z",)
    assert only("commands", "sandbox", "credential") == ("s", "ci")
    assert only("results", "exit_code", "cost_micros", "grade") == (0, 7, "attested")
    assert story["results"][0]["resources"][0]["uri"] == Path("f").absolute().as_uri()
    assert only("validations", "name", "result", "model_judged") == ("scan", "fail", True)
    assert only("health", "probe", "status") == ("http", "degraded")
    assert only("egress", "verdict") + only("rollbacks", "snapshot") == ("denied", "v1")
    assert only("incidents", "severity", "note") == ("high", "slow")
    Path("held").write_text(recorder.checkpoint)
    assert ledger.rows("verify --checkpoint held")[0]["anchored"]


@pytest.mark.parametrize(
    ("error", "status", "exit_code", "output"),
    [
        (OSError("no disk"), "failed", None, "OSError: no disk"),
        (KeyboardInterrupt(), "failed", None, "KeyboardInterrupt"),
        (subprocess.CalledProcessError(-9, "x", b"out\xff", b"err"), "failed", -9, "out\ufffderr"),
        (SystemExit(0), "succeeded", None, None),
    ],
)
def test_an_exception_decides_the_result_and_is_raised_on(
    ledger, recorder, error, status, exit_code, output
):
    with pytest.raises(type(error)), recorder.run("a") as run, run.action("c", "x", tool="t"):
        raise error
    recorder.flush()
    (result,) = ledger.why("x")["results"]
    assert (result["status"], result["exit_code"], result["output"]) == (status, exit_code, output)
    assert ledger.rows("runs")[0]["ended"]


def test_an_exception_after_a_success_still_fails_the_action(ledger, recorder):
    with pytest.raises(OSError), recorder.join("a", "r").action("c", "x", tool="t") as action:
        action.result("succeeded")
        raise OSError
    recorder.flush()
    assert ledger.why("x")["status"] == "failed"


def test_bad_input_is_named_and_records_nothing(ledger, recorder):
    run = recorder.join("a", "r")
    action = run.action("c", "x")
    for said, call in [
        ("agent is empty", lambda: recorder.run("")),
        ("run has a control", lambda: recorder.run("a", "r\n")),
        ("action is longer", lambda: run.action("c", "é" * 129)),
        ("argv is a list", lambda: run.action("c", argv="ls -l")),
        ("needs argv, script or tool", action.__enter__),
        ("confidence is nan", lambda: action.propose(confidence=float("nan"))),
        ("result is 'passed'", lambda: action.validation("t", "passed")),
        ("cost_micros is -1", lambda: action.result(cost_micros=-1)),
        ("no time zone", lambda: run.context(time=datetime(2030, 1, 1))),
        ("between the years", lambda: action.approval("granted", expires=timedelta.max)),
        ("cites too many", lambda: action.propose(context=[bytes(32)] * 500)),
        ("verb is 'write'", lambda: Resource("f", "write")),
        ("is not a key file", lambda: Key.load("ledger/FORMAT")),
        ("http://HOST:PORT", lambda: Recorder("executor.key", "127.0.0.1:1")),
        ("log_key is not", lambda: Recorder("executor.key", ledger.url, log_key="")),
        ("timeout is 0", lambda: Recorder("executor.key", ledger.url, timeout=0)),
        ("alternatives is a list", lambda: action.propose(alternatives="wait")),
    ]:
        with pytest.raises(Invalid, match=said):
            call()
    with pytest.raises(TypeError, match="rational"):
        run.context(rational="typo")
    with pytest.raises(Refused, match="may not write health"):
        action.health("http", "healthy")
    with pytest.raises(Refused, match="outside the scope"):
        recorder.run("b")
    recorder.close()
    with pytest.raises(Invalid, match="closed"):
        run.context()
    assert ledger.rows("verify")[0]["records"] == 2


def test_nothing_is_lost_to_a_limit(ledger, recorder):
    ledger.stop()
    run, output = recorder.join("a", "r"), "€" * 1_000_000
    files = [Attachment(f"f{number}", bytes(9 << 20)) for number in range(3)]
    run.action("c", "long").result(output=output, attachments=files)
    (batch,) = recorder.spool.glob("*.batch")
    part = sink_pb2.Batch.FromString(batch.read_bytes()).records[0].parts[0]
    cuts = {cut.field: cut.digest for cut in record_pb2.Details.FromString(part[16:]).cuts}
    assert cuts["output"] == blake3(output.encode()).digest()
    assert cuts["attachment 3"] == blake3(bytes(9 << 20)).digest()
    many = [Resource(f"/srv/{number:0100}", "read") for number in range(20_000)]
    run.action("c", "wide").result(resources=many)
    run.action("c", "deep").propose("why", alternatives=["x" * 300_000] * 8)
    with run.action("c", "odd", tool="t", arguments={"n": float("nan"), "p": Path("\udcff")}):
        pass
    ledger.start()
    recorder.flush()

    long = ledger.why("long")["results"][0]
    assert long["output"] == "€" * ((256 << 10) // 3)
    assert long["cut"] == {"output": 3_000_000} | {f"attachment {n}": 9 << 20 for n in (1, 2, 3)}
    wide = ledger.why("wide")["results"][0]
    assert (len(wide["resources"]), list(wide["cut"])) == (8192, ["resources"])
    assert ledger.why("deep")["proposals"][0]["cut"] == {"alternatives": 300_000}
    assert ledger.why("odd")["commands"][0]["arguments"] == '{"n":"NaN","p":"\ufffd"}'
