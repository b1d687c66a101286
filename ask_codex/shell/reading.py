"""What a command is for, and what its exit code is worth."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from ask_codex.shell import programs
from ask_codex.shell.syntax import Simple, simple_commands

_MAX_NESTING = 8
# Longer scripts are programs in their own right, and reading them would hold up the result.
MAX_SCRIPT_CHARS = 2 << 20


@dataclass(frozen=True)
class Reading:
    is_check: bool = False
    masked: bool = False  # a check's failure would not show in the exit code
    writes_after_check: bool = False
    is_search: bool = False  # exit code 1 only says that nothing was found
    may_write: bool = True
    lingers: bool = False  # it leaves something running in the background
    targets: tuple[str, ...] = ()  # the paths that it plainly sets out to write
    folder: str = ""  # where a leading `cd` goes


def commands_in(script: str, flags: tuple[str, ...] = (), depth: int = 0) -> Iterator[Simple]:
    """The script's simple commands, seen through launchers and inner shells."""
    for command in simple_commands(script[:MAX_SCRIPT_CHARS], flags):
        for _ in range(_MAX_NESTING):
            if (inner := programs.launched(command.words)) is None:
                break
            leaves = programs.name_of(command.words) in ("setsid", "nohup")
            command = replace(command, words=inner, background=command.background or leaves)
        inner_script = _inner_script(command)
        if inner_script is None or depth >= _MAX_NESTING:
            yield command
            continue
        for part in commands_in(inner_script, command.words[1:-1], depth + 1):
            yield replace(part, hidden=part.hidden or command.hidden, background=part.background or command.background)
        if command.outputs:
            yield replace(command, words=())


def _inner_script(command: Simple) -> str | None:
    name = programs.name_of(command.words)
    arguments = command.words[1:]
    if name == "eval":
        return " ".join(arguments)
    if name not in programs.SHELLS and name != "nix-shell":
        return None
    for flag, following in pairwise(arguments):
        if re.fullmatch(r"-[a-z]*c[a-z]*|--run|--command", flag):
            return following
    return command.stdin if command.stdin and all(word.startswith("-") for word in arguments) else None


def _files_written(command: Simple) -> list[str]:
    return [path for path in (*command.outputs, *programs.written_by(command.words)) if not path.startswith("/dev/")]


def _may_write(command: Simple) -> bool:
    return bool(_files_written(command)) or not programs.only_looks(command.words)


def read(script: str) -> Reading:
    commands = list(commands_in(script))
    checks = [index for index, command in enumerate(commands) if programs.is_check(command.words)]
    deciding = [command for command in commands if not command.hidden]
    changes_folder = commands and commands[0].words[:1] == ("cd",)
    return Reading(
        is_check=bool(checks),
        masked=any(commands[index].hidden for index in checks),
        writes_after_check=bool(checks) and any(_edits(command) for command in commands[checks[-1] + 1 :]),
        is_search=any(programs.is_search(command.words) for command in deciding) and not any(map(_may_write, deciding)),
        may_write=not commands or any(map(_may_write, commands)),
        lingers=any(command.background for command in commands),
        targets=tuple(path for command in commands for path in _files_written(command))[:20],
        folder=commands[0].words[-1] if changes_folder else "",
    )


def _edits(command: Simple) -> bool:
    """`tee` only keeps a copy of the check's own output."""
    return _may_write(command) and programs.name_of(command.words) != "tee"
