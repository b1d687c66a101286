"""What comes back: the result of a run. The arguments that go in are in `arguments`."""

from typing import Any, Literal, Self

from ask_codex.model.base import Model
from ask_codex.model.errors import ErrorKind, Problem
from ask_codex.model.sandbox import Sandbox
from ask_codex.model.text import encodable

Status = Literal["completed", "running", "blocked", "failed", "timeout", "cancelled"]
ChangeKind = Literal["add", "update", "delete"]
Part = Literal["answer", "diff", "log"]

MAX_LISTED_FILES = 100


class Usage(Model):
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

    def plus(self, other: "Usage | None", times: int = 1) -> "Usage":
        return Usage(**{name: count + times * getattr(other, name, 0) for name, count in self})


class Limit(Model):
    used_percent: float
    window_minutes: int | None = None
    resets_at: int | None = None


class ChangedFile(Model):
    path: str
    kind: ChangeKind
    added: int | None = None
    removed: int | None = None
    by_patch: bool = False


class Command(Model):
    command: str
    exit_code: int | None = None


class Finding(Model):
    title: str
    body: str
    priority: int | None = None
    path: str | None = None
    line: int | None = None
    end_line: int | None = None


class Failure(Model):
    kind: ErrorKind
    message: str
    fix: str


class Result(Model):
    status: Status
    error: Failure | None = None
    warnings: list[str] = []
    refused: list[str] = []
    answer: str = ""
    output: Any = None
    verdict: str | None = None
    findings: list[Finding] = []
    changed_files: list[ChangedFile] = []
    other_changed_files: int = 0
    commands: list[Command] = []
    other_commands: int = 0
    session_id: str | None = None
    run_id: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    sandbox: Sandbox | None = None
    cwd: str | None = None
    worktree: Literal["kept", "applied", "discarded", "removed"] | None = None
    duration_seconds: float | None = None
    usage: Usage | None = None
    session_usage: Usage | None = None
    quota: dict[str, Limit] = {}
    next: str | None = None

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(status="failed").fail(problem)

    @property
    def is_error(self) -> bool:
        return self.status not in ("completed", "running")

    def fail(self, problem: Problem, status: Status = "failed") -> Self:
        self.status = status
        self.error = Failure(kind=problem.kind, message=encodable(problem.message), fix=encodable(problem.fix))
        return self

    def list_files(self, files: list[ChangedFile]) -> None:
        self.changed_files = files[:MAX_LISTED_FILES]
        self.other_changed_files = len(files) - len(self.changed_files)
