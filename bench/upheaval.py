"""Seeded stress of whole pieces of work, from the run to `apply`, `undo` and `sync`, under kills and suspensions.

Each lane has a repository and a server of its own, and all share one store. Two things must hold throughout: each
result agrees with the disk, and every byte that the user or Codex wrote is in the workspace or comes back by a
documented call.
"""

import os
import random
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ask_codex.setup.demo.standin import say, shell, spawn, tool_outputs, user_text, wait_for_agents
from tests.wire import Wire
from tests.world import World, until

TASKS = ("plain", "retried", "delegated", "interrupted")
FAULTS = (None, "kill", "suspend")
PAGE = "top\n" + "middle\n" * 8 + "bottom\n"


def writing(name):
    """The witness lies in the temporary folder, which no snapshot covers."""
    page = f"sed '1s/$/ {name}/' page > $TMPDIR/{name}.page && cat $TMPDIR/{name}.page > page"
    return f"echo {name} > {name} && head -c 70000 /dev/urandom > {name}.bin && {page} && touch $TMPDIR/{name}.written"


def play(request):
    prompt, step = user_text(request), len(tool_outputs(request))
    if retry := re.search(r"(?s)The check failed.*test -e (\S+)", prompt):
        steps = [shell(writing(retry[1]))]
    else:
        task, tag = re.search(r"do (\w+) (\S+)", prompt).groups()
        steps = {
            "delegated": [spawn("helper", f"do plain {tag}-sub"), wait_for_agents()],
            "interrupted": [shell(writing(f"{tag}-early")), shell("sleep 600", 300_000)],
        }.get(task, [shell(writing(tag))])
    return steps[step] if step < len(steps) else say("Done.")


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file() and path.name != ".git"}


def differing(before, after):
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


class Lane:
    def __init__(self, world, number, seed):
        self.world, self.name, self.chance = world, f"l{number}", random.Random(f"{seed} {number}")
        self.repo = world.write(world.root / self.name / "page", PAGE).parent
        for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "Start")):
            world.git(*words, cwd=self.repo)
        self.wire = Wire(world, cwd=self.repo)
        self.seen = Counter()

    def upset(self, seconds, tool, **arguments):
        """Make a call, and perhaps kill or suspend its server at some moment of it. None after a kill."""
        fault = self.chance.choice(FAULTS)
        self.seen[fault or "undisturbed"] += 1
        call = self.wire.start(tool, **arguments)
        if fault:
            time.sleep(self.chance.random() * seconds)
            os.kill(self.wire.process.pid, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        if fault == "kill":
            self.wire.__exit__()
            self.wire = Wire(self.world, cwd=self.repo)
            return None
        if fault:
            time.sleep(self.chance.random())
            os.kill(self.wire.process.pid, signal.SIGCONT)
        return call.result(300)["structuredContent"]

    def run(self, run_id, **arguments):
        result = self.wire.call("CodexRun", runId=run_id, **arguments)
        assert "action" not in arguments or "error" not in result, result
        return result

    def work(self, task, tag, worktree):
        """The ended results of the task's runs, the earliest first."""
        known = {row["runId"] for row in self.wire.call("CodexRun")["runs"]}
        arguments = {"prompt": f"do {task} {tag}", "worktree": worktree}
        if task == "retried":
            arguments["check"] = f"test -e {tag}-retry"
        if task == "interrupted":
            first = self.wire.call("AskCodex", waitSeconds=0, **arguments)
            time.sleep(self.chance.random())
            first = until(lambda: (now := self.run(first["runId"], waitSeconds=0)).get("sessionId") and now, 120)
            arguments = {"prompt": f"do plain {tag}", "sessionId": first["sessionId"], "interrupt": True}
        result = self.upset(1.5, "AskCodex", **arguments)
        assert result is None or result["status"] == "completed", result
        assert result is None or task != "retried" or result["check"]["tries"] == 2, result
        return [
            self.run(run_id) for run_id in sorted({row["runId"] for row in self.wire.call("CodexRun")["runs"]} - known)
        ]

    def settle(self, folder, run_id, **arguments):
        """An action that may be cut anywhere leaves the folder as before or as after, and can then be made again."""
        before = files_in(folder)
        result = self.upset(0.05, "CodexRun", runId=run_id, **arguments)
        if result is None:
            self.wire.call("CodexRun")
            meanwhile = files_in(folder)
            again = self.wire.call("CodexRun", runId=run_id, **arguments)
            # Once a worktree is applied and gone, a second apply has nothing to work on.
            assert "error" not in again or meanwhile != before, again
            assert meanwhile in (before, files_in(folder)), (arguments, differing(before, meanwhile))
        else:
            assert "error" not in result, result
            assert {file["path"] for file in result.get("changedFiles", [])} == differing(before, files_in(folder)), (
                result
            )

    def user_edits(self, tag):
        page = self.repo / "page"
        page.write_text(f"{page.read_text().rstrip()} {tag}-user\n")
        (self.repo / f"{tag}-user").write_text("mine")

    def episode(self, number):
        tag, task, worktree = (
            f"{self.name}e{number}x",
            TASKS[(number + int(self.name[1:])) % 4],
            self.chance.random() < 0.5,
        )
        self.seen[task] += 1
        start = files_in(self.repo)
        results = self.work(task, tag, worktree)
        kept = [result for result in results if result.get("worktree") == "kept"]
        made = files_in(kept[-1]["cwd"] if kept else self.repo)
        listed = {f["path"] for result in results for f in result.get("changedFiles", [])}
        assert listed == differing(start, made), (listed, differing(start, made), results)
        assert not worktree or files_in(self.repo) == start
        witnessed = [path.stem for path in self.world.tmp.glob(f"{tag}*.written")]
        assert all(name in made for name in witnessed), (witnessed, results)
        # A kill between the two halves of a command's own write can leave the page empty, and then edits to it clash.
        if not made["page"]:
            self.seen["half written"] += 1
            for result in kept[-1:] or results[::-1]:
                self.run(result["runId"], **({"action": "discard"} if kept else {"action": "undo", "paths": ["."]}))
            assert files_in(self.repo) == start
            return

        self.user_edits(tag)
        users = files_in(self.repo)
        if kept:
            self.settle(kept[-1]["cwd"], kept[-1]["runId"], action="sync")
            self.settle(self.repo, kept[-1]["runId"], action="apply")
        whole = files_in(self.repo)
        assert differing(made, whole) == {"page", f"{tag}-user"}
        assert whole["page"].split(b"\n")[:2] == made["page"].split(b"\n")[:2] and whole["page"].endswith(b"-user\n")
        undoable = [
            result["runId"] for result in kept[-1:] or results if listed and (kept or result.get("changedFiles"))
        ]
        # Only a run that lost its owner is in doubt, so any other must be undone without `paths`.
        orphans = [result["runId"] for result in results if result.get("error", {}).get("kind") == "crash"]
        for run_id in reversed(undoable):
            self.settle(self.repo, run_id, action="undo", paths=["."] if run_id in orphans else None)
        undone = files_in(self.repo)
        assert (
            differing(start, undone) == {"page", f"{tag}-user"} and tag.encode() not in undone["page"].split(b"\n")[0]
        )
        assert undone["page"].split(b"\n")[1:] == users["page"].split(b"\n")[1:]
        for run_id in undoable:
            self.settle(self.repo, run_id, action="apply")
        assert files_in(self.repo) == whole

    def play(self, episodes):
        try:
            for number in range(episodes):
                self.episode(number)
        finally:
            self.wire.__exit__()
        return self.seen


def upheaval(lanes, episodes, seed):
    with World(record=False) as world, ThreadPoolExecutor(lanes) as pool:
        world.model.on("", *[play] * 4)
        seen = sum(pool.map(lambda number: Lane(world, number, seed).play(episodes), range(lanes)), Counter())
        until(lambda: not world.processes(), 60)
        assert (world.root / "server-errors").read_text() == ""
        assert not [*world.root.glob("l*/.codex"), *world.store.glob("journals/*"), *world.store.glob("watching/*")]
    return f"{lanes * episodes} pieces of work: {dict(seen)}"
