"""What a turn came to. It states facts, and leaves the verdict to `conclude`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ask_codex.codex.events import InForce
from ask_codex.codex.refusals import Refusal
from ask_codex.codex.reviews import Judgement
from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangeKind, Limit, ToolCall, Usage
from ask_codex.shell.reading import Reading


@dataclass(frozen=True)
class Execution:
    command: str  # on one line, and shortened
    reading: Reading
    exit_code: int | None
    tail: str = ""
    started: float = 0
    ended: float = 0  # infinite where it never ended by itself
    is_recovered: bool = False  # Codex did not report it, and only the model's own call shows it


@dataclass(frozen=True)
class TurnOutcome:
    problem: Problem | None = None  # why the turn did not complete
    session_id: str | None = None
    in_force: InForce | None = None
    answer: str = ""
    last_answer: str = ""
    judgement: Judgement | None = None
    executions: tuple[Execution, ...] = ()
    patched: Mapping[str, ChangeKind] = field(default_factory=dict)  # by real path
    patched_at: Mapping[str, float] = field(default_factory=dict)
    refusals: tuple[Refusal, ...] = ()
    sandbox_fault: Problem | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    sub_agents: frozenset[str] = frozenset()
    cut_off: tuple[str, ...] = ()  # the sub-agents that had not finished
    usage: Usage | None = None  # of the session's own thread
    uncounted: Usage | None = None  # of sub-agents and a reviewer, which Codex leaves out of the session's total
    session_total: Usage | None = None
    quota: Mapping[str, Limit] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    session_file: str = ""  # its name
    session_bytes: int = 0  # how far it went
