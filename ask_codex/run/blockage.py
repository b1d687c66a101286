"""Whether refusals kept a turn from doing its task, and what would let it through. All of it is pure."""

import os
import re
from pathlib import Path

from ask_codex.codex.outcome import TurnOutcome
from ask_codex.codex.permissions import GUARDED_NAMES
from ask_codex.codex.refusals import Refusal
from ask_codex.model.errors import Problem, go_on
from ask_codex.plan.plan import Plan
from ask_codex.system import paths, project
from ask_codex.system.identity import is_denied

_INCIDENTAL = re.compile(
    r"(^|/)(\.git|\.?te?mp|\.[\w-]*cache|__pycache__|\.coverage[^/]*|\.tox|\.hypothesis|\.venv|node_modules|target)(/|$)"
    r"|(^|/)tmp\.[^/]*$|\.(pyc|tsbuildinfo)$"
)
_GUARDED = [(name,) for name in GUARDED_NAMES]
_MESSAGE = "The sandbox refused Codex's writes and it changed no file, whatever the answer says."
_IN_THE_COPY = "Do what was refused, but in your own copy of the workspace, with relative paths."
_AGAIN = "You may write now. Do what was refused."


def _is_in_original(refusal: Refusal, plan: Plan) -> bool:
    return bool(plan.worktree and refusal.path and paths.inside(refusal.path, plan.worktree.origin))


def _hinders(refusal: Refusal, plan: Plan, turn: TurnOutcome) -> bool:
    """A patch, or a write to the workspace's own files: not a cache, a temporary file or a commit."""
    if refusal.kind != "write":
        return refusal.kind != "command"
    cwd = Path(plan.worktree.origin) if plan.worktree and _is_in_original(refusal, plan) else plan.spec.cwd
    if refusal.path is None or not paths.inside(refusal.path, cwd):
        return False
    relative = os.path.relpath(refusal.path, cwd)
    if _INCIDENTAL.search(relative):
        return False
    # Where the sandbox allows that path, the command meant one that is relative to some other folder.
    allowed = turn.in_force.permissions if turn.in_force else None
    if allowed:
        return not allowed.may_write(Path(refusal.path))
    return plan.spec.grant.sandbox == "read-only" or relative.split("/")[0] in GUARDED_NAMES


def blockage(plan: Plan, turn: TurnOutcome, refusals: list[Refusal]) -> Problem | None:
    """For a turn that changed nothing."""
    hindering = [refusal for refusal in refusals if _hinders(refusal, plan, turn)]
    if not hindering:
        return None
    if all(refusal.kind == "hooked patch" for refusal in hindering):
        message = "A hook refused Codex's patches and it changed no file, whatever the answer says."
        return Problem("sandbox", message, "Meet the hook's reason, or change the hook.").resumable(turn.session_id)

    if (
        turn.session_id
        and plan.spec.grant.sandbox != "read-only"
        and all(_is_in_original(one, plan) for one in hindering)
    ):
        message = (
            "Codex tried to write to the real workspace, not its copy, and changed no file, whatever the answer says."
        )
        return Problem("sandbox", message, "Send it back to the copy:", go_on(turn.session_id, _IN_THE_COPY))

    if project.is_no_project(plan.origin) and not plan.bounds.obstacle_to_mode("workspace-write"):
        return Problem(
            "sandbox", _MESSAGE, f"{plan.origin} is no project. Call again with the project's folder as `cwd`."
        )

    cwd = plan.spec.cwd
    elsewhere = [one for one in hindering if one.path and not paths.inside(one.path, cwd)]
    folders = list(dict.fromkeys(Path(one.folder) for one in elsewhere if one.folder))
    if reason := _obstacle(plan, hindering, folders):
        return Problem("sandbox", _MESSAGE, f"No follow-up can write there: {reason}. Make that change yourself.")
    wider: dict[str, object] = {}
    if plan.spec.grant.sandbox == "read-only" or plan.follows_config:
        wider["sandbox"] = "workspace-write"
    if folders:
        wider["addDirs"] = [str(folder) for folder in (*plan.folders, *folders)]
    if not wider or turn.session_id is None:
        return Problem(
            "sandbox", _MESSAGE, "Codex's own settings keep that place read-only. Make that change yourself."
        )
    return Problem("sandbox", _MESSAGE, "If it should write there:", go_on(turn.session_id, _AGAIN, **wider))


def _obstacle(plan: Plan, hindering: list[Refusal], folders: list[Path]) -> str | None:
    if ceiling := plan.bounds.obstacle_to_mode("workspace-write"):
        return ceiling[1]
    for path in (Path(refusal.path) for refusal in hindering if refusal.path):
        if is_denied(path, plan.spec.grant.denied):
            return f"Codex's permission profile denies {path}"
        if paths.inside(path, plan.spec.cwd) and (name := path.relative_to(plan.spec.cwd).parts[:1]) in _GUARDED:
            return f"the sandbox always keeps {name[0]} read-only"
    return next(filter(None, map(plan.bounds.obstacle_to_folder, (plan.origin, *folders))), None)
