"""`ask-codex run` and `ask-codex review`. Their flags are the tools' arguments."""

import argparse
import sys
from collections.abc import Awaitable
from pathlib import Path

from ask_codex import api
from ask_codex.cli import live
from ask_codex.cli.output import add_json_flag, show_result, wants_json
from ask_codex.model.arguments import MAX_PROMPT_CHARS, Ask, ReviewRequest, TurnRequest
from ask_codex.model.base import Json
from ask_codex.model.caller import Progress
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.wording.spelling import flag_of

_SWITCHES = ("interrupt", "detach", "worktree", "fork", "webSearch", "network")
_LISTS = {"images": "--images", "addDirs": "--add-dirs"}  # with the plural that each flag also answers to
_HELP = {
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
            parser.add_argument(flag, dest=name, metavar=flag.rpartition("-")[2].upper(), help=text)
    add_json_flag(parser)


def define_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", help="The task. Without it, or with -, it is read from stdin")
    _add_flags(parser, Ask)
    parser.add_argument("--adopt", help=argparse.SUPPRESS)
    parser.epilog = """examples:
  ask-codex run "Fix the failing test in tests/test_api.py"
  ask-codex run --sandbox read-only --model mini < question.md
  ask-codex run --worktree --detach "Port the parser to the new API"

exit status: 0 completed or running, 1 failed or blocked, 2 bad input, 124 timeout, 130 cancelled"""
    parser.set_defaults(handler=_run)


def define_review(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", help="The same as --focus; - reads it from stdin")
    _add_flags(parser, ReviewRequest)
    parser.epilog = 'examples:\n  ask-codex review\n  ask-codex review --base main --focus "error handling"'
    parser.set_defaults(handler=_review)


def _given(options: argparse.Namespace, model: type[TurnRequest]) -> Json:
    return {name: getattr(options, name) for name in model.names()}


def _stdin() -> str:
    try:
        # Past this, it is over the limit in any script.
        return sys.stdin.buffer.read(4 * MAX_PROMPT_CHARS + 8).decode("utf-8-sig")
    except UnicodeDecodeError:
        message = f"The prompt on stdin is not UTF-8 text of at most {MAX_PROMPT_CHARS:,} characters."
        raise Problem("input", message, "Save it as UTF-8.") from None


def _run(options: argparse.Namespace) -> int:
    if options.adopt:
        run_id, _, lock = options.adopt.partition(":")
        live.attend(lambda engine, _: engine.adopt(run_id, int(lock)), owns_run=True)
        return 0
    given = _given(options, Ask)
    if options.prompt == "-" or (options.prompt is None and not sys.stdin.isatty()):
        given["prompt"] = _stdin()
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
    return _submit(ask, ask.detach or ask.wait_seconds is not None, options)


def _review(options: argparse.Namespace) -> int:
    given = _given(options, ReviewRequest)
    prompt = _stdin() if options.prompt == "-" else options.prompt
    given["focus"] = "\n".join(filter(None, [prompt, options.focus]))
    review = ReviewRequest.parse(given)
    return _submit(review, review.wait_seconds is not None, options)


def _submit(request: Ask | ReviewRequest, detach: bool, options: argparse.Namespace) -> int:
    def start(engine: api.Engine, progress: Progress) -> Awaitable[Result]:
        return engine.start(request, api.PERSON, progress, detach=detach, seconds=request.wait_seconds)

    result = live.attend(start, owns_run=True)
    return show_result(result, as_json=wants_json(options))
