"""`ask-codex config`: the picker, `set` for scripts, and `trust-hooks`."""

import argparse
import json
import sys
from contextlib import suppress

from ask_codex.cli.output import add_json_flag, paint, print_json, wants_json
from ask_codex.model.errors import Problem
from ask_codex.model.text import harmless, one_line
from ask_codex.setup import overview
from ask_codex.system import paths


def define_config(parser: argparse.ArgumentParser) -> None:
    parser.epilog = """At a terminal, `ask-codex config` opens the picker; elsewhere it prints the settings.

examples:
  ask-codex config set defaultModel mini
  ask-codex config set modelAliases '{"fast": "luna"}'
  ask-codex config trust-hooks"""
    parser.set_defaults(handler=_pick)
    add_json_flag(parser)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    show = actions.add_parser("show", help="print the settings, models and personas")
    show.set_defaults(handler=_show)
    add_json_flag(show)
    setter = actions.add_parser("set", help="set one key; the value null removes it")
    setter.add_argument("key")
    setter.add_argument("value")
    setter.set_defaults(handler=_set)
    trust = actions.add_parser("trust-hooks", help="show each hook that Codex would skip, and pin those you accept")
    trust.set_defaults(handler=_trust_hooks)


def _show(options: argparse.Namespace) -> int:
    status = overview.status(paths.existing_folder(None))
    if wants_json(options):
        print_json(status)
    else:
        print(harmless(overview.describe(status)))
    return 0


def _pick(options: argparse.Namespace) -> int:
    if wants_json(options) or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return _show(options)
    cwd = paths.existing_folder(None)
    try:
        answers = {question.key: _choose(question) for question in overview.questions(cwd)}
    except EOFError:
        answers = {}
    print(harmless("\n".join(f"saved: {line}" for line in overview.save_answers(answers, cwd)) or "Nothing changed."))
    return 0


def _choose(question: overview.Question) -> str:
    print(paint("strong", question.title, sys.stdout))
    numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    for number, choice in numbered.items():
        print(f"{'*' if choice == question.current else ' '} {number:>2}  {one_line(choice)}")
    known = numbered | {choice.lower(): choice for choice in question.choices} | {"": question.current}
    while (typed := input(f"Number or name [{one_line(question.current)}]: ").strip().lower()) not in known:
        print("That is none of these.")
    print()
    return known[typed]


def _set(options: argparse.Namespace) -> int:
    value = options.value
    if value == "null" or value.lstrip().startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    print(harmless(overview.set_value(options.key, value, paths.existing_folder(None))))
    return 0


def _trust_hooks(_: argparse.Namespace) -> int:
    from ask_codex.setup import pinning

    cwd = paths.existing_folder(None)
    skipped = pinning.skipped_hooks(cwd)
    accepted = {}
    for hook in skipped:
        print(
            f"{paint('strong', harmless(hook.key), sys.stdout)}\n  {hook.trust_status}; on {hook.event_name} it runs:"
        )
        print(f"  {harmless(hook.command or hook.handler_type)}")
        try:
            if input("Let it run, outside the sandbox, in ask-codex's runs? [y/N] ").strip().lower() in ("y", "yes"):
                accepted[hook.key] = hook.current_hash
        except EOFError:
            raise Problem("input", "No answer was given, so nothing was pinned.", "Run this at a terminal.") from None
    if accepted:
        print(f"Pinned {len(accepted)} in {pinning.pin(accepted, cwd)}.")
    else:
        print("Nothing was pinned." if skipped else "Codex skips no hook here.")
    return 0
