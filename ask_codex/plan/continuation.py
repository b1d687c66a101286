"""A continued session's own last settings. Codex resets them on every resume, so they are passed again."""

from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.codex import history, rollout
from ask_codex.model.errors import Problem
from ask_codex.model.result import Usage
from ask_codex.model.sandbox import Sandbox
from ask_codex.store import records
from ask_codex.store.records import WorktreeRef
from ask_codex.system import paths


@dataclass
class Continued:
    session_id: str
    rollout: Path | None
    cwd: str | None = None
    cwd_is_resolved: bool = False
    sandbox: Sandbox = "read-only"
    model: str | None = None
    effort: str | None = None
    network: bool = False
    folders: list[str] = field(default_factory=list)
    worktree: WorktreeRef | None = None
    usage: Usage | None = None
    uncounted: Usage | None = None
    warnings: list[str] = field(default_factory=list)


def recall(given: str) -> Continued:
    session_id = rollout.session_id_of(given)
    path, note = rollout.find(session_id), records.find_note(session_id)
    found = Continued(session_id, path)
    if note:
        found.cwd, found.worktree, found.usage, found.uncounted = note.cwd, note.worktree, note.usage, note.uncounted
        found.sandbox, found.model, found.effort = note.sandbox, note.model, note.effort
        found.network, found.folders = note.network, note.folders
    context = rollout.last_context(path, after=note.rollout_bytes if note else 0) if path else {}
    if allowed := history.permissions(context):
        found.model, found.effort, found.cwd = (_text(context.get(key)) for key in ("model", "effort", "cwd"))
        found.network, found.folders = allowed.network, history.extra_folders(context)
        found.sandbox = "danger-full-access" if "/" in found.folders else allowed.sandbox
        if found.sandbox == "danger-full-access":
            found.network, found.folders = False, []
            if not note or note.sandbox != "danger-full-access":
                found.sandbox = "workspace-write"
                found.warnings.append("Full access is not inherited from a turn that ask-codex did not start.")
    elif context or not note:
        found.sandbox = "read-only"
        found.cwd = found.cwd or (_text(rollout.meta(path).get("cwd")) if path else None)
        found.warnings.append("The session's last sandbox cannot be read, so it is taken to be read-only.")
    found.cwd_is_resolved = bool(note and note.cwd == found.cwd)
    if not found.worktree and found.cwd and paths.inside(found.cwd, paths.state_dir() / "worktrees"):
        message = "That session ran in a worktree, and the note of its workspace is lost."
        raise Problem("session", message, "Start a new session.")
    return found


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
