"""What can happen in a turn. `stream` decodes these from Codex's output, and `transcript` from its session files.

They are named tuples because a dataclass takes five times as long to define, which each `ask-codex run` would pay.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from ask_codex.codex.permissions import Permissions
from ask_codex.model.base import Json
from ask_codex.model.result import Limit, Usage

if TYPE_CHECKING:
    from ask_codex.codex.outcome import TurnOutcome


class WaitingForSession:
    """Another Codex has the session open."""


class Launched(NamedTuple):
    so_far: Callable[[], "TurnOutcome"]  # what the turn has done by the time that this is called


class Logged(NamedTuple):
    """A line for the run's log."""

    line: bytes


class SessionStarted(NamedTuple):
    session_id: str


class TurnBegan(NamedTuple):
    turn_id: str


class InForce(NamedTuple):
    """The settings that Codex recorded for a turn. `permissions` is None where they cannot be read."""

    model: str | None = None
    effort: str | None = None
    cwd: str | None = None
    permissions: Permissions | None = None
    profile: Json | None = None  # the same in Codex's own form, which `codex sandbox` takes


class Prompted(NamedTuple):
    text: str


class Thought(NamedTuple):
    text: str


class Message(NamedTuple):
    text: str
    phase: str | None


class Searched(NamedTuple):
    query: str


class CommandStarted(NamedTuple):
    id: str
    command: str


class CommandEnded(NamedTuple):
    id: str
    command: str
    exit_code: int | None
    output: str
    cwd: str | None = None
    period: tuple[float, float] | None = None


class Patched(NamedTuple):
    changes: tuple[tuple[str, str], ...]  # each path, and Codex's word for what was done to it
    at: float = 0


class ToolStarted(NamedTuple):
    id: str
    server: str
    tool: str


class ToolEnded(NamedTuple):
    id: str
    server: str
    tool: str
    status: Literal["completed", "failed", "refused"]
    read_only: bool = False


class CallMade(NamedTuple):
    """The model's own request for one of Codex's tools, which may be a script that runs many commands."""

    id: str
    name: str
    given: str
    at: float


class CallAnswered(NamedTuple):
    id: str
    output: str
    at: float


class AgentsNamed(NamedTuple):
    """A thread started these sub-agents, or gave them more work."""

    thread_ids: tuple[str, ...]
    name: str = ""
    are_new: bool = False


class TokensUsed(NamedTuple):
    """By one request to the model."""

    usage: Usage | None
    thread_total: Usage | None


class Metered(NamedTuple):
    thread_total: Usage | None
    last_request: Usage | None
    quota: dict[str, Limit]
    context_window: int | None = None


class ReviewEnded(NamedTuple):
    output: Json


class Retrying(NamedTuple):
    reason: str


class Notice(NamedTuple):
    text: str


class TurnCompleted(NamedTuple):
    session_total: Usage | None = None


class TurnFailed(NamedTuple):
    reason: str


class BySubAgent(NamedTuple):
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
