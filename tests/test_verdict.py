import json
import os
import signal
import socket
import uuid

import pytest

from ask_codex.setup.demo.standin import Reply, code, patch, say, shell
from tests.wire import Wire
from tests.world import until

SESSION = str(uuid.UUID(int=1 << 100))
STARTED = {"type": "thread.started", "thread_id": SESSION}
COMPLETED = {"type": "turn.completed", "usage": {"input_tokens": 7, "cached_input_tokens": 2, "output_tokens": 3}}


def message(text):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}


async def test_a_reconnect_is_only_progress(world, model, connect):
    world.configure_codex(retries=5)
    replies = iter([Reply(complete=False), Reply(complete=False), say("At last.")])
    model.on("go", lambda _: next(replies))
    async with connect() as agent:
        reply = await agent.ask("go")
    assert (reply["status"], reply["answer"]) == ("completed", "At last.")
    assert any("Reconnecting... 2/5" in line for line in reply.progress)


async def test_api_errors_get_a_kind_a_sentence_and_a_fix(model, connect):
    cases = [
        (401, "Incorrect API key provided", "auth", "codex login"),
        (400, "The 'x' model is not supported when using Codex with a ChatGPT account.", "model", "gpt-"),
        (429, "Slow down", "rate_limit", "Wait"),
        (400, "Something else", "api", "To go on"),
    ]
    async with connect() as agent:
        for status, words, kind, fix in cases:
            model.on("go", say("So far.", "commentary") + shell("true"), Reply(status=status, error=words))
            reply = await agent.ask("go")
            assert (reply["status"], reply["error"]["kind"], reply["answer"]) == ("failed", kind, "So far.")
            assert fix in reply["error"]["fix"]
            assert not set("{}\n") & set(reply["error"]["message"])
            assert reply["sessionId"] in reply.text
            assert reply["usage"]["inputTokens"] == 1000
            assert reply.text.index(kind) < reply.text.index("So far.")


async def test_an_unreachable_api_fails_well_before_the_deadline(world, model, connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = model.codex_config().replace(str(model.server_port), str(closed.getsockname()[1]))
        (world.codex_home / "config.toml").write_text(config)
        async with connect() as agent:
            reply = await agent.ask("hi", timeoutMinutes=1)
    assert (reply["status"], reply["error"]["kind"]) == ("failed", "network")


async def test_the_answer_is_the_final_one_and_silence_is_no_answer(model, connect):
    model.on("chatty", say("Hm.", "commentary") + say("Yes.", "final_answer") + say("Bye.", "commentary"))
    model.on("twice", say("One.", "final_answer") + say("Two.", "final_answer"))
    model.on("mute", Reply())
    model.on("only edits", shell("echo 1 > n"), Reply())
    async with connect() as agent:
        assert (await agent.ask("chatty"))["answer"] == "Yes."
        assert (await agent.ask("twice"))["answer"] == "One.\n\nTwo."
        assert (await agent.ask("mute"))["error"]["kind"] == "no_answer"
        assert (await agent.ask("only edits"))["status"] == "completed"


async def test_quota_comes_from_the_rollout(model, connect):
    limits = (("x-codex-primary-used-percent", "12.5"), ("x-codex-primary-window-minutes", "300"))
    model.on("go", Reply(say("ok").items, headers=limits))
    async with connect() as agent:
        reply = await agent.ask("go")
    assert reply["quota"] == {"primary": {"usedPercent": 12.5, "windowMinutes": 300}}
    assert "12.5% of 5 h" in reply.text


def exec_script(command, printing="text({})"):
    return code(printing.replace("{}", f"(await tools.exec_command({{cmd: {json.dumps(command)}}}))"))


@pytest.mark.parametrize(
    "attempts",
    [
        pytest.param(
            [
                shell("echo x > f"),
                shell("sleep 0.3; echo x > f"),
                shell("echo x > f; echo done"),
                shell("sed -i s/one/1/ a.txt"),
                shell("python3 -c \"open('f', 'w')\""),
                shell("cat > f <<'END'\nx\nEND"),
                patch("*** Add File: f\n+x"),
            ],
            id="direct",
        ),
        pytest.param(
            [
                exec_script("touch f"),
                exec_script("touch f", "text({}.output)"),
                exec_script("echo x > f", "{};"),
                code('const name = "f"; text(await tools.exec_command({cmd: "touch " + name}))'),
                code('await tools.apply_patch("*** Begin Patch\\n*** Add File: f\\n+x\\n*** End Patch")'),
                code(
                    'try { await tools.apply_patch("*** Begin Patch\\n*** Add File: f\\n+x\\n*** End Patch") } catch {}'
                ),
            ],
            id="code mode",
        ),
    ],
)
async def test_a_refused_write_is_blocked_whatever_the_model_says(world, model, connect, attempts):
    async with connect() as agent:
        for attempt in attempts:
            model.on("write", attempt, say("done"))
            reply = await agent.ask("write", sandbox="read-only")
            assert (reply["status"], reply.is_error, reply["answer"]) == ("blocked", True, "done"), attempt
            assert len(reply["refused"]) == 1, reply["refused"]
            assert reply.text.index("refused") < reply.text.index("\ndone\n")
    assert world.git("status", "--porcelain") == ""


async def test_a_command_that_the_stream_hides_is_still_listed_and_logged(model, connect):
    model.on("write", shell("touch f"), say("done"))
    async with connect() as agent:
        reply = await agent.ask("write", sandbox="read-only")
        log = await agent.run(reply["runId"], part="log")
    assert reply["commands"] == [{"command": "touch f", "exitCode": 1}]
    assert "touch f" in log["content"]


async def test_a_scripts_command_that_was_never_reached_is_not_invented(model, connect):
    script = """const r = await tools.exec_command({cmd: "exit 4"}); text(r);
    if (r.exit_code == 0) await tools.exec_command({cmd: "touch f"})"""
    model.on("go", code(script), say("done"))
    async with connect() as agent:
        reply = await agent.ask("go", sandbox="read-only")
    assert (reply["status"], reply["commands"]) == ("completed", [{"command": "exit 4", "exitCode": 4}])


def test_an_api_key_needs_no_stored_login(world):
    config = world.codex_home / "config.toml"
    config.write_text(config.read_text().replace("wire_api", 'env_key = "MY_API_KEY"\nwire_api'))
    assert world.json("run", "hi")["error"]["kind"] == "auth"
    world.env["MY_API_KEY"] = "key"
    assert world.json("run", "hi")["status"] == "completed"


async def test_words_from_a_log_are_no_refusal(world, model, connect):
    world.commit(
        {"app.log": "touch: cannot touch 'a.txt': Read-only file system\npatch rejected: writing is blocked\n"}
    )
    async with connect() as agent:
        for attempt in (shell("cat app.log"), shell("grep -Hn Read-only app.log"), exec_script("cat app.log")):
            model.on("read", attempt, say("seen"))
            reply = await agent.ask("read", sandbox="read-only")
            assert (reply["status"], reply.get("refused")) == ("completed", None)


async def test_harmless_refusals_are_only_listed(world, model, connect):
    cases = [
        ("read-only", "mktemp"),
        ("read-only", "mkdir .pytest_cache"),
        ("read-only", "mkdir ~/.cache"),
        ("workspace-write", "git commit --allow-empty -m x"),
        ("workspace-write", f"cd {world.outside} && touch f"),
    ]
    async with connect() as agent:
        for sandbox, command in cases:
            model.on("go", shell(command), say("analysis"))
            reply = await agent.ask("go", sandbox=sandbox)
            assert reply["status"] == "completed", reply
            assert command in reply["refused"][0]


@pytest.mark.linux
async def test_a_sandbox_that_cannot_start_is_named_with_both_remedies(world, model, connect):
    world.without_user_namespaces()
    async with connect() as agent:
        for attempt in (shell("touch f"), exec_script("touch f")):
            model.on("go", attempt, say("done"))
            reply = await agent.ask("go")
            assert (reply["status"], reply["error"]["kind"], reply["sandbox"]) == (
                "blocked",
                "sandbox",
                "workspace-write",
            )
            assert "bwrap" in reply["error"]["message"]
            assert all(remedy in reply["error"]["fix"] for remedy in ("user namespaces", "danger-full-access"))
    assert not (world.repo / "f").exists()
    assert [c["status"] for c in world.json("doctor")["checks"] if c["name"] == "sandbox"] == ["fault"]


def test_codex_killed_from_outside_is_a_crash(world, model):
    model.on("go", say("Starting.", "commentary") + shell("sleep 60"))
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="go")
        until(lambda: "sleep 60 " in world.working().values())
        os.kill(
            next(pid for pid, line in world.working().items() if " exec " in line and "--json" in line), signal.SIGKILL
        )
        result = call.result(30)["structuredContent"]
        assert (result["status"], result["error"]["kind"], result["answer"]) == ("failed", "crash", "Starting.")
        assert "signal 9" in result["error"]["message"]
        assert (world.working(), world.litter()) == ({}, [])


async def test_exit_zero_proves_nothing(world, connect):
    world.fake_codex(STARTED, message("Half"), {"type": "turn.failed", "error": {"message": "It broke"}})
    async with connect() as agent:
        failed = await agent.ask("hi")
        world.fake_codex(STARTED, message("Half"))
        unfinished = await agent.ask("hi")
    assert (failed["status"], failed["answer"], failed["sessionId"]) == ("failed", "Half", SESSION)
    assert "It broke" in failed["error"]["message"]
    assert (unfinished["status"], unfinished["error"]["kind"]) == ("failed", "crash")


async def test_odd_events_leave_the_answer_unchanged(world, connect):
    def output(size):
        return {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": "x" * size}}

    odd = ["not json", "[]", {"type": "new.event"}, {"type": "item.completed", "item": {"type": "new", "text": 1}}]
    world.fake_codex(STARTED, output(5 << 20), *odd, output(17 << 20), message("a\u2028b"), COMPLETED)
    async with connect() as agent:
        reply = await agent.ask("hi")
        again = await agent.ask("hi", sessionId=SESSION)
    assert (reply["status"], reply["answer"]) == ("completed", "a\u2028b")
    assert reply["usage"] == {"inputTokens": 7, "cachedInputTokens": 2, "outputTokens": 3, "reasoningOutputTokens": 0}
    assert "session file cannot be read" in reply.text
    assert "over 16 MB" in reply.text
    assert again["usage"]["inputTokens"] == 0, "the stream's count is the session's, and it did not grow"


def test_a_codex_that_does_not_exit_is_answered_at_once_and_reaped_later(world):
    world.fake_codex(STARTED, message("Done"), COMPLETED, then="exec sleep 600")
    with Wire(world) as wire:
        assert wire.call("AskCodex", prompt="hi")["answer"] == "Done"
        until(lambda: "sleep 600 " in world.working().values())
        until(lambda: not world.working())
    assert world.cli("run", "hi").stdout == "Done\n"
    until(lambda: "sleep 600 " in world.working().values())
    until(lambda: not world.processes())


def test_a_flood_of_progress_is_thinned(world):
    thoughts = [{"type": "item.completed", "item": {"type": "reasoning", "text": f"step {n}"}} for n in range(20_000)]
    world.fake_codex(STARTED, *thoughts, message("Done"), COMPLETED)
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="hi")
        call.result(60)
        lines = wire.progress(call)
    assert (lines[0], lines[-1]) == (f"session: {SESSION}", "thinking: step 19999")
    assert len(lines) < 500
