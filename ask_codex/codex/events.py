"""What can happen in a turn. `stream` decodes these from Codex's output, and `transcript` from its session files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ask_codex.codex.permissions import Permissions
from ask_codex.model.base import Json
from ask_codex.model.result import Limit, Usage

if TYPE_CHECKING:
    from ask_codex.codex.outcome import TurnOutcome


@dataclass(frozen=True)
class WaitingForSession:
    """Another Codex has the session open."""


@dataclass(frozen=True)
class Launched:
    so_far: Callable[[], "TurnOutcome"]  # what the turn has done by the time that this is called


@dataclass(frozen=True)
class Logged:
    """A line for the run's log."""

    line: bytes


@dataclass(frozen=True)
class SessionStarted:
    session_id: str


@dataclass(frozen=True)
class TurnBegan:
    turn_id: str


@dataclass(frozen=True)
class InForce:
    """The settings that Codex recorded for a turn. `permissions` is None where they cannot be read."""

    model: str | None = None
    effort: str | None = None
    cwd: str | None = None
    permissions: Permissions | None = None
    profile: Json | None = None  # the same in Codex's own form, which `codex sandbox` takes


@dataclass(frozen=True)
class Prompted:
    text: str


@dataclass(frozen=True)
class Thought:
    text: str


@dataclass(frozen=True)
class Message:
    text: str
    phase: str | None


@dataclass(frozen=True)
class Searched:
    query: str


@dataclass(frozen=True)
class CommandStarted:
    id: str
    command: str


@dataclass(frozen=True)
class CommandEnded:
    id: str
    command: str
    exit_code: int | None
    output: str
    cwd: str | None = None
    period: tuple[float, float] | None = None


@dataclass(frozen=True)
class Patched:
    changes: tuple[tuple[str, str], ...]  # each path, and Codex's word for what was done to it
    at: float = 0


@dataclass(frozen=True)
class ToolStarted:
    id: str
    server: str
    tool: str


@dataclass(frozen=True)
class ToolEnded:
    id: str
    server: str
    tool: str
    status: Literal["completed", "failed", "refused"]
    read_only: bool = False


@dataclass(frozen=True)
class CallMade:
    """The model's own request for one of Codex's tools, which may be a script that runs many commands."""

    id: str
    name: str
    given: str
    at: float


@dataclass(frozen=True)
class CallAnswered:
    id: str
    output: str
    at: float


@dataclass(frozen=True)
class AgentsNamed:
    """A thread started these sub-agents, or gave them more work."""

    thread_ids: tuple[str, ...]
    name: str = ""
    are_new: bool = False


@dataclass(frozen=True)
class TokensUsed:
    """By one request to the model."""

    usage: Usage | None
    thread_total: Usage | None


@dataclass(frozen=True)
class Metered:
    thread_total: Usage | None
    last_request: Usage | None
    quota: dict[str, Limit]
    context_window: int | None = None


@dataclass(frozen=True)
class ReviewEnded:
    output: Json


@dataclass(frozen=True)
class Retrying:
    reason: str


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class TurnCompleted:
    session_total: Usage | None = None


@dataclass(frozen=True)
class TurnFailed:
    reason: str


@dataclass(frozen=True)
class BySubAgent:
    event: "Event"


Event = (
    WaitingForSession
    | Launched
    | Logged
    | SessionStarted
    | TurnBegan
    | InForce
    | Prompted
    | Thought
    | Message
    | Searched
    | CommandStarted
    | CommandEnded
    | Patched
    | ToolStarted
    | ToolEnded
    | CallMade
    | CallAnswered
    | AgentsNamed
    | TokensUsed
    | Metered
    | ReviewEnded
    | Retrying
    | Notice
    | TurnCompleted
    | TurnFailed
    | BySubAgent
)
