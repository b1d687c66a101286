"""Who is calling, as far as the door knows."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ask_codex.model.base import Json

Progress = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Caller:
    """An MCP client's name and a call's metadata. The person at the CLI has neither."""

    name: str = ""
    meta: Json = field(default_factory=dict)
