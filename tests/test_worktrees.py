import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ask_codex.model.errors import Problem
from ask_codex.setup.demo.standin import say, shell, tool_outputs
from ask_codex.workspace.apply import apply
from ask_codex.workspace.worktree import Worktree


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
        assert ".env" in reply["warnings"][0] and "build/" in reply["warnings"][1]
        theirs = contents(reply["cwd"])
        applied = await agent.run(reply["runId"], action="apply")
        assert "already applied" in (await agent.run(reply["runId"], action="apply"))["answer"]
    del theirs["build/o"]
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
    run = work(world, "touch a.txt; mkdir -p pkg/__pycache__; : > pkg/__pycache__/x.pyc")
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


FORMS = st.sampled_from([None, "link", b"", b"1\n", b"2\r\n", b"\0\1", b"#!x\n"])
EDITS = st.lists(st.tuples(st.sampled_from(["a", "b", "a/x", "a/x/y", "b/-z z", "ü\n"]), FORMS), max_size=5)


def edit(folder, edits):
    for name, form in edits:
        path = folder / name
        for step in (*reversed(Path(name).parents[:-1]), name):
            if (folder / step).is_symlink() or (folder / step).is_file():
                (folder / step).unlink()
        shutil.rmtree(path, ignore_errors=True)
        if form is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to("nowhere") if form == "link" else path.write_bytes(form)
        if form == b"#!x\n":
            path.chmod(0o755)


@settings(max_examples=120)
@given(start=EDITS, theirs=EDITS, ours=st.just([]) | EDITS)
def test_apply_is_all_or_nothing(world, start, theirs, ours):
    with tempfile.TemporaryDirectory(dir=world.root) as root:
        origin = Path(root, "origin")
        world.git("init", "-q", "--template=", str(origin))
        edit(origin, start)
        worktree, base = Worktree(Path(root, "home"), origin), contents(origin)
        worktree.create()
        assert contents(worktree.tree) == base
        edit(worktree.tree, theirs)
        edit(origin, ours)
        before, wanted = contents(origin), contents(worktree.tree)
        try:
            apply(worktree, worktree.edits())
        except Problem:
            assert before != base and contents(origin) == before
            return
        after = contents(origin)
        for name in {*base, *before, *wanted, *after}:
            if wanted.get(name) == base.get(name):
                assert after.get(name) == before.get(name)
            elif before.get(name) in (base.get(name), wanted.get(name)):
                assert after.get(name) == wanted.get(name)


@pytest.mark.parametrize("failing_step", range(1, 6))
def test_a_failure_half_way_is_rolled_back(world, monkeypatch, failing_step):
    worktree = Worktree(world.outside / "home", world.repo)
    worktree.create()
    edit(worktree.tree, [("a.txt", b"new"), ("b.txt", None), ("deep/er/c", b"c"), ("z", b"z")])
    before, rename, steps = contents(world.repo), os.rename, []

    def flaky(source, target):
        steps.append(source)
        if len(steps) == failing_step + 1:
            raise OSError(28, "No space left on device")
        rename(source, target)

    monkeypatch.setattr(os, "rename", flaky)
    with pytest.raises(OSError, match="No space"):
        apply(worktree, worktree.edits())
    assert contents(world.repo) == before and not (world.repo / "deep").exists()
