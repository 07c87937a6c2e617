"""`async with`, which records as `with` does and never holds up the event loop."""

import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from deedbook import Action, Recorder

NEEDS_APPROVAL = '[[rule]]\nstart_level = "approve"\nrequire_approvals = 1\n'
LONG_WAIT = timedelta(seconds=60)


def statuses(ledger):
    return {row["action"]: row["status"] for row in ledger.rows("actions")}


async def pending(ledger, count):
    for _ in range(600):
        rows = await asyncio.to_thread(ledger.rows, "pending")
        if len(rows) == count:
            return rows
        await asyncio.sleep(0.05)
    raise AssertionError(f"{len(rows)} actions wait, and not {count}")


def test_a_whole_run_is_recorded_with_no_sync_on_the_loop(ledger, monkeypatch):
    syncing_threads = set()
    sync = os.fsync

    def watched_sync(file):
        syncing_threads.add(threading.current_thread())
        sync(file)

    monkeypatch.setattr(os, "fsync", watched_sync)

    async def main(key):
        async with Recorder.aopen(key, ledger.url) as recorder, recorder.arun("a", "r") as run:
            async with run.action("shell", "quiet", argv=["true"], rationale="to see"):
                pass
            async with run.action("shell", "stated", argv=["false"]) as action:
                await action.aresult(exit_code=1, output="no")
            with pytest.raises(subprocess.CalledProcessError):
                async with run.action("shell", "raised", argv=["false"]):
                    raise subprocess.CalledProcessError(3, ["false"])

    asyncio.run(main(ledger.key("agent")))
    assert statuses(ledger) == {"quiet": "succeeded", "stated": "failed", "raised": "failed"}
    assert ledger.why("quiet")["rationale"] == "to see"
    assert ledger.rows("runs")[0]["ended"]
    assert syncing_threads and threading.main_thread() not in syncing_threads


def test_more_actions_wait_for_approval_than_the_loop_has_threads(ledger):
    Path("policy.toml").write_text(NEEDS_APPROVAL)
    ledger("policy set policy.toml")
    approver = ledger.key("approver")
    ran = []

    async def deploy(run, id):
        async with run.action("deploy", id, argv=["deploy", id]).enforced(LONG_WAIT):
            ran.append(id)

    async def main(run):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        tasks = {id: asyncio.create_task(deploy(run, id)) for id in ("one", "two", "three")}
        plans = {row["action"]: row["plan"] for row in await pending(ledger, 3)}
        ledger(f"approve two --yes --plan {plans['two']} --key {approver}")
        await tasks.pop("two")
        for task in tasks.values():
            task.cancel()
        await asyncio.wait(tasks.values(), timeout=30)
        assert all(task.cancelled() for task in tasks.values())

    with Recorder(ledger.key("executor"), ledger.url) as recorder:
        asyncio.run(main(recorder.run("a", "r")))
    assert ran == ["two"]
    assert statuses(ledger) == {"one": "denied", "two": "succeeded", "three": "denied"}


def test_a_cancelled_block_has_an_unknown_outcome(ledger):
    async def main(run):
        async with run.action("shell", "slow", argv=["sleep", "60"]):
            asyncio.current_task().cancel()
            await asyncio.sleep(60)

    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(main(recorder.run("a")))
    assert statuses(ledger) == {"slow": "unknown"}


def test_a_command_that_is_signed_as_its_task_is_cancelled_reads_as_not_run(ledger, monkeypatch):
    async def main(run):
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()

        def enter_and_cancel(action, enter=Action.__enter__):
            enter(action)
            loop.call_soon_threadsafe(task.cancel)
            return action

        monkeypatch.setattr(Action, "__enter__", enter_and_cancel)
        async with run.action("shell", "late", argv=["rm", "x"]):
            pytest.fail("the block ran")

    with Recorder(ledger.key("agent"), ledger.url) as recorder:
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(main(recorder.run("a")))
    assert statuses(ledger) == {"late": "denied"}
