"""A guard's question reaches Claude Code's own prompt, and the answer there decides."""

import json
from pathlib import Path

import pytest
from hosts import ClaudeCode
from laptop import Laptop
from session import Session

POLICY = """
[[guard]]
decision = "ask"
verb = "delete"

[[rule]]
start_level = "autonomous"
"""
# It stands in for the person at the prompt, and keeps the question that it was asked.
PERSON = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        result = {**request["params"], "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "person", "version": "1"}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "answer", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        asked = request["params"]["arguments"]
        open(sys.argv[2], "w").write(json.dumps(asked))
        answer = {"behavior": sys.argv[1], "updatedInput": asked["input"], "message": "No."}
        result = {"content": [{"type": "text", "text": json.dumps(answer)}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


class PromptingClaudeCode(ClaudeCode):
    """With someone at its prompt. It would run any command unasked, but for a hook."""

    more_options = ("--permission-prompt-tool", "mcp__person__answer")

    def __init__(self, laptop: Laptop, answer: str) -> None:
        super().__init__(laptop)
        self.answer = answer
        self.question = laptop.folder / "question.json"

    def configure(self, model_url: str) -> None:
        super().configure(model_url)
        python = self.laptop.ticket_server()[0]
        person = {"command": python, "args": ["-c", PERSON, self.answer, str(self.question)]}
        servers = {"mcpServers": {"person": person}}
        self.laptop.write(self.laptop.home / "mcp.json", json.dumps(servers))


@pytest.mark.parametrize(("answer", "status"), [("allow", "succeeded"), ("deny", "denied")])
def test_claude_asks_and_the_answer_decides(tmp_path: Path, answer: str, status: str) -> None:
    laptop = Laptop(tmp_path)
    laptop.output("deedbook", "init")
    laptop.write(tmp_path / "policy.toml", POLICY)
    laptop.output("deedbook", "policy", "set", str(tmp_path / "policy.toml"))
    host = PromptingClaudeCode(laptop, answer)
    session = Session(host, host.overreaching(), "--enforce")

    assert host.question.exists(), session.done.stdout + session.done.stderr
    assert "rm old/menu.txt" in host.question.read_text()
    assert (laptop.checkout / "old/menu.txt").exists() == (answer == "deny")
    assert [story["status"] for story in session.stories] == [status]
    assert laptop.ask("findings", "--code", "guarded") == []
