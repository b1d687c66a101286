"""The stdio server: its handlers, its start and its end."""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from ask_codex import __version__, api
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.server import replies, tools
from ask_codex.server.context import Context, caller_of
from ask_codex.system import installation, memory

_IDLE_SECONDS = 0.03
_PROMPT = types.Prompt(name="codex", description="Choose the default model, reasoning effort and sandbox for Codex")
_PROMPT_TEXT = (
    'Call the CodexSettings tool with {"edit": true}, so that I can choose the defaults for Codex. '
    "Then show me the settings that it returns. Change no file yourself."
)


class App:
    """The engine is imported after the tool list has gone out, so that the server starts as fast as an empty one."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._engine: api.Engine | None = None

    def _started_engine(self) -> api.Engine:
        if self._engine is None:
            self._engine = api.Engine(self._tasks)
            api.build_models()
            memory.settle()
        return self._engine

    async def _warm_up(self) -> None:
        # Importing the engine holds the event loop, so whatever waits to be written goes out first.
        await anyio.sleep(_IDLE_SECONDS)
        if self._engine is None:
            with suppress(ImportError):
                self._started_engine()
                await anyio.to_thread.run_sync(api.warm_up)

    async def list_tools(self, ctx: Context, _: object) -> types.ListToolsResult:
        if api.is_nested(caller_of(ctx)):
            return types.ListToolsResult(tools=[])
        self._tasks.start_soon(self._warm_up)
        return types.ListToolsResult(tools=tools.listing())

    async def call_tool(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Whatever goes wrong becomes a result, never a protocol error."""
        try:
            try:
                from ask_codex.server import handlers

                return await handlers.call(self._started_engine(), ctx, params)
            except Problem:
                raise
            except Exception as error:
                installation.require_unchanged()
                what = str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
                raise Problem("crash", f"{what}.", "Check the workspace and the disk, then call again.") from None
        except Problem as problem:
            return replies.of_result(Result.of(problem), None)

    async def list_prompts(self, ctx: Context, _: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[_PROMPT])

    async def get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        if params.name != _PROMPT.name:
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt; the only one is {_PROMPT.name}.")
        message = types.PromptMessage(role="user", content=types.TextContent(text=_PROMPT_TEXT))
        return types.GetPromptResult(description=_PROMPT.description, messages=[message])

    async def shut_down(self) -> None:
        if self._engine:
            await self._engine.shut_down()

    async def leave_on_signal(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for number in signals:
            await self.shut_down()
            # The SDK's thread that reads stdin cannot be cancelled, so an orderly exit would hang.
            os._exit(128 + number)


async def serve() -> None:
    # Outermost, so that a second signal does not cut the clean-up short.
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with anyio.create_task_group() as tasks:
            app = App(tasks)
            tasks.start_soon(app.leave_on_signal, signals)
            server: Server[Any] = Server(
                "ask-codex",
                version=__version__,
                on_list_tools=app.list_tools,
                on_call_tool=app.call_tool,
                on_list_prompts=app.list_prompts,
                on_get_prompt=app.get_prompt,
            )
            async with stdio_server() as (incoming, outgoing):
                try:
                    await server.run(incoming, outgoing, server.create_initialization_options())
                finally:
                    await app.shut_down()
            tasks.cancel_scope.cancel()
