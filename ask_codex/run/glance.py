"""How far a run has come, seen from any process. Its owner records what Codex did; the files are compared here."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ask_codex.codex.outcome import TurnOutcome
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.run import evidence
from ask_codex.run.evidence import Changes
from ask_codex.run.observer import Observer
from ask_codex.store.formats import Record
from ask_codex.store.kept import Kept
from ask_codex.store.records import FILES, PROGRESS, Run
from ask_codex.system import disk, platform

_TAIL_BYTES = 4096


def so_far(run: Run, record: Record) -> Result:
    live = record.live
    seconds = None if live.began_at is None else round(time.time() - live.began_at, 1)
    result = record.result.but(step=_last_line(run), queued_behind=live.queued_behind, answer=live.message)
    result = result.but(duration_seconds=seconds).with_warnings(*_suspensions(run, record))
    if live.began_at is None or not run.before.exists():
        return result
    with suppress(OSError), tempfile.TemporaryDirectory(dir=disk.scratch_parent()) as scratch:
        patched = TurnOutcome(patched=dict.fromkeys(live.patched, "update"))
        return evidence.with_changes(result, patched, _changes(run, record, Path(scratch)))
    return result


def live_diff(run: Run, *, renew: bool) -> Path:
    """It lies beside the snapshots, and goes with them."""
    file = run.before / FILES["diff"]
    if renew:
        with suppress(OSError), tempfile.TemporaryDirectory(dir=disk.scratch_parent()) as scratch:
            _changes(run, run.load(), Path(scratch))
            Path(scratch, FILES["diff"]).touch(0o600)
            os.replace(Path(scratch, FILES["diff"]), file)
    return file


def _changes(run: Run, record: Record, scratch: Path) -> Changes:
    kept = Kept(run.store, record.worktree) if record.worktree else None
    with suppress(OSError, Problem):
        return Observer.as_saved(run, Path(record.result.cwd or "/"), kept, scratch).so_far()
    return Changes()


def _last_line(run: Run) -> str | None:
    with suppress(OSError, IndexError), open(run.folder / PROGRESS, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read().split(b"\n")[-2].decode(errors="replace")
    return None


def _suspensions(run: Run, record: Record) -> list[str]:
    owners = {run.id: record.live.owner}
    if ahead := record.live.queued_behind:
        with suppress(Problem):
            owners[ahead] = Run(run.store, ahead).load().live.owner
    return [
        f"Process {owner}, which owns run {run_id}, is suspended. Resume it, or cancel that run."
        for run_id, owner in owners.items()
        if owner and owner != os.getpid() and platform.current.processes.is_suspended(owner)
    ]
