"""One run: wait in line, run Codex, stop it if need be, and find out what happened."""

import json
import time
from contextlib import suppress

import anyio
from anyio.to_thread import run_sync

from ask_codex.codex import failures, hooks, rollout
from ask_codex.codex.events import Stream
from ask_codex.model.errors import Problem
from ask_codex.model.text import encodable, some
from ask_codex.plan import planner
from ask_codex.plan.plan import Job, Plan
from ask_codex.run import launch, report
from ask_codex.run.observer import Observer
from ask_codex.run.recorder import Recorder
from ask_codex.store import queue, worktrees
from ask_codex.system.child import MAX_LINE_BYTES, Child

CANCEL = "cancel"
CANCELLED = "The run was cancelled."
_TICK_SECONDS = 0.05
_SETTLE_SECONDS = 0.3


class Runner:
    def __init__(self, job: Job, plan: Plan, recorder: Recorder) -> None:
        self._job, self._plan, self._recorder = job, plan, recorder
        self._stream = Stream(str(plan.codex.cwd))
        self._child: Child | None = None
        self._observer = Observer(plan, recorder)
        self._began: float | None = None
        self._heard = 0.0
        self._rollout_offset = 0
        self._left_out: list[str] = []
        self._hook_warnings: list[str] = []

    async def run(self) -> None:
        """Always ends with a finished record. It is stopped through the recorder, not by cancellation."""
        recorder = self._recorder
        try:
            async with anyio.create_task_group() as side:
                side.start_soon(self._keep_time)
                problem = await self._converse()
                side.cancel_scope.cancel()
            await self._conclude(problem)
        except Exception as error:
            if self._child:
                await self._child.stop()
            result = recorder.result
            result.answer = result.answer or self._stream.answer.text
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            fix = "Check that the workspace and the disk are sound, then continue with the sessionId."
            result.fail(Problem("crash", f"The run broke off: {type(cause).__name__}: {cause}", fix))
        finally:
            if self._began:
                recorder.result.duration_seconds = round(time.monotonic() - self._began, 2)
            recorder.finish()

    async def tidy(self) -> None:
        """Remove the scratch files, which need not delay the answer."""
        await run_sync(self._observer.close)

    async def reap(self) -> None:
        if self._child:
            await self._child.reap()

    async def _keep_time(self) -> None:
        recorder = self._recorder
        while True:
            await anyio.sleep(_TICK_SECONDS if self._began else 4 * _TICK_SECONDS)
            now, stall = time.monotonic(), self._plan.settings.stall_minutes
            if recorder.run.is_marked(CANCEL):
                recorder.stop("cancelled", CANCELLED)
            elif self._began and now - self._began >= self._plan.minutes * 60:
                recorder.stop("timeout", f"Codex was stopped at the limit of {self._plan.minutes:g} minutes.")
            elif self._began and stall and now - self._heard >= stall * 60:
                recorder.stop("timeout", f"Codex was stopped after {stall:g} silent minutes (stallMinutes).")

    async def _converse(self) -> Problem | None:
        async with anyio.create_task_group() as checks:
            with self._recorder.scope:
                try:
                    await self._wait_in_line()
                    if place := self._plan.worktree:
                        self._left_out = await run_sync(launch.enter_worktree, place, self._plan, self._recorder)
                    self._observer.announce()
                    if self._plan.codex.hooks and hooks.may_exist(self._plan.codex.settings):
                        checks.start_soon(self._check_hooks)
                    while await self._attempt():
                        await anyio.sleep(_TICK_SECONDS)
                except Problem as problem:
                    return problem
            await self._end_codex()
        return None

    async def _wait_in_line(self) -> None:
        recorder, said = self._recorder, None
        while obstacle := queue.obstacle(recorder.run, self._plan.settings.max_concurrent):
            reason, place = obstacle
            if reason != said:
                recorder.progress(said := reason)
            await anyio.sleep(min(queue.POLL_SECONDS * place, 0.25))
        if said and self._plan.continued:
            # The turn that it waited for may have changed the session's settings.
            self._plan = await run_sync(planner.plan, self._job, recorder.run.store, recorder.run.id)
            self._observer = Observer(self._plan, recorder)
            recorder.record.worktree = self._plan.worktree
            recorder.record.result = report.opening(self._plan, recorder.run.id)

    async def _check_hooks(self) -> None:
        codex = self._plan.codex
        arguments = (codex.binary, codex.settings, self._plan.origin, codex.trusted_hooks)
        self._hook_warnings = await run_sync(hooks.warnings, *arguments)

    async def _attempt(self) -> bool:
        """Run Codex once. True where it found the session busy, and should be started again."""
        plan, observer = self._plan, self._observer
        if plan.resumed_id and plan.continued:
            await launch.wait_for_writer(plan.resumed_id, plan.minutes, self._recorder)
            self._rollout_offset = rollout.size(plan.continued.rollout)
        self._stream = Stream(str(plan.codex.cwd))
        self._began, self._heard = self._began or time.monotonic(), time.monotonic()
        first = self._child is None
        child = self._child = launch.start(plan, self._recorder.run, observer.placeholders)
        # Codex starts up meanwhile, but can do nothing until it has its prompt.
        if first and plan.watched:
            await run_sync(observer.before)
        async with anyio.create_task_group() as pipes:
            pipes.start_soon(child.feed, plan.prompt)
            await child.read_lines(self._take)
            pipes.cancel_scope.cancel()
        if self._stream.ended:
            return False
        await child.wait(_SETTLE_SECONDS)
        if busy := self._stream.session_id is None and failures.session_is_busy(child.stderr()):
            await child.reap()
        return busy

    def _take(self, line: bytes) -> bool:
        recorder, stream = self._recorder, self._stream
        self._heard = time.monotonic()
        recorder.log(line)
        is_new, patches = stream.session_id is None, stream.patches
        progress = stream.take(line)
        if stream.patches > patches:
            self._observer.look_ahead(stream.patched)
        if is_new and stream.session_id:
            recorder.result.session_id = stream.session_id
            with recorder.tolerantly():
                recorder.ticket.name_session(stream.session_id)
            recorder.save_note(stream.session_id, report.note(self._plan, recorder.result, self._rollout_offset))
            recorder.save()
        if progress:
            recorder.progress(progress)
        return stream.ended

    async def _end_codex(self) -> None:
        child, stream = self._child, self._stream
        if child is None or child.closed:
            return
        if not stream.ended:
            # A session that is stopped before Codex has written it down cannot be resumed.
            with anyio.move_on_after(_SETTLE_SECONDS):
                while stream.session_id and child.exit_code is None and not rollout.has_turn(stream.session_id):
                    await anyio.sleep(0.005)
            await child.stop()
            return
        unconfined = self._plan.codex.grant.sandbox == "danger-full-access" and stream.ledger.total
        if stream.session_id and (stream.running or unconfined):
            await child.stop_commands(stream.session_id)
        child.let_finish()

    async def _conclude(self, problem: Problem | None) -> None:
        recorder, result, child = self._recorder, self._recorder.result, self._child
        if child and not child.closed and not problem:
            await run_sync(self._investigate, child)
        else:
            stopped = recorder.stop_reason or ("cancelled", CANCELLED)
            result.fail(problem or report.interruption(*stopped), "failed" if problem else stopped[0])
        if self._plan.worktree and result.worktree:
            with suppress(Problem, OSError):
                await run_sync(worktrees.tidy, worktrees.at(self._plan.worktree), result)

    def _investigate(self, child: Child) -> None:
        plan, stream, recorder, result = self._plan, self._stream, self._recorder, self._recorder.result
        stream.close()
        turn, rollout_bytes = report.read_rollout(plan, stream, self._rollout_offset)
        stderr = child.stderr()
        stream.ledger.stderr(stderr)
        for entry in stream.ledger.recovered:
            recorder.log(json.dumps({"type": "command.unstreamed", **entry.wire()}).encode())
        files, warnings = self._observer.after(stream.patched)
        result.list_files(files)
        result.warnings += [*self._hook_warnings, *warnings]
        report.fill(result, plan, stream, turn)
        if child.skipped_lines:
            result.warnings.append(
                f"{child.skipped_lines} of Codex's events were over {MAX_LINE_BYTES >> 20} MB: skipped."
            )
        if left_out := [name for name in self._left_out if stream.ledger.total and _may_be_needed(name)]:
            result.warnings.append(f"Ignored files are not in the worktree: {some([*map(encodable, left_out)], 5)}.")
        report.judge(result, plan, stream, recorder.stop_reason, child.exit_code, stderr)
        if stream.session_id:
            recorder.save_note(stream.session_id, report.note(plan, result, rollout_bytes))


def _may_be_needed(ignored: str) -> bool:
    return not ignored.endswith(("cache/", "cache__/", ".pyc", ".DS_Store"))
