"""Exec rules. `codex sandbox` ignores them, so Codex is asked about each command of a check."""

import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from ask_codex.codex.binary import Binary
from ask_codex.codex.home import SYSTEM, read_toml
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, table, text_at
from ask_codex.model.text import one_line
from ask_codex.shell.reading import commands_in
from ask_codex.shell.syntax import simple_commands
from ask_codex.system import disk
from ask_codex.system.helper import Helper

MAX_COMMANDS = 100
_SECONDS = 15


class RuleKinds(NamedTuple):
    may_allow: bool
    may_forbid: bool  # or ask first


def kinds(files: list[Path]) -> RuleKinds:
    text = b"\n".join(disk.read_config(file) or b"" for file in files)
    restricting = len(re.findall(rb"""decision\s*=\s*["'](?:forbidden|prompt)["']""", text))
    may_allow = text.count(b"prefix_rule") > restricting or b"allow" in text
    return RuleKinds(may_allow, b"forbidden" in text or b"prompt" in text)


def _required() -> str:
    """An administrator's rules, in the form of a rules file. Codex does not tell them, so its file is read here."""
    rules = []
    for rule in map(table, listed(table(read_toml(SYSTEM / "requirements.toml"), "rules").get("prefix_rules"))):
        pattern = [table(word).get("token") or table(word).get("any_of") for word in listed(rule.get("pattern"))]
        given = {"pattern": pattern, "decision": rule.get("decision"), "justification": rule.get("justification")}
        arguments = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items() if value)
        rules.append(f"prefix_rule({', '.join(arguments)})\n")
    return "".join(rules)


def objection(binary: Binary, files: list[Path], script: str) -> str | None:
    """Why the rules stop a script, if they do. Nobody is there to answer a rule that asks first."""
    required = _required()
    if not required and not kinds(files).may_forbid:
        return None
    commands = dict.fromkeys(one.words for one in (*simple_commands(script), *commands_in(script)) if one.words)
    if len(commands) > MAX_COMMANDS:
        return f"it has over {MAX_COMMANDS} commands to hold against your exec rules"
    question = [binary.path, "execpolicy", "check", *(f"--rules={file}" for file in (*files, "/dev/stdin"))]
    for words in commands:
        argv = [*question, "--resolve-host-executables", "--", *words]
        with Helper(argv, seconds=_SECONDS, env=binary.environment()) as codex:
            reply = codex.finish(required.encode())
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
