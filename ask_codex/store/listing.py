"""A workspace's recent runs."""

import heapq
from collections.abc import Callable
from pathlib import Path

from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.text import timestamp
from ask_codex.store.formats import Record
from ask_codex.store.records import Run, stores
from ask_codex.store.run_ids import created_at, is_run_id
from ask_codex.system import project
from ask_codex.system.disk import names_in

RECENT = 20

Load = Callable[[Run], Record]


def recent(cwd: Path, limit: int, load: Load) -> list[Json]:
    workspace = project.workspace_of(cwd)
    known = {name: store for store in stores() for name in names_in(store.index_of(workspace))}
    return [_row(Run(known[name], name), load) for name in heapq.nlargest(limit, known) if is_run_id(name)]


def compared(runs: list[Run], load: Load) -> list[Json]:
    """The best first. A run that has not ended comes last."""

    def demerit(row: Json) -> tuple[int, ...]:
        status = row["status"]
        has_passed = row.get("check") == "passed"
        wanting = (
            status == "running",
            "filesChanged" not in row,
            not has_passed,
            status != "completed",
            "touched" in row,
        )
        return (*wanting, row.get("lines", 0))

    return sorted((_row(run, load) for run in runs), key=demerit)


def _row(run: Run, load: Load) -> Json:
    row: Json = {"runId": run.id, "startedAt": timestamp(created_at(run.id))}
    try:
        record = load(run)
    except Problem as problem:
        return row | {"status": "failed", "title": problem.message}
    result = record.result
    files = [*result.changed_files, *result.earlier_files]
    row |= {
        "status": result.status,
        "title": record.title,
        "step": result.step,
        "queuedBehind": result.queued_behind,
        "sessionId": result.session_id,
        "model": result.model,
        "check": result.check and ("passed" if result.check.exit_code == 0 else "failed"),
        "touched": result.check and result.check.touched,
        "durationSeconds": result.duration_seconds,
        "filesChanged": len(files) + result.other_changed_files,
        "lines": sum(file.lines for file in files) + result.other_changed_lines,
        "tokens": result.usage and result.usage.spent,
        "worktree": result.worktree,
    }
    return {key: value for key, value in row.items() if value}
