"""What a run's record and a session's note hold. Every later release must be able to read these."""

from typing import Literal

from ask_codex.model.base import Frozen
from ask_codex.model.result import Result, Usage
from ask_codex.model.sandbox import Sandbox

FORMAT = 2


class WorktreeRef(Frozen):
    home: str
    origin: str
    subfolder: str = "."


class Live(Frozen):
    """What only a running run's owner knows."""

    owner: int | None = None  # its process id
    queued_behind: str | None = None
    began_at: float | None = None
    message: str = ""  # the last thing that Codex said
    patched: list[str] = []


class Record(Frozen):
    format: int
    title: str
    workspace: str
    worktree: WorktreeRef | None = None
    writes: list[str] | None = None  # the folders that it may write to, as they lie in the real workspace
    live: Live = Live()
    result: Result  # without its answer, which has a file of its own


class SessionNote(Frozen):
    """What our last run in a session used, as far as Codex's rollout does not tell."""

    format: Literal[1]
    cwd: str
    sandbox: Sandbox
    model: str | None = None
    effort: str | None = None
    follows_config: bool = False
    network: bool = False
    folders: list[str] = []
    worktree: WorktreeRef | None = None
    check: str | None = None  # as a call gave it; a default is looked up anew
    max_tokens: int | None = None  # likewise
    is_unproven: bool = False  # its work has yet to pass its check
    touched: list[str] = []  # the tests that it has edited since it last passed
    briefing: str = ""  # what Codex was last told of its folder and its check
    rollout_name: str = ""
    rollout_bytes: int = 0  # a turn that starts past this is someone else's
    usage: Usage | None = None
    uncounted: Usage | None = None  # reviewers' and sub-agents' tokens, which Codex leaves out of its session's total
