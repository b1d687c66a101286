"""ask-codex's own files, which an upgrade can replace or remove under a live server."""

import os
import sys

import ask_codex
from ask_codex.model.errors import Problem

# The interpreter behind any virtual environment, which outlives that. It has the standard library alone.
PYTHON = os.path.realpath(sys.executable)


def _identity() -> tuple[int, int] | None:
    try:
        status = os.stat(ask_codex.__file__)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


_AT_START = _identity()


def require_unchanged() -> None:
    if _identity() != _AT_START:
        message = "ask-codex was upgraded or removed while this server was running."
        raise Problem("crash", message, "Restart the MCP server, or its client.")
