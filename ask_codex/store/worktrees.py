"""The life of a run's worktree: where it lies, and how it is applied, discarded or found to be empty."""

from contextlib import suppress
from pathlib import Path

from ask_codex.codex.permissions import Permissions
from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, Result
from ask_codex.model.text import encodable, some
from ask_codex.store import queue
from ask_codex.store.records import Record, Run, WorktreeRef
from ask_codex.system.disk import locked
from ask_codex.workspace.apply import apply
from ask_codex.workspace.diff import kind_of
from ask_codex.workspace.worktree import Worktree


def at(reference: WorktreeRef) -> Worktree:
    return Worktree(Path(reference.home), Path(reference.origin))


def tidy(worktree: Worktree, result: Result) -> None:
    """After a run: remove a worktree that holds nothing, and tell of what `apply` would leave behind."""
    with locked(worktree.home.parent):
        ignored = worktree.ignored_output()
        if ignored:
            result.warnings.append(f"Ignored files in the worktree will not be applied: {_names(ignored)}.")
        if not ignored and not worktree.edits():
            worktree.remove()
            result.worktree = "removed"


def settle(run: Run, action: str, caller: Permissions | None) -> Result:
    """Apply or discard a run's worktree."""
    record = run.load()
    if record.worktree is None:
        raise Problem("input", f"Run {run.id} had no worktree.", "Its changes are in the workspace already.")
    worktree = at(record.worktree)
    result = Result(status="completed", run_id=run.id, session_id=record.result.session_id, cwd=str(worktree.origin))
    try:
        with locked(worktree.home.parent):
            if busy := [run] if run.alive else [ticket.run for ticket in queue.working_in(run.store, worktree.home)]:
                raise Problem("busy", f"Run {busy[0].id} is still working there.", "Wait for it, or cancel it.")
            if not worktree.exists:
                return _already_settled(record, action, result)
            if action == "apply":
                _apply(worktree, caller, result)
            else:
                _require_writable(caller, [worktree.origin / record.worktree.subfolder])
                result.answer = "The worktree was discarded."
            worktree.remove()
    except OSError as error:
        message = f"The worktree could not be settled: {error.strerror} ({error.filename})."
        raise Problem("store", message, f"Correct that and try again; it is kept in {worktree.tree}.") from None
    result.worktree = record.result.worktree = "applied" if action == "apply" else "discarded"
    with suppress(OSError):
        run.save(record)
    return result


def _already_settled(record: Record, action: str, result: Result) -> Result:
    result.worktree = record.result.worktree
    if action == "apply" and result.worktree != "applied" and record.result.changed_files:
        fix = "It was discarded, or applied through another run of its session. This run's diff can still be read."
        raise Problem("input", "That run's worktree is gone, so nothing was applied.", fix)
    result.answer = f"Nothing to {action}: the worktree was already {result.worktree}."
    return result


def _apply(worktree: Worktree, caller: Permissions | None, result: Result) -> None:
    edits = worktree.edits()
    _require_writable(caller, [worktree.origin / edit.name for edit in edits])
    ignored = worktree.ignored_output()
    apply(worktree, edits)
    result.list_files([ChangedFile(path=encodable(edit.name), kind=kind_of(edit.base, edit.now)) for edit in edits])
    result.answer = f"Applied {len(edits)} changed file{'s' * (len(edits) != 1)} to the workspace; nothing is staged."
    if ignored:
        result.warnings.append(f"Ignored files were not applied: {_names(ignored)}.")


def _require_writable(caller: Permissions | None, targets: list[Path]) -> None:
    if caller and (barred := [str(path) for path in targets if not caller.may_write(path)]):
        message = f"The calling Codex cannot write to {_names(barred)} itself."
        raise Problem("sandbox", message, "Have the person do it with the ask-codex command.")


def _names(names: list[str]) -> str:
    return some([encodable(name) for name in names])
