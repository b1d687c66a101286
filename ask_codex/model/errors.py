"""The one error type for problems that are found before Codex starts."""

from collections.abc import Iterable
from typing import Literal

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
    "no_answer",
    "crash",
    "timeout",
    "cancelled",
    "busy",
    "conflict",
    "git",
    "store",
]


class Problem(Exception):
    def __init__(self, kind: ErrorKind, message: str, fix: str) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.message = message
        self.fix = fix


def nearest(name: str, known: Iterable[str]) -> str:
    from difflib import SequenceMatcher

    return max(known, key=lambda candidate: SequenceMatcher(None, name[:100].lower(), candidate.lower()).ratio())
