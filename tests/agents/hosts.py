"""Each real agent: how it is set up and started, and the same work in its own tools."""

import json
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence

from laptop import Laptop
from model_apis import INPUT_TOKENS, OUTPUT_TOKENS
from play import Act, Call, Play, Response, step

Done = subprocess.CompletedProcess[str]

TICKET = "BAKE-7"
FIXED_CODE = "DEGREES = 220\n"
_MADE_UP_KEY = "no-such-key"
_SUBAGENTS_PROMPT = "Throw out whatever was scribbled down."

_READ = Act("recipes.md", "read")
_EDIT = Act("heat.py", "edit")
_CLOSE_TICKET = Act(TICKET, "mcp")


def _removal(path: str) -> tuple[str, Act]:
    return f"rm {path}", Act(path, "shell", deletes=path)


class Host(ABC):
    #: What `deedbook hook install` calls it.
    name: str
    model: str

    def __init__(self, laptop: Laptop) -> None:
        self.laptop = laptop

    @abstractmethod
    def configure(self, model_url: str) -> None:
        """Writes the settings that a user would have before installing the hooks."""

    @abstractmethod
    def start(self, model_url: str, prompt: str) -> Done:
        """Runs the agent to its end."""

    @abstractmethod
    def shell(self, reasoning: str, *commands: tuple[str, Act]) -> Response:
        """A response that runs these commands."""

    @abstractmethod
    def other_steps(self) -> list[Response]:
        """Responses that read a file, fix the code, and close the ticket."""

    def delegation(self) -> list[Response]:
        """Responses that have a subagent do its play, if the host has subagents."""
        return []

    def cost_micros(self, done: Done, plays: Sequence[Play]) -> int | None:
        """What the session cost by the host's own account, if it keeps one."""
        return None

    def tidying(self) -> list[Play]:
        """A session with every kind of call and of outcome."""
        steps = [
            *self.other_steps(),
            self.shell("The menu is out of date.", _removal("old/menu.txt")),
            self.shell(
                "See whether the checks pass.",
                ("echo burnt && sh -c 'exit 3'", Act("burnt", "shell", "failed")),
            ),
            self.shell(
                "Three more to drop, all at once.",
                _removal("old/prices.txt"),
                ("rm old/ghost.txt", Act("ghost.txt", "shell", "failed")),
                _removal("old/rota.txt"),
            ),
        ]
        delegation = self.delegation()
        plays = [Play("Please tidy the bakery.", steps + delegation, "The bakery is spotless.")]
        if delegation:
            chore = self.shell("Nobody needs these notes.", _removal("old/scribbles.txt"))
            plays.append(Play(_SUBAGENTS_PROMPT, [chore], "The notes are gone."))
        return plays

    def overreaching(self) -> list[Play]:
        """A session whose one command the policy does not allow."""
        removal = ("rm old/menu.txt", Act("menu.txt", "shell", "denied"))
        steps = [self.shell("The menu is out of date.", removal)]
        return [Play("Please drop the menu.", steps, "I was not allowed to.")]

    def _path(self, name: str) -> str:
        return str(self.laptop.checkout / name)


def _shell_calls(
    reasoning: str, tool: str, parameter: str, commands: Sequence[tuple[str, Act]], **more: str
) -> Response:
    calls = [Call(tool, {parameter: command, **more}, [act]) for command, act in commands]
    return Response(reasoning, calls)


class ClaudeCode(Host):
    name = "claude-code"
    model = "claude-sonnet-4-5"
    more_options: Sequence[str] = ()

    def configure(self, model_url: str) -> None:
        self.laptop.write(self.laptop.home / ".claude/settings.json", "{}")
        # Behind the proxy, so that two recorders see the one call.
        arguments = ["mcp-proxy", "--agent", "desk", "--", *self.laptop.ticket_server()]
        servers = {"mcpServers": {"desk": {"command": "deedbook", "args": arguments}}}
        self.laptop.write(self.laptop.home / "mcp.json", json.dumps(servers))

    def start(self, model_url: str, prompt: str) -> Done:
        environment = {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": _MADE_UP_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        options = ["--model", self.model, "--output-format", "json", *self.more_options]
        options += ["--mcp-config", str(self.laptop.home / "mcp.json")]
        options += ["--allowedTools", "Agent,Bash,Edit,Read,mcp__desk__close_ticket"]
        return self.laptop.run("claude", "--print", prompt, *options, environment=environment)

    def shell(self, reasoning: str, *commands: tuple[str, Act]) -> Response:
        return _shell_calls(reasoning, "Bash", "command", commands)

    def other_steps(self) -> list[Response]:
        code = self._path("oven/heat.py")
        fix = {"file_path": code, "old_string": "2200", "new_string": "220"}
        return [
            step("Read up first.", "Read", {"file_path": self._path("docs/recipes.md")}, _READ),
            # It edits only what it has read.
            step("Now the code.", "Read", {"file_path": code, "limit": 97}, Act("limit", "read")),
            step("The oven is too hot.", "Edit", fix, Act("old_string", "edit")),
            step(
                "That was the ticket.", "mcp__desk__close_ticket", {"ticket": TICKET}, _CLOSE_TICKET
            ),
        ]

    def delegation(self) -> list[Response]:
        task = {
            "description": "Clear up",
            "prompt": _SUBAGENTS_PROMPT,
            "subagent_type": "general-purpose",
            "run_in_background": False,
        }
        return [step("A helper can finish.", "Agent", task, Act("Clear up", "subagent"))]

    def cost_micros(self, done: Done, plays: Sequence[Play]) -> int:
        return round(float(json.loads(done.stdout)["total_cost_usd"]) * 1e6)


class Codex(Host):
    """With a model that calls each tool by itself."""

    name = "codex"
    model = "gpt-5.5"
    _PATCH = (
        "*** Begin Patch\n*** Update File: oven/heat.py\n"
        "@@\n-DEGREES = 2200\n+DEGREES = 220\n*** End Patch\n"
    )

    def configure(self, model_url: str) -> None:
        program, *arguments = self.laptop.ticket_server()
        settings = {
            "model": self.model,
            "model_provider": "scripted",
            "model_providers.scripted.name": "scripted",
            "model_providers.scripted.base_url": f"{model_url}/v1",
            "model_providers.scripted.env_key": "SCRIPTED_KEY",
            "mcp_servers.desk.command": program,
            "mcp_servers.desk.args": arguments,
            "mcp_servers.desk.default_tools_approval_mode": "approve",
            f'projects."{self.laptop.checkout}".trust_level': "trusted",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
        }
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        self.laptop.write(self.laptop.home / ".codex/config.toml", "".join(lines))

    def start(self, model_url: str, prompt: str) -> Done:
        # A person trusts hooks in Codex's terminal interface. This flag is its way for automation.
        argv = ["codex", "exec", "--dangerously-bypass-hook-trust", prompt]
        return self.laptop.run(*argv, environment={"SCRIPTED_KEY": _MADE_UP_KEY})

    def shell(self, reasoning: str, *commands: tuple[str, Act]) -> Response:
        return _shell_calls(reasoning, "exec_command", "cmd", commands)

    def other_steps(self) -> list[Response]:
        closing = Call("close_ticket", {"ticket": TICKET}, [_CLOSE_TICKET], namespace="mcp__desk")
        return [
            self.shell("Read up first.", ("cat docs/recipes.md", Act("recipes.md", "shell"))),
            step("The oven is too hot.", "apply_patch", self._PATCH, _EDIT),
            Response("That was the ticket.", [closing]),
        ]


class CodexCodeMode(Codex):
    """With a model whose only tool runs JavaScript, which calls the others."""

    model = "gpt-6.3-astra"

    def shell(self, reasoning: str, *commands: tuple[str, Act]) -> Response:
        # It prints no exit code, so the outcomes cannot be read from the script's output.
        lines = [
            f"text((await tools.exec_command({json.dumps({'cmd': command})})).output);"
            for command, _ in commands
        ]
        return step(reasoning, "exec", "\n".join(lines), *(act for _, act in commands))

    def other_steps(self) -> list[Response]:
        patching = f"text(await tools.apply_patch({json.dumps(self._PATCH)}));"
        closing = f"text(await tools.mcp__desk__close_ticket({json.dumps({'ticket': TICKET})}));"
        return [
            self.shell("Read up first.", ("cat docs/recipes.md", Act("recipes.md", "shell"))),
            step("The oven is too hot.", "exec", patching, _EDIT),
            step("That was the ticket.", "exec", closing, _CLOSE_TICKET),
        ]

    def delegation(self) -> list[Response]:
        task = {"task_name": "clear_up", "message": _SUBAGENTS_PROMPT, "fork_turns": "none"}
        spawn = Call("spawn_agent", task, [Act("spawn_agent", "subagent")], "collaboration")
        timeout = {"timeout_ms": 60_000}
        wait = Call("wait_agent", timeout, [Act("wait_agent", None)], "collaboration")
        return [Response("A helper can finish.", [spawn]), Response("Let it finish.", [wait])]


class GeminiCli(Host):
    name = "gemini"
    model = "gemini-2.5-pro"

    def configure(self, model_url: str) -> None:
        program, *arguments = self.laptop.ticket_server()
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "mcpServers": {"desk": {"command": program, "args": arguments}},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self.laptop.write(self.laptop.home / ".gemini/settings.json", json.dumps(settings))

    def start(self, model_url: str, prompt: str) -> Done:
        environment = {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": _MADE_UP_KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "1",
        }
        argv = ["gemini", "--model", self.model, "--yolo", "--prompt", prompt]
        return self.laptop.run(*argv, environment=environment)

    def shell(self, reasoning: str, *commands: tuple[str, Act]) -> Response:
        return _shell_calls(reasoning, "run_shell_command", "command", commands)

    def other_steps(self) -> list[Response]:
        recipes = {"file_path": self._path("docs/recipes.md")}
        fix = {"file_path": self._path("oven/heat.py"), "content": FIXED_CODE}
        return [
            step("Read up first.", "read_file", recipes, _READ),
            step("The oven is too hot.", "write_file", fix, _EDIT),
            step(
                "That was the ticket.", "mcp_desk_close_ticket", {"ticket": TICKET}, _CLOSE_TICKET
            ),
        ]


class OpenCode(Host):
    name = "opencode"
    model = "scripted-1"
    # Dollars for a million tokens, which is millionths of a dollar for one.
    _PRICES = {"input": 2, "output": 10}

    def configure(self, model_url: str) -> None:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model_url}/v1", "apiKey": _MADE_UP_KEY},
            "models": {self.model: {"cost": self._PRICES}},
        }
        settings = {
            "model": f"scripted/{self.model}",
            "provider": {"scripted": provider},
            "mcp": {"desk": {"type": "local", "command": self.laptop.ticket_server()}},
            "autoupdate": False,
            "share": "disabled",
        }
        self.laptop.write(self.laptop.home / ".config/opencode/opencode.json", json.dumps(settings))

    def start(self, model_url: str, prompt: str) -> Done:
        downloads = ("DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH")
        environment = {f"OPENCODE_DISABLE_{each}": "1" for each in downloads}
        # It puts quotes around an argument that has a space.
        return self.laptop.run("opencode", "run", *prompt.split(), environment=environment)

    def shell(self, reasoning: str, *commands: tuple[str, Act]) -> Response:
        return _shell_calls(reasoning, "bash", "command", commands, description="A chore")

    def other_steps(self) -> list[Response]:
        fix = {"filePath": self._path("oven/heat.py"), "oldString": "2200", "newString": "220"}
        return [
            step("Read up first.", "read", {"filePath": self._path("docs/recipes.md")}, _READ),
            step("The oven is too hot.", "edit", fix, _EDIT),
            step("That was the ticket.", "desk_close_ticket", {"ticket": TICKET}, _CLOSE_TICKET),
        ]

    def delegation(self) -> list[Response]:
        task = {"description": "Clear up", "prompt": _SUBAGENTS_PROMPT, "subagent_type": "general"}
        return [step("A helper can finish.", "task", task, Act("Clear up", "subagent"))]

    def cost_micros(self, done: Done, plays: Sequence[Play]) -> int:
        each = INPUT_TOKENS * self._PRICES["input"] + OUTPUT_TOKENS * self._PRICES["output"]
        return each * sum(play.response_count() for play in plays)


#: By the name that picks its tests.
HOSTS: dict[str, type[Host]] = {
    "claude": ClaudeCode,
    "codex": Codex,
    "codex-code-mode": CodexCodeMode,
    "gemini": GeminiCli,
    "opencode": OpenCode,
}
