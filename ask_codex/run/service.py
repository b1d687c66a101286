"""The runs that this process owns, from their start to their clean-up."""

import os
import shutil
import threading
from contextlib import suppress
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from ask_codex.codex.permissions import Permissions
from ask_codex.model.base import Json
from ask_codex.model.caller import Progress
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.model.text import encodable
from ask_codex.plan import access, planner
from ask_codex.plan.plan import Job, NothingToReview, Plan
from ask_codex.run import conclude, stopping, stored, waiting
from ask_codex.run.recorder import Recorder
from ask_codex.run.runner import Runner
from ask_codex.run.stopping import cancelled
from ask_codex.run.waiting import Handle
from ask_codex.store import listing, pruning, queue, records
from ask_codex.store.formats import FORMAT, Live, Record
from ask_codex.store.queue import Ticket
from ask_codex.store.records import Run, Store
from ask_codex.store.run_ids import new_run_id
from ask_codex.system import helper, paths, project
from ask_codex.workspace import transaction

_CANCEL_WAIT_SECONDS = 30


class Service:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._live: dict[str, Recorder] = {}
        self._awaited: list[Handle] = []
        self._unfinished: set[anyio.Event] = set()
        self._stopping: Problem | None = None

    async def submit(
        self,
        job: Job,
        progress: Progress,
        *,
        detach: bool,
        seconds: float | None,
    ) -> Result:
        """Start a run, and wait for it at most this long."""
        # From here the run must reach an owner, or it would read as a crash.
        with anyio.CancelScope(shield=True):
            try:
                plan, ticket, lock, record = await run_sync(_admit, job, detach)
            except NothingToReview:
                return conclude.nothing_to_review(None)
            if detach:
                handle = await run_sync(_hand_over, ticket.run, lock)
            else:
                handle = self._own(job, plan, Recorder(ticket, lock, record))
        self._awaited.append(handle)
        try:
            if self._stopping:
                self._request_stop(handle, self._stopping)
            return await (await waiting.wait([handle], seconds, progress, until_started=True)).result()
        except BaseException:
            if not detach:
                self._request_stop(handle)
            raise
        finally:
            self._awaited.remove(handle)

    def _own(self, job: Job, plan: Plan, recorder: Recorder) -> Handle:
        self._live[recorder.run.id] = recorder
        self._unfinished.add(finished := anyio.Event())
        runner = Runner(job, plan, recorder, self._tasks)
        self._tasks.start_soon(self._carry_out, runner, recorder, plan.settings.keep_runs_days, finished)
        return Handle(recorder.run, recorder)

    async def _carry_out(self, runner: Runner, recorder: Recorder, keep_days: float, finished: anyio.Event) -> None:
        run = recorder.run
        with anyio.CancelScope(shield=True):
            await runner.run()
            # A result that could not be stored stays in memory.
            if not recorder.fault:
                del self._live[run.id]
            await runner.remove_scratch()
            self._unfinished.remove(finished)
            finished.set()
        if pruning.is_due(run.store, keep_days):
            threading.Thread(target=pruning.prune, args=(run.store, keep_days, run.id)).start()

    async def adopt(self, run_id: str, lock: int) -> Result:
        """Carry out a run that another process prepared, holding the lock that it passed on."""
        run = records.find(run_id)
        job = Job.model_validate_json((run.folder / "request.json").read_bytes())
        ticket = next(ticket for ticket in queue.tickets(run.store) if ticket.run.id == run.id)
        recorder = Recorder(ticket, lock, run.load())
        try:
            self._own(job, planner.plan(job, run), recorder)
        except Problem as problem:
            recorder.publish(recorder.result.failed(problem))
        except NothingToReview:
            recorder.publish(conclude.nothing_to_review(run.id))
        return await (await waiting.wait([Handle(run, recorder)], None, waiting.ignore, until_started=False)).result()

    def _handle(self, run_id: str) -> Handle:
        if recorder := self._live.get(run_id.lower()):
            return Handle(recorder.run, recorder)
        run = records.find(run_id)
        run.load()
        return Handle(run)

    def unstored_result(self, run_id: str) -> Result | None:
        recorder = self._live.get(run_id)
        return recorder.result if recorder and recorder.finished else None

    async def wait(self, run_ids: list[str], seconds: float | None, progress: Progress) -> Result:
        handles = [self._handle(run_id) for run_id in run_ids]
        for handle in handles:
            handle.skip_to_last_line()
        return await (await waiting.wait(handles, seconds, progress, until_started=False)).result()

    async def compare(self, run_ids: list[str], seconds: float | None, progress: Progress) -> list[Json]:
        handles = list({handle.run.id: handle for handle in map(self._handle, run_ids)}.values())
        for handle in handles:
            handle.skip_to_last_line()
        with anyio.move_on_after(seconds):
            while waited := [handle for handle in handles if not handle.ended]:
                await waiting.wait(waited, None, progress, until_started=False)
        await run_sync(stored.recover)
        return await run_sync(listing.compared, [handle.run for handle in handles], stored.current)

    async def cancel(self, run_ids: list[str], caller: Permissions | None) -> list[Result]:
        handles = [self._handle(run_id) for run_id in run_ids]
        for handle in (handle for handle in handles if not handle.ended):
            access.require_could_have_started(caller, handle.recorder.record if handle.recorder else handle.run.load())
        for handle in handles:
            self._request_stop(handle)
        for handle in handles:
            await waiting.wait([handle], _CANCEL_WAIT_SECONDS, waiting.ignore, until_started=False)
        if deaf := next((handle.run for handle in handles if not handle.ended), None):
            message = f"Run {deaf.id} is still running: its owner, process {deaf.load().live.owner}, does not respond."
            raise Problem("busy", message, "End that process, which stops Codex too.")
        return [await handle.result() for handle in handles]

    def _request_stop(self, handle: Handle, why: Problem | None = None) -> None:
        if handle.recorder:
            handle.recorder.halt.request(why or cancelled())
        elif not handle.ended:
            with suppress(OSError):
                stopping.request(handle.run)

    def interrupt(self) -> None:
        """Stop the runs that this process owns, and the detached ones that it started and still waits for."""
        self._stopping = cancelled("The run was interrupted.")
        for handle in (*self._awaited, *(Handle(recorder.run, recorder) for recorder in self._live.values())):
            self._request_stop(handle, self._stopping)

    async def shut_down(self) -> None:
        """Stop and record every turn. A Codex that is merely finishing its own shutdown is left to the watchdog."""
        with anyio.CancelScope(shield=True):
            while self._unfinished:
                for recorder in self._live.values():
                    recorder.halt.request(cancelled("The run was stopped because ask-codex was shut down."))
                await next(iter(self._unfinished)).wait()
            # An `apply` in a worker thread must end before the process does.
            await run_sync(transaction.forbid_new)


def _admit(job: Job, detach: bool) -> tuple[Plan, Ticket, int, Record]:
    stored.recover()
    real = Store(paths.state_dir())
    try:
        return _enter(job, real, None)
    except OSError as error:
        reason = f"Runs cannot be stored in {real.root}: {error.strerror}."
    fix = "Free some space there, or set XDG_STATE_HOME to a writable folder."
    if detach:
        raise Problem("store", f"{reason} A detached run needs the store.", fix)
    try:
        return _enter(job, records.temporary_store(), reason)
    except OSError:
        raise Problem("store", f"{reason} Nor can the temporary folder take them.", fix) from None


def _enter(job: Job, target: Store, fault: str | None) -> tuple[Plan, Ticket, int, Record]:
    run_id = new_run_id()
    plan = planner.plan(job, Run(target, run_id))
    if fault and plan.worktree:
        raise Problem("store", f"{fault} A worktree needs the store.", "Set XDG_STATE_HOME to a writable folder.")
    if fault:
        plan = replace(plan, warnings=(*plan.warnings, f"{fault} This one is kept only until ask-codex exits."))
    workspace = encodable(str(project.workspace_of(plan.origin)))
    opening = conclude.opening(plan)
    record = Record(format=FORMAT, title=plan.title, workspace=workspace, worktree=plan.worktree, result=opening)
    record = record.but(writes=plan.writes, live=Live(owner=os.getpid()))
    run, lock = target.create(run_id, record, job.model_dump_json(exclude_defaults=True).encode())

    def stop(others: list[Run]) -> None:
        for other in others:
            access.require_could_have_started(job.caller, other.load())
        for other in others:
            stopping.request(other, run_id)

    try:
        continues = plan.continued.session_id if plan.continued else None
        if continues and job.ask and job.ask.interrupt:
            return plan, queue.take_over(run, continues, plan.settings.max_concurrent, stop), lock, record
        return plan, queue.take(run, continues, forks=plan.resumed_id is None), lock, record
    except (Problem, OSError):
        os.close(lock)
        shutil.rmtree(run.folder, ignore_errors=True)
        (target.index_of(workspace) / run_id).unlink(missing_ok=True)
        raise


def _hand_over(run: Run, lock: int) -> Handle:
    try:
        helper.start_detached(["run", "--adopt", f"{run.id}:{lock}"], lock)
    finally:
        os.close(lock)
    return Handle(run)
