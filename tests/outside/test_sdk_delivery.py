"""Outages, crashes, refusals, threads and forks."""

import shutil
import socket
import subprocess
import sys
import textwrap
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from _deedbook_schema import record_pb2, sink_pb2

from deedbook import Recorder, Refused, SpoolError, Unavailable


def spooled(folder):
    return [sink_pb2.Batch.FromString(path.read_bytes()) for path in sorted(folder.glob("*.batch"))]


def records(ledger):
    """All but the genesis and one key's enrolment."""
    (verdict,) = ledger.rows("verify")
    assert verdict["ok"]
    return verdict["records"] - 2


def run_program(ledger, body):
    start = "import os, sys\nfrom deedbook import Recorder\n"
    start += f"recorder = Recorder('agent.key', {ledger.url!r})\n"
    return subprocess.run([sys.executable, "-c", start + textwrap.dedent(body)], timeout=120)


def test_5000_records_outlast_an_outage_and_arrive_once(ledger, caplog):
    key = ledger.key("agent")
    ledger.stop()
    with Recorder(key, ledger.url) as recorder:
        with recorder.batch(), recorder.run("a") as run:
            for number in range(4998):
                run.context(str(number))
        with pytest.raises(Unavailable):
            recorder.flush()
    assert "5 batches wait" in caplog.text
    batches = spooled(recorder.spool)
    assert [len(batch.records) for batch in batches] == [1024] * 4 + [904]
    assert record_pb2.Header.FromString(batches[-1].records[-1].header).flags == 1
    assert {path.stat().st_mode & 0o077 for path in recorder.spool.iterdir()} == {0}

    shutil.copytree(recorder.spool, "copy")
    ledger.start()
    for _ in "sent", "as if the receipts were lost":
        shutil.copytree("copy", recorder.spool, dirs_exist_ok=True)
        Recorder(key, ledger.url).close()
        assert (records(ledger), spooled(recorder.spool)) == (5000, [])


def test_the_background_thread_sends_once_the_server_is_back(ledger):
    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        ledger.stop()
        with recorder.join("a", "r").action("c", "x", tool="t"):
            pass
        ledger.start()
        for _ in range(600):
            if not any(recorder.spool.glob("*.batch")):
                break
            time.sleep(0.1)
        assert ledger.why("x")["status"] == "succeeded"


def test_a_command_outlives_a_kill_during_an_outage(ledger):
    key = ledger.key("agent")
    ledger.stop()
    killed = """
        with recorder.batch(), recorder.run("a").action("c", "x", tool="t", rationale="why"):
            os.kill(os.getpid(), 9)
    """
    assert run_program(ledger, killed).returncode == -9
    ledger.start()
    Recorder(key, ledger.url).close()
    story = ledger.why("x")
    assert (story["status"], story["rationale"], len(story["commands"])) == ("unknown", "why", 1)


def test_a_program_that_never_closes_still_delivers(ledger):
    ledger.key("agent")
    assert run_program(ledger, "recorder.run('a')").returncode == 0
    assert records(ledger) == 1


def test_a_server_that_never_answers_is_an_outage(ledger):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with Recorder(ledger.key("agent"), url, timeout=0.3) as recorder:
            for _ in range(20):
                with recorder.join("a", "r").action("c", tool="t"):
                    pass
    assert len(spooled(recorder.spool)) == 40


def test_with_require_receipt_nothing_runs_in_an_outage(ledger):
    with Recorder(ledger.key("agent"), ledger.url, require_receipt=True) as recorder:
        ledger.stop()
        action = recorder.join("a", "r").action("c", "x", tool="t", rationale="why")
        with pytest.raises(Unavailable), action:
            pytest.fail("it ran")
        ledger.start()
    story = ledger.why("x")
    assert (story["status"], story["results"][0]["note"][:8]) == ("denied", "Not run.")


@pytest.mark.parametrize("failed_before", [False, True])
def test_nothing_runs_while_the_spool_cannot_be_written(ledger, failed_before):
    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        recorder.spool.rename("away")
        if failed_before:
            with pytest.raises(SpoolError):
                recorder.run("a", "r")
        rationale = "why not" if failed_before else None
        action = recorder.join("a", "r").action("c", "x", tool="t", rationale=rationale)
        with pytest.raises(SpoolError, match=recorder.spool.name), action:
            pytest.fail("it ran")
        Path("away").rename(recorder.spool)
    assert ledger.why("x")["status"] == "denied"


def test_nothing_runs_under_a_revoked_key(ledger):
    recorder = Recorder(ledger.key("agent"), ledger.url)
    ledger("key revoke agent-key")
    for rationale in None, "why":
        action = recorder.join("a", "r").action("c", tool="t", rationale=rationale)
        with pytest.raises(Refused, match="revoked"), action:
            pytest.fail("it ran")
    with pytest.raises(Refused):
        recorder.close()
    with pytest.raises(Refused, match="revoked"):
        Recorder("agent.key", ledger.url)


def test_refused_and_damaged_batches_are_set_aside_and_the_rest_sent(ledger, caplog):
    key = ledger.key("agent", "--agent a")
    ledger.stop()
    with Recorder(key, ledger.url) as recorder:
        for agent, run in ("b", "outside"), ("a", "cut"), ("a", "changed"), ("a", "good"):
            recorder.run(agent, run, goal="goal")
    outside, cut, changed, _ = sorted(recorder.spool.glob("*.batch"))
    cut.write_bytes(cut.read_bytes()[:-3])
    changed.write_bytes(changed.read_bytes().replace(b"goal", b"gold"))
    ledger.start()
    with Recorder(key, ledger.url) as recorder, pytest.raises(Refused, match="3 batches") as raised:
        recorder.flush()
    set_aside = tuple(recorder.spool / "refused" / path.name for path in (outside, cut, changed))
    assert raised.value.set_aside == set_aside
    assert all(path.exists() and path.name in caplog.text for path in set_aside)
    assert "PERMISSION_DENIED" in Path(f"{set_aside[0]}.reason").read_text()
    assert [row["run"] for row in ledger.rows("runs")] == ["good"]


def numbers_by_stream(folder):
    streams = defaultdict(list)
    for batch in spooled(folder):
        streams[batch.stream] += range(batch.first, batch.first + len(batch.records))
    return list(streams.values())


@pytest.mark.parametrize("outage", [False, True])
def test_threads_share_one_stream(ledger, outage):
    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        if outage:
            ledger.stop()
        run = recorder.join("a", "r")

        def act(number):
            run.context(str(number))
            with run.action("c", str(number), tool="t", rationale="why"):
                pass

        with ThreadPoolExecutor(16) as threads:
            list(threads.map(act, range(200)))
        if outage:
            assert numbers_by_stream(recorder.spool) == [list(range(800))]
            ledger.start()
    assert records(ledger) == 800
    assert [row["status"] for row in ledger.rows("actions")] == ["succeeded"] * 200


@pytest.mark.parametrize("outage", [False, True])
def test_a_forked_child_has_a_stream_of_its_own(ledger, outage):
    key = ledger.key("agent")
    if outage:
        ledger.stop()
    forking = """
        with recorder.run("a") as run, run.action("c", "parent", tool="t"):
            for number in range(8):
                run.context("being sent at the fork")
                with recorder.batch():
                    run.context("not yet synced at the fork")
                    if os.fork() == 0:
                        with run.action("c", f"child-{number}", tool="t"):
                            pass
                        sys.exit(0)
            assert [os.wait()[1] for _ in range(8)] == [0] * 8
    """
    assert run_program(ledger, forking).returncode == 0
    (spool,) = Path(".local/state/deedbook-python").iterdir()
    if outage:
        assert sorted(numbers_by_stream(spool)) == [[0, 1]] * 8 + [list(range(20))]
        ledger.start()
        Recorder(key, ledger.url).close()
    assert (records(ledger), spooled(spool)) == (36, [])
    assert [row["status"] for row in ledger.rows("actions")] == ["succeeded"] * 9
