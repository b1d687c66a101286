"""A job as it comes in, and the plan that is made of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ask_codex.codex.command import Invocation
from ask_codex.codex.permissions import Permissions
from ask_codex.model.arguments import Ask, Review
from ask_codex.model.base import Model
from ask_codex.model.settings import Settings
from ask_codex.plan.continuation import Continued
from ask_codex.store.records import WorktreeRef

if TYPE_CHECKING:
    from ask_codex.codex.schema import OutputSchema


class Job(Model):
    """A request as it is stored, and as a detached run receives it."""

    ask: Ask | None = None
    review: Review | None = None
    caller: Permissions | None = None


class NothingToReview(Exception):
    pass


@dataclass
class Plan:
    codex: Invocation
    settings: Settings
    title: str
    prompt: bytes
    origin: Path  # the cwd in the real workspace, also for a worktree run
    minutes: float
    warnings: list[str]
    folders: list[Path] = field(default_factory=list)  # the call's own addDirs, as far as granted
    watched: list[Path] = field(default_factory=list)  # where changes are looked for
    continued: Continued | None = None
    worktree: WorktreeRef | None = None
    schema: "OutputSchema | None" = None

    @property
    def resumed_id(self) -> str | None:
        return self.continued.session_id if self.continued and self.codex.subcommand[0] == "resume" else None

    @property
    def is_review(self) -> bool:
        return self.codex.subcommand == ["review"]
