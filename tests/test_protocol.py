import json
import os
from pathlib import Path

import pytest

from ask_codex.setup.demo.standin import code, patch, say, shell, think, user_text
from tests.wire import Wire
from tests.world import until

SNAPSHOT = Path(__file__).with_name("tools.snapshot.json")
ONE_REPLY = {"inputTokens": 1000, "cachedInputTokens": 400, "outputTokens": 50, "reasoningOutputTokens": 20}


def test_the_tool_list_is_its_snapshot_and_small(world):
    with Wire(world) as wire:
        tools = wire.tools
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(json.dumps(tools, indent=2, sort_keys=True) + "\n")
    assert tools == json.loads(SNAPSHOT.read_text()), "to accept: UPDATE_SNAPSHOTS=1 ./dev test -k snapshot"
    assert len(json.dumps({"tools": tools}, separators=(",", ":"))) < 6500


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_a_call_works_in_both_protocol_eras(world, model, connect, mode, version):
    model.on(
        "fix",
        think("**Looking**") + patch("*** Update File: a.txt\n@@\n-two\n+2"),
        shell("echo hi"),
        shell("make test"),
        say("Fixed."),
    )
    world.commit({"Makefile": "test:\n\t@true\n"})
    async with connect(mode=mode) as agent:
        assert agent.client.protocol_version == version
        reply = await agent.ask("fix it")
    assert (reply["status"], reply["answer"], reply.is_error) == ("completed", "Fixed.", False)
    assert reply["changedFiles"] == [{"path": "a.txt", "kind": "update", "added": 1, "removed": 1, "byPatch": True}]
    assert [entry["command"] for entry in reply["commands"]] == ["make test"]
    assert reply["otherCommands"] == 1
    assert reply["usage"] == reply["sessionUsage"] == {name: 4 * count for name, count in ONE_REPLY.items()}
    assert (reply["sandbox"], reply["cwd"]) == ("workspace-write", str(world.repo))
    assert (reply["model"], reply["reasoningEffort"]) == (model.requests[0]["model"], "medium")
    assert "warnings" not in reply
    assert reply.progress[:6] == [
        f"session: {reply['sessionId']}",
        "thinking: Looking",
        "editing: a.txt",
        "running: echo hi",
        "command completed: echo hi (exit 0)",
        "verifying: make test",
    ]
    assert reply.text.startswith("Fixed.\n\nchanged: a.txt (update +1 -1, by patch)\n")
    assert reply.text.endswith(f"sessionId: {reply['sessionId']}")


async def test_a_one_file_edit_costs_few_bytes_beyond_the_answer(model, connect):
    model.on("edit", patch("*** Update File: a.txt\n@@\n-two\n+2"), say("X"))
    async with connect() as agent:
        reply = await agent.ask("edit")
    assert reply["changedFiles"]
    assert len(reply.text.encode()) < 400
    assert len(json.dumps(reply, separators=(",", ":"))) < 700


async def test_any_prompt_reaches_the_model_unchanged_and_stays_off_the_command_line(world, model, connect):
    world.wrap_codex(f'echo "$@" >> {world.root}/argv; exec $CODEX "$@"')
    prompts = ["--help me", "resume", "a 'b' \"c\" 100% & $(touch x) `y`\n\n你好 \u2028 end", "z" * 1_000_000]
    async with connect() as agent:
        for prompt in prompts:
            assert (await agent.ask(prompt))["status"] == "completed"
            assert user_text(model.requests[-1]) == prompt
    assert not any(word in (world.root / "argv").read_text() for word in ("help me", "resume", "你好", "zzz"))


async def test_bad_input_is_refused_before_anything_starts(world, model, connect):
    cases = [
        ({"prompt": ""}, "input", "1,048,576"),
        ({"prompt": " \n"}, "input", "1,048,576"),
        ({"prompt": "x" * 1_048_577}, "input", "1,048,576"),
        ({"session_id": "x"}, "input", "Did you mean sessionId?"),
        ({"runId": "x"}, "input", "fix: The arguments are model,"),
        ({"cwd": "nowhere"}, "input", "does not exist"),
        ({"cwd": "a.txt"}, "input", "is not a folder"),
        ({"cwd": "a\0b"}, "input", "NUL"),
        ({"sandbox": "none"}, "input", "workspace-write"),
        ({"timeoutMinutes": 0}, "input", "greater than 0"),
        ({"timeoutMinutes": "nan"}, "input", "finite"),
        ({"sessionId": "my-chat-1"}, "session", "UUID"),
        ({"sessionId": "--yolo"}, "session", "UUID"),
        ({"fork": True}, "input", "sessionId"),
        ({"worktree": True, "cwd": str(world.outside)}, "input", "not in a repository"),
        ({"stage": "review", "sandbox": "workspace-write"}, "input", "wider"),
        ({"images": ["none.png"]}, "input", "does not exist"),
        ({"images": ["a.txt"]}, "input", "not a PNG"),
        ({"addDirs": ["nowhere"]}, "input", "does not exist"),
        ({"outputSchema": "{"}, "input", "outputSchema"),
    ]
    async with connect() as agent:
        for arguments, kind, words in cases:
            reply = await agent.call("AskCodex", **{"prompt": "hi", **arguments})
            assert (reply.is_error, reply["error"]["kind"]) == (True, kind), arguments
            assert words in reply.text, reply.text
        assert "Did you mean AskCodex?" in (await agent.call("askcodex", prompt="hi")).text
        assert await agent.call("CodexRun") == {"runs": []}
    assert model.requests == []


async def test_null_and_empty_mean_absent_and_paths_may_be_relative(world, connect):
    (world.home / "project").mkdir()
    async with connect() as agent:
        blank = await agent.ask("hi", model="", sessionId=None, sandbox="", timeoutMinutes=None, images="", stage=None)
        assert blank["status"] == "completed"
        assert (await agent.ask("hi", cwd="../outside"))["cwd"] == str(world.outside)
        reply = await agent.ask("hi", cwd="~/project", sandbox=" Read-Only ")
    assert (reply["cwd"], reply["sandbox"]) == (str(world.home / "project"), "read-only")


async def test_a_long_answer_is_cut_and_can_be_paged_back_whole(world, model, connect):
    world.configure(maxResultChars=1000)
    answer = "é你😀\u2028x" * 700
    model.on("long", say(answer))
    async with connect() as agent:
        reply = await agent.ask("long")
        shown = reply["answer"].partition("\n[Cut")[0]
        offset = len(shown.encode())
        assert 900 < max(len(reply.text), len(json.dumps(reply, ensure_ascii=False, separators=(",", ":")))) <= 1000
        assert f'"offset": {offset}' in reply.text
        rest = ""
        while offset is not None:
            page = await agent.run(reply["runId"], part="answer", offset=offset)
            rest, offset = rest + page["content"], page.get("nextOffset")
    assert shown + rest == answer


def test_a_silent_run_gets_heartbeats_and_nothing_follows_the_response(world, model):
    model.on("slow", shell(f"until [ -e {world.outside}/go ]; do sleep .05; done"), say("done"))
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="slow")
        until(lambda: any(line.startswith("still working") for line in wire.progress(call)), 40)
        (world.outside / "go").touch()
        call.result(30)
    assert wire.messages[-1]["id"] == call.id


async def test_code_mode_commands_and_patches_are_reported(model, connect):
    script = """await tools.apply_patch("*** Begin Patch\\n*** Add File: n.txt\\n+hi\\n*** End Patch");
    text(await tools.exec_command({cmd: "exit 3"}))"""
    model.on("go", code(script), say("done"))
    async with connect() as agent:
        reply = await agent.ask("go")
    assert reply["changedFiles"] == [{"path": "n.txt", "kind": "add", "added": 1, "removed": 0, "byPatch": True}]
    assert reply["commands"] == [{"command": "exit 3", "exitCode": 3}]
