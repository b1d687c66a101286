"""Seeded stress: mixed calls with cancels, time-outs and killed servers, a flood that nobody reads, and `upheaval`."""

import argparse
import fcntl
import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from ask_codex.setup.demo.standin import patch, say, shell, tool_outputs, user_text
from bench.measure import kilobytes
from bench.upheaval import upheaval
from tests.wire import Wire
from tests.world import World, until

KINDS = {"question": 30, "edit": 20, "worktree": 6, "follow-up": 12, "serve": 6, "cancel": 14, "timeout": 9, "kill": 3}
MAX_GROWTH_MB = 40


def play(request):
    """Each prompt is `stress KIND TAG`, and each answer and edit carries its tag."""
    _, kind, tag = user_text(request).split()[:3]
    if tool_outputs(request) or kind in ("question", "follow-up"):
        return say(tag)
    if kind in ("edit", "worktree"):
        return patch(f"*** Add File: made/{tag}\n+{tag}")
    return shell("sleep 600", 300) if kind == "serve" else shell(f"sleep 600; touch late-{tag}", 300_000)


class Storm:
    def __init__(self, world, wire):
        self.world, self.wire = world, wire
        self.sessions, self.outcomes, self.memory = set(), Counter(), []

    def one(self, tag, kind, chance):
        wire, prompt = self.wire, f"stress {kind} {tag}"
        if kind == "kill":
            with Wire(self.world) as doomed:
                self.interrupt(doomed, prompt, chance, lambda _: doomed.process.kill())
        elif kind == "cancel":
            self.interrupt(wire, prompt, chance, wire.cancel)
        elif kind == "timeout":
            result = wire.call("AskCodex", prompt=prompt, timeoutMinutes=0.001 + chance / 10)
            assert result["status"] == "timeout", result
            self.sessions.add(result.get("sessionId"))
        else:
            known = sorted(filter(None, set(self.sessions)))
            session = known[int(chance * len(known))] if known and kind == "follow-up" else None
            result = wire.call("AskCodex", prompt=prompt, sessionId=session, worktree=kind == "worktree")
            assert (result["status"], result.get("answer")) == ("completed", tag), result
            assert result["usage"]["inputTokens"] == (1000 if kind in ("question", "follow-up") else 2000), result
            self.sessions.add(result["sessionId"])
            own = [file["path"] for file in result.get("changedFiles", []) if file.get("byPatch")]
            assert own == [f"made/{tag}"] * (kind in ("edit", "worktree")), result
            if kind == "worktree":
                settled = wire.call("CodexRun", runId=result["runId"], action="apply")
                assert "error" not in settled or settled["error"]["kind"] == "busy", settled
        self.outcomes[kind] += 1
        self.memory.append(kilobytes(wire.process.pid, "status", "VmRSS") / 1024)

    def interrupt(self, wire, prompt, chance, end):
        call = wire.start("AskCodex", prompt=prompt)
        # A third are cut at any moment of their start; the rest once their session is known.
        if chance > 1 / 3:
            until(lambda: any(line.startswith("session") for line in wire.progress(call)), 300)
        time.sleep(chance * 3 % 1)
        end(call)

    def resume(self, session):
        result = self.wire.call("AskCodex", prompt="stress question again", sessionId=session)
        assert result.get("answer") == "again", result


def descriptors(wire):
    return len(os.listdir(f"/proc/{wire.process.pid}/fd"))


def storm(calls, at_once, seed):
    chances = random.Random(seed)
    kinds = [*KINDS, *chances.choices(list(KINDS), list(KINDS.values()), k=calls - len(KINDS))]
    work = [(f"tag{number}", kind, chances.random()) for number, kind in enumerate(kinds)]
    with World(record=False) as world, Wire(world) as wire, ThreadPoolExecutor(at_once) as pool:
        world.configure(maxConcurrent=at_once)
        world.model.on("stress", play, play)
        test = Storm(world, wire)
        test.one("first", "question", 0)
        time.sleep(0.5)
        open_before = descriptors(wire)
        list(pool.map(lambda job: test.one(*job), work))
        until(lambda: not world.working() and settled(world), 60)
        assert world.litter() == [] and not list(world.repo.glob("late-*")), os.listdir(world.repo)
        records = [json.loads(path.read_text()) for path in world.store.glob("runs/*/record.json")]
        sessions = sorted({record["result"].get("sessionId") for record in records} - {None})
        list(pool.map(test.resume, sessions))
        until(lambda: not world.working() and descriptors(wire) <= open_before, 60)
        leftovers = [*world.store.glob("runs/*/scratch"), *world.store.rglob("*.tmp"), *world.store.glob("active/*")]
        leftovers += [path for path in world.tmp.iterdir() if not path.name.startswith(("codex-", "."))]
        assert leftovers == [], leftovers
        assert (world.root / "server-errors").read_text() == ""
        early, late = test.memory[len(test.memory) // 3], test.memory[-1]
        assert late - early < 15, (early, late)
    memory = f"memory {early:.0f} MB at a third, {late:.0f} MB at the end"
    return f"{dict(test.outcomes)}; {len(sessions)} sessions resumed; {memory}"


def settled(world):
    """No run is alive. A killed server's tickets stay until the next run looks at the queue."""
    return all(run["status"] != "running" for run in world.json("runs", "--limit", 5000)["runs"])


def flood(megabytes):
    """The real Codex cannot be made to say this much, so a fake one does."""
    output = {
        "type": "command_execution",
        "id": "1",
        "command": "make",
        "exit_code": 0,
        "aggregated_output": "x" * 6_000_000,
    }
    thought = {"type": "item.completed", "item": {"type": "reasoning", "text": "y" * 900}}
    with World(record=False) as world:
        world.fake_codex({"type": "thread.started", "thread_id": "00000000-0000-0000-0000-000000000001"})
        block = [{"type": "item.completed", "item": output}, *[thought] * 4200]
        world.write(world.root / "block", "".join(f"{json.dumps(event)}\n" for event in block))
        ending = '{"type":"item.completed","item":{"type":"agent_message","text":"Done"}}\n{"type":"turn.completed"}\n'
        world.write(world.root / "ending", ending)
        with open(world.env["CODEX_BIN"], "a") as script:
            script.write(f"cd {world.root}; cat {'block ' * (megabytes // 10)} ending; touch said\n")
        with Wire(world) as wire:
            wire.call("CodexSettings")
            before = kilobytes(wire.process.pid, "status", "VmRSS")
            wire.reading.clear()
            # The smallest pipe, so that the server's writes really block.
            fcntl.fcntl(wire.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
            began, call = time.monotonic(), wire.start("AskCodex", prompt="flood", sandbox="read-only")
            until((world.root / "said").exists, 120)
            seconds = time.monotonic() - began
            wire.reading.set()
            assert call.result(60)["structuredContent"]["answer"] == "Done"
            growth = (kilobytes(wire.process.pid, "status", "VmHWM") - before) / 1024
    assert growth < MAX_GROWTH_MB, growth
    return (
        f"{megabytes} MB of events in {seconds:.1f} s with the client not reading; peak memory grew by {growth:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("./dev stress", description=__doc__)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--at-once", type=int, default=64)
    parser.add_argument("--lanes", type=int, default=4)
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--megabytes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(flood(options.megabytes), flush=True)
    print(upheaval(options.lanes, options.episodes, options.seed), flush=True)
    print(storm(options.calls, options.at_once, options.seed))
