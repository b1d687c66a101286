"""Asking a run to stop, whichever process owns it."""

from contextlib import suppress

from ask_codex.model.errors import Call, Problem
from ask_codex.store.records import Run
from ask_codex.store.run_ids import is_run_id
from ask_codex.system import disk, suspension

_MARK = "cancel"  # it holds the id of the run that interrupts, if one does


def cancelled(why: str = "The run was cancelled.") -> Problem:
    return Problem("cancelled", why, "")


def request(run: Run, successor_id: str = "") -> None:
    disk.replace_file(run.folder / _MARK, successor_id.encode())
    with suppress(Problem):
        if owner := run.load().live.owner:
            suspension.wake(owner)


def successor(run: Run) -> str | None:
    with suppress(OSError):
        if is_run_id(written := (run.folder / _MARK).read_text()):
            return written
    return None


def requested(run: Run) -> Problem | None:
    if not run.is_marked(_MARK):
        return None
    if run_id := successor(run):
        message = f"The run was interrupted by run {run_id}, which goes on with its session and its work."
        return Problem("cancelled", message, "Wait for that one with", Call("CodexRun", {"runId": run_id}))
    return cancelled()
