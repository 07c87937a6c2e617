"""A home with a local ledger and no server, and a folder to work in."""

import json
import os
import subprocess


class Machine:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.work = self.folder / "work"
        self.program = os.path.abspath(os.environ["DEEDBOOK"])
        for name in ("work", "home", "tmp"):
            (self.folder / name).mkdir()
        self.environment = {
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            "PATH": "/usr/bin:/bin",
        }
        self.options = {"cwd": self.work, "env": self.environment, "text": True}

    def run(self, *words):
        return subprocess.run([self.program, *words], capture_output=True, **self.options)

    def rows(self, words):
        return [json.loads(line) for line in self.run(*words.split(), "--json").stdout.splitlines()]

    def write(self, name, text="1"):
        (self.work / name).parent.mkdir(parents=True, exist_ok=True)
        (self.work / name).write_text(text)
