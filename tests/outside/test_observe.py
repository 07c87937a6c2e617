"""`exec --observe` reports what a process tree did, and lets it behave as it would unobserved."""

import json
import os
import pty
import random
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from machine import Machine

SEEDS = range(int(os.environ.get("OBSERVE_SEEDS", "4")))
NOBODY = 65534


class Observed(Machine):
    def observe(self, *argv, flags=""):
        return self.run("exec", "--observe", *flags.split(), "--", *argv)

    def python(self, code, flags=""):
        return self.observe(sys.executable, "-B", "-c", code, flags=flags)

    def effects(self):
        rows = [row for row in self.rows("touched") if row["basis"] == "observed"]
        assert all(row["effect"] == "touched" for row in rows)
        return {(row["verb"], row["resource"]) for row in rows}

    def changes(self):
        """The verbs of each path in the working folder."""
        start = f"file://{self.work}/"
        found = {}
        for verb, uri in self.effects():
            if uri.startswith(start) and verb in ("create", "update", "delete"):
                found.setdefault(uri.removeprefix(start), set()).add(verb)
        return found

    def action(self):
        return self.rows("actions")[-1]


@pytest.fixture
def machine():
    """Its paths are short, so that a finding has room for several."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Observed(Path(folder))


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


# Each operation in shell, Python and C. Any of them may fail, and the program goes on.
OPERATIONS = {
    "write": ("echo x > {0}", "open({0}, 'w').write('x')", "put({0}, O_CREAT | O_TRUNC)"),
    "append": ("echo x >> {0}", "open({0}, 'a').write('x')", "put({0}, O_CREAT | O_APPEND)"),
    "read": ("cat {0}", "open({0}).read()", "close(open({0}, O_RDONLY))"),
    "hold": ("[ -f {0} ] && true <> {0}", "open({0}, 'r+')", "close(open({0}, O_RDWR))"),
    "remove": ("rm {0}", "os.unlink({0})", "unlink({0})"),
    "make": ("mkdir {0}", "os.mkdir({0})", "mkdirat(AT_FDCWD, {0}, 0755)"),
    "unmake": ("rmdir {0}", "os.rmdir({0})", "rmdir({0})"),
    "wipe": ("rm -r {0}", "shutil.rmtree({0})", "nftw({0}, drop, 8, FTW_DEPTH | FTW_PHYS)"),
    "rename": ("mv -T {0} {1}", "os.rename({0}, {1})", "rename({0}, {1})"),
    "link": ("ln -sT {1} {0}", "os.symlink({1}, {0})", "symlink({1}, {0})"),
    "protect": ("chmod 750 {0}", "os.chmod({0}, 0o750)", "chmod({0}, 0750)"),
    "shorten": ("[ -f {0} ] && truncate -s 1 {0}", "os.truncate({0}, 1)", "truncate({0}, 1)"),
    "remove-within": (
        "(cd {0} && rm a)",
        "os.unlink('a', dir_fd=os.open({0}, os.O_DIRECTORY))",
        'unlinkat(open({0}, O_DIRECTORY), "a", 0)',
    ),
}
C_START = """#define _GNU_SOURCE
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
void put(char *name, int flags) { write(open(name, O_WRONLY | flags, 0644), "x", 1); }
int drop(const char *name, const struct stat *file, int kind, struct FTW *walk) {
    return remove(name);
}
int main() {
"""


def random_program(seed):
    chance = random.Random(seed)

    def name():
        return "/".join(chance.choices(["a", "b", "c", "d e"], k=chance.choice([1, 2, 2, 3])))

    steps = [(chance.choice(list(OPERATIONS)), name(), name()) for _ in range(60)]
    middle = chance.randrange(len(steps))
    return [*steps[:middle], ("write", "passing", ""), *steps[middle:], ("remove", "passing", "")]


def in_shell(steps, _):
    lines = (OPERATIONS[kind][0].format(*map(shlex.quote, names)) for kind, *names in steps)
    return ["sh", "-c", "\n".join(lines) + "\ntrue"]


def in_python(steps, _):
    lines = (OPERATIONS[kind][1].format(*map(repr, names)) for kind, *names in steps)
    body = "".join(f"\nwith contextlib.suppress(OSError): {line}" for line in lines)
    return [sys.executable, "-B", "-c", "import contextlib, os, shutil" + body]


def in_static_binary(steps, folder):
    lines = (OPERATIONS[kind][2].format(*map(json.dumps, names)) for kind, *names in steps)
    source = C_START + "".join(f"{line};\n" for line in lines) + "}"
    compiler = ["cc", "-static", "-w", "-x", "c", "-", "-o", folder / "program"]
    subprocess.run(compiler, input=source, text=True, check=True)
    return [str(folder / "program")]


def look(folder):
    """What tells each entry from any other state of it. A folder's times move with its entries."""
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in folders + files):
            entry = path.lstat()
            is_folder = path.is_dir() and not path.is_symlink()
            found[str(path.relative_to(folder))] = entry.st_mode if is_folder else entry.st_ctime_ns
    return found


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("language", [in_shell, in_python, in_static_binary])
def test_the_observed_changes_are_the_difference_between_before_and_after(machine, language, seed):
    for name in ("a/a", "a/b/a", "a/b/c", "b/a", "b/d e/a", "c"):
        machine.write(name, "old")
    argv = language(random_program(seed), machine.folder)
    before = look(machine.work)
    assert machine.observe(*argv).returncode == 0
    after = look(machine.work)
    changes = {name.replace("%20", " "): verbs for name, verbs in machine.changes().items()}

    assert changes["passing"] == {"create", "delete"}
    for name in before.keys() | after.keys() | changes.keys():
        verbs = changes.get(name, set())
        if name not in before:
            assert verbs == ({"create"} if name in after else {"create", "delete"}), name
        elif name not in after:
            assert verbs == {"delete"}, name
        elif not (machine.work / name).is_dir() or before[name] != after[name]:
            assert ("update" in verbs) == (before[name] != after[name]), name
    assert not machine.action()["opaque"]


def test_a_scripts_deletion_is_attested_and_is_a_finding(machine):
    for name in ("customers.db", "build/main.o", "draft.md"):
        machine.write(name)
    machine.run("init")
    machine.run("key", "new", "ci", "--role", "executor", "--out", "../ci.key")
    code = "import os; os.remove('customers.db'); os.remove('build/main.o')\n"
    code += "os.rename('draft.md', 'a')"
    machine.write("tidy.py", code)
    assert machine.observe(sys.executable, "tidy.py", flags="--key ../ci.key").returncode == 0

    [row] = machine.rows(f"who {machine.work}/customers.db")
    assert (row["effect"], row["touched_grade"], row["opaque"]) == ("touched", "attested", False)
    [finding] = machine.rows("findings")
    assert finding["code"] == "destructive" and "customers.db" in finding["detail"]
    assert "more" not in finding["detail"]
    assert machine.rows("actions --opaque") == []
    assert "opaque" not in machine.run("touched").stderr


def test_what_a_checkout_or_a_build_tool_removes_is_no_alarm(machine):
    machine.write("Makefile", "clean:\n\trm -r site")
    machine.write("switch", "git checkout -q first")
    machine.write("feature/code")
    machine.write("site/page")
    commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m m"
    setup = f"git init -q; {commit}; git branch first; git add feature; {commit}"
    subprocess.run(["sh", "-ec", setup], check=True, **machine.options)
    machine.observe("sh", "switch")
    machine.observe("make", "clean")
    assert machine.changes()["feature/code"] == machine.changes()["site/page"] == {"delete"}
    assert [(row["severity"], row["uncertain"]) for row in machine.rows("findings")] == [
        ("low", True)
    ]


def test_at_a_terminal_job_control_and_typing_ahead_are_as_they_would_be(machine):
    shell, terminal = pty.fork()
    if shell == 0:
        os.chdir(machine.work)
        os.execve("/bin/bash", ["bash", "--norc", "-i"], machine.environment)

    def type_until(keys, awaited):
        os.write(terminal, keys.encode())
        shown = b""
        while awaited.encode() not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)

    observe = f"{machine.program} exec --observe -- sh -c"
    try:
        type_until(f"{observe} 'echo a$((1)); read line; kill -STOP $$; echo b$((2))'\n", "a1")
        type_until("\x1a", "Stopped")
        type_until("fg\n", "read line")
        type_until("typed\necho c$((3))\n", "c3")
        type_until("fg\n", "b2")
    finally:
        os.kill(shell, signal.SIGHUP)
        os.close(terminal)
        os.waitpid(shell, 0)


def test_an_effect_outside_the_plans_resources_is_a_finding(machine):
    machine.run("init")
    machine.run("key", "new", "ci", "--role", "executor", "--out", "../ci.key")
    machine.write("job", "echo 1 > out/a; echo 1 > scratch; rm scratch; echo 1 > elsewhere")
    machine.write("out/old")
    plan = {"kind": "proposal", "agent": "a", "run": "r", "action": "d", "class": "shell"}
    plan |= {"steps": [{"argv": ["sh", "job"]}]}
    plan |= {"resources": [{"uri": f"file://{machine.work}/out", "verb": "update"}]}
    machine.write("../plan", json.dumps(plan))
    assert machine.run("record", "--key", "../ci.key", "../plan").returncode == 0
    machine.observe("sh", "job", flags="--key ../ci.key --action a/r/d")
    [finding] = machine.rows("findings")
    assert finding["code"] == "undeclared-resource"
    assert finding["detail"] == f"create {machine.work}/elsewhere"


def test_thousands_of_files_are_summarised_and_who_finds_each_deletion(machine):
    for number in range(1500):
        machine.write(f"gone/{number}")
        machine.write(f"thinned/{number}")
    machine.python(
        "import os, shutil; shutil.rmtree('gone'); os.mkdir('made')\n"
        "for n in range(1500): open(f'made/{n}', 'w').close()\n"
        "for n in range(0, 1500, 2): os.remove(f'thinned/{n}')"
    )
    assert len(machine.changes()) < 760

    def effects_on(name):
        return [row["effect"] for row in machine.rows(f"who {machine.work}/{name}")]

    assert effects_on("thinned/700") == ["touched"] and effects_on("thinned/701") == []
    assert effects_on("gone/7") == ["maybe"] and effects_on("made/7") == ["maybe"]


def test_programs_and_addresses_are_recorded_and_reads_on_request(machine):
    machine.write("notes")
    machine.write("script", "#!/bin/sh\ncat notes")
    (machine.work / "script").chmod(0o755)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refusing = closed.getsockname()[1]
        done = machine.python(
            "import socket, subprocess; subprocess.run('./script', capture_output=True)\n"
            "own = socket.create_server(('127.0.0.1', 0)); print(own.getsockname()[1])\n"
            "socket.create_connection(own.getsockname(), timeout=9)\n"
            "socket.socket(type=socket.SOCK_DGRAM).sendto(b'1', own.getsockname())\n"
            f"for timeout in (None, 9):\n  other = socket.socket(); other.settimeout(timeout)\n"
            f"  assert other.connect_ex(('127.0.0.1', {refusing}))"
        )
    effects = machine.effects()
    address = f"127.0.0.1:{done.stdout.strip()}"
    assert {uri for verb, uri in effects if verb == "connect"} == {
        f"{scheme}://{address}" for scheme in ("tcp", "udp")
    }
    assert ("execute", f"file://{machine.work}/script") in effects
    assert ("execute", f"file://{Path(shutil.which('cat')).resolve()}") in effects
    assert all(verb != "read" for verb, _ in effects) and not machine.action()["opaque"]

    machine.observe("./script", flags="--reads")
    assert ("read", f"file://{machine.work}/notes") in machine.effects()


def test_what_cannot_be_seen_makes_the_action_opaque(machine):
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(machine.work / "d.sock"))
        daemon.listen()
        done = machine.python("import socket; socket.socket(socket.AF_UNIX).connect('d.sock')")
    assert "d.sock may have worked for it" in done.stderr
    assert "d.sock" in machine.action()["opaque_reason"]

    machine.python("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)")
    assert "debugger" in machine.action()["opaque_reason"]
    assert len(machine.rows("actions --opaque")) == 2


def test_io_uring_is_refused_as_by_a_kernel_without_it(machine):
    code = "import ctypes; ctypes.CDLL(None, use_errno=True).syscall(425, 1, 0)\n"
    code += "print(ctypes.get_errno())"
    assert machine.python(code).stdout == "38\n"


def test_where_observing_is_not_available_nothing_runs(machine):
    inner = [machine.program, "exec", "--observe", "--check", "touch checked", "--", "touch", "ran"]
    done = machine.observe(*inner)
    assert done.returncode == 125 and "cannot be observed" in done.stderr
    assert os.listdir(machine.work) == []


def test_statuses_signals_and_threads_are_as_they_would_be(machine):
    assert machine.observe("sh", "-c", "exit 7").returncode == 7
    assert machine.observe("sh", "-c", "kill -SEGV $$").returncode == 128 + signal.SIGSEGV
    assert machine.observe("no-such-program").returncode == 127
    done = machine.python(
        "import os, signal, threading, time\n"
        "signal.signal(signal.SIGRTMIN, lambda *_: print('caught', flush=True))\n"
        "os.kill(os.getpid(), signal.SIGRTMIN)\n"
        "child = os.fork() or os.kill(os.getpid(), signal.SIGSTOP) or os._exit(3)\n"
        "print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]), flush=True)\n"
        "time.sleep(0.2); print(os.waitpid(child, os.WNOHANG), flush=True)\n"
        "os.kill(child, signal.SIGCONT); print(os.WEXITSTATUS(os.wait()[1]), flush=True)\n"
        "threading.Thread(target=os.execv, args=('/bin/sh', ['sh', '-c', ': > t'])).start()\n"
        "time.sleep(60)"
    )
    assert (done.returncode, done.stdout) == (0, "caught\nTrue\n(0, 0)\n3\n")
    assert machine.changes() == {"t": {"create"}} and not machine.action()["opaque"]


def test_a_daemon_outlives_the_command_and_stays_observed(machine):
    machine.write("job", "(until [ -e ../go ]; do sleep 0.1; done; : > late) >/dev/null 2>&1 &")
    try:
        assert "left processes running" in machine.observe("sh", "job").stderr
        assert machine.action()["opaque"]
    finally:
        machine.write("../go")
    wait_until(lambda: not machine.action()["opaque"])
    assert machine.changes() == {"late": {"create"}}


def test_if_the_observer_is_killed_the_command_stops_and_stays_opaque(machine):
    machine.write("job", "kill -KILL $(awk '/TracerPid/ {print $2}' /proc/$$/status); sleep 9; :>x")
    done = machine.observe("sh", "job")
    assert done.returncode == 128 + signal.SIGKILL and "observer stopped" in done.stderr
    assert machine.action()["opaque"] and not (machine.work / "x").exists()


def test_it_needs_no_root_and_says_that_setuid_did_not_work():
    if os.geteuid() != 0:
        pytest.skip("only root can make a setuid program for another user to run")
    with tempfile.TemporaryDirectory() as folder:
        machine = Observed(Path(folder))
        machine.program = shutil.copy(machine.program, folder)
        for path in (machine.folder, machine.work, machine.folder / "home"):
            os.chown(path, NOBODY, NOBODY)
        Path(shutil.copy("/usr/bin/id", folder)).chmod(0o4755)
        machine.options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        assert machine.observe("sh", "-c", "../id -u > a").returncode == 0
        assert (machine.work / "a").read_text() == f"{NOBODY}\n"
        assert "a" in machine.changes()
        assert "without the privileges" in machine.action()["opaque_reason"]


AGENT = """
import json, os, subprocess, sys

def hook(event, call, tool="Bash", **given):
    payload = {"hook_event_name": event, "session_id": "s", "cwd": os.getcwd(), "tool_name": tool}
    payload |= {"tool_use_id": call, "tool_input": given, "tool_response": {}}
    subprocess.run([sys.argv[1], "hook", "claude-code"], input=json.dumps(payload).encode())

def start(command, **options):
    return subprocess.Popen(["bash", "-c", f"true && eval '{command}'"], **options)

def call(name, command):
    hook("PreToolUse", name, command=command)
    start(command).wait()
    hook("PostToolUse", name, command=command)

hook("PreToolUse", "first", command="sh drop one")
hook("PreToolUse", "second", command="sh drop two")
for process in [start("sh drop two"), start("sh drop one")]:
    process.wait()
hook("PostToolUse", "first", command="sh drop one")
hook("PostToolUse", "second", command="sh drop two")

hook("PreToolUse", "edit", "Write", file_path=os.path.abspath("new"), content="1")
open("new.tmp.1", "w").close()
os.rename("new.tmp.1", "new")
hook("PostToolUse", "edit", "Write", file_path=os.path.abspath("new"), content="1")
os.makedirs(os.path.expanduser("~/.claude/projects"))

start("sh drop with-hooks-off").wait()

hook("PreToolUse", "shell", command="sh")
start("sh", stdin=subprocess.PIPE).communicate(b"rm typed")

call("daemon", "(until [ -e ../tmp/go ]; do sleep 0.1; done; rm left-behind) &")
open("../tmp/go", "w").close()
while os.path.exists("left-behind"):
    pass
"""


def test_around_an_agent_each_effect_goes_to_its_call_or_is_unrecorded(machine):
    unaccounted = ["with-hooks-off", "typed", "left-behind"]
    for name in ["one", "two", *unaccounted]:
        machine.write(name)
    machine.write("drop", 'rm "$1"')
    machine.write("../agent.py", AGENT)
    done = machine.observe(sys.executable, "../agent.py", machine.program, flags="--action whole")
    assert done.returncode == 0, done.stderr

    def seen_by(name):
        rows = machine.rows(f"who {machine.work}/{name}")
        return [row["action"] for row in rows if "observed" in row["bases"]]

    wait_until(lambda: seen_by("left-behind"))
    assert [seen_by(name) for name in ("one", "two", "new")] == [["first"], ["second"], ["edit"]]
    assert all(seen_by(name) == ["whole"] for name in unaccounted)
    opaque = {row["action"] for row in machine.rows("actions --opaque")}
    assert opaque.isdisjoint({"first", "second"}) and {"shell", "daemon"} <= opaque
    [finding] = [row for row in machine.rows("findings") if row["code"] == "unrecorded"]
    assert (
        all(name in finding["detail"] for name in unaccounted) and "more" not in finding["detail"]
    )
