"""Each operation once, for both doors.

Each function imports what it needs when it is called, so that a light command does not pay for the whole engine.
"""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ask_codex.model.arguments import Ask, ReviewRequest, RunQuery, SessionQuery
from ask_codex.model.base import Json, Model
from ask_codex.model.caller import Caller, Progress
from ask_codex.model.errors import Problem
from ask_codex.model.result import Part, Result
from ask_codex.model.settings import Settings
from ask_codex.system import installation, paths, project
from ask_codex.system.stop import MARKER

if TYPE_CHECKING:
    from anyio.abc import TaskGroup


PERSON = Caller()


class Engine:
    """The operations that start, stop or wait for runs. The runs that it owns live in `tasks`."""

    def __init__(self, tasks: "TaskGroup") -> None:
        from ask_codex.run.service import Service

        self._service: Service = Service(tasks)

    async def start(
        self, request: Ask | ReviewRequest, caller: Caller, progress: Progress, *, detach: bool, seconds: float | None
    ) -> Result:
        """Start a task or a review, and wait for it at most this long."""
        from ask_codex.codex import as_client
        from ask_codex.plan.plan import Job

        refuse_if_nested(caller)
        installation.require_unchanged()
        job = Job(ask=request) if isinstance(request, Ask) else Job(review=request)
        job = job.but(caller=as_client.permissions(caller))
        wait = 0 if detach and request.wait_seconds is None else seconds
        return await self._service.submit(job, progress, detach=detach, seconds=wait)

    async def adopt(self, run_id: str, lock: int) -> Result:
        return await self._service.adopt(run_id, lock)

    async def wait(self, run_ids: list[str], seconds: float | None, progress: Progress) -> Result:
        return await self._service.wait(run_ids, seconds, progress)

    async def compare(self, run_ids: list[str], seconds: float | None, progress: Progress) -> list[Json]:
        """Wait for them all, and rank them."""
        return await self._service.compare(run_ids, seconds, progress)

    async def cancel(self, run_ids: list[str], caller: Caller) -> list[Result]:
        from ask_codex.codex import as_client

        return await self._service.cancel(run_ids, as_client.permissions(caller))

    def unstored_result(self, run_id: str) -> Result | None:
        return self._service.unstored_result(run_id.lower())

    def interrupt(self) -> None:
        self._service.interrupt()

    async def shut_down(self) -> None:
        await self._service.shut_down()


def is_nested(caller: Caller) -> bool:
    """Whether the call comes from a Codex that ask-codex started."""
    if os.environ.get(MARKER):
        return True
    from ask_codex.codex import recognition

    return recognition.is_codex(caller) and recognition.was_started_by_us()


def refuse_if_nested(caller: Caller) -> None:
    if is_nested(caller):
        raise Problem("sandbox", "A Codex that ask-codex started cannot delegate again.", "Do the task yourself.")


def time_limit_of(caller: Caller) -> float | None:
    """After how many seconds a calling Codex cuts a call. None for any other caller."""
    from ask_codex.codex import as_client, recognition

    return as_client.time_limit() if recognition.is_codex(caller) else None


def own_settings() -> Settings:
    from ask_codex.plan import config

    return config.own_or_default()


def build_models(base: type[Model] = Model) -> None:
    """Ahead of a server's first call, and of its worker threads, which must not build a model at the same time."""
    # Their models are among those to build, and a later import could meet the files of another version.
    from ask_codex.codex import as_client, history  # noqa: F401
    from ask_codex.run import glance, recovery  # noqa: F401
    from ask_codex.store import actions  # noqa: F401

    for model in base.__subclasses__():
        model.model_rebuild()
        build_models(model)


def warm_up() -> None:
    from ask_codex.codex import binary, capabilities, inquiry

    with suppress(Problem, OSError):
        capabilities.load(binary.find())
        inquiry.load(binary.find(), paths.existing_folder(None))


def list_runs(cwd: str | None, limit: int | None = None) -> list[Json]:
    from ask_codex.run import stored
    from ask_codex.store import listing

    stored.recover()
    return listing.recent(paths.existing_folder(cwd), listing.RECENT if limit is None else limit, stored.current)


def usage(since: float) -> Json:
    from ask_codex.store import spending
    from ask_codex.store.records import Store

    return spending.report(Store(paths.state_dir()), since)


def show_run(run_id: str) -> Result:
    from ask_codex.run import stored
    from ask_codex.store import records

    stored.recover()
    return stored.result_of(records.find(run_id))


def read_part(run_id: str, part: Part, offset: int, size: int, unstored: Result | None = None) -> Json:
    from ask_codex.run import stored
    from ask_codex.store import records

    stored.recover()
    return stored.page(records.find(run_id), part, offset, size, unstored)


def act(query: RunQuery, caller: Caller) -> list[Result]:
    """Apply, undo, sync or discard each run's work. Among several, one that fails does not stop the others."""
    from ask_codex.codex import as_client
    from ask_codex.run import stored
    from ask_codex.store import actions, records

    stored.recover()
    allowed = as_client.permissions(caller)
    results = []
    for run in [*map(records.find, query.run_ids)]:
        try:
            if query.action == "sync" and allowed:
                from ask_codex.plan import access

                access.require_could_have_started(allowed, run.load())
            results.append(
                actions.act(run, query.action, query.paths or [], allowed.may_write if allowed else lambda _: True)
            )
        except Problem as problem:
            if len(query.run_ids) == 1:
                raise
            results.append(Result.of(problem).but(run_id=run.id))
    return results


def sessions(query: SessionQuery) -> Json:
    """A workspace's sessions, those in its worktrees included; or one session's turns."""
    if query.session_id:
        from ask_codex.codex import history

        return history.read_session(query.session_id, query.limit)
    from ask_codex.codex.sessions import list_sessions
    from ask_codex.store.records import Store

    folder = paths.existing_folder(query.cwd)
    workspace = project.workspace_of(folder)
    found = list_sessions([workspace, Store(paths.state_dir()).worktrees_of(workspace)], query.limit)
    return {"sessions": [(one.but(cwd="") if one.cwd == str(folder) else one).wire() for one in found]}
