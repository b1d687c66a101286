"""Which check a run gets: the call's, else its session's, else a default."""

import re
from dataclasses import dataclass
from pathlib import Path

from ask_codex.codex import exec_rules
from ask_codex.codex.spec import TurnSpec
from ask_codex.model.arguments import Ask
from ask_codex.model.errors import Problem
from ask_codex.plan import config
from ask_codex.plan.config import Config
from ask_codex.store.formats import SessionNote, WorktreeRef

DEFAULT_RETRIES = 2
OFF = "off"


@dataclass(frozen=True)
class Proof:
    command: str
    retries: int
    is_due: bool  # even if the turn changes nothing
    is_projects: bool = False  # a project's file named it, so it gets less than the turn had


def choose(
    ask: Ask, note: SessionNote | None, loaded: Config, spec: TurnSpec, worktree: WorktreeRef | None
) -> tuple[Proof | None, list[str]]:
    """A check that cannot be had is an error if the call names it, and otherwise left out with a warning."""
    named = ask.check or (note.check if note else None)
    command, is_projects, warnings = (named, False, []) if named else _default(loaded, spec)
    if command is None or command == OFF:
        if ask.check_retries is not None:
            message = " ".join(["`checkRetries` needs a check, and this run has none.", *warnings])
            raise Problem("input", message, "Pass `check` too, or leave `checkRetries` out.")
        return None, warnings
    if problem := _obstacle(command, spec, worktree):
        if ask.check:
            raise problem
        return None, [*warnings, f"No check is run. {problem.message}"]
    retries = DEFAULT_RETRIES if ask.check_retries is None else ask.check_retries
    is_due = bool(ask.check or (note and note.is_unproven))
    return Proof(command, 0 if spec.grant.sandbox == "read-only" else retries, is_due, is_projects), warnings


def _default(loaded: Config, spec: TurnSpec) -> tuple[str | None, bool, list[str]]:
    source = loaded.sources.get("defaultCheck")
    if source is None or source in config.user_files():
        return loaded.settings.default_check, False, []
    if spec.settings.is_trusted:
        return loaded.settings.default_check, True, []
    warning = f"{source}: defaultCheck is ignored, since Codex does not trust this project. Trust it in `codex`."
    return loaded.own_check, False, [] if spec.grant.sandbox == "read-only" else [warning]


def _obstacle(command: str, spec: TurnSpec, worktree: WorktreeRef | None) -> Problem | None:
    if worktree and _names(command, Path(worktree.origin)):
        message = f"The check names {worktree.origin}, so it would test the real workspace and not the worktree."
        return Problem("input", message, "Use relative paths in `check`; it runs in the run's own folder.")
    if reason := exec_rules.objection(spec.binary, spec.settings.exec_rules(), command):
        return Problem("sandbox", f"The check is not allowed: {reason}.", "Pass another `check`, or change the rule.")
    return None


def _names(command: str, folder: Path) -> bool:
    spellings = [str(folder)]
    if folder.is_relative_to(home := Path.home()):
        spellings += [f"{start}/{folder.relative_to(home)}" for start in ("~", "$HOME", "${HOME}")]
    return any(re.search(rf"(?<![\w.-]){re.escape(one)}(?![\w.-])", command) for one in spellings)
