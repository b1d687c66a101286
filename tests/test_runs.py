import asyncio
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from ask_codex.model.caller import Caller
from ask_codex.server import limits
from ask_codex.setup.demo.standin import say, shell
from ask_codex.store import queue, records
from tests.wire import Wire
from tests.world import until


@pytest.fixture
def gate(world):
    """Scripts a task that runs until the test opens its gate."""

    def close(cue, then="true"):
        world.model.on(cue, shell(f"{world.gate(cue)}; {then}"), say(f"{cue} done"))
        return (world.outside / cue).touch

    return close


async def test_a_handle_comes_back_and_any_server_can_wait_on_it(connect, gate):
    release = gate("slow", "echo 1 >> a.txt")
    async with connect() as agent, connect() as other:
        handle = await agent.ask("slow", waitSeconds=0)
        assert (handle["status"], handle.is_error) == ("running", False)
        assert handle["sessionId"] and f'CodexRun {{"runId": "{handle["runId"]}"}}' in handle.text
        assert (await other.run(handle["runId"], waitSeconds=0.1))["status"] == "running"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.run(handle["runId"]), 0.3)
        waiting = asyncio.create_task(other.run(handle["runId"]))
        await asyncio.sleep(0.5)
        release()
        done = await waiting
        assert done == await agent.run(handle["runId"])
        assert "+1\n" in (await other.run(handle["runId"], part="diff"))["content"]
        assert "turn.completed" in (await other.run(handle["runId"], part="log"))["content"]
        listed = (await other.call("CodexRun"))["runs"]
        assert await other.call("CodexRun", cwd="../outside") == {"runs": []}
    assert (done["status"], done["answer"]) == ("completed", "slow done"), "cancelling a wait did not cancel the run"
    assert done.progress[-1].startswith("command completed")
    assert [(run["runId"], run["title"], run["filesChanged"]) for run in listed] == [(handle["runId"], "slow", 1)]


async def test_waiting_on_several_returns_the_first_and_another_server_can_cancel(world, connect, gate):
    gate("never")
    release = gate("soon")
    async with connect() as agent, connect() as other:
        ids = [(await agent.ask(cue, waitSeconds=0, sandbox="read-only"))["runId"] for cue in ("never", "soon")]
        release()
        assert (await other.run(ids))["runId"] == ids[1]
        assert (await other.run(ids[0], action="cancel"))["status"] == "cancelled"
        assert (await other.run(ids[1], action="cancel"))["status"] == "completed"
        until(lambda: not world.working())


@pytest.mark.parametrize(
    ("name", "meta", "seconds"),
    [
        ("gemini-cli-mcp-client", {"progress_token": 1}, 585),
        ("codex-mcp-client", {"progress_token": 1}, 285),
        ("pi", {"progress_token": 1}, None),
        ("opencode", {}, 45),
        ("claude-code", {"progress_token": 1}, None),
    ],
)
def test_the_default_wait_ends_before_a_fixed_limit(name, meta, seconds):
    assert limits.seconds_allowed(Caller(name, meta)) == seconds


async def test_the_wait_setting_applies(world, connect, gate):
    world.configure(waitSeconds=0.2)
    gate("slow")
    async with connect() as agent:
        handle = await agent.ask("slow")
        assert handle["status"] == (await agent.run(handle["runId"]))["status"] == "running"


def test_a_detached_run_outlives_its_server_keeps_its_deadline_and_can_be_cancelled(world, gate):
    release = gate("slow")
    gate("never")
    world.write("ask_codex.py", "raise SystemExit('the workspace was on the import path')")
    with Wire(world) as wire:
        requests = ({"prompt": "slow"}, {"prompt": "never", "timeoutMinutes": 0.08}, {"prompt": "never"})
        slow, late, endless = (wire.call("AskCodex", detach=True, **request)["runId"] for request in requests)
        wire.process.kill()
    release()
    assert world.cli("runs", "wait", slow).stdout == "slow done\n"
    assert world.cli("runs", "wait", late).returncode == 124
    assert world.json("runs", "cancel", endless)["status"] == "cancelled"
    until(lambda: not world.processes())


def test_runs_queue_across_processes_and_the_wait_is_not_their_time(world, gate):
    world.configure(maxConcurrent=1)
    release = gate("slow")
    first = world.json("run", "slow", "--wait-seconds", 0)
    with Wire(world) as wire:
        dropped = wire.call("AskCodex", prompt="dropped", waitSeconds=0)
        queued = wire.start("AskCodex", prompt="quick", timeoutMinutes=0.05)
        assert "number 2 in line" in until(lambda: wire.progress(queued))[0]
        assert wire.call("CodexRun", runId=dropped["runId"], action="cancel")["status"] == "cancelled"
        time.sleep(3.2)
        assert not queued.done()
        release()
        assert queued.result(30)["structuredContent"]["status"] == "completed"
    assert world.json("runs", "wait", first["runId"])["status"] == "completed"
    assert "dropped" not in str([request["input"][-1] for request in world.model.requests])


def test_a_dead_owners_place_in_the_queue_is_freed(world, gate):
    world.configure(maxConcurrent=1)
    gate("slow")
    with Wire(world) as wire:
        wire.call("AskCodex", prompt="slow", waitSeconds=0)
        wire.process.kill()
    assert world.json("run", "hi")["status"] == "completed"


def test_a_full_queue_refuses_at_once(world, gate):
    world.configure(maxConcurrent=1)
    gate("slow")
    with Wire(world) as wire:
        calls = [wire.start("AskCodex", prompt="slow", waitSeconds=0) for _ in range(queue.MAX_LIVE_RUNS + 1)]
        results = [call.result(120)["structuredContent"] for call in calls]
    assert [result["error"]["kind"] for result in results if result["status"] != "running"] == ["busy"]


async def test_overlapping_writers_are_both_told(connect, gate):
    release = gate("slow")
    async with connect() as agent, connect() as other:
        first = await agent.ask("slow", waitSeconds=0)
        for apart in ({"sandbox": "read-only"}, {"cwd": "../outside"}, {"worktree": True}):
            assert "warnings" not in await other.ask("hi", **apart)
        second = await other.ask("hi")
        release()
        assert "mixed" in second["warnings"][0] and "mixed" in (await agent.run(first["runId"]))["warnings"][0]


async def test_bad_ids_and_damaged_records_get_clear_errors(world, connect):
    async with connect() as agent:
        damaged, newer, sound = [(await agent.ask("hi"))["runId"] for _ in range(3)]
        (world.store / "runs" / damaged / "record.json").write_text('{"format": 1, "tit')
        (world.store / "runs" / newer / "record.json").write_text('{"format": 99}')
        for run_id, words in {
            "../../x": "not a run's id",
            "0" * 13: "no run",
            damaged: "damaged",
            newer: "newer",
        }.items():
            for arguments in ({}, {"part": "log"}, {"action": "cancel"}, {"action": "discard"}):
                reply = await agent.run(run_id, **arguments)
                assert reply.is_error and words in reply["error"]["message"]
        assert "no worktree" in (await agent.run(sound, action="apply")).text
        assert (await agent.call("CodexRun", action="cancel")).is_error
        assert [run["status"] for run in (await agent.call("CodexRun"))["runs"]] == ["completed", "failed", "failed"]


def test_a_store_of_format_1_opens_whole(world):
    shutil.copytree(Path(__file__).with_name("store-format-1"), world.store)
    (run,) = os.listdir(world.store / "runs")
    record = json.loads((world.store / "runs" / run / "record.json").read_text())
    assert world.json("runs", "show", run) == record["result"] | {"answer": "Fixed."}
    assert "+2\n" in world.cli("runs", "show", run, "diff").stdout
    assert "before ask-codex kept snapshots" in world.json("undo", run)["error"]["message"]
    note = records.Store(world.store).note(record["result"]["sessionId"])
    assert (note.sandbox, note.effort) == ("workspace-write", "medium")


def test_old_runs_are_pruned_but_not_unapplied_work(world, model):
    model.on("edit", shell("echo 1 >> a.txt"), say("done"))
    plain, work = world.json("run", "hi"), world.json("run", "edit", "--worktree")
    world.cli("run", "hi")
    assert len(world.json("runs")["runs"]) == 3
    world.configure(keepRunsDays=0)
    newest = world.json("run", "hi")
    assert [run["runId"] for run in world.json("runs")["runs"]] == [newest["runId"], work["runId"]]
    assert world.cli("runs", "show", plain["runId"]).returncode == 2
    assert world.json("runs", "apply", work["runId"])["worktree"] == "applied"


async def test_an_unwritable_store_costs_a_warning_and_not_the_answer(world, model, connect):
    world.env["XDG_STATE_HOME"] = str(world.repo / "a.txt")
    model.on("edit", shell("echo 1 >> b.txt; touch $TMPDIR/ask-codex-*/planted"), say("done"))
    async with connect(cwd=world.outside) as agent:
        world.write(world.outside / "b.txt", "b\n")
        reply = await agent.ask("edit")
        assert (reply["answer"], reply["changedFiles"][0]["added"]) == ("done", 1)
        assert "cannot be stored" in reply["warnings"][0]
        assert "+1" in (await agent.run(reply["runId"], part="diff"))["content"]
        assert not list(world.tmp.glob("ask-codex-*/planted"))
        assert (await agent.ask("hi", detach=True))["error"]["kind"] == "store"
    until(lambda: not list(world.tmp.glob("ask-codex-*")))
