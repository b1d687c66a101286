"""The one error type, and the way in which it says what to do.

A fix is written once for both doors. It names an argument in backticks, which the CLI turns into its flag, and it may
end in a `Call`, which each door spells in its own way.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

ErrorKind = Literal[
    "input",
    "config",
    "codex_missing",
    "codex_old",
    "auth",
    "rate_limit",
    "model",
    "api",
    "session",
    "sandbox",
    "network",
    "schema",
    "check",
    "budget",
    "no_answer",
    "crash",
    "timeout",
    "cancelled",
    "busy",
    "conflict",
    "git",
    "store",
]


class Call(NamedTuple):
    tool: Literal["AskCodex", "CodexRun", "CodexSessions"]
    arguments: dict[str, Any]


class Problem(Exception):
    def __init__(self, kind: ErrorKind, message: str, fix: str, call: Call | None = None) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.message = message
        self.fix = fix
        self.call = call

    def resumable(self, session_id: str | None) -> "Problem":
        """The same problem, whose fix ends in the call that takes the work up again."""
        if session_id is None:
            return Problem(self.kind, self.message, self.fix or "Start it again.")
        fix = f"{self.fix} Then go on with" if self.fix else "To go on:"
        return Problem(self.kind, self.message, fix, go_on(session_id))


def go_on(session_id: str, prompt: str = "Continue.", **arguments: object) -> Call:
    return Call("AskCodex", {"sessionId": session_id, **arguments, "prompt": prompt})


def resolving(session_id: str) -> Call:
    """The follow-up that resolves what `sync` left."""
    prompt = (
        "Resolve the merge conflicts: remove each conflict marker, and merge and delete each *.workspace-version file."
    )
    return go_on(session_id, prompt)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that was probably meant, if any is close."""
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in known}
    typed = name[:100].lower()
    close = get_close_matches(typed, spellings, 1, 0.7)
    holding = [candidate for candidate in spellings if len(typed) > 3 and typed in candidate]
    return next((spellings[candidate] for candidate in (*close, *holding)), None)


def did_you_mean(name: str, known: Iterable[str], plural: str) -> str:
    guess = nearest(name, known)
    return f"Did you mean {guess}?" if guess else f"The {plural} are {', '.join(known)}."
