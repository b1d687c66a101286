"""Running a check in the sandbox that a turn really had."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from ask_codex.codex import command, launch, login_shell
from ask_codex.codex.outcome import CheckOutcome
from ask_codex.codex.permissions import GUARDED_NAMES
from ask_codex.codex.spec import TurnSpec
from ask_codex.codex.transcript import rule_of
from ask_codex.model.base import Json
from ask_codex.model.loose import listed, table
from ask_codex.model.text import one_line
from ask_codex.shell.reading import commands_in
from ask_codex.shell.syntax import simple_commands
from ask_codex.system import paths
from ask_codex.system.child import Child, new_marker
from ask_codex.system.halt import Halt

MAX_KEPT_BYTES = 64 << 20
_ENDING_BYTES = 256 << 10
# It outlives the check, so that what the check abandons is still its descendant, and can be stopped.
_LEADER = 'mark=$1; shift; "$@" </dev/null 2>&1; echo "$mark $?"; read -r _'
_NOT_THERE = r"(?m)(?:^|[ /]){0}: (?:command )?(?:not found|No such file|Permission denied)|not found: {0}$"


async def run_check(
    script: str,
    spec: TurnSpec,
    profile: Json | None,
    *,
    moves: Mapping[str, tuple[Path, Path]],
    output: Path,
    halt: Halt,
    reapers: TaskGroup,
) -> CheckOutcome:
    """When this returns, nothing that the check started is running."""
    if profile is None:
        return CheckOutcome(obstacle="Codex did not record the turn's sandbox")
    mark = os.urandom(16).hex()
    argv = [*command.sandbox_argv(spec, profile), *login_shell.argv(script, spec, mark, moves)]
    try:
        child = Child(
            ["/bin/sh", "-c", _LEADER, "sh", mark, *argv],
            cwd=spec.cwd,
            env=spec.binary.environment(),
            marker=new_marker(spec.run_id),
            placeholders=launch.placeholders(spec),
            scratch=spec.scratch,
            sandboxed=profile.get("type") == "managed",
        )
    except OSError as error:
        return CheckOutcome(obstacle=str(error))
    heard = _Heard(mark, output)
    try:
        with halt.interruptible():
            while heard.exit_code is None and (chunk := await child.read()):
                heard.take(chunk)
    finally:
        with anyio.CancelScope(shield=True):
            await child.stop()
        reapers.start_soon(child.reap)
        ending = heard.close()
    if heard.exit_code is None and halt.reason:
        return CheckOutcome(ending=ending, stop=halt.reason)
    if not heard.has_begun:
        return CheckOutcome(ending=ending, obstacle=one_line(ending[-300:], 300) or "the shell ended before it ran")
    return CheckOutcome(heard.exit_code, ending, _missing_program(script, heard.exit_code, ending))


class _Heard:
    """A check's output, which lies between two lines with the mark. The second also holds its exit code."""

    def __init__(self, mark: str, output: Path) -> None:
        self.has_begun = False
        self.exit_code: int | None = None
        self._beginning = f"{mark}\n".encode()
        self._end = re.compile(f"{mark} (\\d+)\n".encode())
        self._output = output
        self._pending = bytearray()
        self._passed = 0
        with suppress(OSError):
            output.unlink(missing_ok=True)
            output.touch(0o600)

    def take(self, chunk: bytes) -> None:
        start = max(0, len(self._pending) - 2 * len(self._beginning))
        self._pending += chunk
        if not self.has_begun and (at := self._pending.find(self._beginning, start)) >= 0:
            del self._pending[: at + len(self._beginning)]
            self.has_begun = True
            start = 0
        if end := self._end.search(self._pending, start):
            self.exit_code = int(end[1])
            del self._pending[end.start() :]
        elif len(self._pending) > 2 * _ENDING_BYTES:
            self._write(self._pending[:-_ENDING_BYTES][: max(0, MAX_KEPT_BYTES - self._passed)])
            self._passed += len(self._pending) - _ENDING_BYTES
            del self._pending[:-_ENDING_BYTES]

    def _write(self, data: bytes | bytearray) -> None:
        with suppress(OSError), open(self._output, "ab") as file:
            file.write(data)

    def close(self) -> str:
        if self._passed > MAX_KEPT_BYTES:
            self._write(f"\n[{self._passed - MAX_KEPT_BYTES:,} bytes are left out]\n".encode())
        self._write(self._pending)
        return self._pending.decode(errors="replace")


def _missing_program(script: str, exit_code: int | None, output: str) -> str | None:
    """A program that the check itself names. One that its tests call may be missing through Codex's own fault."""
    if exit_code in (126, 127):
        for name in (one.words[0] for one in (*simple_commands(script), *commands_in(script)) if one.words):
            if re.search(_NOT_THERE.format(re.escape(name)), output[-2000:]):
                return f"{one_line(name)} was not found, or cannot be run"
    return None


def confined(profile: Json, cwd: Path) -> Json:
    """A recorded profile with no network, that writes at most its own folder and the temporary ones."""
    entries = [table(entry) for entry in listed(table(profile, "file_system").get("entries"))]
    if not entries or (":root", "write") in map(rule_of, entries):
        entries += [_entry(f":{name}", "write") for name in ("root", "slash_tmp", "tmpdir")]
        entries += [_entry(str(cwd), "write")]
        entries += [_entry(f"{cwd}/{name}", "read") | {"missing_path_behavior": "skip"} for name in GUARDED_NAMES]

    def narrowed(entry: Json) -> Json:
        place, access = rule_of(entry)
        may_write = place in (":slash_tmp", ":tmpdir") or (place.startswith("/") and paths.inside(place, cwd))
        return entry if may_write or access != "write" else entry | {"access": "read"}

    file_system = table(profile, "file_system") | {"type": "restricted", "entries": [*map(narrowed, entries)]}
    return {"type": "managed", "file_system": file_system, "network": "restricted"}


def _entry(place: str, access: str) -> Json:
    special = {"type": "special", "value": {"kind": place[1:]}}
    return {"path": special if place.startswith(":") else {"type": "path", "path": place}, "access": access}
