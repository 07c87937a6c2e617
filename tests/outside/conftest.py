"""A real `deedbook serve` on loopback, with a home folder of its own."""

import json
import os
import subprocess

import pytest


class Ledger:
    """Calling it runs a `deedbook` command on the ledger's folder, and returns the output."""

    def __init__(self, home):
        self.program = os.environ["DEEDBOOK"]
        self.environment = {"HOME": str(home), "DEEDBOOK_DIR": "ledger"}
        self.url = "http://127.0.0.1:0"
        self._server = None

    def __call__(self, words, given=""):
        command = [self.program, *words.split()]
        return subprocess.check_output(command, env=self.environment, input=given, text=True)

    def rows(self, words):
        return [json.loads(line) for line in self(f"{words} --json").splitlines()]

    def why(self, ref):
        return self.rows(f"why {ref}")[0]

    def key(self, role, options=""):
        """Enrols a key that is named after its role, and returns its file."""
        scope = "" if "--agent" in options else "--all-agents"
        self(f"key new {role}-key --role {role} --out {role}.key {scope} {options}")
        return f"{role}.key"

    def start(self, options=""):
        """After a stop, it listens on the same port again."""
        serve = [self.program, "serve", "--listen", self.url.split("//")[1], *options.split()]
        self._server = subprocess.Popen(
            serve, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.url = self._server.stdout.readline().split()[-1]

    def stop(self):
        if self._server:
            self._server.terminate()
            self._server.communicate()
            self._server = None


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDBOOK", os.path.abspath(os.environ["DEEDBOOK"]))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.startswith(("XDG_", "DEEDBOOK_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    ledger = Ledger(tmp_path)
    ledger("init")
    try:
        ledger.start()
        yield ledger
    finally:
        ledger.stop()
