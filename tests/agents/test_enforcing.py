"""An enforcing hook stops a real agent's command, and tells its model why."""

import pytest
from hosts import Host
from session import Session

POLICY = '[[rule]]\nstart_level = "approve"\nrequire_approvals = 1\n'


@pytest.fixture(scope="module")
def session(host: Host) -> Session:
    policy = host.laptop.folder / "policy.toml"
    policy.write_text(POLICY)
    host.laptop.output("deedbook", "policy", "set", str(policy))
    return Session(host, host.overreaching(), "--enforce")


def test_the_command_does_not_run(session: Session) -> None:
    assert session.plays[0].prompt in session.model.last_requests, session.done.stderr
    assert session.laptop.output("git", "status", "--porcelain") == ""


def test_it_is_one_denied_action(session: Session) -> None:
    assert [story["status"] for story in session.stories] == ["denied"]


def test_the_model_is_told_the_reason_and_what_to_approve(session: Session) -> None:
    ((act, _),) = session.acts()
    told = session.model.last_requests[session.plays[0].prompt]
    missing = [each for each in ("unapproved", session.story_of(act)["ref"]) if each not in told]
    assert missing == []
