"""The words of a result. Text and structure each tell the whole story, since clients show only one of them."""

import json
import shlex
from typing import Literal

from ask_codex.model.base import Json
from ask_codex.model.result import ChangedFile, Finding, Result, Usage
from ask_codex.model.text import one_line

Door = Literal["mcp", "cli"]


def _call(tool: str, **arguments: object) -> str:
    return f"{tool} {json.dumps(arguments)}"


def _advised(result: Result, door: Door) -> Result:
    """The result with its ways to go on, in the words of the door that it leaves by."""
    result, run_id, on_cli = result.model_copy(), result.run_id, door == "cli"
    if result.error and result.error.kind in ("timeout", "cancelled") and result.session_id:
        shell = shlex.join(["ask-codex", "run", "--session-id", result.session_id, "Continue."])
        fix = shell if on_cli else _call("AskCodex", sessionId=result.session_id, prompt="Continue.")
        result.error = result.error.model_copy(update={"fix": f"To go on: {fix}"})
    if result.status == "running":
        result.next = (
            f"Wait for it with {f'ask-codex runs wait {run_id}' if on_cli else _call('CodexRun', runId=run_id)}"
        )
    elif result.worktree == "kept":
        apply = f"ask-codex runs apply {run_id}" if on_cli else _call("CodexRun", runId=run_id, action="apply")
        result.next = f"The work is in a worktree. Bring it in with {apply}, or discard it."
    return result


def for_model(result: Result, max_chars: int) -> tuple[str, Json]:
    result = _advised(result, "mcp")
    if len(result.answer) > max_chars:
        shown, rest = result.answer[:max_chars], len(result.answer) - max_chars
        page = _call("CodexRun", runId=result.run_id, part="answer", offset=len(shown.encode()))
        result.answer = f"{shown}\n[Cut; read the other {rest:,} characters with {page}]"
    wrong = "\n".join(f"{label}: {text}" for label, text in problems(result))
    sections = (wrong, body(result), "\n".join(footer(result)))
    return "\n\n".join(filter(None, sections)), result.wire()


def for_person(result: Result) -> Result:
    return _advised(result, "cli")


def problems(result: Result) -> list[tuple[str, str]]:
    """Whatever is wrong, each with its label."""
    found = []
    if error := result.error:
        heading = result.status if error.kind == result.status else f"{result.status} ({error.kind})"
        found += [(heading, error.message), ("fix", error.fix)]
    return found + [("refused", text) for text in result.refused] + [("warning", text) for text in result.warnings]


def body(result: Result) -> str:
    verdict = f"verdict: {result.verdict}" if result.verdict else ""
    running = "Codex is still running." if result.status == "running" else ""
    return "\n\n".join(filter(None, [running, result.answer, verdict, *map(_finding, result.findings)]))


def _finding(finding: Finding) -> str:
    tagged = finding.priority is None or finding.title.startswith("[P")
    lines = f":{finding.line}" if finding.line else ""
    if finding.end_line and finding.end_line != finding.line:
        lines += f"-{finding.end_line}"
    place = f" ({finding.path}{lines})" if finding.path else ""
    return f"{'' if tagged else f'[P{finding.priority}] '}{finding.title}{place}\n{finding.body}"


def _file(file: ChangedFile) -> str:
    counts = "" if file.added is None else f" +{file.added} -{file.removed}"
    return f"{one_line(file.path, 4096)} ({file.kind}{counts}{', by patch' * file.by_patch})"


def _tokens(usage: Usage) -> str:
    return (
        f"{usage.input_tokens} in ({usage.cached_input_tokens} cached), "
        f"{usage.output_tokens} out ({usage.reasoning_output_tokens} reasoning)"
    )


def footer(result: Result) -> list[str]:
    files = [
        *map(_file, result.changed_files),
        *[f"{result.other_changed_files} more"] * bool(result.other_changed_files),
    ]
    commands = [
        f"`{entry.command}` ({'no exit code' if entry.exit_code is None else f'exit {entry.exit_code}'})"
        for entry in result.commands
    ]
    if result.other_commands:
        commands.append(f"{result.other_commands} {'more' if commands else 'ran'}")
    tokens = [_tokens(result.usage)] if result.usage else []
    if result.session_usage and result.session_usage != result.usage:
        tokens.append(f"session {_tokens(result.session_usage)}")
    quota = [
        f"{limit.used_percent:g}% of {f'{limit.window_minutes / 60:g} h' if limit.window_minutes else name}"
        for name, limit in result.quota.items()
    ]
    took = None if result.duration_seconds is None else f"{result.duration_seconds:g} s"
    was_compared = result.status != "running" and not (result.error and result.error.kind == "crash")
    unchanged = was_compared and result.sandbox not in (None, "read-only")
    rows = {
        "changed": ", ".join(files) or "nothing" * unchanged,
        "commands": ", ".join(commands),
        "tokens": "; ".join(tokens),
        "quota used": ", ".join(quota),
        "ran": ", ".join(filter(None, [result.model, result.reasoning_effort, result.sandbox, result.cwd, took])),
        "worktree": result.worktree != "kept" and result.worktree,
        "next": result.next,
        "runId": result.run_id,
        "sessionId": result.session_id,
    }
    return [f"{name}: {value}" for name, value in rows.items() if value]
