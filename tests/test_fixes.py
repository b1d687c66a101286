"""A fix works when it is followed to the letter, through the door that it left by."""

import json
import re
import shlex
import uuid

import pytest

from ask_codex.model.errors import Call
from ask_codex.setup.demo.standin import Reply, patch, say, shell
from ask_codex.wording.spelling import spelled
from tests.wire import Wire
from tests.world import CODEX, until


@pytest.fixture(params=["mcp", "cli"])
def door(request, world):
    with Wire(world) as wire:

        class Door:
            def call(self, tool="AskCodex", **arguments):
                return self.follow(spelled(request.param, Call(tool, arguments)))

            def follow(self, advice):
                if request.param == "cli":
                    assert not re.search(r"Codex(Run|Sessions)|AskCodex|sessionId|`\w+`", advice)
                    return world.json(*shlex.split(advice[advice.rindex("ask-codex ") :])[1:])
                tool, arguments = re.search(r"(\w*Codex\w*) (\{.*\})$", advice).groups()
                return wire.call(tool, **json.loads(arguments))

            def names(self, argument, flag):
                return f"`{argument}`" if request.param == "mcp" else flag

        yield Door()


def test_a_blocked_write_is_let_through(world, model, door):
    for name, arguments in ((world.repo / "f", {"sandbox": "read-only"}), (world.outside / "new/f", {})):
        for cue in ("write", "refused"):
            model.on(cue, patch(f"*** Add File: {name}\n+x"), say("done"))
        blocked = door.call(prompt="write", **arguments)
        assert blocked["status"] == "blocked"
        assert door.follow(blocked["error"]["fix"])["status"] == "completed" and name.exists()


def test_a_broken_off_turn_is_taken_up_again(model, door):
    for step, kind, arguments in (
        (Reply(), "no_answer", {}),
        (Reply(status=400, error="Odd"), "api", {}),
        (Reply(status=429, error="Slow down"), "rate_limit", {}),
        (Reply(status=401, error="Bad key"), "auth", {}),
        (shell("sleep 60"), "timeout", {"timeoutMinutes": 0.04}),
    ):
        model.on("task", step)
        failed = door.call(prompt="task", **arguments)
        again = door.follow(failed["error"]["fix"])
        assert (failed["error"]["kind"], again["answer"], again["sessionId"]) == (kind, "ok", failed["sessionId"])


def test_a_cancelled_or_orphaned_run_is_taken_up_again(world, model, door):
    model.on("task", shell("sleep 60"))
    with Wire(world) as owner:
        runs = [owner.call("AskCodex", prompt="task", waitSeconds=0)["runId"] for _ in range(2)]
        ended = [door.call("CodexRun", runId=runs[0], action="cancel")]
        owner.process.kill()
    ended.append(door.call("CodexRun", runId=runs[1]))
    assert [result["error"]["kind"] for result in ended] == ["cancelled", "crash"]
    assert [door.follow(result["error"]["fix"])["answer"] for result in ended] == ["ok", "ok"]


def test_an_unknown_id_leads_to_the_list(world, door):
    made = door.call(prompt="hi")
    for unknown in (
        door.call(prompt="hi", sessionId=str(uuid.uuid4())),
        door.call(prompt="hi", sessionId="my-chat"),
        door.call("CodexSessions", sessionId=str(uuid.uuid4())),
    ):
        assert door.follow(unknown["error"]["fix"])["sessions"][0]["sessionId"] == made["sessionId"]
    assert made["runId"] in str(door.follow(door.call("CodexRun", runId="0" * 13)["error"]["fix"]))
    until(lambda: not world.working())
    world.run([CODEX, "archive", made["sessionId"]])
    fix = door.call(prompt="hi", sessionId=made["sessionId"])["error"]["fix"]
    world.run([CODEX, *fix.partition(" codex ")[2].split()])
    assert door.call(prompt="hi", sessionId=made["sessionId"])["answer"] == "ok"


def test_a_busy_worktree_leads_to_the_run_to_wait_for(world, model, door):
    model.on("task", shell(f"touch f; {world.gate()}"))
    running = world.json("run", "task", "--worktree", "--detach")
    busy = door.call("CodexRun", runId=running["runId"], action="apply")
    (world.outside / "go").touch()
    kept = door.follow(busy["error"]["fix"])
    assert door.follow(kept["next"].removesuffix(", or discard it."))["worktree"] == "applied"


def test_a_fix_that_names_an_argument_and_its_value(world, model, door):
    world.configure(maxSandbox="read-only")
    fix = door.call(prompt="hi", sandbox="workspace-write")["error"]["fix"]
    assert fix == f"Set {door.names('sandbox', '--sandbox')} to read-only."
    assert door.call(prompt="hi", sandbox="read-only")["answer"] == "ok"
    model.on("hi", lambda request: Reply(status=404, error="Unknown model") if request["model"] == "x" else say("ok"))
    advice, _, choices = door.call(prompt="hi", model="x")["error"]["fix"].partition(": ")
    assert door.names("model", "--model") in advice
    assert door.call(prompt="hi", model=choices.split(",")[0])["answer"] == "ok"
    fix = door.call(prompt="hi", model="mini", reasoningEffort="ultra")["error"]["fix"]
    assert door.call(prompt="hi", model="mini", reasoningEffort=fix.split()[-1].rstrip("."))["answer"] == "ok"
