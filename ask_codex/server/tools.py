"""The tool list. Every byte of it sits in each caller's context, so it is kept under 6,500."""

import functools
from typing import Any

from mcp import types

from ask_codex.model.arguments import Arguments, Ask, ReviewRequest, RunQuery, SessionQuery, SettingsQuery

_READS = {"readOnlyHint": True, "openWorldHint": False}
_TOOLS: dict[str, tuple[type[Arguments], str, dict[str, bool]]] = {
    "AskCodex": (
        Ask,
        "Delegate a task to OpenAI's Codex agent. Use it when asked for codex, openai or gpt, for a second opinion, "
        "or for a separable piece of work. Codex reads, edits and runs commands in the workspace. It cannot see this "
        "conversation, so give all that it needs. By default it has no network and cannot commit. Returns its answer "
        "and what really happened. Pass check to get the work proven, and the sessionId to follow up.",
        {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
    ),
    "CodexReview": (
        ReviewRequest,
        "Have Codex review code, read-only: uncommitted work, or a base branch, a commit or a run's changes. "
        "Returns a verdict, findings, and a sessionId for asking about them with AskCodex.",
        {"readOnlyHint": True, "openWorldHint": True},
    ),
    "CodexRun": (
        RunQuery,
        "Wait for, compare, cancel or list Codex runs; page through a part of one; undo its changes; apply, sync "
        "or discard its worktree.",
        {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False},
    ),
    "CodexSessions": (SessionQuery, "List a workspace's Codex sessions, whoever started them, or one's turns.", _READS),
    "CodexSettings": (
        SettingsQuery,
        "Show the settings and their files, the models with their efforts, and the personas.",
        {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False},
    ),
}
NAMES = list(_TOOLS)


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    """Without the null alternatives, titles and bounds that pydantic adds. The handlers check those."""
    options = [_lean(option) for option in schema.get("anyOf", []) if option != {"type": "null"}]
    lean: dict[str, Any] = {"anyOf": options} if len(options) > 1 else next(iter(options), {})
    lean |= {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    return lean | ({"items": _lean(schema["items"])} if "items" in schema else {})


@functools.cache
def listing() -> list[types.Tool]:
    tools = []
    for name, (arguments, description, hints) in _TOOLS.items():
        schema = arguments.model_json_schema()
        required = schema.get("required", [])
        ordered = sorted(schema["properties"].items(), key=lambda pair: pair[0] not in required)
        shape = {"type": "object", "properties": {key: _lean(value) for key, value in ordered}}
        tool: dict[str, Any] = {"name": name, "description": description, "annotations": hints}
        tool["inputSchema"] = shape | {"additionalProperties": False} | ({"required": required} if required else {})
        if name == "AskCodex":
            # Claude Code would hide the tool behind a search.
            tool["_meta"] = {"anthropic/alwaysLoad": True}
        tools.append(types.Tool.model_validate(tool))
    return tools
