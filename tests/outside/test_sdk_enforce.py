"""An action that runs only on the ledger's word."""

import threading
from datetime import timedelta
from pathlib import Path

import pytest

from deedbook import NotAllowed, Recorder, Unavailable

POLICY = '[[rule]]\nclass = "deploy"\nstart_level = "approve"\nrequire_approvals = 1\n'


def test_a_block_runs_once_for_each_approval_and_never_unasked(ledger):
    Path("policy.toml").write_text(POLICY)
    ledger("policy set policy.toml")
    approver_key = ledger.key("approver")
    ran = []
    with Recorder(ledger.key("executor"), ledger.url) as recorder:
        run = recorder.run("a", "r")

        def deploy(class_="deploy", id="d", wait=0):
            action = run.action(class_, id, argv=["deploy", "--password", "hunter22"])
            with action.enforced(timedelta(seconds=wait)):
                ran.append(id)

        def refusal(**how):
            with pytest.raises(NotAllowed) as raised:
                deploy(**how)
            return raised.value.codes, raised.value.needs_approval

        assert refusal(class_="other", id="e", wait=60) == (("no-rule",), False)
        assert refusal() == (("unapproved",), True)
        plan = ledger.why("d")["proposals"][-1]["index"]
        approve = f"approve d --yes --plan {plan} --key {approver_key}"
        approver = threading.Timer(0.2, ledger, [approve])
        approver.start()
        deploy(wait=60)
        approver.join()
        assert refusal() == (("approval-spent",), True)
        retry = ledger.rows("pending --class deploy")[0]["plan"]
        ledger(f"approve d --yes --plan {retry} --key {approver_key}")
        ledger.stop()
        with pytest.raises(Unavailable):
            deploy()
        ledger.start()

    story = ledger.why("d")
    assert ran == ["d"] and story["status"] == "succeeded" and story["approvals"][0]["cited"]
    assert ledger.rows("findings") == []


def test_a_level_that_one_model_earned_does_not_pass_to_another(ledger):
    Path("policy.toml").write_text(POLICY)
    ledger("policy set policy.toml")
    promote = "gate promote --agent a --class deploy --environment prod --to autonomous"
    with Recorder(ledger.key("executor"), ledger.url) as recorder:
        old = recorder.run("a", "r1", environment="prod", model="old")
        with old.action("deploy", argv=["ship"]) as first:
            pass
        first.latest_proposal()  # This delivers the spool.
        ledger(f"{promote} --override --reason test --yes --key {ledger.key('approver')}")
        with old.action("deploy", argv=["ship"]).enforced():
            pass
        new = recorder.run("a", "r2", environment="prod", model="new")
        with pytest.raises(NotAllowed), new.action("deploy", argv=["ship"]).enforced():
            pytest.fail("it ran")
