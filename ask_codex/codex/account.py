"""Folding a turn's events into its outcome."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ask_codex.codex import calls, events, failures, ledger, reviews
from ask_codex.codex.answer import Answer
from ask_codex.codex.events import Event
from ask_codex.codex.ledger import Entries, Ledger
from ask_codex.codex.outcome import Execution, TurnOutcome, note_patch
from ask_codex.codex.refusals import Refusal
from ask_codex.codex.stream import decode, unwrap
from ask_codex.model.base import Json
from ask_codex.model.result import ChangeKind, Limit, ToolCall, Usage, total
from ask_codex.model.text import one_line
from ask_codex.system import paths, project
from ask_codex.system.platform import Platform

_MAX_NOTICES = 5


@dataclass
class _Agent:
    ledger: Ledger
    name: str = ""
    has_worked: bool = False
    has_finished: bool = False
    tools: list[events.ToolEnded] = field(default_factory=list)


class Account:
    """The main agent is the one whose steps the stream shows: the session's own thread, or a review's reviewer."""

    def __init__(self, cwd: str, platform: Platform) -> None:
        self.session_id: str | None = None
        self.ending: events.TurnCompleted | events.TurnFailed | None = None
        self.in_force: events.InForce | None = None
        self._streamed_patches: dict[str, ChangeKind] = {}
        self._recorded_patches: dict[str, ChangeKind] = {}  # only these say where a file was moved to
        self._patched_at: dict[str, float] = {}
        self._cwd = cwd
        self._platform = platform
        self._main = _Agent(Ledger(cwd, platform))
        self._main.ledger.is_streamed = True
        self._sub_agents: dict[str, _Agent] = {}
        self._streamed_answer = Answer()
        self._recorded_answer = Answer()
        self._streamed_tools: list[events.ToolEnded] = []
        self._open_tools: dict[str, events.ToolStarted] = {}
        self._review: Json | None = None
        self._usage: Usage | None = None
        self._uncounted: Usage | None = None
        self._session_total: Usage | None = None
        self._context_percent: int | None = None
        self._quota: dict[str, Limit] = {}
        self._notices: list[str] = []
        self._last_error = ""
        self._stopped_at = float("inf")
        self._cut_off: tuple[str, ...] = ()

    def streamed(self, event: Event, now: float) -> None:
        match event:
            case events.SessionStarted():
                self.session_id = event.session_id
            case events.Message():
                self._streamed_answer.add(event.text, event.phase)
            case events.CommandStarted() | events.CommandEnded():
                self._main.ledger.streamed(event, now)
            case events.Patched():
                self._patch(event._replace(at=now), self._streamed_patches)
            case events.ToolStarted():
                self._open_tools[event.id] = event
            case events.ToolEnded():
                self._open_tools.pop(event.id, None)
                self._streamed_tools.append(event)
            case events.Retrying():
                self._last_error = event.reason
            case events.Notice():
                notice = f"Codex: {one_line(event.text, 300)}"
                if notice not in self._notices and len(self._notices) < _MAX_NOTICES:
                    self._notices.append(notice)
            case events.TurnCompleted():
                self.ending = event
            case events.TurnFailed():
                self.ending = events.TurnFailed(event.reason or self._last_error or "Codex gave no reason")

    def recorded(self, event: Event, *, by_reviewer: bool = False) -> None:
        """An event from the main agent's session file."""
        match event:
            case events.InForce():
                self.in_force = event
            case events.Message() if not by_reviewer:
                self._recorded_answer.add(event.text, event.phase)
            case events.ReviewEnded():
                self._review = event.output
            case events.TokensUsed() if not by_reviewer:
                self._usage = total(self._usage, event.usage)
                self._session_total = event.thread_total
            case events.Patched():
                self._patch(event, self._recorded_patches)
            case events.Metered(last_request=Usage() as last, context_window=int(window)) if window and not by_reviewer:
                self._context_percent = min(100, 100 * (last.input_tokens + last.output_tokens) // window)
                self._by_any_agent(self._main, event)
            case _:
                self._by_any_agent(self._main, event)

    def by_sub_agent(self, thread_id: str, event: Event) -> None:
        agent = self._sub_agent(thread_id)
        match event:
            case events.TurnBegan():
                agent.has_worked = True
                agent.has_finished = False
            case events.TurnCompleted():
                agent.has_finished = True
            case events.Patched():
                self._patch(event, self._recorded_patches)
            case _:
                self._by_any_agent(agent, event)

    def _by_any_agent(self, agent: _Agent, event: Event) -> None:
        match event:
            case events.CommandEnded() | events.CallMade() | events.CallAnswered():
                agent.ledger.recorded(event)
            case events.ToolEnded():
                agent.tools.append(event)
            case events.TokensUsed():
                self._uncounted = total(self._uncounted, event.usage)
            case events.Metered():
                self._quota |= event.quota
            case events.AgentsNamed():
                for thread_id in event.thread_ids:
                    if thread_id != self.session_id:
                        named = self._sub_agent(thread_id)
                        named.name = named.name or event.name.removeprefix("/root/")
                        named.has_worked |= event.are_new

    def _sub_agent(self, thread_id: str) -> _Agent:
        if thread_id not in self._sub_agents:
            self._sub_agents[thread_id] = _Agent(Ledger(self._cwd, self._platform))
        return self._sub_agents[thread_id]

    def _patch(self, event: events.Patched, patched: dict[str, ChangeKind]) -> None:
        for name, kind in event.changes:
            if "\0" in name:
                continue
            given = os.path.join(self._cwd, name)
            # A patch writes through a link, but deletes the link itself.
            path = str(paths.unaliased(given) if kind == "delete" else paths.real(given))
            self._patched_at[path] = max(event.at, self._patched_at.get(path, 0))
            note_patch(patched, path, kind)

    @property
    def _agents(self) -> list[_Agent]:
        return [self._main, *self._sub_agents.values()]

    @property
    def has_commands(self) -> bool:
        return any(agent.ledger.has_commands for agent in self._agents)

    @property
    def may_have_running(self) -> bool:
        return any(agent.ledger.may_have_running for agent in self._agents)

    @property
    def unfinished_agents(self) -> tuple[str, ...]:
        agents = self._sub_agents.items()
        return tuple(agent.name or key for key, agent in agents if agent.has_worked and not agent.has_finished)

    def note_stop(self, now: float) -> None:
        """From this moment on, a command's exit code may be the signal's and not its own."""
        self._stopped_at = now
        self._cut_off = self.unfinished_agents

    def outcome(self, stderr: str = "") -> TurnOutcome:
        entries = [agent.ledger.entries() for agent in self._agents]
        refusals = [refusal for one in entries for refusal in one.refusals]
        refusals += _only_in_stderr(stderr, entries, refusals)
        executions = [execution for one in entries for execution in one.executions]
        if not any(refusal.kind == "command" for refusal in refusals):
            executions += [execution for one in entries for execution in one.never_ran]
        fault = next((one.sandbox_fault for one in entries if one.sandbox_fault), None)
        # Before 0.177, only the session file tells commentary from the final answer.
        has_better = self._recorded_answer.has_phases and not self._streamed_answer.has_phases
        answer = self._recorded_answer if has_better else self._streamed_answer
        streamed_total = self.ending.session_total if isinstance(self.ending, events.TurnCompleted) else None
        return TurnOutcome(
            session_id=self.session_id,
            in_force=self.in_force,
            answer=answer.text,
            last_answer=answer.last,
            judgement=reviews.read(self._review, project.workspace_of(Path(self._cwd))) if self._review else None,
            executions=tuple(sorted(map(self._unless_stopped, executions), key=lambda execution: execution.ended)),
            unreported=tuple(period for one in entries for period in one.unreported),
            patched=self._streamed_patches | self._recorded_patches,
            patched_at=dict(self._patched_at),
            refusals=tuple(dict.fromkeys(refusals)),
            sandbox_fault=failures.of_sandbox(fault, self._platform) if fault else None,
            tool_calls=self._tool_calls(),
            sub_agents=frozenset(key for key, agent in self._sub_agents.items() if agent.has_worked),
            cut_off=self._cut_off,
            usage=self._usage,
            uncounted=self._uncounted,
            session_total=self._session_total or streamed_total,
            context_percent=self._context_percent,
            quota=dict(self._quota),
            warnings=tuple(self._notices),
        )

    def _unless_stopped(self, execution: Execution) -> Execution:
        return replace(execution, exit_code=None) if execution.ended > self._stopped_at else execution

    def _tool_calls(self) -> tuple[ToolCall, ...]:
        ended = self._main.tools or self._streamed_tools
        ended = ended + [tool for agent in self._sub_agents.values() for tool in agent.tools]
        notable = [tool for tool in ended if tool.status != "completed" or not tool.read_only]
        rows = [(tool.server, tool.tool, tool.status) for tool in notable]
        stopped = [(tool.server, tool.tool, "stopped") for tool in self._open_tools.values()]
        return tuple(
            ToolCall.model_validate({"server": one_line(server), "tool": one_line(tool), "status": status})
            for server, tool, status in dict.fromkeys([*rows, *stopped])
        )


def _only_in_stderr(stderr: str, entries: list[Entries], known: list[Refusal]) -> list[Refusal]:
    """Codex logs a rejection even where a script swallowed the error, or no session file can be read."""
    found = []
    seen = Counter(rejection.reason for one in entries for rejection in one.rejections)
    for rejection in calls.rejections_in(stderr):
        seen[rejection.reason] -= 1
        if seen[rejection.reason] >= 0:
            continue
        if rejection.command.startswith("*** Begin Patch"):
            found.append(Refusal("hooked patch", f"a patch: {rejection.reason}"))
        else:
            found.append(ledger.rejected(replace(rejection, command=unwrap(rejection.command))))
    if not any(refusal.kind == "patch" for refusal in known) and (reason := calls.refused_patch_in(stderr)):
        found.append(Refusal("patch", f"a patch: {reason}"))
    return found


def replay(log: Iterable[bytes], cwd: str, platform: Platform) -> TurnOutcome:
    """What a run's log tells, for a run whose owner died."""
    account = Account(cwd, platform)
    for number, line in enumerate(log):
        if event := decode(line):
            account.streamed(event, number)
    return account.outcome()
