"""A continued session's own last settings. Codex resets them on every resume, so they are passed again."""

from dataclasses import dataclass, replace
from pathlib import Path

from ask_codex.codex import rollout, sessions
from ask_codex.codex.events import InForce
from ask_codex.codex.permissions import Permissions
from ask_codex.model.errors import Problem
from ask_codex.model.result import Usage
from ask_codex.model.sandbox import Sandbox
from ask_codex.store import records
from ask_codex.store.formats import SessionNote, WorktreeRef
from ask_codex.system import paths


@dataclass(frozen=True)
class Continued:
    session_id: str
    file: Path | None
    cwd: str | None = None
    cwd_is_resolved: bool = False
    sandbox: Sandbox = "read-only"
    follows_config: bool = False  # its last turn could write only in parts of its folder, or elsewhere
    model: str | None = None
    effort: str | None = None
    network: bool = False
    folders: tuple[str, ...] = ()
    worktree: WorktreeRef | None = None
    usage: Usage | None = None
    uncounted: Usage | None = None
    note: SessionNote | None = None
    warnings: tuple[str, ...] = ()  # of use only if the session turns out to exist


def recall(given: str) -> Continued:
    session_id = rollout.session_id_of(given)
    file = sessions.live_file(session_id)
    note = records.find_note(session_id)
    found = _as_noted(session_id, file, note) if note else Continued(session_id, file)
    is_noted_file = note and file and note.rollout_name in ("", file.name)
    last = sessions.last_in_force(file, note.rollout_bytes if note and is_noted_file else 0) if file else None
    if last and last.permissions:
        found = _as_recorded(found, last, last.permissions, note)
    elif last or not note:
        cwd = found.cwd or (sessions.first_cwd(file) if file else None)
        warning = "The session's last sandbox cannot be read, so it is taken to be read-only."
        found = replace(found, sandbox="read-only", cwd=cwd, warnings=(warning,))
    if not found.worktree and found.cwd and paths.inside(found.cwd, paths.state_dir() / "worktrees"):
        message = "That session ran in a worktree, and the note of its workspace is lost."
        raise Problem("session", message, "Leave `sessionId` out to start a new session.")
    return replace(found, cwd_is_resolved=bool(note and note.cwd == found.cwd))


def _as_noted(session_id: str, file: Path | None, note: SessionNote) -> Continued:
    return Continued(
        session_id,
        file,
        cwd=note.cwd,
        sandbox=note.sandbox,
        follows_config=note.follows_config,
        model=note.model,
        effort=note.effort,
        network=note.network,
        folders=tuple(note.folders),
        worktree=note.worktree,
        usage=note.usage,
        uncounted=note.uncounted,
        note=note,
    )


def _as_recorded(found: Continued, last: InForce, allowed: Permissions, note: SessionNote | None) -> Continued:
    found = replace(found, model=last.model, effort=last.effort, cwd=last.cwd)
    if allowed.sandbox != "danger-full-access":
        is_partial = allowed.sandbox == "workspace-write" and not allowed.may_write(paths.real(last.cwd or "/"))
        folders = () if is_partial else tuple(folder for folder in allowed.folders if folder != last.cwd)
        return replace(
            found, sandbox=allowed.sandbox, follows_config=is_partial, network=allowed.network, folders=folders
        )
    found = replace(found, follows_config=False, network=False, folders=())
    if note and note.sandbox == "danger-full-access":
        return found
    warning = "Full access is not inherited from a turn that ask-codex did not start."
    return replace(found, sandbox="workspace-write", warnings=(warning,))
