"""The commands of a turn, and what the sandbox refused.

The stream leaves out a command that the sandbox refused at once, and every refused patch. Those are recovered from
the tool calls in the rollout.
"""

import json
import re
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field

from ask_codex.codex.refusals import MAX_LINES, Refusal, refusal_lines, refusals_in, written_path
from ask_codex.model.result import Command
from ask_codex.model.text import one_line, some

MAX_LISTED = 20
_MAX_REMEMBERED = 1000

_CHECK = re.compile(
    r"""(?x) (?: ^ | [;&|(\n] ) [ \t]*+ (?: \w+=\S*+ [ ]+ )*+
    (?: (?: \S*python[\d.]* [ ]-m | (?:uv|poetry|pipenv|pdm|hatch) [ ]run | uvx | npx | bunx | time | timeout [ ]\S+
          | (?:bundle|pnpm|yarn) [ ]exec ) [ ]+ (?: --?[\w-]+ [ ]+ )*+ )*+
    (?: [\w.~/-]*/ )?
    (?: pytest | unittest | tox | nox | ruff | mypy | pyright | flake8 | pylint | jest | vitest | mocha | eslint | tsc
      | biome | rspec | rubocop | phpunit | phpstan | ctest | shellcheck | golangci-lint | pre-commit | node [ ]--test
      | (?: npm | pnpm | yarn | bun | deno | cargo | go | make | just | mvnw? | gradlew? | dotnet | swift | mix | rake
          | playwright | bazel ) [ ]+ (?: run [ ]+ )? (?: -\S+ [ ]+ )*+
        (?: tests? | nextest | lint | clippy | vet | check | typecheck | type-check | verify )
    ) (?! [\w./-] )"""
)
_JS_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\$]|\\.)*+`)\s*[,}]""")
_JS_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`""", re.DOTALL)
_JS_BRANCH = re.compile(r"\b(if|for|while|switch|try|catch|function|return|exit)\b|=>|\?|&&|\|\||//|/\*")
_EXIT_CODE = re.compile(r'Process exited with code (\d{1,3})|"?exit_code"?: ?(\d{1,3})')
_PATCH_REFUSED = re.compile(r"patch rejected: ([^;\n]*)")


def is_check(command: str) -> bool:
    """Whether a command runs tests, a linter or a type checker."""
    return bool(_CHECK.search(command[:2000]))


@dataclass
class Ledger:
    total: int = 0
    succeeded: int = 0
    recent: deque[Command] = field(default_factory=lambda: deque(maxlen=MAX_LISTED))
    notable: deque[Command] = field(default_factory=lambda: deque(maxlen=MAX_LISTED))
    refusals: list[Refusal] = field(default_factory=list)
    recovered: list[Command] = field(default_factory=list)
    sandbox_fault: str | None = None
    _unmatched: Counter[int] = field(default_factory=Counter)
    _echoed: set[str] = field(default_factory=set)  # refusals' words that the stream accounts for
    _echoes_lost: bool = False

    def streamed(self, command: str, exit_code: int | None, output: str) -> None:
        self._unmatched[hash(command)] += 1
        lines = refusal_lines(output)
        if len(self._echoed) < _MAX_REMEMBERED:
            self._echoed.update(lines)
        self._echoes_lost |= len(lines) >= MAX_LINES or len(self._echoed) >= _MAX_REMEMBERED
        if exit_code != 0 and output.startswith("bwrap: "):
            self.sandbox_fault = one_line(output, 200)
        self._count(command, exit_code)
        self._refused(refusals_in(command, lines, failed=exit_code != 0))

    def tool_call(self, name: str, given: str, output: str) -> None:
        """Take a call from the rollout, after the whole stream."""
        if (name == "apply_patch" or "apply_patch" in given) and (reason := _PATCH_REFUSED.search(output)):
            files = re.findall(r"\*\*\* (?:Add|Update|Delete) File: (.*?)(?:\\n|\n|$)", given)
            self._refused([Refusal(f"patch to {some(files, 5) or 'a file'}: {one_line(reason[1])}", patch=True)])
        commands = _commands(name, given)
        hidden = [command for command in commands if not self._match(command)]
        # A script may compute its commands, and a long one's output comes through `wait`.
        unnamed = name == "wait" or (name == "exec" and given.count("exec_command") > len(commands))
        if hidden or (unnamed and not self._echoes_lost):
            self._recover_from(output, hidden, alone=len(hidden) == len(commands) == 1 and not unnamed)
        if hidden and name == "exec" and _ran_straight(given, output) and not _tells_of_failure(output):
            # The script printed nothing of it, but only the sandbox keeps a command out of the stream.
            for command in hidden:
                if path := written_path(command):
                    self._recover(command, None)
                    self._refused([Refusal(f"`{one_line(command, 100)}`: the write was refused", path)])

    def _recover_from(self, output: str, hidden: list[str], *, alone: bool) -> None:
        """Of a script's hidden commands, some may simply not have been reached."""
        if fault := re.search(r'(?m)(?:^|"output":")(bwrap: [^\n"]*)', output):
            self.sandbox_fault = one_line(fault[1], 200)
        exit_code = _exit_code(output)
        culprits = dict.fromkeys(hidden if alone and exit_code else ())
        for line in refusal_lines(output):
            if not any(echo in line for echo in self._echoed):
                named = (command for command in hidden if refusals_in(command, [line], failed=False))
                culprits[culprit := next(named, hidden[0] if hidden else "a script's command")] = None
                self._refused(refusals_in(culprit, [line], failed=True))
        for command in culprits:
            self._recover(command, exit_code)

    def stderr(self, text: str) -> None:
        """Codex logs a refused patch even where a script swallowed the error, or no rollout can be read."""
        if not any(refusal.patch for refusal in self.refusals) and (reason := _PATCH_REFUSED.search(text)):
            self._refused([Refusal(f"a patch: {one_line(reason[1])}", patch=True)])

    def summary(self) -> tuple[list[Command], int]:
        """The checks and the failures, and a count of the rest."""
        return list(self.notable), self.total - len(self.notable)

    def _match(self, command: str) -> bool:
        found = self._unmatched[hash(command)] > 0
        self._unmatched[hash(command)] -= found
        return found

    def _recover(self, command: str, exit_code: int | None) -> None:
        self._count(command, exit_code)
        if len(self.recovered) < _MAX_REMEMBERED:
            self.recovered.append(Command(command=command, exit_code=exit_code))

    def _count(self, command: str, exit_code: int | None) -> None:
        self.total += 1
        self.succeeded += exit_code == 0
        entry = Command(command=one_line(command, 200), exit_code=exit_code)
        self.recent.append(entry)
        if exit_code != 0 or is_check(command):
            self.notable.append(entry)

    def _refused(self, refusals: list[Refusal]) -> None:
        for refusal in refusals:
            if refusal not in self.refusals and len(self.refusals) < _MAX_REMEMBERED:
                self.refusals.append(refusal)


def _commands(name: str, given: str) -> list[str]:
    """The shell commands that a tool call spells out."""
    if name == "exec":
        return [_js_string(literal) for literal in _JS_COMMAND.findall(given)]
    if name in ("exec_command", "shell_command"):
        with suppress(ValueError, AttributeError, RecursionError):
            arguments = json.loads(given)
            return [str(arguments.get("cmd") or arguments.get("command"))]
    return []


def _exit_code(output: str) -> int | None:
    """The first failing exit code that a tool's output states."""
    return next((code for pair in _EXIT_CODE.findall(output) if (code := int("".join(pair)))), None)


def _tells_of_failure(output: str) -> bool:
    return bool(refusal_lines(output) or _exit_code(output))


def _js_string(literal: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else {"n": "\n", "t": "\t", "r": "\r"}.get(escape[2], escape[2])

    text = re.sub(r"(?s)\\(?:u([0-9a-fA-F]{4})|(.))", character, literal[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _ran_straight(script: str, output: str) -> bool:
    return output.startswith("Script completed") and not _JS_BRANCH.search(_JS_STRING.sub("", script))
