import pytest

from ask_codex.setup.demo.standin import patch, say, shell, spawn, think, wait_for_agents
from tests.world import until


def delegating(model, *steps, history="none"):
    model.on("parent", spawn("kid", "child", history), wait_for_agents(), say("All done."))
    model.on("child", *steps, say("Child done."))


@pytest.mark.parametrize("history", ["none", "all"])
async def test_their_commands_patches_and_tokens_are_the_runs_own(world, model, connect, history):
    world.commit({"Makefile": "test:\n\t@echo 1 failed; exit 1\n", ".gitignore": "dist/\n"})
    model.on("parent", shell("exit 7"), spawn("kid", "child", history), wait_for_agents(), say("All done."))
    model.on("child", patch("*** Add File: n\n+1"), spawn("grandkid", "deepest"), wait_for_agents(), say("Done."))
    model.on("deepest", think("Testing") + shell("make test || exit 1"), say("Done."))
    async with connect() as agent:
        reply = await agent.ask("parent")
        assert "make test" in (await agent.run(reply["runId"], part="log"))["content"]
        again = await agent.ask("hi", sessionId=reply["sessionId"])
    assert (reply["status"], reply["answer"], reply["subAgents"]) == ("completed", "All done.", 2)
    assert [(one["command"], one["exitCode"]) for one in reply["commands"]] == [
        ("exit 7", 7),
        ("make test || exit 1", 1),
    ]
    assert "1 failed" in reply["commands"][1]["tail"] and "warnings" not in reply
    assert reply["changedFiles"] == [{"path": "n", "kind": "add", "added": 1, "removed": 0, "byPatch": True}]
    assert reply["usage"]["inputTokens"] == 1000 * (len(model.requests) - 1) == 10_000
    assert {"thinking: Testing (sub-agent)", "editing: n (sub-agent)"} <= set(reply.progress)
    assert (again["usage"]["inputTokens"], again["sessionUsage"]["inputTokens"]) == (1000, 11_000)
    assert "subAgents" not in again


def test_their_refused_write_blocks_the_run(world, model):
    delegating(model, shell("echo x > f"))
    result = world.json("run", "parent", "--sandbox", "read-only")
    assert result["status"] == "blocked" and "echo x > f" in result["refused"][0]


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
async def test_one_that_is_cut_off_is_told_and_stopped(world, model, connect, sandbox):
    model.on("parent", spawn("kid", "child"), shell("until [ -e half ]; do sleep .05; done"), say("All done."))
    model.on("child", shell("touch half; sleep 60; touch whole"))
    async with connect() as agent:
        reply = await agent.ask("parent", sandbox=sandbox)
        assert "sleep 60 " not in world.working().values()
        until(lambda: not world.working() and not world.litter())
    assert "before its sub-agent kid had finished" in reply["warnings"][0]
    assert reply["commands"] == [{"command": "touch half; sleep 60; touch whole"}]
    assert [file["path"] for file in reply["changedFiles"]] == ["half"]


async def test_their_daemon_is_stopped(world, model, connect):
    delegating(model, shell("setsid sleep 61 >/dev/null 2>&1 & sleep .2"))
    async with connect() as agent:
        assert (await agent.ask("parent", sandbox="danger-full-access"))["status"] == "completed"
        assert "sleep 61 " not in world.working().values()


async def test_their_steady_work_is_no_stall(world, model, connect):
    world.configure(stallMinutes=0.06)
    delegating(model, *[shell("sleep .5")] * 12)
    async with connect() as agent:
        reply = await agent.ask("parent")
    assert (reply["status"], reply["otherCommands"]) == ("completed", 12)
    assert reply.progress.count("running: sleep .5 (sub-agent)") == 12
