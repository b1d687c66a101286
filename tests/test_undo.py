import os
import shlex
import signal
import subprocess
import time

import pytest

from ask_codex.setup.demo.standin import say, shell
from tests.test_configuration import holds
from tests.test_worktrees import contents, names, work
from tests.wire import Wire
from tests.world import ASK_CODEX, until


def edit(world, command, *flags):
    return work(world, command, *(flags or ["--sandbox", "workspace-write"]))


@pytest.mark.parametrize("place", ["git", "plain folder", "worktree"])
async def test_undo_takes_every_kind_of_change_back_and_apply_redoes_it(world, model, connect, place):
    world.commit({"dir/x": "x\n", "run.sh": "r\n", "clean.bin": os.urandom(3 << 20)})
    world.write("loose.bin", os.urandom(3 << 20), 0o600)
    if place == "plain folder":
        os.rename(world.repo / ".git", world.outside / "git")
    before = contents(world.repo)
    command = "echo 4 >> a.txt; rm -r dir loose.bin; echo f > dir; chmod +x run.sh; ln -sf a.txt b.txt; : > clean.bin"
    model.on("go", shell(f"{command}; mkdir -p new/er; : > new/er/f"), say("done"))
    async with connect() as agent:
        run = await agent.ask("go", worktree=place == "worktree")
        if place == "worktree":
            assert "discard" in (await agent.run(run["runId"], action="undo"))["error"]["fix"]
            await agent.run(run["runId"], action="apply")
        after = contents(world.repo)
        for _ in range(2):
            undone = await agent.run(run["runId"], action="undo")
            assert (contents(world.repo), names(undone)) == (before, names(run)) and '"apply"' in undone["next"]
            assert not (world.repo / "new").exists() and (world.repo / "loose.bin").stat().st_mode & 0o777 == 0o600
            assert "done already" in (await agent.run(run["runId"], action="undo"))["answer"]
            assert (await agent.run(run["runId"]))["undone"]
            assert names(await agent.run(run["runId"], action="apply")) == names(run) and contents(world.repo) == after


def test_later_edits_are_kept_and_a_conflict_changes_nothing(world):
    run = edit(world, "sed -i s/one/1/ a.txt; echo theirs > b.txt; mkdir sub; echo 1 > sub/n")["runId"]
    world.write("a.txt", "1\ntwo\nthree\nmine\n")
    world.write("b.txt", "mine\n")
    before = contents(world.repo)
    error = world.json("undo", run)["error"]
    assert (error["kind"], error["message"][-6:], contents(world.repo)) == ("conflict", "b.txt.", before)
    assert "--path" in error["fix"] and "a.txt" in world.json("undo", run, "nothing")["error"]["fix"]
    assert names(world.json("undo", run, "../a.txt", ".", cwd=world.repo / "sub")) == ["a.txt", "sub/n"]
    assert (world.read("a.txt"), world.read("b.txt")) == ("one\ntwo\nthree\nmine\n", "mine\n")
    assert names(world.json("apply", run, "a.txt")) == ["a.txt"] and not (world.repo / "sub").exists()


def test_an_ignored_file_is_named_and_restored_but_never_shown(world):
    world.commit({".gitignore": ".env*\n"})
    world.write(".env", "KEY=HUSHHUSH\n", 0o600)
    world.write(".env.other", "UNTOUCHED\n")
    world.write("token", "NOW IGNORED\n")
    run = edit(world, "git clean -fdx -e .env.other -e token; echo token >> .gitignore; echo NEWSECRET > .env.new")
    ignored = [(file["path"], file["kind"]) for file in run["changedFiles"] if file.get("ignored")]
    assert ignored == [(".env", "delete"), (".env.new", "add")]
    shown = str(run["changedFiles"]) + world.cli("runs", "show", run["runId"], "diff").stdout
    assert ".env.new" in shown and "HUSHHUSH" not in shown and "NEWSECRET" not in shown
    assert not holds(world.store, "UNTOUCHED") and not holds(world.store, "NOW IGNORED")
    world.cli("undo", run["runId"])
    assert world.read(".env") == "KEY=HUSHHUSH\n" and (world.repo / ".env").stat().st_mode & 0o777 == 0o600


def test_it_works_after_a_time_out_and_whatever_became_of_the_history(world):
    run = edit(world, "echo gone > a.txt; rm b.txt; sleep 60", "--timeout-minutes", "0.05")
    assert run["status"] == "timeout"
    world.git("commit", "-qa", "--amend", "-m", "Rewritten")
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "-q", "--prune=now")
    state = {path: path.read_bytes() for path in (world.repo / ".git").rglob("*") if path.is_file()}
    assert names(world.json("undo", run["runId"])) == ["a.txt", "b.txt"]
    assert (world.read("a.txt"), world.read("b.txt")) == ("one\ntwo\nthree\n", "bee\n")
    assert {path: path.read_bytes() for path in (world.repo / ".git").rglob("*") if path.is_file()} == state


@pytest.mark.parametrize("doubt", ["lost its owner", "another run", "HEAD moved"])
def test_changes_that_may_not_be_the_runs_alone_need_paths(world, model, doubt):
    model.on("slow", shell(f"echo 4 >> a.txt; touch begun; {world.gate()}"), say("done"))
    with Wire(world) as wire:
        run = wire.call("AskCodex", prompt="slow", waitSeconds=0)["runId"]
        until((world.repo / "begun").exists)
        if doubt == "lost its owner":
            wire.process.kill()
        elif doubt == "another run":
            wire.call("AskCodex", prompt="hi")
        else:
            world.git("commit", "-qm", "Mine", "--allow-empty")
        (world.outside / "go").touch()
        assert "commits" not in world.json("wait", run)
    error = world.json("undo", run)["error"]
    assert doubt in error["message"] and error["message"].endswith("a.txt, begun.")
    assert names(world.json("undo", run, "a.txt")) == ["a.txt"] and world.read("a.txt") == "one\ntwo\nthree\n"


def test_what_the_user_saved_during_the_run_is_not_undone_unasked(world, model):
    def after_the_user_saves(_):
        time.sleep(0.1)
        world.write("b.txt", "mine\n")
        return say("done")

    model.on("edit", shell("echo 4 >> a.txt"), after_the_user_saves)
    run = world.json("run", "edit", "--check", "echo 1 > by-check")["runId"]
    error = world.json("undo", run)["error"]
    assert error["message"].endswith("someone else seems to have changed b.txt.") and "4" in world.read("a.txt")
    assert names(world.json(*shlex.split(error["fix"].partition("ask-codex ")[2]))) == ["a.txt", "by-check"]
    assert (world.read("a.txt"), world.read("b.txt")) == ("one\ntwo\nthree\n", "mine\n")
    assert names(world.json("undo", run, "b.txt")) == ["b.txt"] and world.read("b.txt") == "bee\n"


def test_a_file_past_the_limits_is_listed_as_such_and_holds_undo_back(world):
    with open(world.repo / "huge", "wb") as file:
        file.truncate(200 << 20)
    run = edit(world, "echo 1 >> huge; echo 4 >> a.txt; truncate -s 130M added")
    assert [file.get("cannotRestore") for file in run["changedFiles"]] == [None, True, True]
    assert world.json("undo", run["runId"])["error"]["message"].endswith("cannot be restored: huge.")
    assert names(world.json("undo", run["runId"], "a.txt", "added")) == ["a.txt", "added"]
    world.cli("apply", run["runId"])
    assert (world.repo / "added").stat().st_size == 130 << 20


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.parametrize("door", ["cli", "mcp"])
def test_a_signal_in_the_middle_of_an_apply_leaves_all_or_nothing(world, number, door):
    world.commit({f"many/{n}": "old\n" for n in range(1500)})
    run = work(world, "sed -i s/old/new/ many/*")["runId"]
    with Wire(world) as wire:
        if door == "cli":
            process = subprocess.Popen([ASK_CODEX, "apply", run], env=world.env, cwd=world.repo)
        else:
            wire.start("CodexRun", runId=run, action="apply")
            process = wire.process
        first, inode = world.repo / "many/0", (world.repo / "many/0").stat().st_ino
        while process.poll() is None and _inode(first) == inode:
            pass
        process.send_signal(number)
        process.wait(60)
    if number == signal.SIGKILL:
        world.cli("runs")
    found = [path.read_text() for path in (world.repo / "many").iterdir()]
    assert found in (["old\n"] * 1500, ["new\n"] * 1500)
    assert world.json("apply", run)["worktree"] == "applied" and world.read("many/999") == "new\n"
    assert len(world.json("undo", run)["changedFiles"]) == 100 and world.git("status", "--porcelain") == ""


def _inode(path):
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def test_snapshots_share_their_content_and_are_pruned_with_their_runs(world):
    def copies(text):
        return len({path.stat().st_ino for path in holds(world.store, text) if path.name != "diff.patch"})

    world.write("loose", "LOOSE FILE\n")
    for _ in range(2):
        world.cli("undo", edit(world, "rm loose")["runId"])
    assert copies("LOOSE FILE") == 1
    (world.repo / "loose").unlink()
    world.configure(keepRunsDays=0)
    edit(world, "true")
    assert copies("LOOSE FILE") == 0


def test_a_read_only_run_takes_no_snapshot(world):
    assert world.json("undo", world.json("run", "hi", "--sandbox", "read-only")["runId"])["answer"].startswith(
        "Nothing"
    )
    assert not list(world.store.glob("snapshots/*/*"))
