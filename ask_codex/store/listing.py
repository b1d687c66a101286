"""A workspace's recent runs."""

import heapq
from pathlib import Path

from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.text import timestamp
from ask_codex.store.records import Run, created_at, is_run_id, stores
from ask_codex.system import project
from ask_codex.system.disk import names_in

RECENT = 20


def recent(cwd: Path, limit: int = RECENT) -> list[Json]:
    workspace = project.workspace_of(cwd)
    known = {name: store for store in stores() for name in names_in(store.index_of(workspace))}
    return [_summary(Run(known[name], name)) for name in heapq.nlargest(limit, known) if is_run_id(name)]


def _summary(run: Run) -> Json:
    summary: Json = {"runId": run.id, "startedAt": timestamp(created_at(run.id))}
    try:
        record = run.load()
    except Problem as problem:
        return summary | {"status": "failed", "title": problem.message}
    result = record.result
    summary |= {
        "status": result.status,
        "title": record.title,
        "sessionId": result.session_id,
        "durationSeconds": result.duration_seconds,
        "filesChanged": len(result.changed_files) + result.other_changed_files,
        "worktree": result.worktree,
    }
    return {key: value for key, value in summary.items() if value}
