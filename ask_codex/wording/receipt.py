"""The words of a result. Text and structure each tell the whole story, since clients show only one of them."""

import textwrap

from ask_codex.model.base import Json
from ask_codex.model.errors import Call, resolving
from ask_codex.model.result import ChangedFile, Command, Finding, Limit, Result, Usage
from ask_codex.model.text import one_line, some
from ask_codex.wording.spelling import Door, in_words_of, spelled

_HOW_TO_INTERRUPT = "A follow-up with `interrupt` stops its session's running turn by itself."


def for_door(result: Result, door: Door) -> Result:
    """The result with its ways to go on, in the words of the door that it leaves by."""
    result = result.but(warnings=[in_words_of(door, warning) for warning in result.warnings])
    if error := result.error:
        fix = in_words_of(door, error.fix) + (f" {spelled(door, error.call)}" if error.call else "")
        result = result.but(error=error.but(message=in_words_of(door, error.message), fix=fix, call=None))
    if result.status == "running":
        advice = f"Wait for it with {spelled(door, Call('CodexRun', {'runId': result.run_id}))}"
        if result.queued_behind and result.session_id:
            cancel = spelled(door, Call("CodexRun", {"runId": result.queued_behind, "action": "cancel"}))
            advice += f", or stop the run ahead with {cancel}. " + in_words_of(door, _HOW_TO_INTERRUPT)
        return result.but(next=advice)
    if result.conflicts and result.session_id:
        return result.but(next=f"Resolve the conflicts, and then apply: {spelled(door, resolving(result.session_id))}")
    if result.undone and result.worktree != "kept":
        redo = spelled(door, Call("CodexRun", {"runId": result.run_id, "action": "apply"}))
        return result.but(next=f"Its changes were undone. Bring them back with {redo}")
    if result.worktree == "kept":
        apply = spelled(door, Call("CodexRun", {"runId": result.run_id, "action": "apply"}))
        return result.but(next=f"The work is in a worktree. Bring it in with {apply}, or discard it.")
    return result


def in_brief(result: Result, door: Door) -> Json:
    """One row of the answer to an action on several runs."""
    wanted = ("runId", "status", "worktree", "branch", *(("error",) if result.status == "failed" else ()))
    return {key: value for key, value in for_door(result, door).wire().items() if key in wanted}


def as_text(result: Result) -> str:
    wrong = "\n".join(f"{label}: {text}" for label, text in problems(result))
    opening = [proof(result), wrong] if result.has_passed else [wrong, proof(result)]
    return "\n\n".join(filter(None, ["\n".join(filter(None, opening)), body(result), "\n".join(footer(result))]))


def proof(result: Result) -> str:
    """What ask-codex's own check came to."""
    if (check := result.check) is None:
        return ""
    if check.exit_code is None:
        heading = f"check did not finish: `{check.command}`"
    else:
        heading = f"check {'failed' if check.exit_code else 'passed'}: `{check.command}`"
    details = [f"exit {check.exit_code}" if check.exit_code else "", f"try {check.tries}" if check.tries > 1 else ""]
    # A pass has a warning that names them.
    details += [f"tests touched: {some(check.touched)}"] if check.touched and check.exit_code != 0 else []
    heading += f" ({', '.join(filter(None, details))})" if any(details) else ""
    return "\n".join(filter(None, [heading, textwrap.indent(check.tail, "  ")]))


def problems(result: Result) -> list[tuple[str, str]]:
    """Whatever is wrong, each with its label."""
    found = []
    if error := result.error:
        heading = result.status if error.kind == result.status else f"{result.status} ({error.kind})"
        found += [(heading, error.message), ("fix", error.fix)]
    return found + [("refused", text) for text in result.refused] + [("warning", text) for text in result.warnings]


def body(result: Result) -> str:
    verdict = f"verdict: {result.verdict}" if result.verdict else ""
    running = ""
    if result.status == "running":
        running = f"Queued behind run {result.queued_behind}." if result.queued_behind else "Codex is still running."
        running += f"\nstep: {result.step}" if result.step else ""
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
    marks = {"by patch": file.by_patch, "ignored": file.ignored, "cannot be restored": file.cannot_restore}
    return f"{one_line(file.path, 4096)} ({', '.join([file.kind + counts, *(mark for mark in marks if marks[mark])])})"


def _tokens(usage: Usage) -> str:
    return (
        f"{usage.input_tokens} in ({usage.cached_input_tokens} cached), "
        f"{usage.output_tokens} out ({usage.reasoning_output_tokens} reasoning)"
    )


def _command(entry: Command) -> str:
    if entry.masked:
        ending = "exit code masked"
    else:
        ending = "no exit code" if entry.exit_code is None else f"exit {entry.exit_code}"
    staleness = ", stale: files changed after it" if entry.stale else ""
    return f"`{entry.command}` ({ending}{staleness})"


def _commands(result: Result) -> str:
    commands = [_command(entry) for entry in result.commands]
    if result.other_commands:
        commands.append(f"{result.other_commands} {'more' if commands else 'ran'}")
    tails = [f"\n`{one.command}` ended:\n{textwrap.indent(one.tail, '  ')}" for one in result.commands if one.tail]
    return ", ".join(commands) + "".join(tails)


def _changed(result: Result) -> str:
    files = [_file(file) for file in result.changed_files]
    if result.other_changed_files:
        files.append(f"{result.other_changed_files} more")
    was_compared = result.status != "running" and not (result.error and result.error.kind == "crash")
    # A run that was stopped for too wide a sandbox may have written where nobody was watching.
    was_compared &= not (result.status == "failed" and result.error and result.error.kind == "sandbox")
    if not files and was_compared and result.sandbox not in (None, "read-only"):
        return "nothing"
    return ", ".join(files)


def quota_used(quota: dict[str, Limit]) -> str:
    return ", ".join(_quota(name, limit) for name, limit in quota.items())


def _quota(name: str, limit: Limit) -> str:
    bucket, _, window = name.rpartition(" ")
    period = f"{limit.window_minutes / 60:g} h" if limit.window_minutes else window
    return f"{limit.used_percent:g}% of {period}" + (f" for {bucket} alone" if bucket else "")


def footer(result: Result) -> list[str]:
    tokens = [_tokens(result.usage)] if result.usage else []
    if result.session_usage and result.session_usage != result.usage:
        tokens.append(f"session {_tokens(result.session_usage)}")
    network = "network" if result.network else None
    took = None if result.duration_seconds is None else f"{result.duration_seconds:g} s"
    ran = [result.model, result.reasoning_effort, result.sandbox, network, result.cwd, took]
    rows = {
        "changed": _changed(result),
        "changed earlier, and applied with it": ", ".join(map(_file, result.earlier_files)),
        "conflicts": ", ".join(map(one_line, result.conflicts)),
        "commits": ", ".join(f"{commit.id} {commit.subject}" for commit in result.commits),
        "branch": result.branch,
        "commands": _commands(result),
        "tool calls": ", ".join(f"{call.server}.{call.tool} ({call.status})" for call in result.tool_calls),
        "sub-agents": result.sub_agents,
        "tokens": "; ".join(tokens),
        "context used": result.context_used_percent and f"{result.context_used_percent}%; a new session starts afresh",
        "quota used": quota_used(result.quota),
        "ran": ", ".join(filter(None, ran)),
        "worktree": None if result.worktree == "kept" else result.worktree,
        "omitted": result.omitted,
        "next": result.next,
        "runId": result.run_id,
        "sessionId": result.session_id,
    }
    return [f"{name}: {value}" for name, value in rows.items() if value]
