"""One thread's commands and refusals, put together from the stream, the session file and the model's own calls."""

import os
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from ask_codex.codex import calls, events, refusals
from ask_codex.codex.calls import Exchange, Rejection
from ask_codex.codex.outcome import Execution
from ask_codex.codex.refusals import Complaint, Refusal
from ask_codex.model.text import ending_of, shown_command, some
from ask_codex.shell.reading import read
from ask_codex.system import paths
from ask_codex.system.platform import Platform

_KEPT_CHARS = 4000  # of a command, enough to tell whether it names a path
_UNNAMED = "a script's command"
_FOREVER = float("inf")


@dataclass(frozen=True)
class _Sighting:
    key: int
    script: str
    execution: Execution
    cwd: str | None = None
    complaints: tuple[Complaint, ...] = ()
    sandbox_fault: str | None = None
    never_ran: bool = False  # Codex 0.177 reports a rejected command as ended, with no exit code


@dataclass
class Entries:
    executions: list[Execution] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    never_ran: list[Execution] = field(default_factory=list)
    unreported: list[tuple[float, float]] = field(default_factory=list)
    sandbox_fault: str | None = None


class Ledger:
    def __init__(self, cwd: str, platform: Platform) -> None:
        self.is_streamed = False  # the stream has this thread's commands, and the file only adds their times
        self.has_items = True  # old session files have calls alone
        self._cwd = cwd
        self._platform = platform
        self._streamed: list[_Sighting] = []
        self._recorded: list[_Sighting] = []
        self._running: dict[str, tuple[str, float]] = {}
        self._open_calls: dict[str, events.CallMade] = {}
        self._exchanges: list[Exchange] = []

    @property
    def has_commands(self) -> bool:
        return bool(self._streamed or self._recorded or self._running or self._open_calls or self._exchanges)

    @property
    def may_have_running(self) -> bool:
        if self.is_streamed:
            return bool(self._running)
        return bool(self._open_calls) or any(exchange.is_unfinished for exchange in self._exchanges)

    def streamed(self, event: events.CommandStarted | events.CommandEnded, now: float) -> None:
        if isinstance(event, events.CommandStarted):
            self._running[event.id] = (event.command, now)
        else:
            began = self._running.pop(event.id, ("", now))[1]
            self._streamed.append(self._sighting(event._replace(period=(began, now))))

    def recorded(self, event: events.CommandEnded | events.CallMade | events.CallAnswered) -> None:
        if isinstance(event, events.CommandEnded):
            self._recorded.append(self._sighting(event))
        elif isinstance(event, events.CallMade):
            self._open_calls[event.id] = event
        elif call := self._open_calls.pop(event.id, None):
            self._exchanges.append(calls.exchange(call, event, self._platform))

    def _sighting(self, event: events.CommandEnded) -> _Sighting:
        # Codex records -1 for a command that it stopped itself.
        code = None if event.exit_code == -1 else event.exit_code
        tail = ending_of(event.output, calls.TAIL_CHARS)
        return _Sighting(
            key=hash(event.command),
            script=event.command[:_KEPT_CHARS],
            execution=_execution(event.command, code, tail, event.period or (0, 0)),
            cwd=event.cwd,
            complaints=refusals.complaints_in(event.output, self._platform),
            sandbox_fault=refusals.sandbox_fault_in(event.output, self._platform) if code != 0 else None,
            never_ran=event.exit_code is None and not event.output,
        )

    def _sightings(self) -> list[_Sighting]:
        if not self.is_streamed:
            return self._recorded
        recorded: defaultdict[int, deque[_Sighting]] = defaultdict(deque)
        for sighting in self._recorded:
            recorded[sighting.key].append(sighting)
        found = []
        for sighting in self._streamed:
            if recorded[sighting.key]:
                twin = recorded[sighting.key].popleft()
                timed = replace(sighting.execution, started=twin.execution.started, ended=twin.execution.ended)
                sighting = replace(sighting, cwd=twin.cwd, execution=timed if timed.ended else sighting.execution)
            found.append(sighting)
        for command, began in self._running.values():
            found.append(_Sighting(hash(command), "", _execution(command, None, "", (began, _FOREVER))))
        return found

    def _true_starts(self) -> Callable[[float], float]:
        """Codex notes a command's start late. The model's calls that were under way by then came before it."""
        calls_made = [
            *(one.period for one in self._exchanges),
            *((one.at, _FOREVER) for one in self._open_calls.values()),
        ]
        starts, ends = [0.0], [0.0]
        for asked, answered in sorted(period for period in calls_made if period[0]):
            if asked > ends[-1]:
                starts.append(asked)
                ends.append(answered)
            ends[-1] = max(ends[-1], answered)
        return lambda noted: starts[bisect_right(starts, noted) - 1] or noted

    def entries(self) -> Entries:
        """All that is known so far."""
        sightings = self._sightings()
        ran = [sighting for sighting in sightings if not sighting.never_ran]
        found = Entries(never_ran=[sighting.execution for sighting in sightings if sighting.never_ran])
        true_start = self._true_starts()
        for sighting in ran:
            found.executions.append(replace(sighting.execution, started=true_start(sighting.execution.started)))
            found.sandbox_fault = sighting.sandbox_fault or found.sandbox_fault
            failed = sighting.execution.exit_code != 0
            for complaint in sighting.complaints:
                if refusals.is_refused_write(complaint, sighting.script, failed=failed):
                    found.refusals.append(self._write(sighting.script, complaint.line, complaint.path, sighting.cwd))

        unmatched = Counter(sighting.key for sighting in ran)
        echoed = {complaint.line for sighting in ran for complaint in sighting.complaints}
        echoes_are_whole = all(len(sighting.complaints) < refusals.MAX_LINES for sighting in ran)
        open_calls = [calls.exchange(call, None, self._platform) for call in self._open_calls.values()]
        final_codes = {one.process: one.exit_code for one in self._exchanges if one.process and not one.commands}
        for exchange in (*self._exchanges, *open_calls):
            hidden = []
            for command in exchange.commands:
                if unmatched[hash(command)]:
                    unmatched[hash(command)] -= 1
                else:
                    hidden.append(command)
            hidden = self._take_rejections(exchange, hidden, found)
            if hidden or (exchange.is_unfinished and (exchange.has_unnamed_commands or exchange.patched_files)):
                found.unreported.append((exchange.period[0], _FOREVER) if exchange.is_unfinished else exchange.period)
            if exchange.process and exchange.exit_code is None:
                exchange = replace(exchange, exit_code=final_codes.get(exchange.process))
            if hidden or (exchange.has_unnamed_commands and echoes_are_whole):
                fresh = [one for one in exchange.complaints if not any(line in one.line for line in echoed)]
                self._take_hidden(exchange, hidden, fresh, found)
        return found

    def _take_rejections(self, exchange: Exchange, hidden: list[str], found: Entries) -> list[str]:
        """Returns the hidden commands that were not rejected."""
        if exchange.patch_refusal:
            found.refusals += self._patch("patch", exchange, exchange.patch_refusal)
        hidden = list(hidden)
        for rejection in exchange.rejections:
            is_of_a_patch = rejection.command.startswith("*** Begin Patch") or not (rejection.command or hidden)
            if is_of_a_patch and exchange.patched_files:
                found.refusals += self._patch("hooked patch", exchange, rejection.reason)
            elif hidden or exchange.has_unnamed_commands:
                quoted = (command for command in hidden if command.partition("\n")[0] in rejection.command)
                command = next(quoted, hidden[0] if hidden else "")
                found.refusals.append(rejected(replace(rejection, command=command or rejection.command)))
                hidden = [other for other in hidden if other != command]
            else:
                continue
            found.rejections.append(rejection)
        return hidden

    def _take_hidden(self, exchange: Exchange, hidden: list[str], fresh: list[Complaint], found: Entries) -> None:
        """Of a script's unreported commands, some may simply not have been reached."""
        found.sandbox_fault = exchange.sandbox_fault or found.sandbox_fault
        is_alone = len(exchange.commands) == 1 and not exchange.has_unnamed_commands
        codes: dict[str, int | None] = {}
        if is_alone and exchange.exit_code is not None:
            codes = dict.fromkeys(hidden, exchange.exit_code)
        elif exchange.ran_straight and (not self.has_items or (exchange.is_unfinished and not self.is_streamed)):
            codes = dict.fromkeys(hidden, None if exchange.exit_code else exchange.exit_code)
        for complaint in fresh:
            naming = (command for command in hidden if refusals.is_refused_write(complaint, command, failed=False))
            culprit = next(naming, hidden[0] if hidden else _UNNAMED)
            if refusals.is_refused_write(complaint, culprit, failed=True):
                codes.setdefault(culprit, exchange.exit_code)
                found.refusals.append(self._write(culprit, complaint.line, complaint.path, exchange.cwd))
        is_silent = not (exchange.complaints or exchange.exit_code or exchange.is_unfinished)
        if exchange.is_script and exchange.ran_straight and is_silent and self.has_items:
            # The script printed nothing of these, but only a refusal keeps a command from being reported.
            for command in hidden:
                if targets := read(command).targets:
                    codes.setdefault(command, None)
                    found.refusals.append(self._write(command, "the write was refused", targets[0], exchange.cwd))
        period = (exchange.period[0], _FOREVER if exchange.is_unfinished and self.has_items else exchange.period[1])
        for command, code in codes.items():
            found.executions.append(replace(_execution(command, code, exchange.tail, period), is_recovered=True))

    def _write(self, command: str, reason: str, path: str | None, cwd: str | None) -> Refusal:
        text = f"`{shown_command(command, 100)}`: {shown_command(reason, 200)}"
        folder = os.path.join(self._cwd, cwd or "", os.path.expanduser(read(command).folder))
        return _located(Refusal("write", text), folder, path)

    def _patch(self, kind: Literal["patch", "hooked patch"], exchange: Exchange, reason: str) -> list[Refusal]:
        refusal = Refusal(kind, f"patch to {some(exchange.patched_files, 5) or 'a file'}: {reason}")
        return [_located(refusal, self._cwd, path) for path in exchange.patched_files] or [refusal]


def rejected(rejection: Rejection) -> Refusal:
    return Refusal("command", f"`{shown_command(rejection.command or _UNNAMED, 100)}`: {rejection.reason}")


def _located(refusal: Refusal, folder: str, name: str | None) -> Refusal:
    if name is None or "\0" in folder + name:
        return refusal
    path = paths.real(os.path.join(folder, os.path.expanduser(name)))
    return replace(refusal, path=str(path), folder=next(filter(os.path.isdir, map(str, path.parents)), "/"))


def _execution(command: str, exit_code: int | None, tail: str, period: tuple[float, float]) -> Execution:
    return Execution(shown_command(command, 200), read(command), exit_code, tail, *period)
