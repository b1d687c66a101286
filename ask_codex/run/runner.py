"""One run's life: wait in line, take its place, play its rounds, and publish the result."""

import time
from itertools import islice

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from ask_codex.codex import events, hooks
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.model.errors import Problem
from ask_codex.model.result import MAX_LISTED_FILES, Result
from ask_codex.model.text import encodable
from ask_codex.plan import planner
from ask_codex.plan.plan import Job, Plan
from ask_codex.run import conclude, notes, progress, stopping
from ask_codex.run.clock import Clock
from ask_codex.run.course import Course
from ask_codex.run.evidence import Changes
from ask_codex.run.recorder import Recorder
from ask_codex.run.rounds import Rounds
from ask_codex.run.site import Site
from ask_codex.store import queue
from ask_codex.store.kept import Kept
from ask_codex.system.suspension import Alarm

_TICK_SECONDS = 0.05
_MESSAGE_CHARS = 2000


class Runner:
    """It is stopped through the recorder's halt, never by cancellation, so that it always ends with a result."""

    def __init__(self, job: Job, plan: Plan, recorder: Recorder, reapers: TaskGroup) -> None:
        self._job = job
        self._plan = plan
        self._recorder = recorder
        self._reapers = reapers
        self._site: Site | None = None
        self._rounds: Rounds | None = None
        self._patched: set[str] = set()
        self._clock = Clock()
        self._events_heard = 0
        self._message = ""
        self._hook_warnings: list[str] = []

    async def run(self) -> None:
        try:
            with Alarm() as alarm:
                async with anyio.create_task_group() as side:
                    side.start_soon(self._keep_time, alarm)
                    side.start_soon(self._show_progress)
                    course = await self._work()
                    side.cancel_scope.cancel()
            result = await run_sync(self._result_of, course)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            fix = "Check that the workspace and the disk are sound."
            problem = Problem("crash", f"The run broke off: {type(error).__name__}: {error}", fix)
            result = self._recorder.result.failed(problem.resumable(self._recorder.result.session_id))
        self._recorder.publish(result.but(duration_seconds=self._clock.seconds))

    async def remove_scratch(self) -> None:
        if self._site and self._site.observer:
            await run_sync(self._site.observer.close)

    async def _tick(self, seconds: float) -> None:
        """Hundreds of runs may be queued, so those look less often."""
        await anyio.sleep(4 * _TICK_SECONDS if self._recorder.record.live.queued_behind else seconds)

    async def _keep_time(self, alarm: Alarm) -> None:
        while True:
            await self._tick(_TICK_SECONDS)
            is_checking = self._rounds is not None and self._rounds.is_checking
            reason = stopping.requested(self._recorder.run)
            if reason := reason or self._clock.reason_to_stop(self._plan, alarm, is_checking=is_checking):
                self._recorder.halt.request(reason)

    async def _show_progress(self) -> None:
        """Keep the record up with the run, in at most a twentieth of the time."""
        shown = (0, 0)
        pause = _TICK_SECONDS
        while True:
            await self._tick(pause)
            if self._rounds and shown != (news := (self._events_heard, len(self._rounds.course.checks))):
                start = time.monotonic()
                shown = news
                self._show(self._rounds.so_far())
                pause = max(_TICK_SECONDS, 20 * (time.monotonic() - start))

    def _show(self, course: Course) -> None:
        recorder = self._recorder
        patched = [*map(encodable, islice(course.turn.patched, MAX_LISTED_FILES))]
        live = recorder.record.live.but(began_at=self._clock.began_at, message=self._message, patched=patched)
        recorder.update(result=conclude.under_way(self._plan, course, recorder.result), live=live)

    async def _work(self) -> Course:
        halt = self._recorder.halt
        async with anyio.create_task_group() as beside:
            try:
                with halt.interruptible():
                    await self._wait_in_line()
                    self._site = await self._enter()
                    await self._site.prepare()
                if halt.reason or not self._site:
                    return Course(TurnOutcome(problem=halt.reason))
                spec = self._site.guarded(self._plan.spec)
                if spec.hooks and hooks.may_exist(spec.settings, spec.trusted_hooks):
                    beside.start_soon(self._check_hooks)
                self._rounds = Rounds(self._plan, self._site, self._recorder, self._on_event, self._reapers)
                await self._rounds.play(spec)
                course = self._rounds.course
            except Problem as problem:
                course = (self._rounds.course if self._rounds else Course()).with_turn(TurnOutcome(problem=problem))
        return course

    async def _wait_in_line(self) -> None:
        recorder = self._recorder
        said = None
        while obstacle := queue.obstacle(recorder.run, self._plan.settings.max_concurrent):
            if obstacle.behind != recorder.record.live.queued_behind:
                recorder.update(live=recorder.record.live.but(queued_behind=obstacle.behind))
            if obstacle.reason != said:
                recorder.progress(said := obstacle.reason)
            await anyio.sleep(min(queue.POLL_SECONDS * obstacle.place, 0.25))
        if said:
            recorder.update(live=recorder.record.live.but(queued_behind=None))
        if said and self._plan.continued:
            # The turn that it waited for may have changed the session's settings.
            await self._plan_again()

    async def _plan_again(self) -> None:
        self._plan = await run_sync(planner.plan, self._job, self._recorder.run)
        self._recorder.update(
            result=conclude.opening(self._plan), worktree=self._plan.worktree, writes=self._plan.writes
        )

    async def _enter(self) -> Site:
        while self._plan.worktree:
            kept = Kept(self._recorder.run.store, self._plan.worktree)
            if await run_sync(kept.enter, self._recorder.ticket, self._plan.spec.cwd):
                return Site(self._plan, self._recorder, kept)
            # It was applied or discarded since the plan was made.
            await self._plan_again()
        return Site(self._plan, self._recorder, None)

    async def _check_hooks(self) -> None:
        spec = self._plan.spec
        self._hook_warnings = await run_sync(
            hooks.warnings, spec.binary, spec.settings, self._plan.origin, spec.trusted_hooks
        )

    def _on_event(self, event: events.Event) -> None:
        recorder = self._recorder
        self._clock.note_activity()
        self._events_heard += 1
        match event:
            case events.Launched():
                self._clock.start()
            case events.Logged():
                recorder.log(event.line)
            case events.SessionStarted() if self._rounds and self._rounds.course.turn.session_id:
                return
            case events.SessionStarted():
                with recorder.tolerantly():
                    recorder.ticket.name_session(event.session_id)
                recorder.save_note(event.session_id, notes.at_start(self._plan))
                recorder.update(result=recorder.result.but(session_id=event.session_id))
            case events.Message() if event.text.strip():
                self._message = event.text[:_MESSAGE_CHARS]
            case events.Patched() if self._site and self._site.observer:
                self._patched.update(path for path, _ in event.changes)
                self._site.observer.look_ahead(self._patched)
        if line := progress.line_for(event, self._plan.spec.cwd):
            recorder.progress(line)

    def _result_of(self, course: Course) -> Result:
        plan = self._plan
        site = self._site
        turn = course.turn
        changes = site.changes(turn) if site else Changes()
        result = conclude.conclude(plan, course, changes).with_warnings(*self._hook_warnings)
        if turn.session_id:
            self._recorder.save_note(turn.session_id, notes.at_end(plan, turn, changes, result))
        return site.leave(result, changes) if site else result
