import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from ask_codex.cli import main
from ask_codex.model.arguments import Ask, ReviewRequest
from ask_codex.setup.demo.standin import say, shell, user_text
from tests.world import ASK_CODEX


def at_a_terminal(world, *words, typed="", **env):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([ASK_CODEX, *words], env=world.env | env, cwd=world.repo, **streams):
        os.close(theirs)
        os.write(ours, typed.encode())
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                screen += chunk
    os.close(ours)
    return screen.decode()


def test_the_answer_goes_to_stdout_and_the_rest_to_stderr(world, model):
    model.on("task", shell("echo 1 > n"), say("The answer."))
    done = world.cli("run", stdin="\ufeffa task\r\n")
    assert (done.returncode, done.stdout, user_text(model.requests[0])) == (0, "The answer.\n", "a task\r\n")
    assert "running: echo 1 > n" in done.stderr and "changed: n (add +1 -0)" in done.stderr
    assert "\x1b" not in done.stderr
    run_id = re.search(r"runId: (\w+)", done.stderr)[1]
    assert re.search(rf"{run_id} +completed +just now +\d+ +\S+ +1 +1 +1300 +a task", world.cli("runs").stdout)
    assert world.cli("runs", "show", run_id, "answer").stdout == "The answer.\n"
    assert "+1\n" in world.json("runs", "show", run_id, "--part", "diff")["content"]


def test_an_ascii_locale_does_not_lose_the_answer(world, model):
    world.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    model.on("task", shell("echo 1 > é"), say("café"))
    assert world.cli("run", stdin="task é").stdout == "café\n"


def test_exit_statuses(world, model):
    model.on("write", shell("touch f"), say("done"))
    model.on("sleep", shell("sleep 60"))
    for words, status in (
        (["write", "--sandbox", "read-only"], 1),
        (["hi", "--cwd", "nowhere"], 2),
        (["hi", "--session-id", "my-chat"], 2),
        (["hi", "--timeout-minutes", "soon"], 2),
        ([""], 2),
        (["sleep", "--timeout-minutes", "0.01"], 124),
        (["--", "--not-a-flag"], 0),
    ):
        assert world.cli("run", *words).returncode == status, words


@pytest.mark.parametrize(("command", "arguments"), [("run", Ask), ("review", ReviewRequest)])
def test_every_argument_is_a_flag_and_help_has_examples(world, command, arguments):
    usage = world.cli(command, "--help").stdout
    flags = {"--" + name.replace("_", "-") for name in arguments.model_fields if name != "prompt"}
    assert flags <= set(re.findall(r"--[a-z-]+", usage))
    assert f"\n  ask-codex {command} " in usage


def test_a_terminal_gets_a_status_line_and_colour_but_no_escape_from_codex(world, model):
    model.on("task", shell("sleep 0.3 # \x1b]0;title\a"), shell("touch f"), say("evil \x1b[2J text"))
    screen = at_a_terminal(world, "run", "task", "--sandbox", "read-only")
    assert re.search(r"\r\x1b\[K.*0:0\d running: sleep 0.3", screen) and "\x1b[1;31mblocked" in screen
    assert "\x1b[2J" not in screen and "\x1b]" not in screen
    assert not re.search(r"\x1b\[[\d;]*m", at_a_terminal(world, "run", "task", NO_COLOR="1"))
    assert "examples:" in at_a_terminal(world)


def test_the_picker_asks_at_a_terminal_and_only_prints_elsewhere(world):
    assert "defaultSandbox" in world.cli("config", stdin="2\n2\n1\n").stdout
    assert not world.settings_file.exists()
    assert "That is none of these" in at_a_terminal(world, "config", typed="2\n\n99\nRead-Only\n")
    assert world.settings_file.read_text() == '{\n  "defaultModel": "mini",\n  "defaultSandbox": "read-only"\n}\n'


def test_light_commands_do_not_import_the_heavy_libraries(world):
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    for words, absent in ((["--help"], "pydantic"), (["runs"], "anyio"), (["config"], "anyio"), (["run", "hi"], "mcp")):
        imported = re.findall(r"\| +(\S+)$", world.cli(*words).stderr, re.MULTILINE)
        assert "argparse" in imported and absent not in imported


def test_native_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SystemExit, match="WSL"):
        main.main()


def test_piped_input_follows_the_prompt(world, model):
    world.cli("run", "Critique this", "-s", "read-only", stdin="\ufeffThe plan.\n")
    assert user_text(model.requests[-1]) == "Critique this\n\n<stdin>\nThe plan.\n</stdin>"
    late = world.run(["sh", "-c", f"(sleep 5; echo late) | {ASK_CODEX} run first"])
    assert user_text(model.requests[-1]) == "first" and "Nothing came on stdin in 3 s" in late.stderr
    world.run(["sh", "-c", f"(sleep 5; echo late) | {ASK_CODEX} run second --json -"])
    assert "\nlate\n" in user_text(model.requests[-1])
    assert world.run(["sh", "-c", f"{ASK_CODEX} run closed <&-"]).returncode == 0


@pytest.mark.parametrize(
    ("verdict", "priorities", "status"),
    [("correct", [], 0), ("incorrect", [2], 0), ("correct", [3, 1], 1), ("incorrect", [], 1), (None, [], 1)],
)
def test_fail_on_fails_for_a_serious_finding_or_no_verdict(world, model, verdict, priorities, status):
    place = {"absolute_file_path": str(world.write("a.txt", "changed\n")), "line_range": {"start": 1, "end": 1}}
    findings = [
        {"title": "t", "body": "b", "confidence_score": 1, "priority": priority, "code_location": place}
        for priority in priorities
    ]
    review = {"overall_correctness": f"patch is {verdict}", "overall_explanation": "x", "overall_confidence_score": 1}
    model.on("", say(json.dumps(review | {"findings": findings}) if verdict else "It looks fine to me."))
    assert world.cli("review", "--fail-on", "p1").returncode == status
    assert world.cli("review").returncode == 0


def test_last_names_the_workspaces_newest_run_or_session(world, model):
    assert world.cli("undo", "last").returncode == world.cli("run", "hi", "--session-id", "last").returncode == 2
    world.json("run", "older")
    model.on("edit", shell("echo 1 > made"))
    newest = world.json("run", "edit")
    world.json("run", "elsewhere", cwd=world.outside)
    assert world.json("sessions", "last")["sessionId"] == newest["sessionId"]
    assert world.json("undo", "last")["runId"] == newest["runId"]
    assert world.json("run", "again", "--session-id", "LAST")["sessionId"] == newest["sessionId"]


def test_a_diff_is_coloured_at_a_terminal_and_exact_in_a_pipe(world, model):
    model.on("edit", shell(r"printf 'one\n\033]0;x\007\n' > a.txt"))
    world.json("run", "edit")
    assert "+\x1b]0;x\x07\n" in world.cli("runs", "show", "last", "diff").stdout
    primary, secondary = os.openpty()
    subprocess.run([ASK_CODEX, "runs", "show", "last", "diff"], stdout=secondary, env=world.env, cwd=world.repo)
    shown = os.read(primary, 4096).decode()
    for fd in (primary, secondary):
        os.close(fd)
    assert "\x1b[31m-two\x1b[0m" in shown and "\x1b[32m+\ufffd]0;x\ufffd\x1b[0m" in shown
