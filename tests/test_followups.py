import asyncio
import json
import sys
import uuid

from ask_codex.setup.demo.standin import say, shell, user_text
from tests.wire import Wire
from tests.world import CODEX, until

KEPT = ("model", "reasoningEffort", "sandbox", "cwd", "sessionId")


async def test_a_follow_up_keeps_its_settings_across_a_restart(world, model, connect):
    async with connect() as agent:
        first = await agent.ask("one", model="mini", reasoningEffort="high", sandbox="read-only", cwd="../outside")
    world.configure(defaultModel="full", defaultReasoning="low")
    async with connect() as agent:
        second = await agent.ask("two", sessionId=first["sessionId"].upper())
        assert {key: second[key] for key in KEPT} == {key: first[key] for key in KEPT}
        assert (model.requests[-1]["model"], model.requests[-1]["reasoning"]["effort"]) == (first["model"], "high")
        assert "one" in str(model.requests[-1]["input"])
        assert (second["usage"]["inputTokens"], second["sessionUsage"]["inputTokens"]) == (1000, 2000)
        await agent.ask("three", sessionId=first["sessionId"], reasoningEffort="low", sandbox="workspace-write")
        fourth = await agent.ask("four", sessionId=first["sessionId"])
    assert (fourth["model"], fourth["reasoningEffort"], fourth["sandbox"]) == (first["model"], "low", "workspace-write")


async def test_a_read_only_session_stays_so_whatever_codexs_config_says(world, model, connect):
    world.configure_codex('sandbox_mode = "danger-full-access"')
    model.on("write", shell("touch f"), say("done"))
    theirs = world.codex("hi", "-s", "read-only")[0]["thread_id"]
    async with connect() as agent:
        ours = (await agent.ask("hi", sandbox="read-only"))["sessionId"]
        for session in (ours, theirs):
            for fork in (False, True):
                assert (await agent.ask("write", sessionId=session, fork=fork))["status"] == "blocked"
    assert not (world.repo / "f").exists()


async def test_full_access_is_inherited_only_from_our_own_run(world, connect):
    theirs = world.codex("hi", "-s", "danger-full-access")[0]["thread_id"]
    async with connect() as agent:
        lowered = await agent.ask("hi", sessionId=theirs)
        assert lowered["sandbox"] == "workspace-write"
        assert "not inherited" in lowered["warnings"][0]
        ours = (await agent.ask("hi", sandbox="danger-full-access"))["sessionId"]
        assert (await agent.ask("hi", sessionId=ours))["sandbox"] == "danger-full-access"
        until(lambda: not world.working())
        world.codex("hi", "-s", "read-only", "resume", ours)
        assert (await agent.ask("hi", sessionId=ours))["sandbox"] == "read-only", "the last turn was someone else's"


async def test_a_session_whose_sandbox_cannot_be_read_is_read_only(world, connect):
    session = world.codex("hi", "-s", "workspace-write")[0]["thread_id"]
    path = world.rollout(session)
    path.write_text(path.read_text().replace('"sandbox_policy"', '"renamed_policy"'))
    async with connect() as agent:
        reply = await agent.ask("hi", sessionId=session)
    assert reply["sandbox"] == "read-only"
    assert "cannot be read" in reply["warnings"][0]


async def test_an_unknown_or_archived_session_never_starts_a_new_one(world, model, connect):
    archived = world.codex("hi")[0]["thread_id"]
    assert world.run([world.env["CODEX_BIN"], "archive", archived]).returncode == 0
    async with connect() as agent:
        for session in (str(uuid.uuid4()), archived):
            reply = await agent.ask("hi", sessionId=session)
            assert (reply["status"], reply["error"]["kind"]) == ("failed", "session"), reply
            assert "warnings" not in reply
    assert len(model.requests) == 1


async def test_follow_ups_on_one_session_run_in_order_even_from_two_servers(model, connect):
    model.on("slow", shell("sleep 1"), say("slow done"))
    async with connect() as agent, connect() as other:
        session = (await agent.ask("hi"))["sessionId"]
        first = await agent.ask("slow", sessionId=session, waitSeconds=0, reasoningEffort="high")
        second, third = await asyncio.gather(other.ask("next", sessionId=session), agent.ask("next", sessionId=session))
        assert (await agent.run(first["runId"]))["answer"] == "slow done"
    assert [user_text(request) for request in model.requests] == ["hi", "slow", "slow", "next", "next"]
    assert second.progress[0].startswith("queued")
    assert {second["sessionUsage"]["inputTokens"], third["sessionUsage"]["inputTokens"]} == {4000, 5000}
    assert second["reasoningEffort"] == third["reasoningEffort"] == "high"


def test_the_answer_does_not_wait_for_codexs_shutdown_and_a_follow_up_does(world):
    notified = world.outside / "notified"
    world.configure_codex(f'notify = ["sh", "-c", "sleep 1; echo x >> {notified}"]', world.idle_mcp_server())
    with Wire(world) as wire:
        first = wire.call("AskCodex", prompt="hi")
        assert not notified.exists()
        assert wire.call("AskCodex", prompt="again", sessionId=first["sessionId"])["status"] == "completed"
    until(lambda: notified.exists() and notified.read_text() == "x\nx\n")
    until(lambda: not world.processes())


async def test_a_fork_waits_for_its_parents_turn(model, connect):
    model.on("slow", shell("sleep 1"), say("the whole answer"))
    async with connect() as agent:
        parent = await agent.ask("slow", waitSeconds=0)
        await agent.ask("branch", sessionId=parent["sessionId"], fork=True)
    assert user_text(model.requests[-1]) == "branch" and "the whole answer" in str(model.requests[-1]["input"])


async def test_a_fork_leaves_its_parent_as_it_is(world, model, connect):
    async with connect() as agent:
        parent = await agent.ask("the root", model="mini", cwd="../outside")
        fork = await agent.ask("the branch", sessionId=parent["sessionId"], fork=True)
        assert "the root" in str(model.requests[-1]["input"])
        await agent.ask("on", sessionId=parent["sessionId"])
    assert "the branch" not in str(model.requests[-1]["input"])
    assert fork["sessionId"] != parent["sessionId"]
    assert (fork["model"], fork["cwd"], fork["usage"]["inputTokens"]) == (parent["model"], parent["cwd"], 1000)


def test_an_mcp_server_keeps_its_arguments_and_its_time_to_clean_up(world):
    said = world.outside / "said"
    script = f"""trap 'sleep .3; echo "cleaned $1 $KEY $PWD" >> {said}; exit' TERM
        {sys.executable} -IS {world.tool_server}; sleep 60 & wait"""
    entry = {"command": "sh", "args": ["-c", script, "sh", "it's mine"], "cwd": str(world.outside), "required": True}
    table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in entry.items()) + 'env = {KEY = "secret"}\n'
    hook = json.dumps(["sh", "-c", f"sleep .5; echo notified >> {said}"])
    world.configure_codex(f"notify = {hook}", f"[mcp_servers.slow]\n{table}")
    with Wire(world) as wire:
        session = wire.call("AskCodex", prompt="one")["sessionId"]
        assert not any("secret" in line for line in world.processes().values())
        assert wire.call("AskCodex", prompt="two", sessionId=session)["status"] == "completed"
        until(lambda: not world.working())
    assert said.read_text().count("notified") == 2
    if "mcp_connection_sharing" in world.run([CODEX, "features", "list"]).stdout:
        assert said.read_text().count(f"cleaned it's mine secret {world.outside}") == 2
