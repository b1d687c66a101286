"""Dropping old runs. A worktree that holds unapplied work is kept, with the runs that lead to it."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.store import kept, queue
from ask_codex.store.records import Run, Store, created_at, is_run_id
from ask_codex.system.disk import locked, names_in
from ask_codex.workspace.worktree import TRASH, delete

_EVERY_SECONDS = 3600


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def is_due(store: Store, keep_days: float) -> bool:
    return time.time() - _modified(store.root / "pruned") >= min(_EVERY_SECONDS, keep_days * 86_400)


def prune(store: Store, keep_days: float, before_run: str) -> None:
    """Drop what had passed its time when a given run began."""
    cutoff = created_at(before_run) - keep_days * 86_400
    with suppress(OSError):
        (store.root / "pruned").touch(0o600)
    for name in names_in(store.runs):
        if is_run_id(name) and created_at(name) < cutoff and _modified(store.runs / name) < cutoff:
            with suppress(OSError, Problem):
                _drop(Run(store, name))
    for name in names_in(store.root / "sessions"):
        path = store.root / "sessions" / name
        # A worktree session's note is what keeps its follow-ups out of the real workspace.
        if _modified(path) < min(cutoff, time.time() - 30 * 86_400) and not (
            (note := store.note(name)) and note.worktree
        ):
            with suppress(OSError):
                path.unlink()
    for name in names_in(store.root / "cache"):
        if _modified(store.root / "cache" / name) < time.time() - 86_400:
            with suppress(OSError):
                (store.root / "cache" / name).unlink()
    # What a killed process left half deleted.
    leftovers = [*store.root.glob(f"worktrees/*/{TRASH}*"), *store.root.glob("scratch/*")]
    for folder in leftovers:
        if _modified(folder) < time.time() - _EVERY_SECONDS:
            delete(folder)


def _drop(run: Run) -> None:
    if run.alive:
        return
    record = run.load()
    if record.worktree and os.path.isdir(record.worktree.home):
        worktree = kept.at(record.worktree)
        with locked(worktree.home.parent):
            if queue.working_in(run.store, worktree.home):
                return
            if worktree.exists and (worktree.edits() or worktree.ignored_output()):
                return
            worktree.remove()
    (run.store.index_of(record.workspace) / run.id).unlink(missing_ok=True)
    shutil.rmtree(run.folder)
