"""The SDK removes the same secrets as the command does."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest
import tomllib

from deedbook import Attachment, Invalid, Recorder, Resource
from deedbook._redact import Redactor, rules

GOLDEN = json.loads((Path(__file__).parent.parent / "golden/redaction.json").read_text())
CASES = [(way, case) for way in ("text", "argv", "json", "id") for case in GOLDEN[way]]


@pytest.mark.parametrize(("way", "case"), CASES, ids=[f"{w}: {c['name']}" for w, c in CASES])
def test_the_shared_cases(way, case):
    def joined(pieces):
        return ["".join(word) for word in pieces] if way == "argv" else "".join(pieces)

    redactor = Redactor(tomllib.loads(GOLDEN["patterns"]).items(), GOLDEN["environment"])
    redact, wanted = getattr(redactor, way), joined(case.get("output", case["input"]))
    assert redact(joined(case["input"])) == wanted
    assert redact(wanted) == wanted


@pytest.mark.parametrize("rule", rules.FILE["rule"], ids=lambda rule: rule["kind"])
def test_each_rule_takes_and_leaves_its_examples(rule):
    redactor = Redactor([], {})
    for example in rule["takes"] + rule.get("leaves", []):
        marked = example.replace("·", "")
        wanted = re.sub("(?s)«.*?»", f"[REDACTED:{rule['kind']}]", marked)
        assert redactor.text(re.sub("[«»]", "", marked)) == wanted
        assert redactor.text(wanted) == wanted


def test_the_command_and_the_sdk_give_an_id_the_same_tag(ledger):
    run = "run-password=winter26"
    tagged = Redactor([], {}).id(run)
    line = {"kind": "run", "agent": "a", "run": run}
    ledger(f"record --key {ledger.key('executor')} -", json.dumps(line))
    assert [row["run"] for row in ledger.rows("runs")] == [tagged]
    Path(".config/deedbook/redact.salt").unlink()
    assert Redactor([], {}).id(run) != tagged


def test_the_command_and_the_sdk_agree_on_jumbles_of_the_examples(ledger):
    examples = [each for rule in rules.FILE["rule"] for each in rule["takes"]]
    pieces = [re.split(r"(\W)", re.sub("[«»·]", "", example)) for example in examples]
    choose = random.Random(18)
    texts = [
        "".join(
            piece for each in choose.sample(pieces, 3) for piece in each if choose.random() > 0.05
        )
        for _ in range(300)
    ]
    redactor = Redactor([], {})
    # A row shortens a longer goal.
    texts = [text for text in texts if len(redactor.text(text).encode()) < 280]
    assert len(texts) > 250
    lines = [
        {"kind": "run", "agent": "a", "run": f"r{n}", "goal": it} for n, it in enumerate(texts)
    ]
    ledger(f"record --key {ledger.key('executor')} -", "\n".join(map(json.dumps, lines)))
    stored = {row["run"]: row["goal"] for row in ledger.rows("runs")}
    assert stored == {f"r{number}": redactor.text(text) for number, text in enumerate(texts)}


def test_no_canary_reaches_the_spool_the_log_or_the_store(ledger, monkeypatch, caplog):
    token = "gh" + "p_" + "CANARY1" * 5
    monkeypatch.setenv("DEPLOY_TOKEN", "CANARY-environment")
    Path(".config/deedbook").mkdir(parents=True)
    Path(".config/deedbook/redact.toml").write_text("ticket = 'CANARY-[0-9]+'\r\n", "utf-16")
    key = ledger.key("importer")
    ledger.stop()
    extras = {
        "note": "CANARY-environment CANARY-77 CANARY-own",
        "labels": {"db_password": "CANARY2", token: "x"},
        "attachments": [Attachment(token, b"\xff API_KEY=CANARY3 \xfe", token)],
    }
    with Recorder(key, ledger.url, redact={"own": "CANARY-own"}) as recorder:
        with (
            pytest.raises(subprocess.CalledProcessError),
            recorder.run("a", f"r-{token}", goal=token, owner=token, **extras) as run,
        ):
            run.context("https://me:CANARY4@example.com/", "." * (2**18 - 20) + token, **extras)
            run.egress("allowed", url="https://example.com/?access_token=CANARY5", secret=token)
            with pytest.raises(OSError), run.action("t", tool="t", arguments={"apiKey": "CANARY6"}):
                raise OSError("Authorization: Bearer CANARY7")
            argv = ["sh", "-c", "echo $0 >&2; exit 3", token, "--password", "CANARY8"]
            touched = [Resource(f"https://example.com/{token}", "read")]
            with run.action("c", "x", argv=argv, rationale=token, resources=touched, **extras):
                subprocess.run(argv, check=True, capture_output=True)
        spooled = b"".join(path.read_bytes() for path in recorder.spool.glob("*.batch"))
        ledger.start()
        recorder.flush()
    ledger.stop()
    stored = b"".join(path.read_bytes() for path in Path("ledger").rglob("*") if path.is_file())
    for place in spooled, stored:
        assert b"CANARY" not in place
        assert b"\xff API_KEY=[REDACTED:secret] \xfe" in place
        assert b"[REDACTED:environment] [REDACTED:ticket] [REDACTED:own]" in place
    assert "CANARY" not in caplog.text
    assert ledger.why("x")["results"][0]["output"] == "[REDACTED:github-token]\n"


@pytest.mark.parametrize(
    ("patterns", "said"),
    [
        ("\n\nCANARY", "line 3"),
        ("a = 'CANARY('", "`a` is not a regular"),
        ("a = 1", "not a string"),
    ],
)
def test_bad_patterns_stop_recording_and_are_not_quoted(ledger, monkeypatch, patterns, said, capfd):
    Path("patterns").write_text(patterns)
    monkeypatch.setenv("DEEDBOOK_REDACT", "patterns")
    with pytest.raises(Invalid, match=said) as raised:
        Recorder(ledger.key("agent"), ledger.url)
    assert "CANARY" not in f"{raised.value}{capfd.readouterr()}"
