"""From a plan to a result: wait in line, run Codex, stop it if need be, and find out what happened."""

import itertools
import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from ask_codex import paths, planner, report
from ask_codex.codex import failures, hooks, rollout
from ask_codex.codex.binary import INSTALL
from ask_codex.codex.events import Stream
from ask_codex.errors import Problem
from ask_codex.observer import Observer
from ask_codex.planner import Job, Plan
from ask_codex.process.child import MAX_LINE_BYTES, Child
from ask_codex.runs import queue, worktrees
from ask_codex.runs.recorder import Recorder
from ask_codex.runs.store import locked
from ask_codex.text import encodable, some

CANCEL = "cancel"
CANCELLED = "The run was cancelled."
_TICK_SECONDS = 0.05
_SETTLE_SECONDS = 0.3


class Runner:
    def __init__(self, job: Job, plan: Plan, recorder: Recorder) -> None:
        self._job, self._plan, self._recorder = job, plan, recorder
        self._stream = Stream(str(plan.codex.cwd))
        self._child: Child | None = None
        self._observer: Observer | None = None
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
        if self._observer:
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
                    await self._prepare_place()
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
            recorder.record.worktree = self._plan.worktree
            recorder.record.result = report.opening(self._plan, recorder.run.id)

    async def _prepare_place(self) -> None:
        plan = self._plan
        self._observer = Observer(plan, self._recorder)
        if plan.worktree:
            await run_sync(self._enter_worktree)
            self._observer = Observer(plan, self._recorder)
        self._observer.announce()

    def _enter_worktree(self) -> None:
        plan, recorder = self._plan, self._recorder
        assert plan.worktree and self._observer
        worktree = worktrees.at(plan.worktree)
        parent = worktrees.at(plan.continued.worktree) if plan.continued and plan.continued.worktree else None
        # Once announced, the worktree is safe from apply, discard and pruning.
        with locked(paths.private_folder(worktree.home.parent)):
            self._observer.announce()
        if not worktree.exists:
            forked = parent if parent and parent.exists and parent.origin == worktree.origin else None
            self._left_out = worktree.create(forked, plan.denied)
        for folder in (plan.codex.cwd, *plan.codex.grant.folders):
            if paths.inside(folder, worktree.tree):
                folder.mkdir(parents=True, exist_ok=True)
        recorder.result.worktree = "kept"

    async def _check_hooks(self) -> None:
        codex = self._plan.codex
        arguments = (codex.binary, codex.settings, self._plan.origin, codex.trusted_hooks)
        self._hook_warnings = await run_sync(hooks.warnings, *arguments)

    async def _wait_for_writer(self) -> None:
        """The session's last Codex may still be shutting down, or a person may have it open."""
        session_id = self._plan.resumed_id
        if session_id and rollout.has_writer(session_id):
            with anyio.move_on_after(self._plan.minutes * 60):
                for attempt in itertools.count():
                    await anyio.sleep(0.003 if attempt < 20 else _TICK_SECONDS / 2)
                    if not rollout.has_writer(session_id):
                        return
                    if attempt == 20:
                        self._recorder.progress("queued: waiting for another Codex to close this session")
            fix = "Close it there, or pass fork to branch off."
            raise Problem("session", "Another Codex keeps this session open.", fix)

    async def _attempt(self) -> bool:
        """Run Codex once. True where it found the session busy, and should be started again."""
        plan, observer = self._plan, self._observer
        assert observer
        await self._wait_for_writer()
        if plan.resumed_id and plan.continued:
            self._rollout_offset = rollout.size(plan.continued.rollout)
        self._stream = Stream(str(plan.codex.cwd))
        self._began, self._heard = self._began or time.monotonic(), time.monotonic()
        first = self._child is None
        child = self._child = self._start(observer.placeholders)
        # Codex starts up meanwhile, but can do nothing until it has its prompt.
        if first and observer.is_watching:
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

    def _start(self, placeholders: list[str]) -> Child:
        plan, run = self._plan, self._recorder.run
        scratch, codex, schema_file = run.folder / "scratch", plan.codex, None
        if plan.schema:
            schema_file = paths.private_folder(scratch) / "schema.json"
            paths.replace_file(schema_file, json.dumps(plan.schema.strict).encode())
        if any("," in str(image) for image in codex.images):
            codex = replace(codex, images=[_without_comma(image, scratch, n) for n, image in enumerate(codex.images)])
        try:
            return Child(
                codex.argv(run.id, schema_file),
                cwd=codex.cwd,
                env=codex.binary.environment(),
                run_id=run.id,
                placeholders=placeholders,
                scratch=scratch,
                sandboxed=codex.grant.sandbox != "danger-full-access",
            )
        except OSError as error:
            if error.filename == codex.binary.path:
                raise Problem("codex_missing", f"{error.filename} cannot start: {error.strerror}.", INSTALL) from None
            fix = "Check that the workspace exists, and that the temporary folder has room."
            raise Problem("crash", f"Codex could not be started: {error}", fix) from None

    def _take(self, line: bytes) -> bool:
        recorder, stream = self._recorder, self._stream
        self._heard = time.monotonic()
        recorder.log(line)
        is_new = stream.session_id is None
        progress = stream.take(line)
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
        assert self._observer
        for command in stream.running.values():
            stream.ledger.streamed(command, None, "")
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


def _without_comma(image: Path, scratch: Path, number: int) -> Path:
    """Codex splits an image's path at each comma."""
    link = paths.private_folder(scratch) / f"{number}-{image.name.replace(',', '_')}"
    if not link.is_symlink():
        link.symlink_to(image)
    return link
