import json
import os
import time
import uuid

import pytest

from ask_codex.codex import rpc
from ask_codex.codex.binary import Binary
from ask_codex.setup.demo.standin import say, shell
from tests.world import CODEX, until


@pytest.mark.parametrize("database", ["sound", "absent", "damaged"])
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


def old_session(world, version, *records):
    session = str(uuid.uuid4())
    meta = {"id": session, "timestamp": "2025-10-20T10:00:00.000Z", "cwd": str(world.repo), "source": "cli"}
    records = [("session_meta", meta | {"originator": "codex_cli_rs", "cli_version": version}), *records]
    lines = [
        json.dumps({"timestamp": f"2025-10-20T10:00:{second:02}.000Z", "type": kind, "payload": payload}) + "\n"
        for second, (kind, payload) in enumerate(records)
    ]
    world.write(world.codex_home / f"sessions/2025/10/20/rollout-2025-10-20T10-00-00-{session}.jsonl", "".join(lines))
    return session


def old_turn(prompt, tokens, so_far, *calls):
    def usage(count):
        kinds = ("cached_input_tokens", "output_tokens", "reasoning_output_tokens")
        return {"input_tokens": count, "total_tokens": count} | dict.fromkeys(kinds, 0)

    count = {"type": "token_count", "info": {"total_token_usage": usage(so_far), "last_token_usage": usage(tokens)}}
    yield "event_msg", {"type": "user_message", "message": prompt}
    yield "turn_context", {"model": f"model of {prompt}", "sandbox_policy": {"mode": "read-only"}}
    for number, (name, arguments, output) in enumerate(calls):
        call = {"call_id": f"{prompt}{number}"}
        yield "response_item", call | {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        yield "response_item", call | {"type": "function_call_output", "output": output}
    yield from [("event_msg", count)] * 2
    yield "event_msg", {"type": "agent_message", "message": f"answer to {prompt}"}


def test_an_old_session_has_all_its_turns_commands_and_tokens(world):
    world.codex("Codex has indexed its sessions by now")
    as_json = json.dumps({"output": "a.txt\n", "metadata": {"exit_code": 0}})
    first = old_turn("one", 100, 100, ("shell", {"command": ["bash", "-lc", "ls"]}, as_json))
    second = old_turn(
        "two",
        50,
        150,
        ("shell_command", {"command": "make"}, "Exit code: 2\nWall time: 1 seconds\nOutput:\nExit code: 9"),
        ("exec_command", {"cmd": "pytest"}, "Wall time: 1\nProcess running with session ID 7\nOutput:\n"),
        ("write_stdin", {"session_id": 7}, "Wall time: 1\nProcess exited with code 1\nOutput:\n"),
        ("shell", {"command": ["apply_patch", "*** Begin Patch"]}, as_json),
    )
    session = old_session(world, "0.47.0", *first, *second)
    turns = world.json("sessions", session)["turns"]
    assert [(turn["prompt"], turn["answer"], turn["model"], turn["sandbox"]) for turn in turns] == [
        (prompt, f"answer to {prompt}", f"model of {prompt}", "read-only") for prompt in ("one", "two")
    ]
    commands = [[(one["command"], one["exitCode"]) for one in turn["commands"]] for turn in turns]
    assert commands == [[("ls", 0)], [("make", 2), ("pytest", 1)]]
    assert [turn["usage"]["inputTokens"] for turn in turns] == [100, 50]
    assert {one["sessionId"]: one["tokens"] for one in world.json("sessions")["sessions"]}[session] == 150


def app_server(world):
    """Codex's own server, for what only an editor does to a session."""

    class InWorld(Binary):
        def environment(self):
            return world.env

    return rpc.connect(InWorld(CODEX, ""), cwd=world.repo)


def test_a_session_goes_on_in_its_second_file_after_an_edited_message(world, model):
    session = world.json("run", "first")["sessionId"]
    world.json("run", "taken back", "--session-id", session)
    until(lambda: not world.working())
    with app_server(world) as server:
        turns = server.ask("thread/read", {"threadId": session, "includeTurns": True})["thread"]["turns"]
        server.ask("thread/resume", {"threadId": session})
        server.ask("thread/revert", {"threadId": session, "beforeTurnId": turns[1]["id"]})
    world.codex("edited", "-s", "read-only", "resume", session)
    model.on("write", shell("touch f"))
    result = world.json("run", "write", "--session-id", session)
    assert (result["status"], result["usage"]["inputTokens"]) == ("blocked", 2000)
    assert [turn["prompt"] for turn in world.json("sessions", session)["turns"]] == ["first", "edited", "write"]
    assert [one["sessionId"] for one in world.json("sessions")["sessions"]] == [session]


def test_a_compressed_session_is_read_through_codex_and_can_be_continued(world, model):
    model.on("first", shell("exit 3"), say("Did it."))
    session = world.json("run", "first")["sessionId"]
    until(lambda: not world.working())
    assert world.run(["zstd", "--rm", world.rollout(session)]).returncode == 0
    turn = {"prompt": "first", "answer": "Did it.", "commands": [{"command": "exit 3", "exitCode": 3}]}
    assert world.json("sessions", session)["turns"] == [turn]
    again = world.json("run", "again", "--session-id", session)
    assert (again["usage"]["inputTokens"], again["sessionUsage"]["inputTokens"]) == (1000, 3000)
    assert not {"commands", "warnings"} & set(again)


async def test_many_turns_keep_to_the_limit(world, connect):
    session = old_session(world, "0.47.0", *(record for n in range(9) for record in old_turn(f"{n}" * 99, 1, n + 1)))
    world.configure(maxResultChars=2000)
    async with connect() as agent:
        reply = await agent.call("CodexSessions", sessionId=session)
    assert len(reply.text) <= 2000 and reply["earlierTurns"] + len(reply["turns"]) == 9
    assert reply["turns"][-1]["prompt"] == "8" * 99 and "oldest" in reply["omitted"]


def test_sessions_are_found_where_codexs_config_moves_its_database(world):
    world.configure_codex(f'sqlite_home = "{world.outside}"')
    world.commit({"deep/er/f": ""})
    session = world.codex("below", cwd=world.repo / "deep/er")[0]["thread_id"]
    (listed,) = world.json("sessions")["sessions"]
    assert (listed["sessionId"], listed["tokens"], listed["cwd"]) == (session, 1050, f"{world.repo}/deep/er")


def test_a_session_behind_hundreds_of_other_folders_ones_is_listed(world):
    ours = world.json("run", "old")["sessionId"]
    time.sleep(1.1)
    other = world.json("run", "new", cwd=world.outside)["sessionId"]
    until(lambda: not world.working())
    original = world.rollout(other)
    for number in range(250):
        copy = f"{other[:24]}{number:012}"
        path = world.write(str(original).replace(other, copy), original.read_text().replace(other, copy))
        os.utime(path, (time.time() + number,) * 2)
    for _ in ("as Codex has yet to index them", "and once it has"):
        assert [row["sessionId"] for row in world.json("sessions")["sessions"]] == [ours]
