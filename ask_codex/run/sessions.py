"""A workspace's Codex sessions, those in its worktrees included."""

import os

from ask_codex.codex import sessions
from ask_codex.model.arguments import SessionQuery
from ask_codex.model.base import Json
from ask_codex.store.records import Store
from ask_codex.system import paths, project


def query(request: SessionQuery) -> Json:
    if request.session_id:
        return sessions.read_session(request.session_id, request.limit)
    folder = paths.existing_folder(request.cwd)
    # Codex stores the path as it was given, links unresolved.
    given = os.path.abspath(os.path.expanduser(request.cwd or os.environ.get("PWD") or folder))
    workspace = project.workspace_of(folder)
    places = [str(workspace), str(Store(paths.state_dir()).worktrees_of(workspace))]
    if paths.real(given) == folder:
        above = os.path.normpath(os.path.join(given, os.path.relpath(workspace, folder)))
        places.append(above if paths.real(above) == workspace else given)
    found = sessions.list_sessions(list(dict.fromkeys(places)), request.limit)
    for session in found:
        session.cwd = "" if session.cwd == str(folder) else session.cwd
    return {"sessions": [session.wire() for session in found]}
