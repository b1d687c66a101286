"""Checks, worktrees that can test, and steering a run."""

import shutil
import time
from functools import partial

from ask_codex.setup.demo.standin import say, shell
from bench.measure import floor, kilobytes, quiet, race, table, timed
from bench.peers import new_world
from bench.scale import done, fill
from tests.wire import Wire
from tests.world import until


def checks(codex, rounds):
    with new_world() as world, Wire(world) as wire:
        contestants = {
            "plain": partial(done, wire, "AskCodex", prompt="edit", check="off"),
            "checked": partial(done, wire, "AskCodex", prompt="edit", check="true"),
            "sandbox": partial(
                world.run, [codex, "sandbox", "-c", 'sandbox_mode="workspace-write"', "--", "bash", "-lc", "true"]
            ),
        }
        times = race(world, contestants, rounds // 2, partial(world.write, "a.txt", "one\ntwo\n"))
    added = times["checked"] - times["plain"]
    heading = ["", "A check of `true` adds", "`codex sandbox` with a login shell", "The difference"]
    table("A check", heading, [["ms", added, times["sandbox"], f"{added - times['sandbox']:+.0f}"]])


def steering(codex, rounds):
    with new_world() as world, Wire(world) as wire, Wire(world) as other:
        reached = []
        world.model.on("sleep", shell("echo 1 >> made"), shell("sleep 60"))
        world.model.on("turn", lambda _: reached.append(time.perf_counter()) or say("The answer."))

        def until_the_model(action):
            began = time.perf_counter()
            action()
            return reached[-1] - began

        def on_a_running_run(action):
            handle = done(wire, "AskCodex", prompt="sleep", waitSeconds=0)
            until(lambda: "sleep 60 " in world.working().values())
            seconds = action(handle)
            wire.call("CodexRun", runId=handle["runId"], action="cancel")
            return seconds

        def poll(door, handle):
            return timed(partial(door, handle["runId"]))

        def interrupt(server, handle):
            return until_the_model(
                partial(done, server, "AskCodex", prompt="turn", sessionId=handle["sessionId"], interrupt=True)
            )

        actions = {
            "A poll from another server": partial(poll, lambda run: done(other, "CodexRun", runId=run, waitSeconds=0)),
            "A poll by the CLI": partial(poll, lambda run: world.cli("runs", "show", run)),
            "An interrupt, to the model": partial(interrupt, wire),
            "The same from another server": partial(interrupt, other),
        }
        contestants = {name: partial(on_a_running_run, action) for name, action in actions.items()}
        contestants["A cold turn"] = partial(floor, world, codex, "question", "-s", "workspace-write")
        times = race(world, contestants, max(5, rounds // 5))
    table("Polls and interrupts", ["", *times], [["ms", *times.values()]])


def _kilobytes_in(world, folder):
    return int(world.run(["du", "-sk", folder]).stdout.split()[0])


def _worktree_beside_copying(world, wire, copying):
    """What making a worktree adds to a run, and what copying takes, in milliseconds."""
    target = world.outside / "copy"

    def clear():
        for row in wire.call("CodexRun")["runs"]:
            if row.get("worktree") == "kept":
                done(wire, "CodexRun", runId=row["runId"], action="discard")
        until(lambda: not list(world.store.glob("worktrees/*/*")), 120)
        shutil.rmtree(target, ignore_errors=True)
        world.git("worktree", "prune")
        world.write("a.txt", "one\ntwo\nthree\n")
        world.run(["sync"])

    contestants = {
        "in place": partial(done, wire, "AskCodex", prompt="edit"),
        "worktree": partial(done, wire, "AskCodex", prompt="edit", worktree=True),
        "copying": partial(world.run, ["sh", "-c", copying, "sh", target]),
    }
    times = race(world, contestants, 3, clear)
    return times["worktree"] - times["in place"], times["copying"]


def worktrees():
    rows = []
    for title, sources, packages in (
        ("1,000 source and 30,000 dependency files", 1000, 600),
        ("100,000 tracked files", 100_000, 0),
    ):
        with new_world() as world, Wire(world) as wire:
            fill(world, sources)
            time.sleep(1.1)
            world.commit({".gitignore": "node_modules/\n"})
            world.git("gc", "-q")
            for number in range(packages * 50):
                world.write(
                    f"node_modules/p{number // 50}/lib{number % 5}/{number}.js", f"exports.a = {number};\n" * 200
                )
            copying = 'git worktree add -q --detach "$1" && cp -a node_modules "$1"' if packages else 'cp -a . "$1"'
            ours, theirs = _worktree_beside_copying(world, wire, copying)
            share = ""
            if packages:
                world.write("a.txt", "one\ntwo\nthree\n")
                mirror = done(wire, "AskCodex", prompt="edit", worktree=True)["cwd"] + "/node_modules"
                share = f"{_kilobytes_in(world, mirror) / _kilobytes_in(world, world.repo / 'node_modules'):.1%}"
        rows.append([title, ours, theirs, f"{theirs / ours:.1f}x", share])
    table("Making a worktree", ["ms", "ask-codex", "Copying", "Times as fast", "Of the dependencies' disk"], rows)


def large_diff():
    with new_world() as world, Wire(world) as wire:
        world.model.on("large", shell("for n in $(seq 40); do head -c 999999 /dev/zero | tr '\\0' x > line$n; done"))
        run_id = done(wire, "AskCodex", prompt="large")["runId"]
        assert "xxx" in done(wire, "CodexRun", runId=run_id, part="diff")["content"]
        quiet(world)
        peak = kilobytes(wire.process.pid, "status", "VmHWM") / 1024
    table("A diff of 40 lines of 1 MB", ["", "The server's peak memory"], [["MB", peak]])
