"""Codex as the MCP client: how long it waits, and what it may touch itself."""

from contextlib import suppress

from ask_codex.codex import binary, inquiry, rollout, sessions
from ask_codex.codex.permissions import Permissions
from ask_codex.codex.recognition import is_codex, turn_of
from ask_codex.model.caller import Caller
from ask_codex.model.errors import Problem
from ask_codex.model.loose import text_at
from ask_codex.model.sandbox import SANDBOXES, Sandbox, wider
from ask_codex.system import paths

_DEFAULT_SECONDS = 300


def time_limit() -> float:
    """The shortest limit among the entries that could have started us."""
    with suppress(Problem):
        entries = inquiry.load(binary.find(), paths.existing_folder(None)).servers
        return min((one.seconds or _DEFAULT_SECONDS for one in entries if one.is_ours), default=_DEFAULT_SECONDS)
    return _DEFAULT_SECONDS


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
    # Codex calls a profile read-only if it cannot write its own folder, even where it can write others.
    if recorded and not (wider(recorded.sandbox, mode) and recorded.may_write(paths.existing_folder(None))):
        return recorded
    stated_only = Permissions.of_mode(mode, paths.existing_folder(None))
    return stated_only.narrowed_to(recorded) if recorded else stated_only
