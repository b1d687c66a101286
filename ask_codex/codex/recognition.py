"""Telling whether the caller is a Codex. It imports little, since a server asks before it lists its tools."""

import functools

from ask_codex.model.base import Json
from ask_codex.model.caller import Caller
from ask_codex.model.loose import table
from ask_codex.system import platform


def turn_of(caller: Caller) -> Json:
    return table(caller.meta, "x-codex-turn-metadata")


def is_codex(caller: Caller) -> bool:
    return caller.name == "codex-mcp-client" or bool(turn_of(caller))


@functools.cache
def was_started_by_us() -> bool:
    """Codex hides our variables from its MCP servers, so its own environment is looked at."""
    return platform.current.processes.has_marked_ancestor()
