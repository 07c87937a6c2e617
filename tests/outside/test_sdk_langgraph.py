"""The adapter for LangGraph, in real graphs with a scripted model."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

from deedbook import Effects, Recorder, recorded
from deedbook.langgraph import ToolRecorder

PROMPT = {"messages": [("user", "tidy the shop")]}
EFFECTS = {"delete_file": Effects(delete="path")}
POLICY = """
[[rule]]
class = "edit"
start_level = "autonomous"
"""


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def delete_file(path: str) -> str:
    """Deletes a file."""
    os.remove(path)
    return "deleted"


@recorded(Effects(command="command"))
def run_shell(command: str) -> str:
    """Runs a shell command."""
    return subprocess.check_output(["sh", "-c", command], text=True)


def log_in() -> str:
    """Fails with a secret in its command."""
    raise subprocess.CalledProcessError(2, ["client", "--password", "hunter22"])


def turn(reason, *calls):
    """Each turn numbers its calls from 0, as some providers do."""
    tool_calls = [
        {"id": f"call_{number}", "name": name, "args": arguments}
        for number, (name, arguments) in enumerate(calls)
    ]
    return AIMessage(reason, tool_calls=tool_calls, response_metadata={"model_name": "m-1"})


def graph_of(recorder, tools, turns, **options):
    model = ScriptedModel(responses=[*turns, AIMessage("Done.")])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", recorder.tool_node(tools, handle_tool_errors=True))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(**options)


@pytest.fixture(params=["sync", "async"])
def invoke(request, ledger):
    """Invokes a graph in a recorded run, and returns what its tools told the model."""
    key = ledger.key("agent")

    def invoke(graph, given=PROMPT, config=None):
        if request.param == "sync":
            state = graph.invoke(given, config)
        else:
            state = asyncio.run(graph.ainvoke(given, config))
        recorder.flush()
        return [each.text for each in state["messages"] if isinstance(each, ToolMessage)]

    with Recorder(key, ledger.url) as recorder, recorder.run("janitor"):
        yield invoke


def test_each_call_is_one_action_with_its_reason_outcome_and_model(ledger, invoke):
    Path("legacy").touch()
    Path("cache").touch()
    turns = [
        turn("It is unused.", ("delete_file", {"path": "legacy"})),
        turn("Both.", ("run_shell", {"command": "rm cache"}), ("run_shell", {"command": "rm x"})),
        turn("Go on.", ("log_in", {})),
    ]
    invoke(graph_of(ToolRecorder(EFFECTS), [delete_file, run_shell, log_in], turns))

    stories = [ledger.why(row["ref"]) for row in ledger.rows("actions")]
    told = [(it["rationale"], it["status"], it["commands"][0]["model"]) for it in stories]
    assert sorted(told) == [
        ("Both.", "failed", "m-1"),
        ("Both.", "succeeded", "m-1"),
        ("Go on.", "failed", "m-1"),
        ("It is unused.", "succeeded", "m-1"),
    ]
    assert all(str(it["context"]).count("tidy the shop") == 1 for it in stories)
    assert stories[-1]["results"][0]["exit_code"] == 2
    assert "hunter22" not in str(stories)
    for path in ("legacy", "cache"):
        assert [row["effect"] for row in ledger.rows(f"who {path}")] == ["touched"]


def test_a_refused_call_does_not_run_and_the_model_is_told_why(ledger, invoke):
    Path("policy.toml").write_text(POLICY)
    ledger("policy set policy.toml")
    Path("legacy").touch()
    Path("kept").touch()
    turns = [
        turn("One.", ("run_shell", {"command": "rm kept"})),
        turn("Two.", ("delete_file", {"path": "legacy"})),
    ]
    model = ScriptedModel(responses=[*turns, AIMessage("Done.")])
    middleware = [ToolRecorder(EFFECTS, enforce=True)]
    refusal, answer = invoke(create_agent(model, [delete_file, run_shell], middleware=middleware))

    denied, allowed = ledger.rows("actions")
    assert (denied["status"], allowed["status"]) == ("denied", "succeeded")
    assert denied["ref"] in refusal and "no-rule" in refusal and answer == "deleted"
    assert Path("kept").exists() and not Path("legacy").exists()


def test_a_decorator_that_enforces_still_does_under_a_recorder_that_does_not(ledger, invoke):
    Path("kept").touch()
    tools = [recorded(enforce=True)(delete_file)]
    turns = [turn("Try.", ("delete_file", {"path": "kept"}))]
    (refusal,) = invoke(graph_of(ToolRecorder(), tools, turns))
    assert "no-rule" in refusal and Path("kept").exists()


def test_a_misspelt_argument_stops_the_call(ledger, invoke):
    Path("kept").touch()
    recorder = ToolRecorder({"delete_file": Effects(delete="file")})
    turns = [turn("Try.", ("delete_file", {"path": "kept"}))]
    (refusal,) = invoke(graph_of(recorder, [delete_file], turns))
    assert "no argument 'file'" in refusal and Path("kept").exists()


def test_an_interrupt_is_no_failure(ledger, invoke):
    def confirm() -> str:
        """Asks the person."""
        return interrupt("Sure?")

    turns = [turn("Ask.", ("confirm", {}))]
    graph = graph_of(ToolRecorder(), [confirm], turns, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "t"}}
    assert invoke(graph, PROMPT, thread) == []
    assert [row["status"] for row in ledger.rows("actions")] == ["unknown"]
    assert invoke(graph, Command(resume="yes"), thread) == ["yes"]
    assert [row["status"] for row in ledger.rows("actions")] == ["unknown", "succeeded"]
    assert ledger.rows("findings") == []
