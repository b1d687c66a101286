"""What the other wrappers do not have, on small and large inputs."""

import json
import shutil
import time
import uuid
from functools import partial

from ask_codex.setup.demo.standin import say, shell
from ask_codex.store import records
from ask_codex.store.run_ids import new_run_id
from bench.measure import floor, quiet, race, table, timed
from bench.peers import NPM_BIN, new_world
from tests.wire import Wire
from tests.world import until


def done(wire, tool, **arguments):
    result = wire.call(tool, **arguments)
    assert "error" not in result, result
    return result


def repository(world, codex, wire, rounds):
    def reset():
        world.write("a.txt", "one\ntwo\nthree\n")

    contestants = {"git status": partial(world.git, "status", "--porcelain", "-uall")}
    for prompt, sandbox in (("question", "read-only"), ("edit", "workspace-write")):
        contestants[f"bare {prompt}"] = partial(floor, world, codex, prompt, "-s", sandbox)
        contestants[prompt] = partial(done, wire, "AskCodex", prompt=prompt, sandbox=sandbox)
    contestants["bare review"] = partial(floor, world, codex, "Review", "-s", "read-only", "review")
    contestants["review"] = partial(done, wire, "CodexReview")
    world.write("untracked.txt", "to review\n")
    times = race(world, contestants, rounds, reset)
    added = [times[name] - times[f"bare {name}"] for name in ("question", "edit", "review")]

    def first_run():
        shutil.rmtree(world.store / "snapshots/folders")
        return timed(partial(done, wire, "AskCodex", prompt="edit"))

    first = race(world, {"first": first_run}, 5, reset)["first"] - times["bare edit"]
    applied, undone = [], []
    for _ in range(3):
        reset()
        run_id = done(wire, "AskCodex", prompt="edit", worktree=True)["runId"]
        quiet(world)
        applied.append(timed(partial(done, wire, "CodexRun", runId=run_id, action="apply")) * 1000)
        until(lambda: not list(world.store.glob("worktrees/*/*")), 120)
        undone.append(timed(partial(done, wire, "CodexRun", runId=run_id, action="undo")) * 1000)

    def with_ratio(milliseconds, sign="+"):
        return f"{milliseconds:{sign},.0f} ({milliseconds / times['git status']:.1f}x)"

    return [
        times["git status"],
        f"{added[0]:+,.0f}",
        with_ratio(added[1]),
        with_ratio(first),
        f"{added[2]:+,.0f}",
        with_ratio(sorted(applied)[1], ""),
        with_ratio(sorted(undone)[1], ""),
    ]


def fill(world, count):
    for number in range(count):
        world.write(f"src/{number // 1000}/{number // 50}/{number}.py", f"value = {number}\n" * 20)


def repositories(codex, rounds):
    rows = []
    for count in (10, 10_000, 100_000):
        with new_world() as world, Wire(world) as wire:
            fill(world, count)
            # git distrusts files that are as new as its index.
            time.sleep(1.1)
            world.commit({})
            rows.append([f"{count:,} files", *repository(world, codex, wire, max(5, rounds // 2))])
    heading = ["ms", "`git status`", "Read-only run", "Tracked edit", "The first one", "Review"]
    heading += ["Apply", "Undo"]
    table("Delay added, by the size of the repository", heading, rows)


def store_growth():
    with new_world() as world, Wire(world) as wire:
        fill(world, 1000)
        world.commit({})
        for number in range(100):
            world.write("a.txt", f"{number}\ntwo\n")
            done(wire, "AskCodex", prompt="edit")
        quiet(world)
        used = int(world.run(["du", "-sk", world.store]).stdout.split()[0])
    table("The store after 100 small edits", ["", "On disk"], [["MB", f"{used / 1024:.1f}"]])


def plain_folders(codex, rounds):
    rows = []
    for count in (10, 10_000):
        with new_world() as world, Wire(world) as wire:
            shutil.rmtree(world.repo / ".git")
            fill(world, count)
            contestants = {
                "floor": partial(floor, world, codex, "edit", "-s", "workspace-write", "--skip-git-repo-check"),
                "ours": partial(done, wire, "AskCodex", prompt="edit"),
            }
            times = race(world, contestants, max(5, rounds // 2), partial(world.write, "a.txt", "one\ntwo\n"))
            rows.append([f"{count:,} files", f"{times['ours'] - times['floor']:+,.0f}"])
    table("Delay added outside git", ["ms", "Tracked edit"], rows)


def follow_ups(codex, rounds):
    rows = []
    for megabytes in (0, 100):
        with new_world() as world, Wire(world) as wire:
            ours, bare = (done(wire, "AskCodex", prompt="question")["sessionId"] for _ in range(2))
            quiet(world)
            filler = json.dumps({"type": "event_msg", "payload": {"type": "warning", "message": "x" * 100_000}})
            for session in (ours, bare):
                with open(world.rollout(session), "a") as file:
                    file.write(f"{filler}\n" * (megabytes * 10))
            contestants = {
                "floor": partial(floor, world, codex, "question", "-s", "workspace-write", "resume", bare),
                "ours": partial(done, wire, "AskCodex", prompt="question", sessionId=ours),
            }
            times = race(world, contestants, max(5, rounds // 2))
            rows.append(
                [f"{megabytes} MB" if megabytes else "Small", times["floor"], f"{times['ours'] - times['floor']:+,.0f}"]
            )
    table("A follow-up, by the size of the rollout", ["ms", "Floor", "Added"], rows)


def multiply(world, result, count):
    """Copies of one real run and its session."""
    runs = records.Store(world.store)
    for _ in range(count):
        copy = new_run_id()
        shutil.copytree(runs.runs / result["runId"], runs.runs / copy)
        (runs.index_of(world.repo) / copy).touch()
    original = world.rollout(result["sessionId"])
    kinds = ('"session_meta"', '"UserMessage"', '"token_count"')
    text = "".join(
        line for line in original.read_text().splitlines(keepends=True) if any(kind in line for kind in kinds)
    )
    for _ in range(count):
        copy = result["sessionId"][:24] + uuid.uuid4().hex[:12]
        world.write(str(original).replace(result["sessionId"], copy), text.replace(result["sessionId"], copy))
    # Codex indexes the files when it finds no database.
    for database in world.codex_home.glob("state_*"):
        database.unlink()
    world.run([NPM_BIN / "codex", "exec", "question"])


def listings(rounds):
    rows = []
    for count in (20, 10_000):
        with new_world() as world, Wire(world) as wire:
            result = done(wire, "AskCodex", prompt="question")
            quiet(world)
            multiply(world, result, count)
            assert len(wire.call("CodexRun")["runs"]) == len(wire.call("CodexSessions")["sessions"]) == 20
            contestants = {
                f"`{tool}`": partial(done, wire, tool) for tool in ("CodexRun", "CodexSessions", "CodexSettings")
            }
            contestants["`CodexSessions` elsewhere"] = partial(done, wire, "CodexSessions", cwd=str(world.outside))
            contestants |= {f"`ask-codex {word}`": partial(world.cli, word) for word in ("runs", "sessions")}
            times = race(world, contestants, max(5, rounds // 4))
            rows.append([f"{count:,} runs and sessions", *times.values()])
    table("Listings", ["ms", *times], rows)


def stops(rounds):
    with new_world() as world, Wire(world) as wire, Wire(world) as other:
        world.model.on("sleep", shell("sleep 60"))
        world.model.on("nap", lambda _: time.sleep(0.2) or say("The answer."))

        def stop(end, owner=wire):
            run_id = done(owner, "AskCodex", prompt="sleep", waitSeconds=0)["runId"]
            until(lambda: "sleep 60 " in world.working().values())
            return timed(lambda: (end(run_id), until(lambda: not world.working())))

        def kill():
            with Wire(world) as doomed:
                return stop(lambda _: doomed.process.kill(), doomed)

        def notice():
            run_id = done(wire, "AskCodex", prompt="nap", waitSeconds=0)["runId"]
            done(other, "CodexRun", runId=run_id)
            return time.time() - (world.store / "runs" / run_id / "record.json").stat().st_mtime

        contestants = {
            "Cancel, to nothing left": partial(
                stop, lambda run_id: wire.call("CodexRun", runId=run_id, action="cancel")
            ),
            "The same from another server": partial(
                stop, lambda run_id: other.call("CodexRun", runId=run_id, action="cancel")
            ),
            "SIGKILL of the server": kill,
            "Another server notices the end": notice,
        }
        times = race(world, contestants, max(5, rounds // 4))
    table("Stopping and waiting", ["", *times], [["ms", *times.values()]])
