"""Codex as the MCP client: how long it waits, and what it may touch itself."""

from contextlib import suppress
from typing import Any

from ask_codex.codex import rollout, sessions
from ask_codex.codex.configuration import read_toml, starts_us
from ask_codex.codex.home import codex_home
from ask_codex.codex.permissions import Permissions
from ask_codex.codex.recognition import is_codex, turn_of
from ask_codex.model.caller import Caller
from ask_codex.model.errors import Problem
from ask_codex.model.loose import table, text_at
from ask_codex.model.sandbox import SANDBOXES, Sandbox, wider
from ask_codex.system import paths, project

_DEFAULT_SECONDS = 300


def time_limit() -> float:
    """The shortest limit among the entries that could have started us."""
    limits: list[Any] = []
    homes = [codex_home(), *(folder / ".codex" for folder in project.folders_down_to(paths.existing_folder(None)))]
    for home in homes:
        with suppress(Problem):
            entries = [table(entry) for entry in table(read_toml(home / "config.toml"), "mcp_servers").values()]
            limits += [entry.get("tool_timeout_sec", _DEFAULT_SECONDS) for entry in entries if starts_us(entry)]
    return min((limit for limit in limits if isinstance(limit, int | float)), default=_DEFAULT_SECONDS)


def permissions(caller: Caller) -> Permissions | None:
    """None where the caller is no Codex, and so sets no ceiling."""
    if not is_codex(caller):
        return None
    thread = text_at(turn_of(caller), "thread_id")
    path = sessions.live_file(thread) if rollout.UUID.fullmatch(thread) else None
    in_force = sessions.last_in_force(path) if path else None
    recorded = in_force.permissions if in_force else None
    stated = turn_of(caller).get("sandbox_mode") or (recorded and recorded.sandbox)
    mode: Sandbox = next((sandbox for sandbox in SANDBOXES if sandbox == stated), "read-only")
    if recorded and not wider(recorded.sandbox, mode):
        return recorded
    denied = recorded.denied if recorded else []
    return Permissions(sandbox=mode, writable=[str(paths.existing_folder(None))], denied=denied)
