"""The `ask-codex` command. Only the chosen subcommand's module is imported, so that each starts fast."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

from ask_codex import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_COMMANDS = {
    "serve": ("serve", "serve MCP on stdio (the default when stdin is not a terminal)"),
    "run": ("run", "give Codex a task"),
    "review": ("run", "have Codex review uncommitted work, a branch or a commit"),
    "runs": ("runs", "list runs; show, wait for, compare, cancel or undo them; apply, sync or discard worktrees"),
    "sessions": ("sessions", "list this workspace's Codex sessions, or show one's turns"),
    "usage": ("usage", "total the tokens of all runs by day and model, and show the last known quota"),
    "config": ("config", "choose the defaults, set one, or trust hooks"),
    "doctor": ("doctor", "check the set-up, with a fix for each fault"),
    "install": ("install", "register the server with an MCP client"),
    "demo": ("demo", "see it work, with a scripted model and no account"),
}
_EXAMPLES = """examples:
  ask-codex demo
  ask-codex install claude
  ask-codex run "Fix the failing test in tests/test_api.py" --check "pytest -q"
  ask-codex review --base main --focus "error handling"
"""


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    style = argparse.RawDescriptionHelpFormatter
    description = "Delegate tasks to OpenAI's Codex CLI, and learn what really happened."
    parser = argparse.ArgumentParser("ask-codex", description=description, epilog=_EXAMPLES, formatter_class=style)
    parser.add_argument("--version", action="version", version=f"ask-codex {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, formatter_class=style, allow_abbrev=False
        )
        if name == chosen:
            getattr(importlib.import_module(f"ask_codex.cli.{module}_command"), f"define_{name}")(command)
    return parser


def main() -> NoReturn:
    if sys.platform == "win32":
        sys.exit("ask-codex runs on Linux and macOS. On Windows, install it and Codex inside WSL.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = sys.argv[1:] or ["--help" if sys.stdin.isatty() else "serve"]
    if words[0] in ("wait", "compare", "cancel", "apply", "undo", "sync", "discard"):
        words.insert(0, "runs")
    # Imports make no garbage, and collecting during them costs a tenth of the start-up.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    parser = _parser(words[0])
    gc.freeze()
    options, rest = parser.parse_known_args(words)
    if rest == ["-"] and "awaits_stdin" in options:
        options.awaits_stdin = True
        options.prompt = options.prompt or "-"
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if "handler" not in options:
        parser.error("name a command")
    status = _handle(options)
    # Python would spend some 7 ms taking its modules apart. This runs once every thread has ended.
    atexit.register(_leave, status)
    sys.exit(status)


def _leave(status: int) -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _handle(options: argparse.Namespace) -> int:
    from ask_codex.model.errors import Problem

    try:
        try:
            status: int = options.handler(options)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except OSError as error:
            raise Problem("crash", f"{error}.", "Check that file and the disk, then try again.") from None
    except Problem as problem:
        from ask_codex.cli.output import show_result
        from ask_codex.model.result import Result

        return show_result(Result.of(problem), as_json=getattr(options, "json", False))
    except KeyboardInterrupt:
        return 130
    return status
