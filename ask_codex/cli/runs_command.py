"""`ask-codex runs`."""

import argparse
import os
import sys
from typing import get_args

from ask_codex import api
from ask_codex.cli import newest
from ask_codex.cli.output import (
    add_json_flag,
    print_content,
    print_diff,
    print_json,
    print_table,
    show_result,
    wants_json,
)
from ask_codex.model.arguments import RunQuery
from ask_codex.model.base import Json
from ask_codex.model.result import Part, Result
from ask_codex.model.text import age, one_line
from ask_codex.wording import receipt

_PAGE_BYTES = 1 << 20


def define_runs(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "examples:\n  ask-codex runs\n  ask-codex runs show RUN diff\n  ask-codex runs wait RUN OTHER_RUN"
    parser.add_argument("--cwd", help="the workspace to list")
    parser.add_argument("--limit", type=int, help="how many, newest first")
    parser.set_defaults(handler=_list)
    add_json_flag(parser)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action")
    for name, handler, summary in (
        ("show", _show, "print a run's result, or its answer, diff, check's output or log"),
        ("wait", _wait, "wait for a run, or for the first of several; Ctrl-C leaves them running"),
        ("compare", _compare, "wait for all of these runs, and list them with the best first"),
        ("cancel", _cancel, "stop a run"),
        ("apply", _settle, "bring a run's worktree into the workspace"),
        ("undo", _settle, "take a run's changes out of the workspace again; apply brings them back"),
        ("sync", _settle, "merge the workspace as it is now into a run's worktree"),
        ("discard", _settle, "remove these runs' worktrees"),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument(
            "ids", nargs="+" if name in ("wait", "compare", "discard") else 1, metavar="RUN", help="its id, or last"
        )
        action.set_defaults(handler=handler)
        add_json_flag(action)
        if name == "show":
            action.add_argument("named_part", nargs="?", choices=get_args(Part))
            action.add_argument("--part", choices=get_args(Part), help="the same, as a flag")
        elif name in ("apply", "undo"):
            action.add_argument("named_paths", nargs="*", metavar="PATH", help="only these files or folders")
            action.add_argument("--path", "--paths", action="append", help="the same, as a flag; repeatable")
        elif name in ("wait", "compare"):
            action.add_argument("--wait-seconds", metavar="SECONDS", help="the longest wait")


def _ids(options: argparse.Namespace) -> list[str]:
    options.ids = [newest.run(given, options.cwd) for given in options.ids]
    return list(options.ids)


def _list(options: argparse.Namespace) -> int:
    _print_runs(api.list_runs(options.cwd, options.limit), options)
    return 0


def _print_runs(runs: list[Json], options: argparse.Namespace) -> None:
    if wants_json(options):
        print_json({"runs": runs})
    elif runs:
        rows = [_cells(run) for run in runs]
        shown = [heading for heading in rows[0] if any(row[heading] for row in rows)]
        print_table(shown, [[row[heading] or "-" for heading in shown] for row in rows])
    else:
        print("No runs in this workspace yet.", file=sys.stderr)


def _cells(run: Json) -> Json:
    return {
        "RUN": run["runId"],
        "STATUS": run["status"],
        "STARTED": age(run["startedAt"]),
        "SECONDS": "durationSeconds" in run and f"{run['durationSeconds']:.0f}",
        "MODEL": run.get("model"),
        "CHECK": run.get("check", "") + (", tests touched" if "touched" in run else ""),
        "FILES": str(run.get("filesChanged", 0)),
        "LINES": run.get("lines"),
        "TOKENS": run.get("tokens"),
        "WORKTREE": run.get("worktree"),
        "BEHIND": run.get("queuedBehind"),
        "STEP": "step" in run and one_line(run["step"], 40),
        "TASK": run.get("title"),
    }


def _show(options: argparse.Namespace) -> int:
    part = options.named_part or options.part
    if not part:
        show_result(api.show_run(_ids(options)[0]), as_json=wants_json(options))
        return 0
    offset = 0
    pages = []
    partial = ""
    while True:
        page = api.read_part(_ids(options)[0], part, offset, _PAGE_BYTES)
        if wants_json(options):
            pages.append(page["content"])
        elif part == "diff":
            # A page can end within a line, whose colour depends on how it begins.
            whole, line_break, partial = (partial + page["content"]).rpartition("\n")
            print_diff(whole + line_break)
        else:
            print_content(page["content"], end="")
        if page.get("nextOffset", offset) == offset:
            break
        offset = page["nextOffset"]
    if wants_json(options):
        print_json({"content": "".join(pages)})
    elif part in ("answer", "result"):
        print()
    else:
        print_content(partial, end="")
    return 0


def _wait(options: argparse.Namespace) -> int:
    from ask_codex.cli import live

    seconds = RunQuery.parse({"waitSeconds": options.wait_seconds}).wait_seconds
    result = live.attend(lambda engine, progress: engine.wait(_ids(options), seconds, progress), owns_run=False)
    return show_result(result, as_json=wants_json(options))


def _compare(options: argparse.Namespace) -> int:
    from ask_codex.cli import live

    seconds = RunQuery.parse({"waitSeconds": options.wait_seconds}).wait_seconds
    _print_runs(live.attend(lambda engine, say: engine.compare(_ids(options), seconds, say), owns_run=False), options)
    return 0


def _cancel(options: argparse.Namespace) -> int:
    from ask_codex.cli import live

    async def cancel(engine: api.Engine, _: object) -> Result:
        return (await engine.cancel(_ids(options), api.PERSON))[0]

    result = live.attend(cancel, owns_run=False)
    show_result(result, as_json=wants_json(options))
    return 0


def _settle(options: argparse.Namespace) -> int:
    # A path that is typed at a shell is relative to that shell's folder.
    given = [*getattr(options, "named_paths", []), *(getattr(options, "path", None) or [])]
    absolute = [os.path.abspath(os.path.expanduser(path)) for path in given]
    query = RunQuery.parse({"runId": _ids(options), "action": options.action, "paths": absolute or None})
    results = api.act(query, api.PERSON)
    if len(results) > 1 and wants_json(options):
        print_json({"runs": [receipt.in_brief(result, "cli") for result in results]})
        return int(any(result.is_error for result in results))
    return max(show_result(result, as_json=wants_json(options)) for result in results)
