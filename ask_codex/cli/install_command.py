"""`ask-codex install`."""

import argparse
import sys

from ask_codex.cli.output import paint
from ask_codex.model.errors import Problem
from ask_codex.model.text import harmless
from ask_codex.setup.install import launcher, skill
from ask_codex.setup.install.known import CLIENTS


def define_install(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "examples:\n  ask-codex install\n  ask-codex install claude\n  ask-codex install codex --print"
    parser.add_argument("client", nargs="?", type=str.lower, choices=CLIENTS, help="default: every one that is found")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--print", action="store_true", help="show the entry, and change nothing")
    mode.add_argument("--remove", action="store_true", help="take the entry and the skill out again")
    parser.set_defaults(handler=_install)


def _install(options: argparse.Namespace) -> int:
    names = [options.client] if options.client else [name for name, client in CLIENTS.items() if client.is_installed()]
    if not names:
        fix = f"Install one of {', '.join(CLIENTS)}; for another client, copy `ask-codex install claude --print`."
        raise Problem("input", "No MCP client was found.", fix)
    command = [] if options.remove else launcher.lasting_command(may_install=not options.print)
    failed = False
    for name in names:
        client = CLIENTS[name]
        try:
            if options.print:
                print(f"{client.title}, in {client.file()}:", file=sys.stderr)
                print(client.snippet(command))
            elif options.remove:
                skill.remove(client.skills())
                print(f"{client.title}: {'removed from' if client.remove() else 'was not in'} {client.file()}")
            else:
                changed = client.register(command)
                skill.write(client.skills())
                print(f"{client.title}: {'registered' if changed else 'already registered'} in {client.file()}")
        except Problem as problem:
            failed = True
            print(f"{paint('bad', client.title)}: {harmless(problem.message)}\n  fix: {problem.fix}", file=sys.stderr)
    if not (failed or options.print or options.remove):
        print('Restart the client, then say "ask codex to …". If it does not work, run `ask-codex doctor`.')
    return int(failed)
