"""The life of a run's worktree: where it lies, and how it is applied, discarded or found to be empty."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ask_codex.model.errors import Call, Problem
from ask_codex.model.result import ChangedFile, Result
from ask_codex.model.text import counted, encodable, some
from ask_codex.store import queue
from ask_codex.store.queue import Ticket
from ask_codex.store.records import Record, Run, WorktreeRef
from ask_codex.system.disk import locked, private_folder
from ask_codex.workspace.apply import apply
from ask_codex.workspace.diff import kind_of
from ask_codex.workspace.worktree import Worktree


def at(reference: WorktreeRef) -> Worktree:
    return Worktree(Path(reference.home), Path(reference.origin))


def enter(
    reference: WorktreeRef, ticket: Ticket, cwd: Path, parent: WorktreeRef | None, denied: Sequence[str]
) -> list[str]:
    """Make the worktree unless it is there. Returns the ignored names that were left out of a new one."""
    worktree = at(reference)
    # Once announced, it is safe from apply, discard and pruning.
    with locked(private_folder(worktree.home.parent)):
        ticket.announce(cwd, [], [])
    if worktree.exists:
        return []
    forked = at(parent) if parent and parent.origin == reference.origin else None
    return worktree.create(forked if forked and forked.exists else None, denied)


def leave(worktree: Worktree, result: Result) -> Result:
    """After a run: remove a worktree that holds nothing, and tell of what `apply` would leave behind."""
    with locked(worktree.home.parent):
        if ignored := worktree.ignored_output():
            return result.with_warnings(f"Ignored files in the worktree will not be applied: {_names(ignored)}.")
        if worktree.edits():
            return result
        worktree.remove()
    return result.but(worktree="removed")


def settle(run: Run, action: str, may_write: Callable[[Path], bool]) -> Result:
    """Apply or discard a run's worktree."""
    record = run.load()
    if record.worktree is None:
        raise Problem("input", f"Run {run.id} had no worktree.", "Its changes are in the workspace already.")
    worktree = at(record.worktree)
    result = Result(status="completed", run_id=run.id, session_id=record.result.session_id, cwd=str(worktree.origin))
    try:
        with locked(worktree.home.parent):
            if busy := [run] if run.alive else [ticket.run for ticket in queue.working_in(run.store, worktree.home)]:
                waiting = Call("CodexRun", {"runId": busy[0].id})
                raise Problem("busy", f"Run {busy[0].id} is still working there.", "Cancel it, or wait with", waiting)
            if not worktree.exists:
                return _already_settled(record, action, result)
            if action == "apply":
                result = _apply(worktree, may_write, result)
            else:
                _require_writable(may_write, [worktree.origin / record.worktree.subfolder])
                result = result.but(answer="The worktree was discarded.")
            worktree.remove()
    except OSError as error:
        message = f"The worktree could not be settled: {error.strerror} ({error.filename})."
        raise Problem("store", message, f"Correct that and try again; it is kept in {worktree.tree}.") from None
    state = "applied" if action == "apply" else "discarded"
    with suppress(OSError):
        run.save(record.but(result=record.result.but(worktree=state)))
    return result.but(worktree=state)


def _already_settled(record: Record, action: str, result: Result) -> Result:
    result = result.but(worktree=record.result.worktree)
    if action == "apply" and result.worktree != "applied" and record.result.changed_files:
        fix = "It was discarded, or applied through another run of its session. This run's diff can still be read."
        raise Problem("input", "That run's worktree is gone, so nothing was applied.", fix)
    return result.but(answer=f"Nothing to {action}: the worktree was already {result.worktree}.")


def _apply(worktree: Worktree, may_write: Callable[[Path], bool], result: Result) -> Result:
    edits = worktree.edits()
    _require_writable(may_write, [worktree.origin / edit.name for edit in edits])
    ignored = worktree.ignored_output()
    apply(worktree, edits)
    result = result.with_files(
        [ChangedFile(path=encodable(edit.name), kind=kind_of(edit.base, edit.now)) for edit in edits]
    )
    if ignored:
        result = result.with_warnings(f"Ignored files were not applied: {_names(ignored)}.")
    return result.but(answer=f"Applied {counted(len(edits), 'changed file')} to the workspace; nothing is staged.")


def _require_writable(may_write: Callable[[Path], bool], targets: list[Path]) -> None:
    if barred := [str(path) for path in targets if not may_write(path)]:
        message = f"The calling Codex cannot write to {_names(barred)} itself."
        raise Problem("sandbox", message, "Have the person do it with the ask-codex command.")


def _names(names: list[str]) -> str:
    return some([encodable(name) for name in names])
