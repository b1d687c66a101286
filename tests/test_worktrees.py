import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from ask_codex.setup.demo.standin import say, shell, tool_outputs, user_text
from ask_codex.store.records import Store


def contents(folder):
    def form(path):
        return os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & 0o100)

    found = (path for path in Path(folder).rglob("*") if path.is_symlink() or path.is_file())
    return {str(p.relative_to(folder)): form(p) for p in found if ".git" not in p.relative_to(folder).parts}


def work(world, command, *flags):
    world.model.on("work", shell(command), say("done"))
    return world.json("run", "work", *(flags or ["--worktree"]))


async def test_it_starts_as_the_workspace_stands_and_apply_brings_everything_back(world, model, connect):
    world.commit({".gitignore": ".env\nbuild/\n", "gone": "g\n", "run.sh": "r\n", "dir/x": "x\n"})
    world.write("a.txt", "dirty\n", 0o600)
    world.write("staged", "s\n")
    world.git("add", "staged")
    world.write("untracked", "u\n")
    world.write(".env", "KEY=1\n")
    (world.repo / "b.txt").unlink()

    def state():
        return contents(world.repo), world.git("status", "--porcelain"), world.git("for-each-ref")

    before, index = state(), world.git("ls-files", "--stage")
    edits = "echo 2 >> a.txt; rm gone; chmod +x run.sh; ln -s a.txt link; head -c 3000000 /dev/urandom > big"
    model.on(
        "work", shell("git status --porcelain"), shell(f"{edits}; rm -r dir; echo f > dir; mkdir build; : > build/o")
    )
    async with connect() as agent:
        reply = await agent.ask("work", worktree=True)
        assert before[1] in tool_outputs(model.requests[-1])[0]
        assert state() == before
        assert reply["worktree"] == "kept" and '"action": "apply"' in reply["next"]
        assert ".env" in reply["warnings"][0] and "build" in reply["warnings"][1]
        theirs = contents(reply["cwd"])
        applied = await agent.run(reply["runId"], action="apply")
        assert "already applied" in (await agent.run(reply["runId"], action="apply"))["answer"]
    del theirs["build/o"]
    assert Path(applied["warnings"][0].split(" kept in ")[1].split()[0], "build/o").exists()
    assert contents(world.repo) == theirs | {".env": (b"KEY=1\n", 0)}
    assert {file["path"] for file in applied["changedFiles"]} == {file["path"] for file in reply["changedFiles"]}
    assert (world.repo / "a.txt").stat().st_mode & 0o777 == 0o600
    assert world.git("ls-files", "--stage") == index
    assert len(world.git("worktree", "list").splitlines()) == 1 and not os.path.exists(reply["cwd"])


def test_a_conflict_names_the_files_changes_nothing_and_keeps_the_worktree(world):
    run = work(world, "sed -i s/one/1/ a.txt; echo theirs > b.txt; echo theirs > new; echo fine > other")
    world.write("a.txt", "one\ntwo\nthree\nfour\n")
    world.write("b.txt", "ours\n")
    world.write("new", "ours\n")
    before = contents(world.repo)
    error = world.json("runs", "apply", run["runId"])["error"]
    assert error["kind"] == "conflict" and error["message"].endswith("b.txt, new.")
    assert contents(world.repo) == before
    world.git("checkout", "b.txt")
    world.write("new", "theirs\n")
    assert world.cli("apply", run["runId"]).returncode == 0
    assert [world.read(name) for name in ("a.txt", "b.txt", "other")] == ["1\ntwo\nthree\nfour\n", "theirs\n", "fine\n"]


def test_apply_does_not_write_through_a_link_in_the_workspace(world):
    run = work(world, "mkdir out; echo x > out/f")
    (world.repo / "out").symlink_to(world.outside)
    assert world.json("runs", "apply", run["runId"])["error"]["kind"] == "conflict"
    assert os.listdir(world.outside) == []


def test_a_follow_up_stays_out_of_the_real_workspace(world):
    world.commit({"sub/keep": "k\n"})
    first = work(world, "echo 1 > one", "--worktree", "--cwd", "sub")
    again = ("--session-id", first["sessionId"])
    second = work(world, "cp one two", *again, "--cwd", "sub")
    fork = work(world, "cp two three", *again, "--fork")
    assert second["cwd"] == first["cwd"] != fork["cwd"] and first["cwd"].endswith("/repo/sub")
    assert sorted(os.listdir(first["cwd"])) == ["keep", "one", "two"]
    assert world.json("runs", "discard", second["runId"])["worktree"] == "discarded"
    assert world.json("runs", "apply", first["runId"])["status"] == "failed"
    fresh = work(world, "ls > listing", *again)
    assert Path(fresh["cwd"], "listing").read_text() == "keep\nlisting\n"
    assert os.listdir(world.repo / "sub") == ["keep"]
    world.cli("runs", "apply", fork["runId"])
    assert sorted(os.listdir(world.repo / "sub")) == ["keep", "one", "three", "two"]
    assert {first["sessionId"], fork["sessionId"]} == {s["sessionId"] for s in world.json("sessions")["sessions"]}


def test_a_worktree_that_changed_nothing_removes_itself(world):
    world.commit({".gitignore": "__pycache__/\n"})
    run = work(world, "touch a.txt; mkdir -p pkg/__pycache__; : > pkg/__pycache__/x.pyc; echo 1 > .coverage")
    assert run["worktree"] == "removed" and not os.path.exists(run["cwd"])
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_a_worktree_in_use_cannot_be_settled(world):
    first = work(world, "echo 1 > one")
    second = work(world, "sleep 60", "--session-id", first["sessionId"], "--detach")
    for run in (first, second):
        assert world.json("runs", "discard", run["runId"])["error"]["kind"] == "busy"
    world.cli("runs", "cancel", second["runId"])
    assert world.json("runs", "apply", first["runId"])["status"] == "completed"


@pytest.mark.parametrize("layout", ["no commits", "submodule", "crlf", "skip-worktree", "commit inside"])
def test_unusual_workspaces(world, layout):
    name, command, flags = "a.txt", "", ["--worktree"]
    if layout == "no commits":
        shutil.rmtree(world.repo / ".git")
        world.git("init", "-q")
    elif layout == "submodule":
        world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(world.repo), "module")
        name = "module/a.txt"
    elif layout == "crlf":
        world.commit({".gitattributes": "* text=auto\n", "a.txt": "one\r\n"})
    elif layout == "skip-worktree":
        world.git("update-index", "--skip-worktree", "a.txt")
        world.write("a.txt", "local\n")
    else:
        command, flags = "git commit -qam x", [*flags, "--sandbox", "danger-full-access"]
    before = (world.repo / name).read_bytes()
    run = work(world, f"git status && echo more >> {name}; {command}", *flags)
    assert [file["path"] for file in world.json("runs", "apply", run["runId"])["changedFiles"]] == [name]
    assert (world.repo / name).read_bytes() == before + b"more\n"


def names(result):
    return [file["path"] for file in result.get("changedFiles", [])]


def test_an_ignored_file_that_codex_wrote_is_applied_or_kept(world):
    world.commit({".gitignore": "*.local.md\n.env\n"})
    world.write(".env", "MINE=1\n")
    run = work(world, "echo plan > PLAN.local.md; echo THEIRS=1 > .env; git init -q inner; echo 1 > inner/f")
    applied = world.json("apply", run["runId"])
    assert (names(applied), world.read("PLAN.local.md")) == (["PLAN.local.md", "inner/f"], "plan\n")
    place = Path(applied["warnings"][0].split(" kept in ")[1].split()[0])
    assert (world.read(".env"), (place / ".env").read_text()) == ("MINE=1\n", "THEIRS=1\n")
    assert (place / "inner/.git/HEAD").exists()


@pytest.mark.parametrize("action", [None, "apply", "discard"])
def test_commits_are_kept_on_a_branch(world, action):
    edit = "echo 4 >> a.txt; " if action else ""
    run = work(world, f"{edit}git commit -qam Theirs --allow-empty", "--worktree", "--sandbox", "danger-full-access")
    assert run["commits"][0]["subject"] == "Theirs" and run["worktree"] == ("kept" if action else "removed")
    if action:
        assert world.json(action, run["runId"])["branch"] == run["branch"]
    world.git("gc", "-q", "--prune=now")
    assert world.git("log", "--format=%s", f"main..{run['branch']}") == "Theirs\n"


def test_the_diff_is_all_that_apply_would_bring(world):
    first = work(world, "rm b.txt; echo 4 >> a.txt")
    second = work(world, "echo 5 >> a.txt; echo 1 > README", "--session-id", first["sessionId"])
    assert [(file["path"], file["added"]) for file in second["changedFiles"]] == [("README", 1), ("a.txt", 1)]
    assert second["earlierFiles"] == [{"path": "b.txt", "kind": "delete", "added": 0, "removed": 1}]
    diffs = {world.cli("runs", "show", run["runId"], "diff").stdout for run in (first, second)}
    shutil.copytree(world.repo, world.outside / "copy")
    assert len(diffs) == 1 and world.run(["git", "apply"], diffs.pop(), world.outside / "copy").returncode == 0
    world.cli("apply", first["runId"])
    assert contents(world.repo) == contents(world.outside / "copy")
    assert names(world.json("undo", second["runId"])) == ["README", "a.txt", "b.txt"]


def test_sync_gives_a_conflict_a_way_out(world):
    world.commit({"gone": "1\n", "image": b"\0old"})
    run = work(world, "sed -i s/two/theirs/ a.txt; echo 2 >> gone; printf '\\0theirs' > image")
    (world.repo / "gone").unlink()
    world.commit({"a.txt": "one\nours\nthree\n", "other": "new\n", "image": b"\0ours"})
    fix = world.json("apply", run["runId"])["error"]["fix"]
    synced = world.json(*fix.partition("ask-codex ")[2].split())
    assert synced["conflicts"] == ["a.txt", "gone", "image"] and Path(run["cwd"], "other").read_text() == "new\n"
    assert "<<<<<<< worktree\ntheirs\n=======\nours\n" in Path(run["cwd"], "a.txt").read_text()
    assert world.json("apply", run["runId"])["error"]["message"].endswith("unresolved in: a.txt, gone, image.")
    resolve = "printf 'one\\nboth\\nthree\\n' > a.txt; mv image.workspace-version image; rm gone.workspace-version"
    world.model.on("Resolve", shell(resolve), say("done"))
    resolved = world.json(*shlex.split(synced["next"].partition("ask-codex ")[2]))
    assert names(world.json("apply", resolved["runId"])) == ["a.txt", "gone"]
    assert (world.read("a.txt"), world.read("gone"), world.read("image")) == ("one\nboth\nthree\n", "1\n2\n", "\0ours")


def test_part_of_a_worktree_can_be_applied_and_undone_and_the_rest_later(world):
    run = work(world, "echo 4 >> a.txt; echo 2 >> b.txt")["runId"]
    part = world.json("apply", run, "a.txt")
    assert (names(part), part["worktree"], world.read("b.txt")) == (["a.txt"], "kept", "bee\n")
    assert "a.txt" not in world.cli("runs", "show", run, "diff").stdout
    assert names(world.json("undo", run)) == ["a.txt"] and "a.txt" in world.cli("runs", "show", run, "diff").stdout
    world.cli("apply", run, "b.txt")
    assert world.json("apply", run)["worktree"] == "applied"
    assert names(world.json("undo", run)) == ["a.txt", "b.txt"] and world.git("status", "--porcelain") == ""


def test_an_action_on_a_settled_run_never_touches_a_later_worktree(world):
    first = work(world, "echo 1 > one")
    world.cli("apply", first["runId"])
    later = work(world, "echo 2 > two", "--session-id", first["sessionId"])
    for action in ("apply", "discard"):
        assert "already applied" in world.json(action, first["runId"])["answer"]
    assert not (world.repo / "two").exists() and names(world.json("apply", later["runId"])) == ["two"]


def test_a_review_of_a_run_sees_its_changes_and_can_be_followed_up(world, model):
    for flags in (["--worktree"], ["--sandbox", "workspace-write"]):
        run = work(world, "echo REVIEWED >> a.txt", *flags)
        model.on("REVIEWED", shell("cat a.txt"), say("Fine."))
        review = world.json("review", "--run-id", run["runId"])
        assert "+REVIEWED\n" in user_text(model.requests[-1]) and "REVIEWED" in tool_outputs(model.requests[-1])[0]
        assert world.json("run", "hi", "--session-id", review["sessionId"])["cwd"] == run["cwd"]
    assert world.json("review", "--run-id", review["runId"])["verdict"] == "no changes"


def test_a_worktree_of_format_1_can_be_continued_applied_and_undone(world):
    stored = Path(__file__).with_name("store-format-1-worktree")
    record = json.loads((stored / "record.json").read_text())["result"]
    home = Store(world.store).worktrees_of(world.repo) / record["runId"]
    world.write("notes.txt", "untracked at the start\n")
    world.git("worktree", "add", "-q", "--detach", "--no-checkout", str(home / "tree/repo"))
    shutil.copytree(stored / "home", home, dirs_exist_ok=True)
    (home / "baseline/refs").mkdir(exist_ok=True)
    world.write(home / "baseline/objects/info/alternates", f"{world.repo}/.git/objects")
    session = world.codex("first", "-s", "workspace-write", cwd=home / "tree/repo")[0]["thread_id"]
    for name, target in (("record.json", f"runs/{record['runId']}/record.json"), ("note.json", f"sessions/{session}")):
        text = (
            (stored / name).read_text().replace("/HOME_OF_WORKTREE", str(home)).replace("/WORKSPACE", str(world.repo))
        )
        world.write(world.store / target, text.replace(record["sessionId"], session))

    assert world.json("runs", "show", record["runId"])["changedFiles"] == record["changedFiles"]
    assert world.cli("runs", "show", record["runId"], "diff").stdout == (stored / "diff.patch").read_text()
    more = work(world, "echo 2 >> new.txt", "--session-id", session)
    assert (names(more), len(more["earlierFiles"])) == (["new.txt"], 3)
    before = contents(world.repo)
    assert names(world.json("apply", record["runId"])) == ["a.txt", "b.txt", "new.txt", "notes.txt"]
    assert (world.read("notes.txt"), world.read("new.txt")) == ("untracked at the start\nmore\n", "new\n2\n")
    world.cli("undo", more["runId"])
    assert contents(world.repo) == before
