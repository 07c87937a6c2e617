"""With hooks alone, the work tree is compared around each opaque call."""

import json
import subprocess
import time

import pytest
from machine import Machine

SECRET = "ghp_" + "aB3dE5" * 6


class Repository(Machine):
    def shell(self, script):
        subprocess.run(["sh", "-ec", script], check=True, capture_output=True, **self.options)

    def hook(self, event, name, command):
        payload = {"hook_event_name": event, "session_id": "s", "cwd": str(self.work)}
        payload |= {"tool_name": "Bash", "tool_use_id": name, "tool_input": {"command": command}}
        hook = [self.program, "hook", "claude-code"]
        subprocess.run(hook, input=json.dumps(payload), check=True, **self.options)

    def call(self, name, script, command="python3 tidy.py"):
        """Records `command`, and does meanwhile what `script` says."""
        self.hook("PreToolUse", name, command)
        self.shell(script)
        self.hook("PostToolUse", name, command)

    def compared(self):
        rows = [row for row in self.rows("touched") if row["basis"] == "observed"]
        assert all(row["effect"] == "maybe" for row in rows)
        return {row["resource"].removeprefix(f"file://{self.work}/"): row["verb"] for row in rows}


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path)
    for name in ("kept", "edited", "removed", "dirty", "still dirty"):
        made.write(name, f"{name}\n")
    made.write(".gitignore", "*.db\ncache/\n")
    made.shell("git config --global user.name A; git config --global user.email a@example.com")
    made.shell("git init; git add .; git commit -m first")
    for name in ("dirty", "still dirty", "untracked", "customers.db", "cache/entry"):
        made.write(name, "not committed\n")
    return made


def test_what_a_script_changed_is_listed_as_maybe_and_its_diff_undoes_it(repository):
    changes = "echo 1 >> edited; echo 2 >> dirty; echo 3 > new; rm removed untracked customers.db"
    repository.call("a", f"{changes}; touch kept; echo 4 > cache/entry")
    assert repository.compared() == {
        "edited": "update",
        "dirty": "update",
        "new": "create",
        "removed": "delete",
        "untracked": "delete",
        "customers.db": "delete",
    }
    [finding] = repository.rows("findings")
    assert (finding["code"], finding["uncertain"]) == ("destructive", True)
    assert "customers.db" in finding["detail"]

    shown = repository.run("diff", "a")
    assert "another process" in shown.stderr
    subprocess.run(["git", "apply", "-R"], input=shown.stdout, check=True, **repository.options)
    texts = [(repository.work / name).read_text() for name in ("edited", "dirty", "untracked")]
    assert texts == ["edited\n", "not committed\n", "not committed\n"]
    assert (repository.work / "removed").exists() and not (repository.work / "new").exists()


def test_a_change_that_the_script_commits_is_seen_and_a_commit_alone_is_none(repository):
    repository.call("a", "echo 1 >> edited; git commit -am second")
    assert repository.compared() == {"edited": "update"}


def test_a_call_that_can_be_read_is_not_compared(repository):
    repository.call("a", "echo 1 >> edited", command="ls")
    assert repository.compared() == {}


def test_no_secret_is_kept_in_a_note_or_a_diff(repository):
    repository.write("dirty", f"token = {SECRET}\n")
    repository.hook("PreToolUse", "a", "make")
    notes = [path for path in (repository.folder / "home").rglob("memory/*") if path.is_file()]
    assert any(b"token = " in path.read_bytes() for path in notes)
    assert all(SECRET.encode() not in path.read_bytes() for path in notes)
    repository.shell(f"echo more >> dirty; echo {SECRET} > new")
    repository.hook("PostToolUse", "a", "make")
    shown = repository.run("diff", "a").stdout
    assert "+more" in shown and "REDACTED" in shown and SECRET not in shown


def test_a_change_of_the_index_or_of_what_is_ignored_is_no_change_of_a_file(repository):
    repository.write("logs/old")
    time.sleep(0.05)
    repository.call("a", "git rm --cached kept; echo logs/ >> .gitignore")
    assert repository.compared() == {".gitignore": "update"}


def test_a_file_of_secrets_gets_no_diff_and_a_committed_file_is_no_loss(repository):
    repository.write(".env.local", "SALT=pepper\n")
    repository.call("a", "echo A=1 >> .env.local; rm kept")
    assert repository.compared() == {".env.local": "update", "kept": "delete"}
    assert "pepper" not in repository.run("diff", "a").stdout
    assert repository.rows("findings") == []


def test_a_file_that_comes_after_a_quiet_call_is_seen_in_any_folder(repository):
    repository.shell("mkdir -p empty/deep")
    scripts = ["echo 1 > empty/deep/new", "rm untracked", "mkdir more; echo 1 > more/a.db"]
    for number, script in enumerate(scripts):
        # Only a search from well after the last change is relied on.
        time.sleep(0.05)
        repository.call(f"quiet{number}", "true")
        repository.call(str(number), script)
    expected = {"empty/deep/new": "create", "untracked": "delete", "more/a.db": "create"}
    assert repository.compared() == expected


def test_files_that_arrive_in_a_moved_folder_or_give_way_to_one_are_seen(repository):
    repository.shell("mkdir src; echo 1 > src/a; git add src; git commit -m more")
    time.sleep(0.05)
    repository.call("a", "git mv src lib; rm untracked; mkdir untracked; echo 1 > untracked/in")
    assert repository.compared() == {
        "src/a": "delete",
        "lib/a": "create",
        "untracked": "delete",
        "untracked/in": "create",
    }


def test_a_file_that_the_user_has_just_ignored_gets_no_diff(repository):
    time.sleep(0.05)
    repository.call("quiet", "true")
    repository.shell("mkdir -p ~/.config/git; echo untracked > ~/.config/git/ignore")
    repository.call("a", "echo private > untracked")
    assert repository.compared() == {"untracked": "update"}
    assert "private" not in repository.run("diff", "a").stdout
