"""`@recorded`, which makes each call of a function an action."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from deedbook import Effects, Invalid, NotAllowed, Recorder, recorded


@recorded(Effects(delete="path"), rationale="why")
def delete_file(path, why=""):
    os.remove(path)


@recorded(Effects(command="script", cwd="folder"))
async def run_shell(script, folder="."):
    options = {"shell": True, "cwd": folder, "capture_output": True}
    return await asyncio.to_thread(subprocess.run, script, **options)


@recorded()
def archive(source, target="old"):
    return {"moved": source, "password": "hunter22"}


@pytest.fixture
def recorder(ledger):
    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        yield recorder


def effects_on(ledger, path):
    return [(row["tool"], row["status"], row["effect"]) for row in ledger.rows(f"who {path}")]


def test_each_call_is_an_action_with_its_reason_resources_and_outcome(ledger, recorder):
    Path("data").mkdir()
    for name in ("legacy", "data/cache"):
        Path(name).touch()
    with recorder.run("a"):
        delete_file("legacy", why="nothing reads it")
        with pytest.raises(FileNotFoundError):
            delete_file("missing")
        assert asyncio.run(run_shell("rm cache", "data")).returncode == 0
        assert asyncio.run(run_shell("rm absent")).returncode == 1
    recorder.flush()

    actions = ledger.rows("actions")
    assert [row["class"] for row in actions] == ["edit", "edit", "shell", "shell"]
    assert ledger.why(actions[0]["ref"])["rationale"] == "nothing reads it"
    assert effects_on(ledger, "legacy") == [("delete_file", "succeeded", "touched")]
    assert effects_on(ledger, "data/cache") == [("run_shell", "succeeded", "touched")]
    assert effects_on(ledger, "missing")[0][1] == effects_on(ledger, "absent")[0][1] == "failed"
    assert ledger.rows("actions --opaque") == []


def test_a_tool_whose_arguments_are_not_described_is_opaque(ledger, recorder):
    with recorder.run("a") as run:
        archive("notes")
        with run.action("edit", tool="shred", arguments={"path": "notes"}):
            pass
    recorder.flush()
    assert [row["tool"] for row in ledger.rows("actions --opaque")] == ["archive", "shred"]


def test_a_plain_action_finds_its_commands_paths_from_the_working_folder(ledger, recorder):
    with recorder.run("a") as run, run.action("shell", argv=["sh", "-c", "rm data/cache"]):
        pass
    recorder.flush()
    assert [row["resource"] for row in ledger.rows("touched")] == [
        (Path.cwd() / "data/cache").as_uri()
    ]


def test_a_method_keeps_its_receiver_and_its_secrets_out_of_the_ledger(ledger, recorder):
    class Client:
        def __repr__(self):
            return "Client(opensesame)"

        @recorded()
        def fetch(self, name):
            return archive(name)

    with recorder.run("a"):
        assert Client().fetch("x")["password"] == "hunter22"
    recorder.flush()
    stories = str([ledger.why(row["ref"]) for row in ledger.rows("actions")])
    assert [row["tool"] for row in ledger.rows("actions")] == ["fetch", "archive"]
    assert "moved" in stories and "opensesame" not in stories and "hunter22" not in stories


def test_tasks_record_in_their_own_runs(ledger, recorder):
    async def work(name):
        async with recorder.arun("a", name):
            await run_shell(f"echo {name}")

    async def main():
        await asyncio.gather(work("one"), work("two"))

    asyncio.run(main())
    recorder.flush()
    for name in ("one", "two"):
        assert {row["run"] for row in ledger.rows(f"search echo --run {name}")} == {name}
        assert len(ledger.rows(f"actions --run {name}")) == 1


def test_nothing_runs_outside_a_run_or_against_the_policy(ledger, recorder):
    Path("kept").touch()
    with recorder.run("a"):
        with pytest.raises(NotAllowed):
            recorded(enforce=True)(lambda: os.remove("kept"))()
    with pytest.raises(Invalid, match="no run"):
        delete_file("kept")
    assert Path("kept").exists()
    assert [row["status"] for row in ledger.rows("actions")] == ["denied"]


def test_the_users_settings_name_a_tools_resources(ledger, monkeypatch):
    Path("tools.toml").write_text('[archive]\ndelete = "source"\ncreate = ["target"]\n')
    monkeypatch.setenv("DEEDBOOK_TOOLS", "tools.toml")
    key = ledger.key("agent")
    with Recorder(key, ledger.url) as recorder, recorder.run("a"):
        archive("notes")
    touched = {(row["verb"], Path(row["resource"]).name) for row in ledger.rows("touched")}
    assert touched == {("delete", "notes"), ("create", "old")}

    for broken in ("archive = 1", "[archive]\nremove = 'x'", "[archive]\ncwd = ['x']", "[a"):
        Path("tools.toml").write_text(broken)
        with pytest.raises(Invalid, match="tools.toml"):
            Recorder(key, ledger.url)


def test_a_mistake_is_refused_where_the_function_is_defined():
    def lines(path):
        yield path

    with pytest.raises(Invalid, match="no argument 'file'; it has: path"):
        recorded(Effects(delete="file"))(lambda path: None)
    with pytest.raises(Invalid, match="generator"):
        recorded()(lines)
    with pytest.raises(Invalid, match=r"@recorded\(\)"):
        recorded(lines)
