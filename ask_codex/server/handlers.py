"""What each tool does."""

import os

from anyio.to_thread import run_sync
from mcp import types

from ask_codex import api
from ask_codex.model.arguments import Ask, ReviewRequest, RunQuery, SessionQuery, SettingsQuery
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem, did_you_mean
from ask_codex.model.result import Part, Result
from ask_codex.model.text import one_line
from ask_codex.server import limits, picker, replies, roots, tools
from ask_codex.server.context import Context, caller_of, progress_of
from ask_codex.setup import overview
from ask_codex.system import paths
from ask_codex.wording import fitting, receipt

ToolReply = types.CallToolResult | types.InputRequiredResult

_TAKE_A_LIST = ("wait", "compare", "cancel", "discard")


async def call(engine: api.Engine, ctx: Context, params: types.CallToolRequestParams) -> ToolReply:
    api.refuse_if_nested(caller_of(ctx))
    given = params.arguments or {}
    folders = await roots.find(ctx, params) if _needs_a_project(params.name, given) else []
    if folders is None:
        return types.InputRequiredResult(input_requests={**roots.question(ctx)})
    warnings = []
    if folders and params.name != "CodexSettings":
        if len(folders) > 1 and not given.get("cwd"):
            warnings = [f"The client has {len(folders)} folders open, and the first is used. For another, pass `cwd`."]
        given = given | {"cwd": os.path.join(folders[0], given.get("cwd") or "")}
    match params.name:
        case "AskCodex":
            return await _start(engine, ctx, Ask.parse(given), warnings)
        case "CodexReview":
            return await _start(engine, ctx, ReviewRequest.parse(given), warnings)
        case "CodexRun":
            return await _run(engine, ctx, RunQuery.parse(given))
        case "CodexSessions":
            found = await run_sync(api.sessions, SessionQuery.parse(given))
            return replies.of_data(fitting.fitted_sessions(found, api.own_settings().max_result_chars))
        case "CodexSettings":
            cwd = paths.existing_folder(folders[0] if folders else None)
            edited = await picker.edit(ctx, params, cwd) if SettingsQuery.parse(given).edit else {}
            if isinstance(edited, types.InputRequiredResult):
                return edited
            status = edited | await run_sync(overview.status, cwd)
            return replies.of_data(status, overview.describe(status))
    raise Problem("input", f"Unknown tool {one_line(params.name)}.", did_you_mean(params.name, tools.NAMES, "tools"))


def _needs_a_project(tool: str, given: Json) -> bool:
    """Whether the call would otherwise work in the server's own folder, or below it."""
    if tool not in tools.NAMES or not isinstance(cwd := given.get("cwd") or "", str):
        return False
    return not cwd.startswith(("/", "~")) if cwd else not (given.get("sessionId") or given.get("runId"))


async def _start(engine: api.Engine, ctx: Context, request: Ask | ReviewRequest, warnings: list[str]) -> ToolReply:
    caller = caller_of(ctx)
    detach = isinstance(request, Ask) and request.detach
    seconds = limits.patience(caller, request.wait_seconds)
    result = await engine.start(request, caller, progress_of(ctx), detach=detach, seconds=seconds)
    return _reply(result.with_warnings(*warnings))


def _check(query: RunQuery) -> None:
    if query.part and query.action != "wait":
        raise Problem("input", f"`part` cannot go with {query.action}.", "Make two calls.")
    if query.paths is not None and query.action not in ("apply", "undo"):
        raise Problem("input", f"`paths` cannot go with {query.action}.", "Leave `paths` out.")
    if not query.run_ids and (query.part or query.action != "wait"):
        raise Problem("input", f"{query.part or query.action} needs a run.", "Pass its `runId`.")
    if len(query.run_ids) > 1 and (query.part or query.action not in _TAKE_A_LIST):
        raise Problem("input", f"{query.part or query.action} takes one run at a time.", "Pass one `runId`.")


async def _run(engine: api.Engine, ctx: Context, query: RunQuery) -> ToolReply:
    _check(query)
    if not query.run_ids:
        return replies.of_data({"runs": await run_sync(api.list_runs, query.cwd)})
    if query.part:
        return await _page(engine, query.run_ids[0], query.part, query.offset)
    seconds = limits.patience(caller_of(ctx), query.wait_seconds)
    if query.action == "wait":
        return _reply(await engine.wait(query.run_ids, seconds, progress_of(ctx)))
    if query.action == "compare":
        return replies.of_data({"runs": await engine.compare(query.run_ids, seconds, progress_of(ctx))})
    done = await (
        engine.cancel(query.run_ids, caller_of(ctx))
        if query.action == "cancel"
        else run_sync(api.act, query, caller_of(ctx))
    )
    if len(done) == 1:
        return _reply(done[0])
    is_error = query.action == "discard" and any(result.is_error for result in done)
    return replies.of_data({"runs": [receipt.in_brief(result, "mcp") for result in done]}, is_error=is_error)


async def _page(engine: api.Engine, run_id: str, part: Part, offset: int) -> ToolReply:
    size = api.own_settings().max_result_chars
    page = await run_sync(api.read_part, run_id, part, offset, size, engine.unstored_result(run_id))
    more = f"\n[More: pass offset {page['nextOffset']}]" if "nextOffset" in page else ""
    return replies.of_data(page, page["content"] + more or f"The {part} is empty.")


def _reply(result: Result) -> types.CallToolResult:
    return replies.of_result(result, api.own_settings().max_result_chars)
