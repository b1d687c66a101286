"""What is known of the client that calls: how long it will wait, and, if it is a Codex, what it may touch itself."""

import os
from contextlib import suppress
from typing import Any

from mcp.server import ServerRequestContext

from ask_codex.codex import history, rollout
from ask_codex.codex.home import codex_home
from ask_codex.codex.permissions import Permissions
from ask_codex.codex.settings import read_toml, starts_us
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import table
from ask_codex.model.sandbox import SANDBOXES, Sandbox, wider
from ask_codex.system import paths, project, stop

Context = ServerRequestContext[Any]

_CODEX = "codex-mcp-client"
_CODEX_SECONDS = 300
_GEMINI_SECONDS = 600
# Pi and opencode wait a minute, and start again at each progress line.
_RESET_BY_PROGRESS = {"pi": 60, "opencode": 60}


def _name(ctx: Context) -> str:
    return ctx.session.client_params.client_info.name if ctx.session.client_params else ""


def _turn(ctx: Context) -> Json:
    return table(dict(ctx.meta or {}), "x-codex-turn-metadata")


def _is_codex(ctx: Context) -> bool:
    return _name(ctx) == _CODEX or bool(_turn(ctx))


def is_nested(ctx: Context) -> bool:
    return bool(os.environ.get(stop.MARKER)) or (_is_codex(ctx) and stop.started_by_a_run())


def seconds_allowed(ctx: Context) -> float | None:
    """Shortly before the client would cut the call, where that is known."""
    limit: float | None = None
    if _is_codex(ctx):
        limit = _codex_limit()
    elif _name(ctx) == "gemini-cli-mcp-client":
        limit = _GEMINI_SECONDS
    elif "progress_token" not in (ctx.meta or {}):
        limit = _RESET_BY_PROGRESS.get(_name(ctx))
    return limit and limit - min(15, limit / 4)


def _codex_limit() -> float:
    """The shortest limit among the entries that could have started us."""
    limits: list[Any] = []
    homes = [codex_home(), *(folder / ".codex" for folder in project.folders_down_to(paths.existing_folder(None)))]
    for home in homes:
        with suppress(Problem):
            entries = [table(entry) for entry in table(read_toml(home / "config.toml"), "mcp_servers").values()]
            limits += [entry.get("tool_timeout_sec", _CODEX_SECONDS) for entry in entries if starts_us(entry)]
    return min((limit for limit in limits if isinstance(limit, int | float)), default=_CODEX_SECONDS)


def permissions(ctx: Context) -> Permissions | None:
    """None where the caller is no Codex, and so sets no ceiling."""
    if not _is_codex(ctx):
        return None
    turn = _turn(ctx)
    thread = str(turn.get("thread_id"))
    path = rollout.find(thread) if rollout.UUID.fullmatch(thread) else None
    recorded = history.permissions(rollout.last_context(path)) if path else None
    stated = turn.get("sandbox_mode") or (recorded and recorded.sandbox)
    mode: Sandbox = next((sandbox for sandbox in SANDBOXES if sandbox == stated), "read-only")
    if recorded is None:
        return Permissions(sandbox=mode, writable=[str(paths.existing_folder(None))])
    if wider(recorded.sandbox, mode):
        return Permissions(sandbox=mode, writable=[str(paths.existing_folder(None))], denied=recorded.denied)
    return recorded
