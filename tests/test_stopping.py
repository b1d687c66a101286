import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ask_codex.setup.demo.standin import patch, say, shell
from tests.wire import Wire
from tests.world import ASK_CODEX, CODEX, until

# Far above the usual 40 ms, so that a busy machine passes; the benchmark shows the real figure.
STOP_SECONDS = 5
ESCAPES = "setsid sleep 61 & (env -i setsid sleep 62 &); (trap '' TERM; sleep 63) & "


def assert_clean_and_resumable(world, session):
    until(lambda: not world.working(), STOP_SECONDS)
    assert world.litter() == []
    assert not (world.repo / "late").exists()
    assert not list(world.store.glob("runs/*/scratch"))
    assert world.json("run", "again", "--session-id", session)["status"] == "completed"


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
@pytest.mark.parametrize("how", ["cancel", "stdin", "SIGINT", "SIGTERM", "SIGKILL"])
def test_every_kind_of_stop_leaves_nothing(world, model, how, sandbox):
    model.on("work", say("Begun.", "commentary") + shell(f"{ESCAPES} sleep 60; touch late"))
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="work", sandbox=sandbox)
        until(lambda: {f"sleep {n} " for n in range(60, 64)} <= set(world.working().values()))
        session = until(lambda: wire.progress(call))[0].removeprefix("session: ")
        if how == "cancel":
            wire.cancel(call)
            until(lambda: world.json("runs")["runs"][0]["status"] != "running")
        else:
            wire.process.stdin.close() if how == "stdin" else wire.process.send_signal(getattr(signal, how))
            wire.process.wait(STOP_SECONDS)
        run_id = world.json("runs")["runs"][0]["runId"]
        assert_clean_and_resumable(world, session)
    record = world.json("runs", "show", run_id)
    assert (record["sessionId"], record["answer"]) == (session, "Begun.")
    assert record["status"] == ("failed" if how == "SIGKILL" else "cancelled")
    until(lambda: not world.processes())
    assert (world.root / "server-errors").read_text() == ""


def test_a_dead_owners_record_tells_what_is_known_and_no_more(world, model):
    model.on("work", patch("*** Add File: n\n+1"), shell("sleep 60"))
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="work")
        until(lambda: "running: sleep 60" in wire.progress(call))
        wire.process.kill()
    record = world.json("runs", "show", world.json("runs")["runs"][0]["runId"])
    assert record["changedFiles"] == [{"path": "n", "kind": "add", "added": 1, "removed": 0, "byPatch": True}]
    assert record["commands"] == [{"command": "sleep 60"}] and "only later" in record["warnings"][0]


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_a_session_that_is_stopped_as_it_is_announced_still_resumes(world, model, how):
    model.on("work", shell("sleep 60"))
    for _ in range(5):
        with Wire(world) as wire:
            handle = wire.call("AskCodex", prompt="work", waitSeconds=0)
            wire.process.kill() if how == "kill" else wire.call("CodexRun", runId=handle["runId"], action="cancel")
        assert_clean_and_resumable(world, handle["sessionId"])


async def test_a_time_out_returns_the_partial_answer_and_the_changes(world, model, connect):
    model.on("work", say("Begun.", "commentary") + shell("echo 1 > early; sleep 60; touch late"))
    async with connect() as agent:
        reply = await agent.ask("work", timeoutMinutes=0.05)
        assert world.working() == {}
    assert (reply["status"], reply.is_error, reply["answer"]) == ("timeout", True, "Begun.")
    assert [file["path"] for file in reply["changedFiles"]] == ["early"]
    assert reply["commands"] == [{"command": "echo 1 > early; sleep 60; touch late"}]
    assert f'AskCodex {{"sessionId": "{reply["sessionId"]}"' in reply["error"]["fix"]
    assert_clean_and_resumable(world, reply["sessionId"])


async def test_a_stall_is_a_time_out(world, model, connect):
    world.configure(stallMinutes=0.03)
    model.on("work", shell("sleep 60"))
    async with connect() as agent:
        reply = await agent.ask("work")
    assert reply["status"] == "timeout"
    assert "stallMinutes" in reply["error"]["message"]


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
async def test_what_a_finished_turn_left_running_is_ended(world, model, connect, sandbox):
    (world.repo / ".agents").mkdir()
    model.on("serve", shell("setsid sleep 61 >/dev/null 2>&1 &"), shell(f"{ESCAPES} sleep 60", 500), say("It runs."))
    async with connect() as agent:
        assert (await agent.ask("serve", sandbox=sandbox))["status"] == "completed"
        until(lambda: not world.working(), STOP_SECONDS)
        until(lambda: world.litter() == [".agents"], STOP_SECONDS)


@pytest.mark.linux
def test_stopping_one_run_does_not_lift_anothers_protection(world, model):
    model.on("first", shell("sleep 60"))
    wait = f"touch ready; until [ -e {world.outside}/go ]; do sleep .05; done"
    model.on("second", shell(f"{wait}; mkdir -p .codex; touch .codex/config.toml"), say("done"))
    with Wire(world) as wire:
        first = wire.call("AskCodex", prompt="first", waitSeconds=0)
        until(lambda: "sleep 60 " in world.working().values())
        second = wire.start("AskCodex", prompt="second")
        until((world.repo / "ready").exists)
        wire.call("CodexRun", runId=first["runId"], action="cancel")
        (world.outside / "go").touch()
        assert ".codex/config.toml" in second.result(30)["structuredContent"]["refused"][0]
        until(lambda: not world.litter(), STOP_SECONDS)


def test_ctrl_c_stops_the_cli_and_says_how_to_resume(world, model):
    model.on("work", shell("sleep 60; touch late"))
    options = {"env": world.env, "cwd": world.repo, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([ASK_CODEX, "run", "work"], **options) as cli:
        until(lambda: "sleep 60 " in world.working().values())
        cli.send_signal(signal.SIGINT)
        said = cli.communicate(timeout=STOP_SECONDS)[1]
    session = said.split()[1]
    assert cli.returncode == 130
    assert f"ask-codex run --session-id {session}" in said
    assert_clean_and_resumable(world, session)


@pytest.mark.parametrize("door", ["server", "cli"])
def test_what_a_server_or_a_notifier_leaves_behind_is_stopped_once_codex_has_gone(world, door):
    leaves = f"setsid sleep 301 </dev/null >/dev/null 2>&1 & exec {sys.executable} -IS {world.tool_server}"
    server = f'[mcp_servers.leaky]\ncommand = "sh"\nargs = ["-c", "{leaves}"]\nrequired = true\n'
    # A Codex without this feature gets no launcher of ours, which is what marks a server's children.
    is_marked = "mcp_connection_sharing" in world.run([CODEX, "features", "list"]).stdout
    world.configure_codex('notify = ["sh", "-c", "sleep 302 &"]', server * is_marked)
    with Wire(world) as wire:
        result = wire.call("AskCodex", prompt="hi") if door == "server" else world.json("run", "hi")
        until(lambda: "sleep 302 " in world.working().values())
        until(lambda: not world.working())
    assert result["status"] == "completed"


def test_a_package_that_is_removed_under_a_server_gives_a_clear_error_and_sigkill_still_stops_codex(world, model):
    copy = shutil.copytree(Path(__file__).parent.parent / "ask_codex", world.outside / "site/ask_codex")
    world.env["PYTHONPATH"] = str(copy.parent)
    model.on("hold", shell("sleep 303", 300_000))
    with Wire(world) as wire:
        run_id = wire.call("AskCodex", prompt="hold", waitSeconds=0)["runId"]
        until(lambda: "sleep 303 " in world.working().values())
        shutil.rmtree(copy)
        assert "upgraded or removed" in wire.call("AskCodex", prompt="hi", detach=True)["error"]["message"]
        assert wire.call("CodexRun", runId=run_id, waitSeconds=0)["status"] == "running"
        wire.process.kill()
        until(lambda: not world.processes())


@pytest.mark.linux
def test_a_stopped_command_leaves_no_placeholder_for_a_restricted_path_that_is_missing(world, model):
    rules = 'filesystem = {":workspace_roots" = {".env" = "deny", "docs" = "read"}}'
    world.configure_codex('default_permissions = "p"', f'[permissions.p]\nextends = ":workspace"\n{rules}')
    model.on("work", shell("trap '' TERM; sleep 60"))
    run_id = world.json("run", "work", "--detach")["runId"]
    until(lambda: "sleep 60 " in world.working().values())
    assert "changedFiles" not in world.json("runs", "show", run_id)
    assert "changedFiles" not in world.json("cancel", run_id)
    assert sorted(os.listdir(world.repo)) == [".git", "a.txt", "b.txt"]


@pytest.mark.linux
@pytest.mark.parametrize("subcommand", ["exec", "app-server"])
def test_a_sandbox_helper_that_got_stuck_is_stopped_and_its_placeholder_is_no_change(world, subcommand):
    """Under load, Codex 0.153.4 leaves such a helper in about one run of twenty. Here one is always left."""
    rules = 'filesystem = {":workspace_roots" = {"docs" = "read"}}'
    world.configure_codex('default_permissions = "p"', f'[permissions.p]\nextends = ":workspace"\n{rules}')
    helper = f"sh -c 'kill -STOP $$' sh --sandbox-policy-cwd {world.repo} >/dev/null 2>&1 &"
    placeholder = f"install -m 444 /dev/null {world.repo}/docs" if subcommand == "exec" else ""
    world.wrap_codex(f'case " $* " in *--help*) ;; *" {subcommand} "*) {helper} ;; esac\nexec $CODEX "$@"')
    world.model.on("work", lambda _: world.run(["sh", "-c", placeholder]) and say("done"))
    result = world.json("run", "work")
    assert result["status"] == "completed" and "changedFiles" not in result
    assert not any("--sandbox-policy-cwd" in line and "kill -STOP" in line for line in world.processes().values())


def test_another_sandboxs_placeholder_is_no_change(world, model):
    rules = 'filesystem = {":workspace_roots" = {"docs" = "read"}}'
    world.configure_codex('default_permissions = "p"', f'[permissions.p]\nextends = ":workspace"\n{rules}')
    model.on("first", lambda _: until(lambda: "sleep 60 " in world.working().values()) and say("done"))
    model.on("second", shell("sleep 60"))
    first = world.json("run", "first", "--detach")["runId"]
    until(lambda: model.requests)
    world.json("run", "second", "--detach")
    assert "changedFiles" not in world.json("wait", first) and (world.repo / "docs").exists()
