"""The adapter for the OpenAI Agents SDK, in real runs with a scripted model."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import agents
import pytest
from agents import Agent, RunConfig, Runner, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

from deedbook import Effects, NotAllowed, Recorder, recorded
from deedbook.openai_agents import RecordingHooks

# The SDK would otherwise send traces to its maker.
agents.set_trace_processors([])

EFFECTS = {"delete_file": Effects(delete="path")}
POLICY = '[[rule]]\nclass = "edit"\nstart_level = "autonomous"\n'
DONE = [assistant_message("Done.")]


@function_tool
def delete_file(path: str) -> str:
    """Deletes a file."""
    os.remove(path)
    return "deleted"


@function_tool
@recorded(Effects(command="command"))
def run_shell(command: str) -> str:
    """Runs a shell command."""
    return subprocess.check_output(["sh", "-c", command], text=True)


def item(type, id, **fields):
    written = {"type": type, "id": id, "status": "completed", **fields}
    return TypeAdapter(ResponseOutputItem).validate_python(written)


def turn(reason, *calls):
    return [item("reasoning", "r", summary=[{"type": "summary_text", "text": reason}]), *calls]


def call(id, tool, **arguments):
    return function_call(tool, arguments, call_id=id)


def shell_call(id, *commands):
    return item("shell_call", id, call_id=id, action={"commands": commands})


def scripted(*turns, name="m-1"):
    model = ScriptedModel([*turns, DONE])
    model.model = name
    return model


def execute(request):
    outputs = []
    for command in request.data.action.commands:
        outcome = agents.ShellCallOutcome("exit", subprocess.call(command, shell=True))
        outputs.append(agents.ShellCommandOutput(outcome=outcome))
    return agents.ShellResult(outputs)


@pytest.fixture
def run(ledger):
    with Recorder(ledger.key("agent"), ledger.url) as recorder, recorder.run("janitor") as run:
        run.flush = recorder.flush
        yield run


@pytest.fixture
def stories(ledger, run):
    """Gives each action's story by its id."""

    def stories():
        run.flush()
        return {row["action"]: ledger.why(row["ref"]) for row in ledger.rows("actions")}

    return stories


def statuses(stories):
    return {id: story["status"] for id, story in stories().items()}


def play(agent, hooks, given="tidy the shop", **options):
    return asyncio.run(Runner.run(agent, given, hooks=hooks, **options))


def told(model):
    """What the model last heard from its tools."""
    return str([each for each in model.last_call.input if "output" in each])


@pytest.mark.parametrize("is_streamed", [False, True])
def test_each_call_is_one_action_with_its_reason_outcome_and_model(
    ledger, run, stories, is_streamed
):
    Path("legacy").touch()
    Path("cache").touch()
    both = [call("b", "run_shell", command="rm cache"), call("c", "run_shell", command="rm x")]
    model = scripted(
        turn("It is unused.", call("a", "delete_file", path="legacy")),
        turn("Both.", *both),
        turn("And this.", call("d", "delete_file", path="missing")),
    )
    agent = Agent("janitor", model=model, tools=[delete_file, run_shell])

    async def stream():
        result = Runner.run_streamed(agent, "tidy the shop", hooks=RecordingHooks(run, EFFECTS))
        async for _ in result.stream_events():
            pass

    if is_streamed:
        asyncio.run(stream())
    else:
        play(agent, RecordingHooks(run, EFFECTS))

    found = stories()
    assert {id: (it["rationale"], it["status"]) for id, it in found.items()} == {
        "a": ("It is unused.", "succeeded"),
        "b": ("Both.", "succeeded"),
        "c": ("Both.", "failed"),
        "d": ("And this.", "failed"),
    }
    assert {it["commands"][0]["model"] for it in found.values()} == {"m-1"}
    assert all(str(it["context"]).count("tidy the shop") == 1 for it in found.values())
    # The ledger has the cause, and the model only what the SDK tells it.
    assert "FileNotFoundError" in str(found["d"]) and "FileNotFoundError" not in told(model)
    for path in ("legacy", "cache"):
        assert [row["effect"] for row in ledger.rows(f"who {path}")] == ["touched"]


def test_a_tool_that_was_once_recorded_is_not_in_a_run_without_hooks(run, stories):
    for hooks in (RecordingHooks(run), None):
        Path("legacy").touch()
        model = scripted(turn("Go.", call("a", "delete_file", path="legacy")))
        play(Agent("janitor", model=model, tools=[delete_file]), hooks)
        assert not Path("legacy").exists()
    assert statuses(stories) == {"a": "succeeded"}


def test_a_refused_call_does_not_run_and_the_model_is_told_why(ledger, run, stories):
    Path("policy.toml").write_text(POLICY)
    ledger("policy set policy.toml")
    Path("legacy").touch()
    Path("kept").touch()
    model = scripted(
        turn("One.", call("a", "run_shell", command="rm kept")),
        turn("Two.", shell_call("b", "rm kept")),
        turn("Three.", call("c", "delete_file", path="legacy")),
    )
    tools = [delete_file, run_shell, agents.ShellTool(execute)]
    play(Agent("janitor", model=model, tools=tools), RecordingHooks(run, EFFECTS, enforce=True))

    assert statuses(stories) == {"a": "denied", "b": "denied", "c": "succeeded"}
    assert all(f"{run.id}/{id} may not run" in told(model) for id in "ab")
    assert Path("kept").exists() and not Path("legacy").exists()


def test_no_enforced_call_runs_in_an_outage(ledger, run):
    Path("kept").touch()
    model = scripted(turn("Go.", call("a", "delete_file", path="kept")))
    ledger.stop()
    play(Agent("janitor", model=model, tools=[delete_file]), RecordingHooks(run, enforce=True))
    ledger.start()
    assert Path("kept").exists() and "could not record or check it" in told(model)


def test_a_call_that_a_person_rejects_is_denied(run, stories):
    @function_tool(needs_approval=True)
    def wipe(table: str) -> str:
        return "wiped"

    both = [call("no", "wipe", table="users"), call("yes", "wipe", table="tmp")]
    agent = Agent("janitor", model=scripted(turn("Both.", *both)), tools=[wipe])
    hooks = RecordingHooks(run)
    paused = play(agent, hooks)
    state = paused.to_state()
    state.reject(paused.interruptions[0])
    state.approve(paused.interruptions[1])
    play(agent, hooks, state)

    found = {id: (it["rationale"], it["status"]) for id, it in stories().items()}
    assert found == {"no": ("Both.", "denied"), "yes": ("Both.", "succeeded")}


def test_the_agent_after_a_handoff_is_recorded_under_the_model_that_ran(run, stories):
    Path("legacy").touch()
    helper = Agent("helper", model="unused", tools=[delete_file])
    model = scripted(
        turn("Pass it on.", call("h", "transfer_to_helper")),
        turn("Mine.", call("a", "delete_file", path="legacy")),
        name="m-2",
    )
    lead = Agent("lead", model="unused", handoffs=[helper])
    play(lead, RecordingHooks(run), run_config=RunConfig(model=model))
    assert {id: it["commands"][0]["model"] for id, it in stories().items()} == {"a": "m-2"}


def test_an_mcp_error_is_a_failure_and_a_result_is_untrusted(ledger, run, stories):
    model = scripted(turn("One.", call("a", "echo", text="hello")), turn("Two.", call("b", "fail")))
    program = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}

    async def main():
        async with MCPServerStdio(program, client_session_timeout_seconds=60) as server:
            agent = Agent("janitor", model=model, mcp_servers=[server])
            await Runner.run(agent, "go", hooks=RecordingHooks(run))

    asyncio.run(main())
    assert statuses(stories) == {"a": "succeeded", "b": "failed"}
    assert len(ledger.rows("actions --class mcp")) == 2
    (result,) = [each for each in stories()["b"]["context"] if each["source"] == "echo"]
    assert result["trusted"] is False and "hello" in result["text"]


def test_the_sdks_own_kinds_of_tool_are_recorded(ledger, run, stories):
    class Editor:
        def delete_file(self, operation):
            os.remove(operation.path)

    Path("legacy").touch()
    Path("cache").touch()
    deletion = {"type": "delete_file", "path": "legacy"}
    local = {"type": "exec", "command": ["rm", "old"], "env": {}}
    model = scripted(
        turn("Look.", item("web_search_call", "web", action={"type": "search", "query": "tidy"})),
    )
    play(Agent("janitor", model=model), RecordingHooks(run))
    model = scripted(
        turn("Shell.", shell_call("good", "rm cache"), shell_call("bad", "true", "false")),
        turn("Patch.", item("apply_patch_call", "patch", call_id="patch", operation=deletion)),
        turn("Local.", item("local_shell_call", "local", call_id="local", action=local)),
        turn("Own.", item("custom_tool_call", "own", call_id="own", name="sql", input="SELECT 1")),
    )
    tools = [
        agents.ShellTool(execute),
        agents.ApplyPatchTool(Editor()),
        agents.LocalShellTool(lambda request: "text and no exit code"),
        agents.CustomTool("sql", "Runs SQL.", lambda context, text: "1"),
    ]
    play(Agent("janitor", model=model, tools=tools), RecordingHooks(run))

    assert {id: (it["rationale"], it["status"]) for id, it in stories().items()} == {
        "web": ("Look.", "succeeded"),
        "good": ("Shell.", "succeeded"),
        "bad": ("Shell.", "failed"),
        "patch": ("Patch.", "succeeded"),
        "local": ("Local.", "unknown"),
        "own": ("Own.", "succeeded"),
    }
    for path, action in {"legacy": "patch", "cache": "good", "old": "local"}.items():
        assert [row["action"] for row in ledger.rows(f"who {path}")] == [action]


def test_a_computers_call_is_recorded_and_a_refusal_ends_the_run(run, stories):
    typed = []
    methods = dict.fromkeys(agents.Computer.__abstractmethods__, lambda self, *_: "")
    computer = type(
        "Screen", (agents.Computer,), methods | {"type": lambda _, it: typed.append(it)}
    )

    def agent(id):
        action = {"type": "type", "text": id}
        asked = item("computer_call", id, call_id=id, action=action, pending_safety_checks=[])
        tools = [agents.ComputerTool(computer())]
        return Agent("janitor", model=scripted(turn("Type.", asked)), tools=tools)

    play(agent("a"), RecordingHooks(run))
    with pytest.raises(NotAllowed):
        play(agent("b"), RecordingHooks(run, enforce=True))
    assert typed == ["a"] and statuses(stories) == {"a": "succeeded", "b": "denied"}
