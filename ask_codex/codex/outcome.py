"""What a turn or a check came to. These state facts, and leave the verdict to `conclude`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ask_codex.codex.events import InForce
from ask_codex.codex.refusals import Refusal
from ask_codex.codex.reviews import Judgement
from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangeKind, Limit, ToolCall, Usage, total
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
    # When calls were under way whose work Codex never reported, as happens when it is stopped.
    unreported: tuple[tuple[float, float], ...] = ()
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
    context_percent: int | None = None
    quota: Mapping[str, Limit] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    session_file: Path | None = None
    session_bytes: int = 0  # how far it went

    @property
    def spent_tokens(self) -> int:
        return used.spent if (used := total(self.usage, self.uncounted)) else 0

    def then(self, later: "TurnOutcome") -> "TurnOutcome":
        """This turn and the session's next one, as if they had been one."""
        patched = dict(self.patched)
        for path, kind in later.patched.items():
            note_patch(patched, path, kind)
        return replace(
            later,
            session_id=later.session_id or self.session_id,
            in_force=later.in_force or self.in_force,
            answer=later.answer or self.answer,
            last_answer=later.last_answer or self.last_answer,
            executions=self.executions + later.executions,
            unreported=self.unreported + later.unreported,
            patched=patched,
            patched_at={**self.patched_at, **later.patched_at},
            refusals=self.refusals + later.refusals,
            sandbox_fault=later.sandbox_fault or self.sandbox_fault,
            tool_calls=tuple(dict.fromkeys(self.tool_calls + later.tool_calls)),
            sub_agents=self.sub_agents | later.sub_agents,
            cut_off=tuple(dict.fromkeys(self.cut_off + later.cut_off)),
            usage=total(self.usage, later.usage),
            uncounted=total(self.uncounted, later.uncounted),
            session_total=later.session_total or self.session_total,
            context_percent=later.context_percent or self.context_percent,
            quota={**self.quota, **later.quota},
            warnings=self.warnings + later.warnings,
            session_file=later.session_file or self.session_file,
            session_bytes=later.session_bytes or self.session_bytes,
        )


def note_patch(patched: dict[str, ChangeKind], path: str, kind: str) -> None:
    """Fold one more patch into what all patches so far have done to each file."""
    before = patched.pop(path, None)
    existed = before != "add" if before else kind != "add"
    if kind != "delete":
        patched[path] = "update" if existed else "add"
    elif existed:
        patched[path] = "delete"


@dataclass(frozen=True)
class CheckOutcome:
    exit_code: int | None = None  # None where it was stopped, or never began
    ending: str = ""  # the end of its output
    obstacle: str | None = None  # why it could not start
    stop: Problem | None = None  # why it was stopped
