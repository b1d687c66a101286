"""One run's life: wait in line, run Codex, see what changed, and publish the result."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from ask_codex.codex import events, hooks, legacy
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.codex.permissions import missing_guarded
from ask_codex.codex.spec import TurnSpec
from ask_codex.codex.turn import run_turn
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.model.text import some
from ask_codex.plan import planner
from ask_codex.plan.plan import Job, Plan
from ask_codex.run import conclude, progress
from ask_codex.run.evidence import Changes
from ask_codex.run.leaving import leave
from ask_codex.run.observer import Observer
from ask_codex.run.recorder import Recorder
from ask_codex.store import queue
from ask_codex.store.kept import Kept
from ask_codex.system import paths, project
from ask_codex.workspace import filters

CANCEL = "cancel"
_TICK_SECONDS = 0.05


def cancelled(why: str = "The run was cancelled.") -> Problem:
    return Problem("cancelled", why, "")


class Runner:
    """It is stopped through the recorder's halt, never by cancellation, so that it always ends with a result."""

    def __init__(self, job: Job, plan: Plan, recorder: Recorder, reapers: TaskGroup) -> None:
        self._job = job
        self._plan = plan
        self._recorder = recorder
        self._reapers = reapers
        self._observer: Observer | None = None
        self._kept: Kept | None = None
        self._is_new_worktree = False
        self._patched: set[str] = set()
        self._has_looked = False
        self._began: float | None = None
        self._heard = 0.0
        self._left_out: list[str] = []
        self._hook_warnings: list[str] = []

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as side:
                side.start_soon(self._keep_time)
                turn = await self._work()
                side.cancel_scope.cancel()
            result = await run_sync(self._result_of, turn)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            fix = "Check that the workspace and the disk are sound."
            problem = Problem("crash", f"The run broke off: {type(error).__name__}: {error}", fix)
            result = self._recorder.result.failed(problem.resumable(self._recorder.result.session_id))
        seconds = round(time.monotonic() - self._began, 2) if self._began else None
        self._recorder.publish(result.but(duration_seconds=seconds))

    async def remove_scratch(self) -> None:
        if self._observer:
            await run_sync(self._observer.close)

    async def _keep_time(self) -> None:
        halt = self._recorder.halt
        while True:
            await anyio.sleep(_TICK_SECONDS if self._began else 4 * _TICK_SECONDS)
            now = time.monotonic()
            minutes = self._plan.spec.minutes
            stall = self._plan.settings.stall_minutes
            if self._recorder.run.is_marked(CANCEL):
                halt.request(cancelled())
            elif self._began and now - self._began >= minutes * 60:
                halt.request(Problem("timeout", f"Codex was stopped at the limit of {minutes:g} minutes.", ""))
            elif self._began and stall and now - self._heard >= stall * 60:
                halt.request(
                    Problem("timeout", f"Codex was stopped after {stall:g} silent minutes (stallMinutes).", "")
                )

    async def _work(self) -> TurnOutcome:
        halt = self._recorder.halt
        async with anyio.create_task_group() as beside:
            try:
                with halt.interruptible():
                    await self._wait_in_line()
                    await self._take_place()
                if halt.reason:
                    return TurnOutcome(problem=halt.reason)
                spec = self._guarded(self._plan.spec)
                if spec.hooks and hooks.may_exist(spec.settings, spec.trusted_hooks):
                    beside.start_soon(self._check_hooks)
                turn = await run_turn(spec, self._on_event, halt=halt, reapers=self._reapers, before_prompt=self._look)
            except Problem as problem:
                turn = TurnOutcome(problem=problem)
        return turn

    def _guarded(self, spec: TurnSpec) -> TurnSpec:
        guard = filters.guard(spec.cwd, submodules_too=legacy.runs_git_in_submodules(spec.capabilities))
        return replace(spec, placeholders=self._announce(), git_guard=guard)

    async def _wait_in_line(self) -> None:
        recorder = self._recorder
        said = None
        while obstacle := queue.obstacle(recorder.run, self._plan.settings.max_concurrent):
            reason, place = obstacle
            if reason != said:
                recorder.progress(reason)
                said = reason
            await anyio.sleep(min(queue.POLL_SECONDS * place, 0.25))
        if said and self._plan.continued:
            # The turn that it waited for may have changed the session's settings.
            await self._plan_again()

    async def _plan_again(self) -> None:
        self._plan = await run_sync(planner.plan, self._job, self._recorder.run)
        self._recorder.update(conclude.opening(self._plan), self._plan.worktree)

    async def _take_place(self) -> None:
        run = self._recorder.run
        while self._plan.worktree and not self._kept:
            kept = Kept(run.store, self._plan.worktree)
            if await run_sync(kept.enter, self._recorder.ticket, self._plan.spec.cwd):
                self._kept = kept
            else:
                # It was applied or discarded since the plan was made.
                await self._plan_again()
        if self._kept or self._plan.watched:
            self._observer = Observer(run, self._plan.spec.cwd, self._kept)
            with self._recorder.tolerantly():
                self._observer.register()
        if self._kept:
            await run_sync(self._make_worktree, self._kept)
            self._recorder.update(self._recorder.result.but(worktree="kept"), self._plan.worktree)

    def _make_worktree(self, kept: Kept) -> None:
        plan = self._plan
        if not kept.worktree.exists:
            earlier = plan.continued.worktree if plan.continued else None
            parent = Kept(kept.store, earlier) if earlier and earlier.origin == kept.reference.origin else None
            self._left_out = kept.make(parent, plan.spec.grant.denied)
            self._is_new_worktree = not kept.state().bases
        for folder in (plan.spec.cwd, *map(Path, plan.spec.grant.folders)):
            if paths.inside(paths.real(folder), kept.worktree.tree) and not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)

    def _announce(self) -> tuple[str, ...]:
        """Tell the other runs where this one writes. Returns where its sandbox may leave placeholders."""
        spec, ticket = self._plan.spec, self._recorder.ticket
        watched = list(self._plan.watched)
        placeholders = missing_guarded(spec.grant.folders)
        with self._recorder.tolerantly():
            ticket.announce(spec.cwd, watched, placeholders)
            if others := watched and queue.overlapping(ticket, watched):
                for run in (ticket.run, *(other.run for other in others)):
                    run.mark(queue.OVERLAP)
                # What looks like the user's own empty folder may be the other run's placeholder.
                placeholders = sorted({*placeholders, *(one for other in others for one in other.claim().placeholders)})
                ticket.announce(spec.cwd, watched, placeholders)
        return tuple(placeholders)

    async def _check_hooks(self) -> None:
        spec = self._plan.spec
        self._hook_warnings = await run_sync(
            hooks.warnings, spec.binary, spec.settings, self._plan.origin, spec.trusted_hooks
        )

    async def _look(self) -> None:
        if self._observer and not self._has_looked:
            self._has_looked = True
            grant = self._plan.spec.grant
            tree = self._kept.worktree.tree if self._kept else None
            real = [folder for folder in self._plan.watched if not (tree and paths.inside(folder, tree))]
            may_commit = grant.may_write(project.workspace_of(self._plan.origin) / ".git")
            look = partial(self._observer.before, may_commit=may_commit, is_new_worktree=self._is_new_worktree)
            await run_sync(look, real, grant.denied)

    def _on_event(self, event: events.Event) -> None:
        recorder = self._recorder
        self._heard = time.monotonic()
        match event:
            case events.Launched():
                self._began = self._began or self._heard
            case events.Logged():
                recorder.log(event.line)
            case events.SessionStarted():
                with recorder.tolerantly():
                    recorder.ticket.name_session(event.session_id)
                recorder.save_note(event.session_id, conclude.session_note(self._plan, TurnOutcome()))
                recorder.update(recorder.result.but(session_id=event.session_id), self._plan.worktree)
            case events.Patched() if self._observer:
                self._patched.update(path for path, _ in event.changes)
                self._observer.look_ahead(self._patched)
        if line := progress.line_for(event, self._plan.spec.cwd):
            recorder.progress(line)

    def _result_of(self, turn: TurnOutcome) -> Result:
        plan = self._plan
        changes = self._observer.after(turn.patched) if self._observer else Changes()
        if turn.session_id:
            self._recorder.save_note(turn.session_id, conclude.session_note(plan, turn))
        result = conclude.conclude(plan, turn, changes).with_warnings(*self._hook_warnings)
        if needed := [name for name in self._left_out if turn.executions and _may_be_needed(name)]:
            result = result.with_warnings(f"Ignored files are not in the worktree: {some(needed, 5)}.")
        if self._kept and self._kept.worktree.exists:
            result = leave(self._kept, plan.spec.run_id, changes, result)
        return result


def _may_be_needed(ignored: str) -> bool:
    return not ignored.endswith(("cache/", "cache__/", ".pyc", ".DS_Store"))
