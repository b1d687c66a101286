"""Stopping as on macOS. Its sandbox has no process namespace, which on Linux only a fake Codex can show."""

import sys

import pytest

from ask_codex.setup.demo.standin import say, shell
from tests.test_verdict import COMPLETED, SESSION, STARTED, message
from tests.wire import Wire
from tests.world import until

RAN = {"type": "item.completed", "item": {"type": "command_execution", "command": "./serve", "exit_code": 0}}


def as_macos(ps="/bin/ps"):
    """The server's command, with macOS's data and the flags that this machine's `ps` takes."""
    flags = "-axEww" if sys.platform == "darwin" else "axeww"
    script = f"""# ask-codex serve
import dataclasses
from ask_codex.cli.main import main
from ask_codex.system import platform, stop
platform.current = dataclasses.replace(platform.MACOS, processes=stop.ProcessTable({ps!r}, {flags!r}))
main()"""
    return [sys.executable, "-P", "-c", script, "serve"]


def test_a_sandboxed_commands_daemon_is_stopped(world):
    daemon = f"CODEX_THREAD_ID={SESSION} setsid -f sleep 61"
    world.fake_codex(STARTED, RAN, message("It runs."), COMPLETED, first=f"{daemon} >/dev/null")
    with Wire(world, as_macos()) as wire:
        assert wire.call("AskCodex", prompt="hi")["status"] == "completed"
        until(lambda: not world.working(), 5)


@pytest.mark.parametrize("ps", ["/bin/ps", "/nowhere/ps"])
@pytest.mark.parametrize("how", ["answer", "cancel", "kill"])
def test_codex_is_stopped_and_never_left_frozen_even_without_ps(world, model, ps, how):
    model.on("work", shell("sleep 60", 500), say("It runs.") if how == "answer" else shell("sleep 62"))
    with Wire(world, as_macos(ps)) as wire:
        run_id = wire.call("AskCodex", prompt="work", waitSeconds=0)["runId"]
        if how != "answer":
            until(lambda: "sleep 62 " in world.working().values())
        if how == "kill":
            wire.process.kill()
        else:
            result = wire.call("CodexRun", runId=run_id, action="wait" if how == "answer" else "cancel")
            assert result["status"] == ("completed" if how == "answer" else "cancelled")
            assert ("`ps` cannot run" in str(result.get("warnings"))) == (ps != "/bin/ps")
        until(lambda: not world.working(), 5)
