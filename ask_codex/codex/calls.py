"""What the model's own tool calls tell.

Codex reports no command that the sandbox refused at once or that Codex itself rejected, and no refused patch. Only the
call and its output show those. Current models call one tool, `exec`, with JavaScript that runs the commands.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from ask_codex.codex.events import CallAnswered, CallMade
from ask_codex.codex.refusals import Complaint, complaints_in, sandbox_fault_in
from ask_codex.codex.transcript import script_of
from ask_codex.model.loose import table, text_at
from ask_codex.model.text import ending_of, one_line
from ask_codex.system.platform import Platform

TAIL_CHARS = 600
_SHELL_TOOLS = ("exec_command", "shell_command", "shell", "container.exec")
_JS_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\$]|\\.)*+`)\s*[,}]""")
_JS_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`""", re.DOTALL)
_JS_BRANCH = re.compile(r"\b(if|for|while|switch|try|catch|function|return|exit)\b|=>|\?|&&|\|\||//|/\*")
_EXIT_CODE = re.compile(
    r'(?m)(?:^Process exited with code |\AExit code: |(?<!\\)"exit_code": ?|\bexit_code: )(\d{1,3})'
)
_PROCESS = re.compile(r'(?m)^Process running with session ID (\d+)|(?<!\\)"session_id": ?(\d+)')
_PATCH_REFUSED = re.compile(r"patch rejected: ([^;\n]*)")
_PATCHED_FILE = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*?)(?:\\n|\n|$)")
_REJECTED = re.compile(
    r"""(?mx) (?: ^ | error= ) (?: Error:[ ] )?
    (?: \w+[ ]failed .{0,4000}? Rejected\(\\?" (?: `(?P<wrapped>.*)`[ ]rejected:[ ] )? (?P<reason>.*?) \\?"\)
      | Command[ ]blocked[ ]by[ ]PreToolUse[ ]hook:[ ]
        (?: (?P<hook>(?s:.{0,2000}?)) \.[ ]Command:[ ] (?P<command>.*) | (?P<hook_alone>.*) ) )"""
)


@dataclass(frozen=True)
class Rejection:
    """By Codex itself, an exec rule or a hook."""

    reason: str
    command: str  # as Codex quoted it, where it did


@dataclass(frozen=True)
class Exchange:
    """A call and its output, without the bulk of either."""

    commands: tuple[str, ...]
    is_script: bool
    has_unnamed_commands: bool
    ran_straight: bool  # each of its commands was certainly reached
    cwd: str | None
    period: tuple[float, float]
    is_unfinished: bool
    process: str | None  # Codex's number for a command that it left running, or that this call looks in on
    exit_code: int | None
    tail: str
    complaints: tuple[Complaint, ...]
    sandbox_fault: str | None
    rejections: tuple[Rejection, ...]
    patched_files: tuple[str, ...]
    patch_refusal: str | None


def commands_of(call: CallMade) -> list[str]:
    """The shell commands that a call spells out."""
    if call.name == "exec":
        return [_js_string(literal) for literal in _JS_COMMAND.findall(call.given)]
    arguments = _arguments(call) if call.name in _SHELL_TOOLS else {}
    command = script_of(arguments.get("cmd") or arguments.get("command"))
    return [command] if command and not command.startswith(("apply_patch ", "applypatch ")) else []


def exchange(call: CallMade, answer: CallAnswered | None, platform: Platform) -> Exchange:
    output = answer.output if answer else ""
    commands = commands_of(call)
    is_script = call.name in ("exec", "wait")
    codes = [int(code) for code in _EXIT_CODE.findall(output)]
    running = _PROCESS.search(output[:2000])
    arguments = {} if is_script else _arguments(call)
    is_patch = "apply_patch" in call.name + call.given
    patch_refusal = _PATCH_REFUSED.search(output) if is_patch else None
    return Exchange(
        commands=tuple(commands),
        is_script=is_script,
        # A script may compute its commands, and a long one's output comes through `wait`.
        has_unnamed_commands=call.name == "wait" or (is_script and call.given.count("exec_command") > len(commands)),
        ran_straight=not is_script or _ran_straight(call.given, output),
        cwd=text_at(arguments, "workdir") or None,
        period=(call.at, answer.at if answer else float("inf")),
        is_unfinished=answer is None or bool(running) or "aborted by user" in output[:200],
        process=(running[1] or running[2]) if running else str(arguments.get("session_id") or "") or None,
        exit_code=next(filter(None, codes), 0) if is_script and codes else next(iter(codes), None),
        tail="" if is_script else ending_of(output.partition("Output:\n")[2], TAIL_CHARS),
        complaints=complaints_in(output, platform),
        sandbox_fault=sandbox_fault_in(output, platform),
        rejections=rejections_in(output if is_script else output.partition("\nOutput:\n")[0]),
        patched_files=tuple(_PATCHED_FILE.findall(call.given)[:100]) if is_patch else (),
        patch_refusal=one_line(patch_refusal[1]) if patch_refusal else None,
    )


def rejections_in(text: str) -> tuple[Rejection, ...]:
    """From a call's output or from Codex's stderr, which word them alike."""
    if "Rejected(" not in text and "PreToolUse" not in text:
        return ()
    found = []
    for match in _REJECTED.finditer(text):
        if match["reason"] is None:
            # Codex 0.177 no longer quotes the command.
            reason = one_line(match["hook"] or match["hook_alone"] or "")
            found.append(Rejection(f"blocked by a PreToolUse hook: {reason}", match["command"] or ""))
        elif "AskForApproval" in match["reason"]:
            found.append(Rejection("rejected: an exec rule asks for approval, which nobody can give here", ""))
        else:
            found.append(Rejection(f"rejected: {one_line(match['reason'])}", match["wrapped"] or ""))
    return tuple(found)


def refused_patch_in(stderr: str) -> str | None:
    reason = _PATCH_REFUSED.search(stderr)
    return one_line(reason[1]) if reason else None


def _arguments(call: CallMade) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        return table(json.loads(call.given))
    return {}


def _js_string(literal: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else {"n": "\n", "t": "\t", "r": "\r"}.get(escape[2], escape[2])

    text = re.sub(r"(?s)\\(?:u([0-9a-fA-F]{4})|(.))", character, literal[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _ran_straight(script: str, output: str) -> bool:
    return not output.startswith("Script failed") and not _JS_BRANCH.search(_JS_STRING.sub("", script))
