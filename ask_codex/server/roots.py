"""Finding the project for a server that an editor started somewhere else, such as the home folder."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import anyio
from mcp import MCPError, types
from pydantic import ValidationError

from ask_codex.server.context import Context, is_stateless
from ask_codex.system import paths, project

_KEY = "roots"
_SECONDS = 5


def question(ctx: Context) -> dict[str, types.ListRootsRequest]:
    """What a client of the stateless protocol must answer along with its call. Empty where it need not be asked."""
    offered = ctx.session.client_capabilities
    if offered is None or offered.roots is None:
        return {}
    with suppress(FileNotFoundError):
        root = project.repository_root(Path.cwd())
        if root and not project.is_no_project(root):
            return {}
    return {_KEY: types.ListRootsRequest()}


async def find(ctx: Context, params: types.CallToolRequestParams) -> list[Path] | None:
    """The client's folders, where the server's own will not do. None while the `question` is unanswered."""
    if not question(ctx):
        return []
    answer: object = None
    if not is_stateless(ctx):
        with anyio.move_on_after(_SECONDS), suppress(MCPError, ValidationError):
            answer = await ctx.session.send_request(types.ListRootsRequest(), types.ListRootsResult)
    elif (answer := (params.input_responses or {}).get(_KEY)) is None:
        return None
    places = [urlsplit(str(root.uri)) for root in answer.roots] if isinstance(answer, types.ListRootsResult) else []
    folders = [paths.real(unquote(place.path)) for place in places if place.netloc in ("", "localhost")]
    folders = [folder for folder in folders if os.path.isdir(folder) and not project.is_no_project(folder)]
    with suppress(FileNotFoundError):
        if any(paths.inside(Path.cwd(), folder) for folder in folders):
            return []
    return folders
