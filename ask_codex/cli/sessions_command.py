"""`ask-codex sessions`."""

import argparse
import sys

from ask_codex import api
from ask_codex.cli import newest
from ask_codex.cli.output import add_json_flag, paint, print_json, print_table, wants_json
from ask_codex.model.arguments import SessionQuery
from ask_codex.model.base import Json
from ask_codex.model.text import age, one_line


def define_sessions(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "examples:\n  ask-codex sessions --limit 5\n  ask-codex sessions SESSION"
    parser.add_argument("session", nargs="?", metavar="SESSION", help="show this session's turns")
    parser.add_argument("--session-id", metavar="ID", help="the same, as a flag")
    parser.add_argument("--cwd", help="the workspace to list")
    parser.add_argument("--limit", help="how many, newest (default 20)")
    add_json_flag(parser)
    parser.set_defaults(handler=_sessions)


def _sessions(options: argparse.Namespace) -> int:
    session_id = newest.session(options.session or options.session_id, options.cwd)
    given = {"cwd": options.cwd, "sessionId": session_id, "limit": options.limit}
    found = api.sessions(SessionQuery.parse(given))
    if wants_json(options):
        print_json(found)
    elif "turns" in found:
        for number, turn in enumerate(found["turns"], found.get("earlierTurns", 0) + 1):
            _print_turn(number, turn)
    elif found["sessions"]:
        print_table(("SESSION", "UPDATED", "TOKENS", "TITLE"), [*map(_row, found["sessions"])])
    else:
        print("No Codex sessions in this workspace yet.", file=sys.stderr)
    return 0


def _row(session: Json) -> tuple[object, ...]:
    title = f"(archived) {session.get('title', '')}" if "archived" in session else session.get("title", "")
    return session["sessionId"], age(session["updatedAt"]), session.get("tokens", "-"), title


def _print_turn(number: int, turn: Json) -> None:
    usage = turn.get("usage")
    facts = [
        turn.get("model"),
        turn.get("sandbox"),
        usage and f"{usage['inputTokens']} in, {usage['outputTokens']} out",
    ]
    print(paint("strong", f"turn {number}: {one_line(', '.join(filter(None, facts)))}", sys.stdout))
    print(f"  > {turn.get('prompt', '')}")
    for command in turn.get("commands", []):
        print(f"  $ {command['command']} (exit {command.get('exitCode', 'unknown')})")
    print(f"  {turn.get('answer', '')}")
