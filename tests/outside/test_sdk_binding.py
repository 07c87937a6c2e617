"""What an approval covers beyond a command's words, and that the command agrees on it."""

import shlex
import subprocess
from pathlib import Path

import pytest

from deedbook import NotAllowed, Recorder, Step, Unavailable

WHOSE = "--agent a --run r --class deploy"


@pytest.fixture
def run(ledger):
    Path("policy.toml").write_text('[[rule]]\nstart_level = "approve"\n')
    ledger("policy set policy.toml")
    ledger.key("approver")
    with Recorder(ledger.key("executor"), ledger.url) as recorder:
        yield recorder.join("a", "r")


def decide(ledger, verb, action):
    action.latest_proposal()  # This delivers the spool.
    plan = ledger.why(action.id)["proposals"][-1]["index"]
    ledger(f"{verb} {action.id} --yes --plan {plan} --key approver.key")


def codes_of_refusal(action):
    with pytest.raises(NotAllowed) as raised, action:
        pytest.fail("it ran")
    return raised.value.codes


@pytest.mark.parametrize(
    ("command", "bound"),
    [
        ("true app.yaml -fk8s/b --set=k=k8s/z/a -d @db.conf /usr/bin/env absent", 4),
        ("true --token-file pin k8s/ -k k8s", 3),
        ("true up api k8s -f absent,app.yaml -v pin:/etc/p --log db.conf -chdir=k8s/z", 4),
        ("sh -c '(cd k8s; cat b); cd k8s/z; cd -; env -C k8s sh z/a -o b; cat pin'", 3),
        ("true --password hunter22 file://app.yaml", 2),
        ("""bash -c 'true "at $(date) $(<pin)"; pushd k8s; true b; popd; true app.yaml'""", 3),
        (
            "env M=db bash -c 'true $M.conf a{a..z}p.yaml {x,{y,pin}} k8s/[[:alpha:]] ${M%b}.yaml'",
            5,
        ),
        ("sh -c 'D=k8s; true *.yaml $D/*/? ${UNSET:-pin} $PWD/{db,x}.conf k8s/**/a *.none'", 5),
        ("""sh -c 'true "*"; for f in x b; do true $f k8s/$f; done; cd $PWD/k8s; true [a-c]'""", 2),
        (
            """sh -c 'true "$(id $(id))/z/a" `id`/b $(ls k8s/z) $NO/pin; cd $1; true *ml'""",
            5,
        ),
        ("""sh -c 'find k8s -name "?" | xargs true; F=k8s/z/x; eval true ${F%x}a'""", 3),
        ("sh -c 'cd k8s; true $(git rev-parse --show-toplevel)/pin $(git ls-files z) $1/b'", 3),
        ("sh -c 'ls; R=$PWD; cd k8s; true $R/pin ${NONE:-b} | xargs true'", 2),
        ("true . k8s --chart=k8s/z /tmp ~", 4),
        ("sh -c 'R=$PWD; jq . pin; if true; then cd k8s; fi; true a z'", 2),
        ("sh -c 'case a in a) cd k8s;; esac; true || cd z; true a b k=pin,l=x; echo $PWD'", 3),
        ("bash -lc 'cd k8s && psql <b >z/a; rm z/a; TOKEN=hunter22x ./\"z\"/\\a'", 3),
    ],
)
def test_both_producers_bind_a_command_alike(ledger, run, command, bound):
    Path("k8s/z").mkdir(parents=True)
    Path(".git").mkdir()
    files = {"app.yaml": "1", "k8s/b": "2", "k8s/z/a": "3", "db.conf": "password=hunter22"}
    for name, text in {**files, "pin": "1234"}.items():
        Path(name).write_text(text)
    argv = shlex.split(command)
    words = f"exec --key executor.key {WHOSE} --action d --propose --".split()
    subprocess.run([ledger.program, *words, *argv], env=ledger.environment, check=True)
    action = run.action("deploy", "d", argv=argv)
    action.propose()
    action.latest_proposal()
    theirs, ours = (plan["steps"][0]["digests"] for plan in ledger.why("d")["proposals"])
    assert ours == theirs and len(ours) == bound


def test_a_tool_call_that_record_proposed_runs_only_with_its_secret(ledger, run):
    step = '{"tool":"login","arguments":{"user":"ann","tries":3,"password":"hunter22"}}'
    ids = '"agent":"a","run":"r","action":"d","class":"deploy"'
    ledger("record --key executor.key -", f'{{"kind":"proposal",{ids},"steps":[{step}]}}')

    def login(password):
        arguments = {"password": password, "tries": 3, "user": "ann"}
        return run.action("deploy", "d", tool="login", arguments=arguments).enforced()

    decide(ledger, "approve", login(""))
    assert codes_of_refusal(login("hunter23")) == ("secret-changed",)
    with login("hunter22"):
        pass


def test_a_file_must_not_change_after_the_approval_whether_the_plan_binds_it_or_not(ledger, run):
    Path("bound.yaml").write_text("replicas: 3")
    for name in ["bound.yaml", "later.yaml"]:
        action = run.action("deploy", name, argv=["apply", name]).enforced()
        action.propose(steps=[Step(["apply", name])])
        decide(ledger, "approve", action)
        Path(name).write_text("replicas: 0")
        assert codes_of_refusal(action) == ("input-changed",)


def test_a_file_is_stated_as_its_plan_has_it_whoever_knows_of_a_secret(ledger, run):
    Path("app.yaml").write_text("name: payments-prod-v2")
    words = f"exec --key executor.key {WHOSE} --action d --propose -- true app.yaml".split()
    knowing = {**ledger.environment, "K8S_SECRET": "payments-prod-v2"}
    subprocess.run([ledger.program, *words], env=knowing, check=True)
    action = run.action("deploy", "d", argv=["true", "app.yaml"]).enforced()
    decide(ledger, "approve", action)
    with action:
        pass
    action.latest_proposal()
    assert "sha256:" not in str(ledger.why("d")) and ledger.rows("findings") == []


def test_both_producers_state_what_git_ignores_apart(ledger, run):
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    Path("repo/.gitignore").write_text("*.xml")
    Path("repo/old.xml").write_text("1")
    words = f"exec --key executor.key {WHOSE} --action d --propose -- true repo".split()
    subprocess.run([ledger.program, *words], env=ledger.environment, check=True)
    action = run.action("deploy", "d", argv=["true", "repo"]).enforced()
    action.propose()
    decide(ledger, "approve", action)
    theirs, ours = (plan["steps"][0]["digests"] for plan in ledger.why("d")["proposals"])
    assert ours == theirs and list(ours) == ["repo", "repo (ignored by git)"]
    action.authorize(["tests"])
    Path("repo/report.xml").write_text("1")
    with action:
        pass


def test_a_denied_block_does_not_run_even_unenforced(ledger, run):
    action = run.action("deploy", "d", argv=["wipe"])
    action.propose()
    decide(ledger, "deny", action)
    assert codes_of_refusal(action) == ("denied",)
    assert codes_of_refusal(run.action("deploy", argv=["wipe"], rationale="again")) == ("denied",)


def test_authorize_spends_nothing_and_an_outage_reads_as_denied(ledger, run):
    action = run.action("deploy", "d", argv=["ship"])
    with pytest.raises(NotAllowed, match="unapproved"):
        action.authorize(["tests"])
    decide(ledger, "approve", action)
    action.authorize(["tests"])
    ledger.stop()
    with pytest.raises(Unavailable), action:
        pytest.fail("it ran")
    ledger.start()
    action.latest_proposal()
    story = ledger.why("d")
    assert (story["status"], story["validations"][-1]["name"]) == ("denied", "enforce")
    with action:
        pass
    action.latest_proposal()
    assert ledger.why("d")["status"] == "succeeded" and ledger.rows("findings") == []
