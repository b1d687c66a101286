"""`ask-codex run` and `ask-codex review`. Their flags are the tools' arguments."""

import argparse
import sys
from collections.abc import Awaitable
from pathlib import Path

from ask_codex import api
from ask_codex.cli import live, newest, piped
from ask_codex.cli.output import add_json_flag, paint, show_result, wants_json
from ask_codex.model.arguments import Ask, ReviewRequest, TurnRequest
from ask_codex.model.base import Json
from ask_codex.model.caller import Progress
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.model.text import counted
from ask_codex.wording.spelling import flag_of

_SWITCHES = ("interrupt", "detach", "worktree", "fork", "webSearch", "network")
_LISTS = {"images": "--images", "addDirs": "--add-dirs"}  # with the plural that each flag also answers to
_SHORT = {"model": ("-m",), "sandbox": ("-s",)}
_HELP = {
    "sessionId": "Continue this session, or the last one, keeping its settings",
    "sandbox": "read-only, workspace-write (the default) or danger-full-access",
    "stage": "propose, update, apply and verify write; review is read-only",
    "outputSchema": "A JSON Schema, or a file that holds one; the checked value is printed",
    "waitSeconds": "Return after this long; the run goes on, detached",
    "detach": "Return once started; the run goes on. Cap 120 minutes",
}


def _add_flags(parser: argparse.ArgumentParser, model: type[TurnRequest]) -> None:
    for name, field in zip(model.names(), model.model_fields.values(), strict=True):
        flag = flag_of(name)
        text = _HELP.get(name, field.description)
        if name in _SWITCHES:
            action = "store_true" if field.default is False else argparse.BooleanOptionalAction
            parser.add_argument(flag, dest=name, action=action, help=text)
        elif name in _LISTS:
            parser.add_argument(
                flag, _LISTS[name], dest=name, action="append", metavar="PATH", help=f"{text}; repeatable"
            )
        elif name != "prompt":
            parser.add_argument(
                *_SHORT.get(name, ()), flag, dest=name, metavar=flag.rpartition("-")[2].upper(), help=text
            )
    add_json_flag(parser)
    parser.set_defaults(awaits_stdin=False)


def define_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", help="The task. What is piped follows it, or stands in for it")
    _add_flags(parser, Ask)
    parser.add_argument("--adopt", help=argparse.SUPPRESS)
    parser.epilog = """examples:
  ask-codex run "Fix the failing test in tests/test_api.py" --check "pytest -q"
  ask-codex run --session-id last --interrupt "Use the standard library instead"
  git diff | ask-codex run -s read-only -m mini "Explain this change"
  ask-codex run --worktree --detach "Port the parser to the new API"

exit status: 0 completed or running, 1 failed or blocked, 2 bad input, 124 timeout, 130 cancelled"""
    parser.set_defaults(handler=_run)


def define_review(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", help="The same as --focus; - reads it from stdin")
    _add_flags(parser, ReviewRequest)
    parser.add_argument(
        "--fail-on",
        type=str.upper,
        choices=("P0", "P1", "P2", "P3"),
        help="exit with 1 on a finding this serious, or no verdict",
    )
    parser.epilog = 'examples:\n  ask-codex review\n  ask-codex review --base main --focus "error handling"'
    parser.set_defaults(handler=_review)


def _given(options: argparse.Namespace, model: type[TurnRequest]) -> Json:
    return {name: getattr(options, name) for name in model.names()}


def _prompt(options: argparse.Namespace) -> tuple[str | None, list[str]]:
    if options.prompt == "-":
        return piped.read(), []
    if options.prompt is None:
        return None, []
    return piped.after(options.prompt, is_awaited=options.awaits_stdin)


def _run(options: argparse.Namespace) -> int:
    if options.adopt:
        run_id, _, lock = options.adopt.partition(":")
        live.attend(lambda engine, _: engine.adopt(run_id, int(lock)), owns_run=True)
        return 0
    given = _given(options, Ask)
    if options.prompt is None and piped.is_there():
        options.prompt = "-"
    given["prompt"], warnings = _prompt(options)
    given["sessionId"] = newest.session(options.sessionId, options.cwd)
    if options.outputSchema and not options.outputSchema.lstrip().startswith("{"):
        try:
            given["outputSchema"] = Path(options.outputSchema).expanduser().read_bytes()
        except OSError as error:
            message = f"The schema file {options.outputSchema} cannot be read: {error.strerror}."
            raise Problem("input", message, "Pass a file, or the schema itself.") from None
    # A path that is typed at a shell is relative to that shell's folder.
    for name in _LISTS:
        given[name] = given[name] and [str(Path(path).expanduser().absolute()) for path in given[name]]
    ask = Ask.parse(given)
    result = _submit(ask, ask.detach or ask.wait_seconds is not None)
    return show_result(result.with_warnings(*warnings), as_json=wants_json(options))


def _review(options: argparse.Namespace) -> int:
    given = _given(options, ReviewRequest)
    prompt, warnings = _prompt(options)
    given["focus"] = "\n".join(filter(None, [prompt, options.focus]))
    given["runId"] = options.runId and newest.run(options.runId, options.cwd)
    review = ReviewRequest.parse(given)
    result = _submit(review, review.wait_seconds is not None).with_warnings(*warnings)
    status = show_result(result, as_json=wants_json(options))
    if options.fail_on and not status and (reason := _why_it_fails(result, int(options.fail_on[1]))):
        print(f"{paint('bad', f'--fail-on {options.fail_on}')}: {reason}", file=sys.stderr)
        return 1
    return status


def _why_it_fails(review: Result, priority: int) -> str | None:
    """What cannot be ranked counts as serious, since a gate that passes in doubt is no gate."""
    if review.verdict is None:
        return "the review has no verdict."
    if serious := [one for one in review.findings if one.priority is None or one.priority <= priority]:
        return f"{counted(len(serious), 'finding')} at that priority or above."
    if review.verdict == "patch is incorrect" and not review.findings:
        return "the verdict is that the patch is incorrect."
    return None


def _submit(request: Ask | ReviewRequest, detach: bool) -> Result:
    def start(engine: api.Engine, progress: Progress) -> Awaitable[Result]:
        return engine.start(request, api.PERSON, progress, detach=detach, seconds=request.wait_seconds)

    return live.attend(start, owns_run=True)
