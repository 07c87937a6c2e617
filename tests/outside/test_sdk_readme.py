"""The SDK's README, followed from the top."""

import os
import re
import subprocess
import sys
from pathlib import Path

README = (Path(__file__).parents[2] / "sdk/python/README.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", README, re.S)


def test_the_readme_runs(tmp_path):
    set_up, _extras, check_bundle, _developing = blocks("sh")
    # `.ci/install` covers the first line. The server gets a free port in place of the usual one.
    install, *commands, serve = set_up.splitlines()
    assert install.startswith("pip install") and serve == "deedbook serve &"
    script = [
        *commands,
        "mkfifo said",
        "deedbook serve --listen 127.0.0.1:0 >said &",
        "trap 'kill $!; wait' EXIT",
        "exec 3<said",
        "read -r -t 60 _ _ DEEDBOOK_SERVER <&3",
        "python example.py",
        check_bundle,
    ]
    (tmp_path / "example.py").write_text("".join(blocks("python")))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/deedbook").symlink_to(os.path.abspath(os.environ["DEEDBOOK"]))
    path = f"{tmp_path}/bin:{Path(sys.executable).parent}:{os.defpath}"
    options = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": path}, "text": True}
    said = subprocess.check_output(["bash", "-ec", "\n".join(script)], **options).splitlines()
    start = said.index("succeeded because 1.4 fixes the leak")
    assert said[start + 1 : start + 3] == ["not run: ('no-rule',)", "delete_file succeeded"]
    assert "update k8s://prod/api" in said
    assert said[-1].startswith('{"ok": true')
    subprocess.check_call([sys.executable, "-m", "mypy", "--strict", "example.py"], **options)
