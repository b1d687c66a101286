"""A job as it comes in, and the plan that is made of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ask_codex.codex.permissions import Permissions
from ask_codex.codex.spec import Resume, Review, TurnSpec
from ask_codex.model.arguments import Ask, ReviewRequest
from ask_codex.model.base import Frozen
from ask_codex.model.settings import Settings
from ask_codex.model.text import encodable
from ask_codex.plan.access import Bounds, moved
from ask_codex.plan.continuation import Continued
from ask_codex.plan.proof import Proof
from ask_codex.store import kept
from ask_codex.store.formats import WorktreeRef

if TYPE_CHECKING:
    from ask_codex.codex.schema import OutputSchema


class Job(Frozen):
    """A request as it is stored, and as a detached run receives it."""

    ask: Ask | None = None
    review: ReviewRequest | None = None
    caller: Permissions | None = None


class NothingToReview(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    spec: TurnSpec
    settings: Settings
    bounds: Bounds
    title: str
    origin: Path  # the cwd in the real workspace, also for a worktree run
    warnings: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()  # the call's own addDirs, as far as granted
    follows_config: bool = False  # it writes only where Codex's config says
    watched: tuple[Path, ...] = ()  # where changes are looked for
    continued: Continued | None = None
    worktree: WorktreeRef | None = None
    schema: "OutputSchema | None" = None
    proof: Proof | None = None
    named_check: str | None = None  # by a call, which is what a follow-up inherits
    named_max_tokens: int | None = None  # likewise
    briefing: str = ""

    @property
    def resumed_id(self) -> str | None:
        return self.spec.start.session_id if isinstance(self.spec.start, Resume) else None

    @property
    def is_review(self) -> bool:
        return isinstance(self.spec.start, Review)

    @property
    def writes(self) -> list[str]:
        """The folders that it may write to, with those of a worktree as the real ones that they stand for."""
        back = (kept.at(self.worktree).tree, Path(self.worktree.origin)) if self.worktree else None
        return [encodable(str(moved(folder, back))) for folder in self.spec.grant.folders]
