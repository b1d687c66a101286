import sqlite3
from contextlib import closing

import pytest

from ask_codex.setup.demo.standin import say, shell
from tests.world import CODEX, until


@pytest.mark.parametrize("database", ["sound", "absent", "damaged", "other columns"])
async def test_a_workspaces_sessions_are_listed_whoever_started_them(world, connect, database):
    link = world.root / "link"
    link.symlink_to(world.repo)
    archived = world.codex("archived one")[0]["thread_id"]
    world.run([CODEX, "archive", archived])
    by_link = world.codex("by the link", "-C", str(link))[0]["thread_id"]
    world.codex("elsewhere", cwd=world.outside)
    world.write("a.txt", "dirty\n")
    review = world.json("review")["sessionId"]
    ours = world.json("run", "ours\x1b[31m")["sessionId"]
    until(lambda: not world.working())
    (state,) = world.codex_home.glob("state_*.sqlite")
    if database != "sound":
        for file in world.codex_home.glob("state_*"):
            file.unlink()
    if database == "damaged":
        state.write_text("junk" * 1000)
    elif database == "other columns":
        with closing(sqlite3.connect(state)) as db:
            db.execute("create table threads (uuid text)")
    (world.codex_home / "state_0.sqlite").touch()
    async with connect() as agent:
        found = {entry["sessionId"]: entry for entry in (await agent.call("CodexSessions", cwd=str(link)))["sessions"]}
        assert [entry["sessionId"] for entry in (await agent.call("CodexSessions", limit=1))["sessions"]] == [ours]
    assert set(found) == {archived, by_link, review, ours}
    assert (found[archived]["title"], found[archived]["archived"]) == ("archived one", True)
    table = world.cli("sessions").stdout
    assert ours in table and "\x1b" not in table


async def test_a_sessions_turns_have_their_commands_and_tokens(world, model, connect):
    model.on("first", shell("echo hi"), shell("touch f"), say("Did it."))
    session = world.codex("first", "-s", "read-only")[0]["thread_id"]
    world.codex("second", "resume", session)
    with open(world.rollout(session), "a") as file:
        file.write('{"type": "novel", "payload": 1}\n{"type": "turn_context", "payl\n')
    async with connect() as agent:
        first, second = (await agent.call("CodexSessions", sessionId=session))["turns"]
        last = await agent.call("CodexSessions", sessionId=session, limit=1)
        assert (await agent.call("CodexSessions", sessionId=session[:-4] + "0000"))["error"]["kind"] == "session"
    assert (first["prompt"], first["answer"], first["usage"]["inputTokens"]) == ("first", "Did it.", 3000)
    assert first["commands"] == [{"command": "echo hi", "exitCode": 0}, {"command": "touch f", "exitCode": 1}]
    assert (second["usage"]["inputTokens"], last["turns"], last["earlierTurns"]) == (1000, [second], 1)
    assert "$ echo hi (exit 0)" in world.cli("sessions", session).stdout
