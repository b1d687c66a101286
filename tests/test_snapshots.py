"""Seeded properties of snapshots, merges and transactions, on random trees."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from ask_codex.workspace import taking
from ask_codex.workspace.contents import Contents
from ask_codex.workspace.merge import merge
from ask_codex.workspace.transaction import recover, transaction
from tests.test_worktrees import contents

NAMES = st.sampled_from(["a", "b", "a/x", "a/x/y", "b/-z z", "ü\n", "d/.env", ":x*"])
FORMS = st.sampled_from([None, "link", b"", b"1\n", b"2\n", b"2\r\n3\n", b"\0\1", b"#!x\n"])
EDITS = st.lists(st.tuples(NAMES, FORMS), max_size=5)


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


class Folder:
    def __init__(self, root):
        self.root, self.tree = root, root / "tree"
        self.contents = Contents(root / "pool", root)
        for name in ("tree", "pool", "journals"):
            (root / name).mkdir()

    def changes_by(self, edits):
        before = taking.take(
            self.tree, self.root / f"before-{os.urandom(4).hex()}", self.root / "memory", self.contents, []
        )
        edit(self.tree, edits)
        return before.changes(self.contents).changes

    def make(self, changes):
        """Returns the conflicts, with which nothing is changed."""
        with transaction(self.root / "journals", [str(self.tree)]) as pending:
            if not (conflicts := merge(changes, self.contents, pending).conflicts):
                pending.commit({self.root / "state": "done"})
        return conflicts


@contextmanager
def folder(world, committed, loose, in_git=True):
    with tempfile.TemporaryDirectory(dir=world.root) as root:
        made = Folder(Path(root))
        edit(made.tree, committed)
        if in_git:
            world.git("init", "-q", "--template=", str(made.tree))
            world.write(made.tree / ".gitattributes", "* text=auto")
            world.write(made.tree / ".gitignore", ".env")
            # Old enough for the index to vouch for them.
            for path in made.tree.rglob("*"):
                os.utime(path, (1, 1), follow_symlinks=False)
            world.git("add", "-A", cwd=made.tree)
        edit(made.tree, loose)
        yield made


@settings(max_examples=120)
@given(committed=EDITS, loose=EDITS, turns=st.lists(EDITS, min_size=1, max_size=2), in_git=st.booleans())
def test_undo_gives_the_first_tree_back_and_apply_the_second(world, committed, loose, turns, in_git):
    with folder(world, committed, loose, in_git) as made:
        for edits in turns:
            first = contents(made.tree)
            changes = made.changes_by(edits)
            second = contents(made.tree)
            differing = {f"{made.tree}/{name}" for name in {*first, *second} if first.get(name) != second.get(name)}
            assert {change.path for change in changes} == differing
            assert made.make([change.reversed() for change in changes]) == [] and contents(made.tree) == first
            assert made.make(changes) == [] and contents(made.tree) == second


@settings(max_examples=80)
@given(start=EDITS, theirs=EDITS, ours=EDITS)
def test_a_merge_keeps_later_edits_or_changes_nothing(world, start, theirs, ours):
    with folder(world, start, []) as made:
        wanted = contents(made.tree)
        changes = made.changes_by(theirs)
        base = contents(made.tree)
        edit(made.tree, ours)
        before = contents(made.tree)
        conflicts = made.make([change.reversed() for change in changes])
        after = contents(made.tree)
        if conflicts:
            assert before != base and after == before
            return
        for name in {*base, *before, *wanted, *after}:
            if wanted.get(name) == base.get(name):
                assert after.get(name) == before.get(name)
            elif before.get(name) in (base.get(name), wanted.get(name)):
                assert after.get(name) == wanted.get(name)


def killed_at(step, work):
    """Do the work in a child that dies just before its nth change to a folder. False where it needed fewer."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert os.waitstatus_to_exitcode(status) in (0, 9)
        return bool(status)
    steps = count()
    for name in ("rename", "replace", "mkdir", "rmdir", "unlink"):
        real = getattr(os, name)
        setattr(os, name, lambda *a, real=real, **k: os._exit(9) if next(steps) == step else real(*a, **k))
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


@settings(max_examples=20)
@given(start=EDITS, edits=st.lists(st.tuples(NAMES, FORMS), min_size=2, max_size=5), again=st.integers(0, 6))
def test_a_kill_at_any_step_leaves_one_of_the_two_trees(world, start, edits, again):
    with folder(world, start, [], in_git=False) as made:
        first = contents(made.tree)
        changes = made.changes_by(edits)
        second = contents(made.tree)
        for step in count():
            (made.root / "state").unlink(missing_ok=True)
            was_killed = killed_at(step, lambda: made.make([change.reversed() for change in changes]))
            killed_at(again, lambda: recover(made.root / "journals"))
            recover(made.root / "journals")
            assert contents(made.tree) == (first if (made.root / "state").exists() else second)
            assert os.listdir(made.root / "journals") == []
            if not was_killed:
                break
            made.make(changes)
