"""How long the client that calls will wait."""

from ask_codex import api
from ask_codex.model.caller import Caller

# The lowest that is known for each. An entry can raise some of them, but not in every version of its client.
_FIXED_SECONDS = {
    "gemini-cli-mcp-client": 600,
    "cursor-vscode": 300,
    "claude-ai": 60,
    "zed": 60,
    "cline": 60,
    "github-copilot-developer": 30,
}
# These clients start their wait again at each progress line.
_RESET_BY_PROGRESS = {"pi": 60, "opencode": 60}


def seconds_allowed(caller: Caller) -> float | None:
    """Shortly before the client would cut the call, where that is known."""
    limit = api.time_limit_of(caller) or _FIXED_SECONDS.get(caller.name.lower())
    if limit is None and "progress_token" not in caller.meta:
        limit = _RESET_BY_PROGRESS.get(caller.name)
    return limit and limit - min(15, limit / 4)


def patience(caller: Caller, asked: float | None) -> float | None:
    """The call's wait, else the setting's, and never past a limit of the client's that would lose the run."""
    wanted = api.own_settings().wait_seconds if asked is None else asked
    return min((seconds for seconds in (wanted, seconds_allowed(caller)) if seconds is not None), default=None)
