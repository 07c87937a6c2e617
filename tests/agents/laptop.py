"""A developer's machine in a scratch folder: a new home, a repository and nothing else."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Row = dict[str, Any]

PERSON = "ada@example.com"
REPOSITORY = "git.example.com/acme/bakery"
BRANCH = "spring-cleaning"

_COMMAND_SECONDS_MAX = 300
_FILES = {
    "docs/recipes.md": "Knead, then wait.\n",
    "oven/heat.py": "DEGREES = 2200\n",
    "old/menu.txt": "rye\n",
    "old/prices.txt": "3\n",
    "old/rota.txt": "Monday\n",
    "old/scribbles.txt": "buy flour\n",
}


class Laptop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.checkout = folder / "bakery"
        self.name = socket.gethostname()
        #: The MCP server writes the id of the ticket that it closed here.
        self.closed_ticket = folder / "closed-ticket"
        #: Words that go before each command that is run.
        self.wrapper: list[str] = []
        for each in (self.home, folder / "tmp", folder / "bin"):
            each.mkdir()
        (folder / "bin/deedbook").symlink_to(os.environ["DEEDBOOK"])
        (folder / "bin/node").symlink_to(os.environ["NODE"])
        self._environment = {
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "PATH": f"{folder}/bin:{os.environ['AGENTS']}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
        }
        self._check_out()

    def ticket_server(self) -> list[str]:
        """The command line of the MCP server."""
        program = Path(__file__).with_name("ticket_server.py")
        return [sys.executable, str(program), str(self.closed_ticket)]

    def write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(
        self, *argv: str, environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command in the checkout, whatever its exit status."""
        # Files, as a pipe would stay open for as long as any background process holds it.
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            status = subprocess.call(
                [*self.wrapper, *argv],
                cwd=self.checkout,
                env={**self._environment, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                timeout=_COMMAND_SECONDS_MAX,
            )
            output.seek(0)
            errors.seek(0)
            return subprocess.CompletedProcess(argv, status, output.read(), errors.read())

    def output(self, *argv: str) -> str:
        """Runs a command that must succeed."""
        done = self.run(*argv)
        assert done.returncode == 0, f"{' '.join(argv)} exited {done.returncode}: {done.stderr}"
        return done.stdout

    def ask(self, *question: str) -> list[Row]:
        """The rows of a `deedbook` command."""
        lines = self.output("deedbook", *question, "--json").splitlines()
        return [json.loads(line) for line in lines]

    def _check_out(self) -> None:
        self.write(self.home / ".gitconfig", f"[user]\nname = Ada\nemail = {PERSON}\n")
        for name, text in _FILES.items():
            self.write(self.checkout / name, text)
        self.output("git", "init", "--initial-branch", BRANCH)
        self.output("git", "remote", "add", "origin", f"https://{REPOSITORY}.git")
        self.output("git", "add", ".")
        self.output("git", "commit", "--message", "Open the bakery")
