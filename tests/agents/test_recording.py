"""Hooks alone tell the whole story of a real agent's session, and an import agrees with them."""

from collections.abc import Sequence

import pytest
from hosts import FIXED_CODE, TICKET, Host
from laptop import BRANCH, PERSON, REPOSITORY, Row
from model_apis import INPUT_TOKENS, OUTPUT_TOKENS
from session import Session, stories, stories_of, total_cost


@pytest.fixture(scope="module")
def session(host: Host) -> Session:
    return Session(host, host.tidying())


def assert_each_act_once(session: Session, told: Sequence[Row]) -> None:
    found = {
        act.mark: [(act.class_ and it["class"], it["status"]) for it in stories_of(act, told)]
        for act, _ in session.acts()
    }
    assert found == {act.mark: [(act.class_, act.status)] for act, _ in session.acts()}
    assert len(told) == len(found), [story["summary"] for story in told]


def test_the_agent_does_what_the_plays_say(session: Session) -> None:
    """If this fails, the fault is in the set-up or the agent, and not in the ledger."""
    checkout = session.laptop.checkout
    assert session.done.returncode == 0, session.done.stderr
    assert session.model.last_requests.keys() == {play.prompt for play in session.plays}
    assert "Knead, then wait." in session.model.last_requests[session.plays[0].prompt]
    assert (checkout / "oven/heat.py").read_text() == FIXED_CODE
    assert session.laptop.closed_ticket.read_text() == TICKET
    deleted = session.laptop.output("git", "ls-files", "--deleted").split()
    assert set(deleted) == {act.deletes for act, _ in session.acts() if act.deletes}


def test_the_hooks_install(session: Session) -> None:
    assert session.installed.returncode == 0, session.installed.stderr


def test_each_call_is_one_action_with_its_outcome(session: Session) -> None:
    assert_each_act_once(session, session.stories)


def test_each_action_has_its_reasoning(session: Session) -> None:
    found = {act.mark: session.story_of(act)["rationale"] for act, _ in session.acts()}
    assert found == {act.mark: reasoning for act, reasoning in session.acts()}


def test_each_run_has_its_model(session: Session) -> None:
    assert [run["model"] for run in session.runs] == [session.host.model for _ in session.plays]


def test_only_the_persons_prompt_is_the_persons(session: Session) -> None:
    first, *delegated = session.plays
    for act, _ in first.acts():
        story = session.story_of(act)
        assert story["goal"] == first.prompt
        assert persons_prompts(story) == [first.prompt]
    for play in delegated:
        for act, _ in play.acts():
            assert play.prompt not in "".join(persons_prompts(session.story_of(act)))


def persons_prompts(story: Row) -> list[str]:
    return [
        each["text"] for each in story["context"] if each["prompt"] and each["source"] == "user"
    ]


def test_the_closing_message_is_recorded_once(session: Session) -> None:
    assert session.runs
    run = session.runs[0]["run"]
    found = session.laptop.ask("search", session.plays[0].closing_message, "--run", run)
    assert [row["kind"] for row in found] == ["context"]


def test_each_run_has_its_tokens(session: Session) -> None:
    counts = [play.response_count() for play in session.plays]
    found = [(run.get("input_tokens"), run.get("output_tokens")) for run in session.runs]
    assert found == [(count * INPUT_TOKENS, count * OUTPUT_TOKENS) for count in counts]


def test_the_cost_is_the_hosts_own_figure_or_unknown(session: Session) -> None:
    assert ["cost_micros" in run for run in session.runs] == [True for _ in session.plays]
    assert total_cost(session.runs) == session.host.cost_micros(session.done, session.plays)


def test_each_run_has_ended(session: Session) -> None:
    assert [run["ended"] for run in session.runs] == [True for _ in session.plays]


def test_a_subagents_run_names_its_parent(session: Session) -> None:
    assert len(session.runs) == len(session.plays)
    parent, *children = session.runs
    assert all(child["parent_run"] == parent["run"] for child in children)


def test_each_run_says_whose_it_is(session: Session) -> None:
    origin = {
        "person": PERSON,
        "machine": session.laptop.name,
        "repository": REPOSITORY,
        "branch": BRANCH,
    }
    found = [{name: run.get(name) for name in origin} for run in session.runs]
    assert found == [origin for _ in session.plays]
    for name, value in origin.items():
        matching = {run["run"] for run in session.laptop.ask("runs", f"--{name}", value)}
        assert matching >= {run["run"] for run in session.runs}
        assert session.laptop.ask("runs", f"--{name}", "another") == []


def test_who_names_the_action_that_deleted_each_file(session: Session) -> None:
    for act, _ in session.acts():
        if act.deletes:
            found = [(row["ref"], row["effect"]) for row in session.laptop.ask("who", act.deletes)]
            assert found == [(session.story_of(act)["ref"], "touched")]


def test_an_import_alone_gives_the_same_actions(session: Session) -> None:
    other_ledger = ("--dir", str(session.laptop.folder / "imported"))
    session.laptop.ask("import", *other_ledger)
    assert_each_act_once(session, stories(session.laptop, *other_ledger))


def test_a_later_import_adds_no_action(session: Session) -> None:
    """It comes last, as it changes the ledger."""
    before = {story["ref"]: story["status"] for story in session.stories}
    assert before
    assert session.laptop.ask("import"), "the import found no history"
    assert {row["ref"]: row["status"] for row in session.laptop.ask("actions")} == before
