"""`last`, which names this workspace's newest run or session."""

from ask_codex import api
from ask_codex.model.arguments import SessionQuery
from ask_codex.model.errors import Problem


def _is_last(given: str | None) -> bool:
    return given is not None and given.strip().lower() == "last"


def run(given: str, cwd: str | None) -> str:
    if not _is_last(given):
        return given
    for row in api.list_runs(cwd, 1):
        return str(row["runId"])
    raise Problem("input", "This workspace has no run yet, so there is no last one.", "Name a run by its id.")


def session(given: str | None, cwd: str | None) -> str | None:
    if not _is_last(given):
        return given
    for row in api.sessions(SessionQuery.parse({"cwd": cwd, "limit": 1}))["sessions"]:
        return str(row["sessionId"])
    raise Problem("session", "This workspace has no session yet, so there is no last one.", "Leave `sessionId` out.")
