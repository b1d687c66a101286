"""One turn of Codex, from its start to its reaping."""

import json
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from ask_codex.codex import calls, events, failures, launch, rollout, stream
from ask_codex.codex.account import Account
from ask_codex.codex.budget import TokenMeter
from ask_codex.codex.events import Event
from ask_codex.codex.home import codex_home
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.codex.permissions import Permissions
from ask_codex.codex.spec import Resume, Review, TurnSpec
from ask_codex.codex.threads import Thread, Threads
from ask_codex.model.errors import Problem
from ask_codex.system import platform
from ask_codex.system.child import MAX_LINE_BYTES, Child
from ask_codex.system.halt import Halt
from ask_codex.system.stop import LINGER_SECONDS

OnEvent = Callable[[Event], None]

# Nothing announces a write to a session file, so it is polled: often while the turn's settings are awaited.
_EAGER_POLL_SECONDS = 0.004
_EAGER_SECONDS = 5
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 0.3  # for Codex to exit once its output has ended, or to write a new session down
_MAX_RESTARTS = 5
_BRIEF_SECONDS = 0.1  # Codex usually lets go of a session within 20 ms of its turn's end


async def run_turn(
    spec: TurnSpec, on_event: OnEvent, *, halt: Halt, reapers: TaskGroup, before_prompt: Callable[[], Awaitable[None]]
) -> TurnOutcome:
    """Returns as soon as the turn is over. Codex's own shutdown is awaited in `reapers`.

    `before_prompt` runs while Codex starts up, and Codex can do nothing until it has returned.
    """
    if (meter := TokenMeter(spec.max_tokens, spec.spent_tokens)).is_spent:
        return TurnOutcome(problem=meter.problem)
    patience = time.monotonic() + spec.minutes * 60
    restarts = 0
    while True:
        with halt.interruptible():
            if isinstance(spec.start, Resume):
                await _wait_for_writer(spec.start.session_id, patience, on_event)
        if halt.reason:
            return TurnOutcome(problem=halt.reason)
        turn = _Turn(spec, on_event, halt, meter)
        try:
            outcome = await turn.run(before_prompt, may_restart=restarts < _MAX_RESTARTS)
            if outcome is None:
                await turn.child.stop()
        except BaseException:
            with anyio.CancelScope(shield=True):
                await turn.child.stop()
            raise
        finally:
            reapers.start_soon(turn.child.reap)
        if outcome:
            return outcome
        restarts += 1
        await anyio.sleep(_POLL_SECONDS)


def next_turn(spec: TurnSpec, last: TurnOutcome, prompt: str) -> TurnSpec:
    """The same session's next turn, with the same settings. `last` is all of the run's turns so far."""
    assert last.session_id
    model = (last.in_force and last.in_force.model) or spec.model
    start = Resume(last.session_id, last.session_file)
    return replace(spec, start=start, prompt=prompt, model=model, images=(), spent_tokens=last.spent_tokens)


async def _wait_for_writer(session_id: str, patience: float, on_event: OnEvent) -> None:
    """The session's last Codex may still be shutting down, or a person may have it open."""
    began = time.monotonic()
    told = False
    while rollout.has_writer(session_id):
        if time.monotonic() > patience:
            raise Problem("session", "Another Codex keeps this session open.", "Close it there, or pass `fork`.")
        if time.monotonic() - began > _BRIEF_SECONDS and not told:
            on_event(events.WaitingForSession())
            told = True
        await anyio.sleep(_POLL_SECONDS if told else _EAGER_POLL_SECONDS)


class _Turn:
    def __init__(self, spec: TurnSpec, on_event: OnEvent, halt: Halt, meter: TokenMeter) -> None:
        self._spec = spec
        self._on_event = on_event
        self._halt = halt
        self._meter = meter
        # Apart from the run's halt, since a check may still follow a turn that ended just as its tokens ran out.
        self._out_of_tokens = Halt()
        self._account = Account(str(spec.cwd), platform.current)
        self._file = spec.start.file if isinstance(spec.start, Resume) else None
        self._offset = rollout.size(self._file)
        self._began = time.time_ns() // 10**6 / 1000  # in whole milliseconds, as in a turn's id
        self._threads: Threads | None = None
        self._has_session = anyio.Event()
        self._is_announced = False
        self._breach: Problem | None = None
        self.child: Child = launch.start(spec)
        on_event(events.Launched(self._account.outcome))

    async def run(self, before_prompt: Callable[[], Awaitable[None]], *, may_restart: bool) -> TurnOutcome | None:
        """None where Codex ended before it had a session, for a reason that passes, and should be started again."""
        with self._halt.interruptible(), self._out_of_tokens.interruptible():
            await before_prompt()
            async with anyio.create_task_group() as side:
                side.start_soon(self.child.feed, self._spec.prompt.encode())
                side.start_soon(self._follow_files)
                await self.child.read_lines(self._take_line)
                side.cancel_scope.cancel()
            if not self._account.ending:
                await self.child.wait(_SETTLE_SECONDS)
                said = self.child.stderr() if self._account.session_id is None else ""
                if failures.session_is_busy(said) or (may_restart and failures.is_false_start(said)):
                    return None
        if not self._account.ending:
            # The turn may have ended in time while this process was suspended or busy.
            self.child.read_waiting_lines(self._take_line)
        self._read_files(thorough=True)
        if self._account.ending:
            await self._end_what_is_left()
        else:
            await self._stop()
        self._read_files()
        return self._outcome()

    def _take_line(self, line: bytes) -> bool:
        self._on_event(events.Logged(line))
        if (event := stream.decode(line)) is None:
            return False
        self._account.streamed(event, time.time())
        if isinstance(event, events.SessionStarted):
            session = Thread(event.session_id, "session", self._began, self._file, self._offset)
            self._threads = Threads(session, has_reviewer=isinstance(self._spec.start, Review))
            self._has_session.set()
        elif not isinstance(event, events.Notice):
            self._announce()
            self._on_event(event)
        return self._account.ending is not None

    def _announce(self) -> None:
        """Codex names a session before it has written it down, and until then the session could not be resumed."""
        if self._account.session_id and not self._is_announced:
            self._is_announced = True
            self._on_event(events.SessionStarted(self._account.session_id))

    async def _follow_files(self) -> None:
        await self._has_session.wait()
        eager_until = time.monotonic() + _EAGER_SECONDS
        while True:
            self._read_files()
            is_eager = self._account.in_force is None and time.monotonic() < eager_until
            await anyio.sleep(_EAGER_POLL_SECONDS if is_eager or self._spec.max_tokens else _POLL_SECONDS)

    def _read_files(self, *, thorough: bool = False) -> None:
        for thread, event in self._threads.news(thorough=thorough) if self._threads else ():
            self._announce()
            if isinstance(event, events.InForce) and event.permissions:
                self._verify(event.permissions)
            if self._meter.must_stop_after(event, by_sub_agent=thread.plays == "sub-agent"):
                self._out_of_tokens.request(self._meter.problem)
            if thread.plays == "sub-agent":
                self._account.by_sub_agent(thread.id, event)
                self._relay(thread, event)
            else:
                self._account.recorded(event, by_reviewer=thread.plays == "reviewer")
                if isinstance(event, events.TokensUsed | events.InForce):
                    self._on_event(event)

    def _verify(self, in_force: Permissions) -> None:
        # Codex lets the model keep its memories, whatever the profile.
        memories = str(codex_home() / "memories")
        own_part = in_force.but(rules={place: rule for place, rule in in_force.rules.items() if place != memories})
        if excess := own_part.excess_over(self._spec.grant):
            self._breach = self._breach or failures.of_breach(excess, self._spec.start)
            self._halt.request(self._breach)

    def _relay(self, sub_agent: Thread, event: Event) -> None:
        if isinstance(event, events.CommandEnded | events.Patched):
            self._on_event(events.Logged(stream.encode(event, sub_agent.id)))
        # A session file has no record of a command's start, so the model's request for it stands in.
        if isinstance(event, events.CallMade) and (commands := calls.commands_of(event)):
            event = events.CommandStarted(event.id, commands[0])
        self._on_event(events.BySubAgent(event))

    async def _end_what_is_left(self) -> None:
        account = self._account
        account.note_stop(time.time())
        is_contained = self._spec.grant.sandbox != "danger-full-access" and platform.current.sandbox_contains_processes
        if account.may_have_running or (account.has_commands and not is_contained):
            await self._stop_commands()
        if account.unfinished_agents:
            # Such an agent works on until Codex has shut it down, and the result must cover all that it did.
            await self._until(lambda: self.child.exit_code is not None, LINGER_SECONDS)
            await (self.child.stop() if self.child.exit_code is None else self._stop_commands())
        # Before the files are compared, since a placeholder would look like a new file.
        await self.child.sweep()
        self.child.let_finish()

    async def _stop_commands(self) -> None:
        """Hooks, `notify` and MCP servers lack this variable, and are left to finish."""
        thread_ids = self._threads.ids if self._threads else []
        await self.child.stop_commands([f"CODEX_THREAD_ID={thread_id}" for thread_id in thread_ids])

    async def _stop(self) -> None:
        if self._account.session_id:
            await self._until(lambda: self._is_announced or self.child.exit_code is not None, _SETTLE_SECONDS)
        self._account.note_stop(time.time())
        await self.child.stop()

    async def _until(self, done: Callable[[], bool], seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while not done():
                await anyio.sleep(_EAGER_POLL_SECONDS)
                self._read_files()

    def _outcome(self) -> TurnOutcome:
        stderr = self.child.stderr()
        ending = self._account.ending
        outcome = self._account.outcome(stderr)
        for execution in outcome.executions:
            if execution.is_recovered:
                entry = {"type": "command.unstreamed", "command": execution.command, "exitCode": execution.exit_code}
                self._on_event(events.Logged(json.dumps(entry).encode()))
        problem = None
        if self._breach:
            problem = self._breach
        elif isinstance(ending, events.TurnFailed):
            problem = failures.of_turn(ending.reason, self._spec.settings.catalog, self._spec.model)
        elif ending is None:
            reason = self._halt.reason or self._out_of_tokens.reason
            problem = reason or failures.of_exit(self.child.exit_code, stderr, self._spec.start)
        session = self._threads.session if self._threads else None
        return replace(
            outcome,
            problem=problem,
            session_id=outcome.session_id if self._is_announced else None,
            warnings=(*outcome.warnings, *self._warnings(outcome, problem)),
            session_file=session.path if session else None,
            session_bytes=session.offset if session else 0,
        )

    def _warnings(self, outcome: TurnOutcome, problem: Problem | None) -> Iterable[str]:
        if not problem and not (outcome.in_force and outcome.in_force.permissions):
            yield "Codex's session file cannot be read: the sandbox is unverified, and the receipt may have gaps."
        if self.child.skipped_lines:
            yield f"{self.child.skipped_lines} of Codex's events were over {MAX_LINE_BYTES >> 20} MB: skipped."
        if self.child.stopped_blindly and outcome.executions:
            yield "`ps` cannot run here, so a process that a command moved to the background may still be running."
