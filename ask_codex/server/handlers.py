"""What each tool does. A problem becomes a result, never a protocol error."""

import itertools
import json
from contextlib import suppress
from functools import partial

from anyio.to_thread import run_sync
from mcp import types

from ask_codex.codex import binary, catalog
from ask_codex.model.arguments import Ask, Review, RunQuery, SessionQuery, SettingsQuery
from ask_codex.model.base import Json, Model
from ask_codex.model.errors import Problem, nearest
from ask_codex.model.result import Result
from ask_codex.model.text import one_line
from ask_codex.plan import config
from ask_codex.plan.plan import Job
from ask_codex.run import sessions
from ask_codex.run.service import Service, nested
from ask_codex.run.waiting import Progress
from ask_codex.server import clients, picker, tools
from ask_codex.server.clients import Context
from ask_codex.setup import overview
from ask_codex.store import reading, records, worktrees
from ask_codex.system import paths
from ask_codex.wording import results

Reply = types.CallToolResult | types.InputRequiredResult


def build_models(base: type[Model] = Model) -> None:
    """Ahead of the first call, and of the worker threads, which must not build one at the same time."""
    for model in base.__subclasses__():
        model.model_rebuild()
        build_models(model)


def warm_up() -> None:
    with suppress(Problem, OSError):
        catalog.load(binary.find())


async def call(service: Service, ctx: Context, params: types.CallToolRequestParams) -> Reply:
    try:
        return await _dispatch(service, ctx, params)
    except Problem as problem:
        return _reply(Result.of(problem))
    except OSError as error:
        return _reply(Result.of(Problem("crash", f"{error}.", "Check that file and the disk, then call again.")))


async def _dispatch(service: Service, ctx: Context, params: types.CallToolRequestParams) -> Reply:
    if clients.is_nested(ctx):
        raise nested()
    given = params.arguments or {}
    match params.name:
        case "AskCodex":
            return await _start(service, ctx, Job(ask=Ask.parse(given)))
        case "CodexReview":
            return await _start(service, ctx, Job(review=Review.parse(given)))
        case "CodexRun":
            return await _run(service, ctx, RunQuery.parse(given))
        case "CodexSessions":
            return _data(await run_sync(sessions.query, SessionQuery.parse(given)))
        case "CodexSettings":
            cwd = paths.existing_folder(None)
            edited = await picker.edit(ctx, params, cwd) if SettingsQuery.parse(given).edit else {}
            if isinstance(edited, types.InputRequiredResult):
                return edited
            status = edited | await run_sync(overview.status, cwd)
            return _data(status, overview.describe(status))
    raise Problem(
        "input", f"Unknown tool {one_line(params.name)}.", f"Did you mean {nearest(params.name, tools.NAMES)}?"
    )


def _progress(ctx: Context) -> Progress:
    steps = itertools.count(1)

    async def report(line: str) -> None:
        await ctx.session.report_progress(next(steps), message=line)

    return report


def _patience(ctx: Context, asked: float | None) -> float | None:
    """The call's wait, else the setting's, and never past a limit of the client's that would lose the run."""
    wanted = config.own_or_default().wait_seconds if asked is None else asked
    return min((seconds for seconds in (wanted, clients.seconds_allowed(ctx)) if seconds is not None), default=None)


async def _start(service: Service, ctx: Context, job: Job) -> Reply:
    job.caller = clients.permissions(ctx)
    detach = bool(job.ask and job.ask.detach)
    return _reply(await service.submit(job, _progress(ctx), detach=detach, patience=partial(_patience, ctx)))


async def _run(service: Service, ctx: Context, query: RunQuery) -> Reply:
    run_ids = [query.run_id] if isinstance(query.run_id, str) else query.run_id or []
    if query.part and query.action != "wait":
        raise Problem("input", f"part cannot go with {query.action}.", "Make two calls.")
    if len(run_ids) != 1 and (query.part or query.action != "wait") and not (run_ids and query.action == "cancel"):
        raise Problem("input", f"{query.part or query.action} needs exactly one runId.", "Pass one.")
    if not run_ids:
        return _data({"runs": await run_sync(reading.recent, paths.existing_folder(query.cwd))})
    if query.part:
        run, size = records.find(run_ids[0]), config.own_or_default().max_result_chars
        page = await run_sync(reading.page, run, query.part, query.offset, size, service.unstored_answer(run.id))
        more = f"\n[More: pass offset {page['nextOffset']}]" if "nextOffset" in page else ""
        return _data(page, page["content"] + more or f"The {query.part} is empty.")
    if query.action == "wait":
        return _reply(await service.wait(run_ids, _patience(ctx, query.wait_seconds), _progress(ctx)))
    if query.action == "cancel":
        ended = await service.cancel(run_ids)
        if len(ended) > 1:
            return _data({"runs": [{"runId": result.run_id, "status": result.status} for result in ended]})
        return _reply(ended[0])
    return _reply(await run_sync(worktrees.settle, records.find(run_ids[0]), query.action, clients.permissions(ctx)))


def _reply(result: Result) -> types.CallToolResult:
    text, structure = results.for_model(result, config.own_or_default().max_result_chars)
    return _data(structure, text, is_error=result.is_error)


def _data(structure: Json, text: str | None = None, *, is_error: bool = False) -> types.CallToolResult:
    content = types.TextContent(text=text or json.dumps(structure, ensure_ascii=False, separators=(",", ":")))
    return types.CallToolResult(content=[content], structured_content=structure, is_error=is_error)
