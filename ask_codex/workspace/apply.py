"""Bringing a worktree's edits into the real workspace: all of them or none, and staging nothing."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.text import encodable, some
from ask_codex.workspace import files, git
from ask_codex.workspace.files import EXECUTABLE, LINK, Stamp, Tree
from ask_codex.workspace.worktree import Blob, Edit, Worktree, copy_file

_MAX_MERGED_BYTES = 16 << 20


class _Conflict(Exception):
    pass


def apply(worktree: Worktree, edits: list[Edit]) -> None:
    ours, theirs = Tree(worktree.origin), Tree(worktree.tree)
    baseline = worktree.baseline()
    deleted = {edit.name for edit in edits if edit.now is None}
    seen = {edit.name: ours.stamp(edit.name) for edit in edits}
    # On the workspace's own file system, so that the last step is nothing but renames.
    with tempfile.TemporaryDirectory(prefix=".ask-codex-", dir=_staging_parent(worktree)) as staging:
        moves: dict[str, str | None] = {}
        conflicts = []
        for number, edit in enumerate(edits):
            try:
                if edit.now and _in_the_way(ours, edit.name, deleted):
                    raise _Conflict
                if _prepare(edit, seen[edit.name], ours, theirs, baseline, draft := f"{staging}/{number}"):
                    moves[edit.name] = draft if edit.now else None
            except _Conflict:
                conflicts.append(edit.name)
        conflicts = conflicts or [name for name in moves if ours.stamp(name) != seen[name]]
        if conflicts:
            names = some([encodable(name) for name in conflicts], 30)
            message = f"Nothing was applied, because the workspace has changed too, in: {names}."
            fix = f"Undo or stash those changes and apply again, or merge by hand from {worktree.tree}."
            raise Problem("conflict", message, fix)
        _swap(worktree.origin, moves, staging)


def _staging_parent(worktree: Worktree) -> Path:
    return worktree.home if _can_rename(worktree.home, worktree.origin) else worktree.origin


def _can_rename(source: Path, target: Path) -> bool:
    """Even two mounts of one device refuse, and Linux says so before it looks for the file."""
    if source.stat().st_dev != target.stat().st_dev:
        return False
    try:
        os.rename(source / ".ask-codex-none", target / ".ask-codex-none")
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _in_the_way(ours: Tree, name: str, deleted: set[str]) -> bool:
    """Whether a file or link stands where a folder is needed, or a folder with other files where the file is."""
    for parent in map(str, reversed(Path(name).parents[:-1])):
        if parent in deleted:
            return False
        if os.path.lexists(f"{ours.root}/{parent}") and not ours.is_plain_folder(parent):
            return True
    if not ours.is_plain_folder(name):
        return False
    held = (path for path in Path(ours.root, name).rglob("*") if path.is_symlink() or not path.is_dir())
    return any(os.path.relpath(path, ours.root) not in deleted for path in held)


def _blob(tree: Tree, name: str, stamp: Stamp | None, algorithm: str) -> Blob | None:
    if stamp is None:
        return None
    digest = hashlib.new(algorithm, b"blob %d\0" % stamp.size, usedforsecurity=False)
    if stamp.mode == LINK:
        digest.update(tree.read(name, stamp) or b"")
    else:
        with open(f"{tree.root}/{name}", "rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return stamp.mode, digest.hexdigest()


def _prepare(edit: Edit, stamp: Stamp | None, ours: Tree, theirs: Tree, baseline: git.Shadow, draft: str) -> bool:
    """Write the file's new form to `draft`. False where the workspace is already as it should be."""
    algorithm = "sha256" if edit.base and len(edit.base[1]) == 64 else "sha1"
    current = _blob(ours, edit.name, stamp, algorithm)
    if current == edit.base:
        if edit.now:
            copy_file(theirs, edit.name, edit.now, draft)
            _finish(draft, edit.now.mode, f"{ours.root}/{edit.name}" if stamp and stamp.mode != LINK else None)
        return True
    wanted = _blob(theirs, edit.name, edit.now, algorithm)
    if current == wanted or wanted == edit.base:
        return False
    if not (stamp and edit.now and edit.base) or LINK in (stamp.mode, edit.now.mode, edit.base[0]):
        raise _Conflict
    base = baseline.attempt("cat-file", "blob", edit.base[1]) if edit.now.size <= _MAX_MERGED_BYTES else None
    if base is None or base.code:
        raise _Conflict
    files.write(f"{draft}.base", files.FILE, base.out)
    sides = (f"{ours.root}/{edit.name}", f"{draft}.base", f"{theirs.root}/{edit.name}")
    merged = git.without_repository(Path(draft).parent, "merge-file", "--stdout", "--quiet", *sides)
    if merged.code:
        raise _Conflict
    files.write(draft, files.FILE, merged.out)
    _finish(draft, stamp.mode if edit.now.mode == edit.base[0] else edit.now.mode, sides[0])
    return True


def _finish(draft: str, mode: int, replaced: str | None) -> None:
    """A new time, for build tools; and a private file stays private, with only its executable bit following."""
    if mode == LINK:
        return
    os.utime(draft)
    if replaced:
        bits = stat.S_IMODE(os.stat(replaced).st_mode)
        if bool(bits & stat.S_IXUSR) != (mode == EXECUTABLE):
            bits = bits | (bits & 0o444) >> 2 if mode == EXECUTABLE else bits & ~0o111
        os.chmod(draft, bits)


def _swap(root: Path, moves: dict[str, str | None], staging: str) -> None:
    with ExitStack() as undo:

        def step(do: Callable[[], object], back: Callable[[], object]) -> None:
            do()
            undo.callback(back)

        def move(source: str | Path, target: str | Path) -> None:
            step(lambda: os.rename(source, target), lambda: os.rename(target, source))

        for number, (name, draft) in enumerate(sorted(moves.items(), key=lambda pair: pair[1] is not None)):
            target = root / name
            if os.path.lexists(target):
                move(target, f"{staging}/old-{number}")
            if draft:
                for folder in reversed([parent for parent in target.parents if not parent.exists()]):
                    step(folder.mkdir, folder.rmdir)
                move(draft, target)
        undo.pop_all()
    for name in (name for name, draft in moves.items() if draft is None):
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (root / folder).rmdir()
