"""Seeing, redirecting and budgeting a run."""

import json
import os
import shlex
import signal

import pytest

from ask_codex.setup.demo.standin import USAGE, Reply, patch, say, shell, spawn, user_text, wait_for_agents
from tests.wire import Wire
from tests.world import until

REPLY_TOKENS = 650  # uncached input plus output, of each reply of the stand-in


def at_step(world, run_id, words):
    def polled():
        result = world.json("wait", run_id, "--wait-seconds", 0)
        return words in result.get("step", "") and result.get("usage") and result

    return until(polled)


@pytest.mark.parametrize("worktree", [False, True])
async def test_a_poll_tells_how_far_the_run_has_come_in_any_process(world, model, connect, worktree):
    model.on(
        "mend",
        say("I start with a.txt.", "commentary") + patch("*** Update File: a.txt\n@@\n-one\n+1"),
        shell("echo new > by-shell; make test"),
        shell(world.gate()),
        say("Done."),
    )
    async with connect() as agent:
        run_id = (await agent.ask("mend", waitSeconds=0, worktree=worktree))["runId"]
        until(lambda: at_step(world, run_id, "running: until")["usage"]["inputTokens"] == 3000)
        for seen in (world.json("runs", "show", run_id), reply := await agent.run(run_id, waitSeconds=0)):
            assert (seen["status"], seen["answer"]) == ("running", "I start with a.txt.") and seen[
                "durationSeconds"
            ] > 0
            assert [(f["path"], f.get("byPatch")) for f in seen["changedFiles"]] == [
                ("a.txt", True),
                ("by-shell", None),
            ]
            assert seen["commands"][0]["exitCode"] == 2
        assert all(words in reply.text for words in ("step: running: until", "by-shell (add", "3000 in", "I start"))
        assert "+new" in (await agent.run(run_id, part="diff"))["content"]
        assert (await agent.run(run_id, part="answer"))["content"] == ""
        row = world.json("runs")["runs"][0]
        assert (row["filesChanged"], row["tokens"]) == (2, 3 * REPLY_TOKENS) and "running: until" in world.cli(
            "runs"
        ).stdout
        world.write(world.outside / "go", "")
        ended = await agent.run(run_id)
    assert ended["answer"] == "Done." and "step" not in ended and len(ended["changedFiles"]) == 2


@pytest.mark.parametrize("owner", ["this server", "another process"])
async def test_an_interrupt_stops_the_turn_and_goes_on_before_queued_follow_ups(world, model, connect, owner):
    model.on("wrong way", shell("echo kept > so-far"), shell("sleep 300"))
    model.on("turn round", shell("cat so-far > seen"), say("Turned."))
    async with connect() as agent:
        if owner == "this server":
            first = await agent.ask("wrong way", worktree=True, waitSeconds=0)
        else:
            first = world.json("run", "wrong way", "--worktree", "--detach")
        session = first["sessionId"]
        until(lambda: "sleep 300 " in world.working().values())
        queued = await agent.ask("later", sessionId=session, waitSeconds=0)
        assert queued["queuedBehind"] == first["runId"] and "`interrupt`" in queued["next"]

        for bad in ({"reasoningEffort": "none-such"}, {"fork": True}, {"images": ["gone.png"]}):
            assert (await agent.ask("turn round", sessionId=session, interrupt=True, **bad))["error"]["kind"] == "input"
        assert (await agent.run(first["runId"], waitSeconds=0.3))["status"] == "running"

        turned = await agent.ask("turn round", sessionId=session, interrupt=True)
        assert "sleep 300 " not in world.working().values()
        stopped = await agent.run(first["runId"])
        assert (await agent.run(queued["runId"]))["status"] == "completed"
    assert (turned["answer"], turned["cwd"]) == ("Turned.", first["cwd"])
    assert [file["path"] for file in (*turned["earlierFiles"], *turned["changedFiles"])] == ["so-far", "seen"]
    assert stopped["status"] == "cancelled" and turned["runId"] in stopped["error"]["fix"]
    assert user_text(model.requests[-1]) == "later" and "wrong way" in json.dumps(model.requests[-2])


def test_an_interrupt_of_an_idle_session_is_a_plain_follow_up_and_keeps_an_empty_worktree(world, model):
    model.on("wait", shell("sleep 300"))
    first = world.json("run", "wait", "--worktree", "--detach")
    assert world.json("run", "next", "--session-id", "last", "--interrupt")["cwd"] == first["cwd"]
    assert world.json("run", "next", "--session-id", "last", "--interrupt")["status"] == "completed"
    assert world.json("run", "next", "--interrupt")["error"]["kind"] == "input"


def test_a_loop_is_stopped_at_its_cap_with_its_work_kept_and_its_session_resumes(world, model):
    model.on("loop", *[shell("echo x >> laps; sleep .1")] * 50)
    result = world.json("run", "loop", "--max-tokens", 3 * REPLY_TOKENS - 1)
    assert (result["status"], result["error"]["kind"]) == ("failed", "budget")
    assert len(model.requests) == 3 and result["changedFiles"][0]["path"] == "laps"
    assert world.json(*shlex.split(result["error"]["fix"].partition("ask-codex ")[2]))["status"] == "completed"
    assert world.json("run", "loop", "--session-id", result["sessionId"])["error"]["kind"] == "budget"


def test_an_answer_that_has_come_is_kept_and_checked_but_gets_no_retry(world, model):
    model.on("ask", say("The answer."))
    passed = world.json("run", "ask", "--max-tokens", 1, "--check", "true")
    assert (passed["status"], passed["answer"]) == ("completed", "The answer.") and "past" in passed["warnings"][0]
    failed = world.json("run", "ask", "--max-tokens", 1, "--check", "false")
    assert (failed["error"]["kind"], failed["answer"], failed["check"]["exitCode"]) == ("budget", "The answer.", 1)
    assert len(model.requests) == 2


def test_the_cap_counts_sub_agents_and_a_project_may_only_lower_the_default(world, model):
    model.on("lead", spawn("helper", "toil"), wait_for_agents())
    model.on("toil", *[shell("sleep .1")] * 50)
    world.configure(defaultMaxTokens=5 * REPLY_TOKENS)
    world.write(".ask-codex.json", '{"defaultMaxTokens": 1000000}')
    result = world.json("run", "lead")
    assert result["error"]["kind"] == "budget" and len(model.requests) <= 6 and "only lower" in result["warnings"][0]
    world.write(".ask-codex.json", '{"defaultMaxTokens": 1}')
    assert "cap of 1 " in world.json("run", "toil")["error"]["message"]


def test_usage_counts_each_run_once_by_day_and_model(world, model):
    first = world.json("run", "one", "-m", "custom")
    world.json("run", "two", "--session-id", first["sessionId"])
    world.json("run", "three", "--session-id", first["sessionId"], "--fork")
    quota = (("x-codex-primary-used-percent", "12.5"), ("x-codex-primary-window-minutes", "300"))
    model.on("four", say("ok") + Reply(headers=quota))
    world.json("run", "four", "-m", "other")
    report = world.json("usage", "--since", "today")
    assert [(row["model"], row["runs"], row["tokens"]) for row in report["days"]] == [
        ("custom", 3, 1950),
        ("other", 1, 650),
    ]
    assert report["total"]["inputTokens"] == 1000 * len(model.requests)
    assert "12.5% of 5 h" in world.cli("usage").stdout
    later = world.json("usage", "--since", "2999-01-01")
    assert later["days"] == [] and later["quota"] == report["quota"]
    assert world.cli("usage", "--since", "whenever").returncode == 2


def test_a_stage_has_its_own_model_which_ranks_between_the_persona_and_the_session(world, model):
    world.configure(stages={" Review": {"model": "for-review", "reasoningEffort": "high"}})
    world.write(".ask-codex.json", '{"stages": {"apply": {"model": "for-apply"}}}')
    world.write(".codex/agents/own.toml", 'developer_instructions = "Be brief."\nmodel = "personas"\n')
    session = world.json("run", "hi", "--stage", "apply")["sessionId"]
    world.json("run", "hi", "--stage", "review", "--session-id", session)
    world.json("run", "hi", "--stage", "review", "--agent", "own")
    world.json("review")
    assert [request["model"] for request in model.requests] == ["for-apply", "for-review", "personas", "for-review"]
    assert model.requests[-1]["reasoning"]["effort"] == "high"
    world.write(".ask-codex.json", '{"stages": {"apply": {"modle": "x"}}}')
    assert "stages.apply has no key modle" in world.json("run", "hi")["error"]["message"]


def test_the_context_is_told_once_it_is_over_half_full(world):
    for window, told in ((100_000, False), (1600, True)):
        world.configure_codex(f"model_context_window = {window}")
        percent = world.json("run", "hi").get("contextUsedPercent")
        assert (percent is not None) == told
    # Codex keeps a twentieth of the window back.
    assert percent == 100 * USAGE["total_tokens"] // 1520


class TestASuspendedOwner:
    @pytest.fixture
    def suspended(self, world, model):
        model.on("hold", shell(world.gate()), say("In time."))
        with Wire(world) as wire:

            def start(**arguments):
                started = wire.call("AskCodex", prompt="hold", waitSeconds=0, **arguments)
                at_step(world, started["runId"], "running: until")
                os.kill(wire.process.pid, signal.SIGSTOP)
                return started

            yield start
            os.kill(wire.process.pid, signal.SIGCONT)

    @pytest.mark.linux
    def test_its_cap_is_kept(self, world, suspended):
        assert world.json("wait", suspended(timeoutMinutes=0.08)["runId"])["status"] == "timeout"
        until(lambda: not world.working())

    @pytest.mark.linux
    def test_a_turn_that_ended_in_time_completes(self, world, suspended):
        started = suspended(timeoutMinutes=0.08)
        world.write(world.outside / "go", "")
        result = world.json("wait", started["runId"])
        assert (result["status"], result["answer"]) == ("completed", "In time.")

    def test_the_queue_names_it_and_a_cancel_works(self, world, suspended):
        started = suspended()
        queued = world.json("run", "next", "--session-id", started["sessionId"], "--detach")
        assert queued["queuedBehind"] == started["runId"] and "is suspended" in queued["warnings"][0]
        assert world.json("cancel", started["runId"])["status"] == "cancelled"
        assert world.json("wait", queued["runId"])["status"] == "completed"
