"""What the SDK knows of a call, in our own terms."""

import itertools
from typing import Any

from mcp.server import ServerRequestContext

from ask_codex.model.caller import Caller, Progress

Context = ServerRequestContext[Any]


def is_stateless(ctx: Context) -> bool:
    """From this version on, a server asks the client nothing during a call. It replies with a question instead."""
    return ctx.protocol_version >= "2026-07-28"


def caller_of(ctx: Context) -> Caller:
    client = ctx.session.client_params
    return Caller(client.client_info.name if client else "", dict(ctx.meta or {}))


def progress_of(ctx: Context) -> Progress:
    steps = itertools.count(1)

    async def report(line: str) -> None:
        await ctx.session.report_progress(next(steps), message=line)

    return report
