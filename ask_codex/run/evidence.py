"""Which changes were Codex's own, and which of its commands a caller should see. All of it is pure."""

from dataclasses import dataclass
from math import inf

from ask_codex.codex.outcome import Execution, TurnOutcome
from ask_codex.model.result import MAX_LISTED_FILES, ChangedFile, Command, Commit, Result
from ask_codex.store.kept import Work

MAX_LISTED = 20
# A file's time lags the clock a little, and on some file systems by up to two whole seconds.
_FINE_SECONDS = 0.02
_COARSE_SECONDS = 2.0


@dataclass(frozen=True)
class FileChange:
    entry: ChangedFile
    path: str
    at: float  # for a deleted file, its folder's time, which can be later


@dataclass(frozen=True)
class Changes:
    files: tuple[FileChange, ...] = ()
    warnings: tuple[str, ...] = ()
    earlier: tuple[ChangedFile, ...] = ()  # what a worktree's earlier turns changed, and this one did not
    branch: str | None = None
    commits: tuple[Commit, ...] = ()
    work: Work | None = None  # all that the worktree holds
    touched: tuple[str, ...] = ()  # tests and their settings


def is_by_codex(change: FileChange, turn: TurnOutcome, *, generously: bool = False) -> bool:
    """False only where nothing that Codex did can account for the change.

    `generously` allows for a disk whose clock is a little off, for where a wrong no would cost more than a wrong yes.
    """
    if change.path in turn.patched or any(call.status != "refused" for call in turn.tool_calls):
        return True
    slack = _FINE_SECONDS if change.at % 1 and turn.in_force and not generously else _COARSE_SECONDS
    writers = (one for one in turn.executions if one.reading.may_write)
    periods = [(one.started, inf if one.reading.lingers else one.ended) for one in writers]
    can_be_later = change.entry.kind == "delete"
    return any(
        start - slack <= change.at and (can_be_later or change.at <= end + slack)
        for start, end in (*periods, *turn.unreported)
    )


def _last_change(changes: Changes, turn: TurnOutcome) -> float:
    writers = [execution.ended for execution in turn.executions if execution.reading.may_write]
    times = []
    for change in changes.files:
        if change.entry.kind != "delete":
            times.append(change.at)
        else:
            # A folder's time also moves when the sandbox makes its mount points there.
            times.append(turn.patched_at.get(change.path) or min(change.at, max(writers, default=change.at)))
    return max(times, default=0)


def _is_failure(execution: Execution) -> bool:
    found_nothing = execution.exit_code == 1 and execution.reading.is_search and not execution.is_recovered
    return execution.exit_code != 0 and not (found_nothing and "No such file" not in execution.tail[-200:])


def notable_commands(turn: TurnOutcome, changes: Changes) -> list[Command]:
    """The last checks and failures."""
    notable = [one for one in turn.executions if one.reading.is_check or _is_failure(one)][-MAX_LISTED:]
    last_change = _last_change(changes, turn)
    doubtful = [one for one in notable if one.reading.is_check and (one.exit_code or one.reading.masked)]
    # Of a check that failed several times, the last failure is the one worth reading.
    doubtful = list({execution.command: execution for execution in doubtful}.values())
    return [_command(execution, last_change, with_tail=execution in doubtful) for execution in notable]


def _command(execution: Execution, last_change: float, *, with_tail: bool) -> Command:
    reading = execution.reading
    checked_at = execution.started if reading.writes_after_check else execution.ended
    return Command(
        command=execution.command,
        exit_code=None if reading.masked else execution.exit_code,
        masked=reading.masked,
        stale=reading.is_check and last_change > checked_at,
        tail=execution.tail if with_tail else "",
    )


def with_changes(result: Result, turn: TurnOutcome, changes: Changes) -> Result:
    files = [change.entry.but(by_patch=change.path in turn.patched) for change in changes.files]
    earlier = list(changes.earlier[:MAX_LISTED_FILES])
    result = result.with_files(files).but(earlier_files=earlier, branch=changes.branch, commits=list(changes.commits))
    return result.with_warnings(*changes.warnings)
