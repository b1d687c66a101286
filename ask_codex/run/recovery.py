"""Taking up what a killed process left: half of an `apply`, or a run whose changes nobody has looked at."""

import os
import time
from contextlib import suppress
from pathlib import Path

from ask_codex.codex.account import replay
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.run import evidence
from ask_codex.run.evidence import Changes
from ask_codex.run.leaving import leave
from ask_codex.run.observer import Observer
from ask_codex.store.formats import Record
from ask_codex.store.kept import Kept
from ask_codex.store.records import FILES, Run
from ask_codex.store.run_ids import created_at
from ask_codex.system import disk, platform

_WATCHDOG_SECONDS = 2
_LATE = "The files were compared only later, so the changes may include other people's."


def finish(run: Run) -> None:
    """For a run whose owner is dead."""
    with suppress(OSError, Problem), disk.locked(run.folder):
        if not os.path.exists(run.store.watching / run.id):
            return
        record = run.load()
        kept = Kept(run.store, record.worktree) if record.worktree else None
        observer = Observer.as_saved(run, Path(record.result.cwd or "/"), kept, run.scratch)
        if record.result.is_orphan:
            _wait_for_watchdog(run)
            disk.private_folder(run.scratch)
            run.save(record.but(result=_orphans_result(run, record, observer, kept)))
        observer.close()
    if not run.folder.exists():
        (run.store.watching / run.id).unlink(missing_ok=True)


def _wait_for_watchdog(run: Run) -> None:
    """It removes the scratch folder once it has stopped Codex, and until then files may still change."""
    deadline = time.monotonic() + _WATCHDOG_SECONDS
    while run.scratch.exists() and (run.folder / FILES["log"]).exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def _orphans_result(run: Run, record: Record, observer: Observer, kept: Kept | None) -> Result:
    turn = logged_turn(run, record.result)
    changes = observer.after(turn, doubt="it lost its owner")
    written = [
        path.stat().st_mtime for path in (run.folder / FILES["log"], run.folder / "record.json") if path.exists()
    ]
    seconds = round(max(0, max(written) - created_at(run.id)), 2)
    result = with_logged(record.result, turn, changes).but(duration_seconds=seconds)
    if result.answer:
        disk.replace_file(run.folder / FILES["answer"], result.answer.encode())
    if kept and kept.worktree.exists:
        return leave(kept, run.id, changes, result)
    if kept and kept.worktree.home.name == run.id:
        kept.remove()
    return result.with_warnings(_LATE) if changes.files else result


def logged_turn(run: Run, result: Result) -> TurnOutcome:
    with suppress(OSError), open(run.folder / FILES["log"], "rb") as log:
        return replay(log, result.cwd or "/", platform.current)
    return TurnOutcome()


def with_logged(result: Result, turn: TurnOutcome, changes: Changes) -> Result:
    commands = evidence.notable_commands(turn, Changes())
    result = result.but(answer=turn.answer, commands=commands, other_commands=len(turn.executions) - len(commands))
    return evidence.with_changes(result, turn, changes)
