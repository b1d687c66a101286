"""The user's exec rules. `codex sandbox` ignores them, so Codex is asked about each command of a check."""

import json
import re
import shlex
from pathlib import Path

from ask_codex.codex.binary import Binary
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, table, text_at
from ask_codex.model.text import one_line
from ask_codex.shell.reading import commands_in
from ask_codex.shell.syntax import simple_commands
from ask_codex.system import disk
from ask_codex.system.helper import capture

MAX_COMMANDS = 100
_SECONDS = 15


def kinds(files: list[Path]) -> tuple[bool, bool]:
    """Whether some rule may allow a command, and whether some rule forbids one or asks first."""
    text = b"\n".join(disk.read_config(file) or b"" for file in files)
    restricting = len(re.findall(rb"""decision\s*=\s*["'](?:forbidden|prompt)["']""", text))
    return text.count(b"prefix_rule") > restricting or b"allow" in text, bool(re.search(rb"forbidden|prompt", text))


def objection(binary: Binary, files: list[Path], script: str) -> str | None:
    """Why the rules stop a script, if they do. Nobody is there to answer a rule that asks first."""
    commands = dict.fromkeys(one.words for one in (*simple_commands(script), *commands_in(script)) if one.words)
    if len(commands) > MAX_COMMANDS:
        return f"it has over {MAX_COMMANDS} commands to hold against your exec rules"
    question = [binary.path, "execpolicy", "check", *(f"--rules={file}" for file in files)]
    for words in commands:
        argv = [*question, "--resolve-host-executables", "--", *words]
        reply = capture(argv, seconds=_SECONDS, env=binary.environment())
        if reply.code:
            reason = one_line(reply.err.decode(errors="replace"), 300)
            raise Problem("config", f"Codex cannot read your exec rules: {reason}", "Correct that file.")
        verdict = table(json.loads(reply.out))
        if verdict.get("decision") in ("forbidden", "prompt"):
            reasons = (
                text_at(table(rule, "prefixRuleMatch"), "justification") for rule in listed(verdict.get("matchedRules"))
            )
            reason = "".join(f" ({one_line(reason)})" for reason in reasons if reason)
            verb = "forbids" if verdict["decision"] == "forbidden" else "asks for approval of"
            return f"an exec rule {verb} {one_line(shlex.join(words))}{reason}"
    return None
