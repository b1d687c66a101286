"""What comes back: the result of a run. The arguments that go in are in `arguments`."""

from functools import reduce
from typing import Any, Literal, Self

from ask_codex.model.base import Frozen
from ask_codex.model.errors import Call, ErrorKind, Problem
from ask_codex.model.sandbox import Sandbox
from ask_codex.model.text import encodable

Status = Literal["completed", "running", "blocked", "failed", "timeout", "cancelled"]
ChangeKind = Literal["add", "update", "delete"]
Part = Literal["answer", "diff", "check", "log", "result"]

MAX_LISTED_FILES = 100


class Usage(Frozen):
    """Cached tokens are part of the input count, and reasoning tokens part of the output count."""

    input_tokens: int
    cached_input_tokens: int
    output_tokens: int
    reasoning_output_tokens: int

    @classmethod
    def of(cls, counts: object) -> Self | None:
        if not isinstance(counts, dict):
            return None
        return cls(**{name: counts[name] if isinstance(counts.get(name), int) else 0 for name in cls.model_fields})

    @property
    def spent(self) -> int:
        """Uncached input plus output, which is what uses up a quota."""
        return self.input_tokens - self.cached_input_tokens + self.output_tokens

    def plus(self, other: "Usage | None", times: int = 1) -> "Usage":
        return Usage(**{name: count + times * getattr(other, name, 0) for name, count in self})


class Limit(Frozen):
    used_percent: float
    window_minutes: int | None = None
    resets_at: int | None = None


class ChangedFile(Frozen):
    path: str
    kind: ChangeKind
    added: int | None = None
    removed: int | None = None
    by_patch: bool = False
    ignored: bool = False
    cannot_restore: bool = False

    @property
    def lines(self) -> int:
        return (self.added or 0) + (self.removed or 0)


class Commit(Frozen):
    id: str
    subject: str


class Command(Frozen):
    command: str
    exit_code: int | None = None
    masked: bool = False
    stale: bool = False
    tail: str = ""


class Check(Frozen):
    """The check that ask-codex ran itself, as it last ended."""

    command: str
    exit_code: int | None = None
    tries: int
    tail: str = ""
    touched: list[str] = []


class ToolCall(Frozen):
    server: str
    tool: str
    status: Literal["completed", "failed", "refused", "stopped"]


class Finding(Frozen):
    title: str
    body: str
    priority: int | None = None
    path: str | None = None
    line: int | None = None
    end_line: int | None = None


class Failure(Frozen):
    kind: ErrorKind
    message: str
    fix: str
    call: Call | None = None  # a door spells it out at the end of the fix


class Result(Frozen):
    status: Status
    step: str | None = None
    queued_behind: str | None = None
    error: Failure | None = None
    check: Check | None = None
    warnings: list[str] = []
    refused: list[str] = []
    answer: str = ""
    output: Any = None
    verdict: str | None = None
    findings: list[Finding] = []
    changed_files: list[ChangedFile] = []
    other_changed_files: int = 0
    other_changed_lines: int = 0
    earlier_files: list[ChangedFile] = []
    conflicts: list[str] = []
    branch: str | None = None
    commits: list[Commit] = []
    commands: list[Command] = []
    other_commands: int = 0
    tool_calls: list[ToolCall] = []
    sub_agents: int = 0
    session_id: str | None = None
    run_id: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    sandbox: Sandbox | None = None
    network: bool = False
    cwd: str | None = None
    worktree: Literal["kept", "applied", "discarded", "removed"] | None = None
    undone: bool = False
    duration_seconds: float | None = None
    usage: Usage | None = None
    session_usage: Usage | None = None
    context_used_percent: int | None = None
    quota: dict[str, Limit] = {}
    omitted: str | None = None
    next: str | None = None

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(status="failed").failed(problem)

    @property
    def is_error(self) -> bool:
        return self.status not in ("completed", "running")

    @property
    def has_passed(self) -> bool:
        """A pass counts only for a run that completed, since anything else may have come after it."""
        return self.status == "completed" and self.check is not None and self.check.exit_code == 0

    @property
    def is_orphan(self) -> bool:
        """Whether its owner died, and nobody has looked at its work since. Only they give a run a duration."""
        return self.error is not None and self.error.kind == "crash" and self.duration_seconds is None

    def failed(self, problem: Problem, status: Status | None = None) -> Self:
        stopped: dict[ErrorKind, Status] = {"timeout": "timeout", "cancelled": "cancelled"}
        words = {"message": encodable(problem.message), "fix": encodable(problem.fix)}
        error = Failure(kind=problem.kind, call=problem.call, **words)
        return self.but(status=status or stopped.get(problem.kind, "failed"), error=error)

    def with_files(self, files: list[ChangedFile]) -> Self:
        rest = files[MAX_LISTED_FILES:]
        lines = sum(file.lines for file in rest)
        return self.but(
            changed_files=files[:MAX_LISTED_FILES], other_changed_files=len(rest), other_changed_lines=lines
        )

    def with_warnings(self, *warnings: str) -> Self:
        return self.but(warnings=list(dict.fromkeys([*self.warnings, *map(encodable, warnings)])))


def total(*counts: Usage | None) -> Usage | None:
    known = [usage for usage in counts if usage]
    return reduce(Usage.plus, known) if known else None
