"""Dropping old runs. A worktree that holds unapplied work is kept, with the runs that lead to it."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.store.kept import Kept
from ask_codex.store.records import Run, Store
from ask_codex.store.run_ids import created_at, is_run_id
from ask_codex.system.disk import locked, names_in, private_folder, read_json
from ask_codex.workspace import snapshot, taking
from ask_codex.workspace.contents import drop_unheld
from ask_codex.workspace.files import delete
from ask_codex.workspace.worktree import TRASH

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
    with suppress(OSError):
        _drop_snapshots(store, cutoff)
    # What a killed process left half deleted.
    leftovers = [*store.root.glob(f"worktrees/*/{TRASH}*"), *store.root.glob("scratch/*")]
    homes = (home for home in store.root.glob("worktrees/*/*") if is_run_id(home.name))
    leftovers += [home for home in homes if not (home / "ready").exists() and not Run(store, home.name).alive]
    for folder in leftovers:
        if _modified(folder) < time.time() - _EVERY_SECONDS:
            delete(folder)


def _drop(run: Run) -> None:
    if run.alive:
        return
    record = run.load()
    if record.worktree and record.result.worktree == "kept":
        kept = Kept(run.store, record.worktree)
        with kept.locked():
            if kept.others_here():
                return
            if kept.worktree.exists:
                if (work := kept.work()).changes or work.leftovers:
                    return
                kept.keep_commits()
            kept.remove()
    (run.store.index_of(record.workspace) / run.id).unlink(missing_ok=True)
    shutil.rmtree(run.folder)


def _drop_snapshots(store: Store, cutoff: float) -> None:
    """What no run needs any more."""
    for name in names_in(store.root / "work"):
        runs = (read_json(store.root / "work" / name / "worktree.json") or {}).get("runs", [])
        if not any(os.path.exists(store.runs / run_id) for run_id in (name, *runs)):
            delete(store.root / "work" / name)
    with locked(private_folder(store.pool)):
        wanted: set[str] = set()
        for name in names_in(store.memories):
            if _modified(store.memories / name) < cutoff:
                delete(store.memories / name)
            wanted.update(taking.remembered_contents(store.memories / name))
        for run_id in names_in(store.watching):
            homes = (Run(store, run_id).before / name for name in names_in(Run(store, run_id).before))
            wanted.update(one for found in map(snapshot.load, homes) if found for one in found.contents_needed())
        drop_unheld(store.pool, names_in(store.pool), wanted)
