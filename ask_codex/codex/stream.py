"""Decoding the lines that `codex exec --json` prints. As of Codex 0.177; what is not understood is passed over."""

import json
import re
import shlex
from typing import Literal

from pydantic_core import from_json

from ask_codex.codex import events
from ask_codex.codex.events import Event
from ask_codex.codex.rollout import UUID
from ask_codex.model.base import Json
from ask_codex.model.loose import listed, number_at, table, text_at
from ask_codex.model.result import Usage


def decode(line: bytes) -> Event | None:
    try:
        given = table(from_json(line, cache_strings="keys"))
    except ValueError:
        return None
    match given.get("type"):
        case "thread.started" if UUID.fullmatch(text_at(given, "thread_id")):
            return events.SessionStarted(given["thread_id"])
        case "turn.completed":
            return events.TurnCompleted(Usage.of(given.get("usage")))
        case "turn.failed":
            return events.TurnFailed(text_at(given.get("error"), "message") or text_at(given, "error"))
        case "error":
            return events.Retrying(text_at(given, "message"))
        case "item.started":
            return _started(table(given, "item"))
        case "item.completed":
            return _completed(table(given, "item"))
    return None


def _started(item: Json) -> Event | None:
    match item.get("type"):
        case "command_execution":
            return events.CommandStarted(text_at(item, "id"), unwrap(text_at(item, "command")))
        case "mcp_tool_call":
            return events.ToolStarted(text_at(item, "id"), text_at(item, "server"), text_at(item, "tool"))
    return None


def _completed(item: Json) -> Event | None:
    match item.get("type"):
        case "agent_message":
            return events.Message(text_at(item, "text"), text_at(item, "phase") or None)
        case "reasoning":
            return events.Thought(text_at(item, "text"))
        case "web_search":
            return events.Searched(text_at(item, "query"))
        case "command_execution":
            command = unwrap(text_at(item, "command"))
            output = text_at(item, "aggregated_output")
            return events.CommandEnded(text_at(item, "id"), command, number_at(item, "exit_code"), output)
        case "file_change" if item.get("status") not in ("failed", "declined"):
            changes = [(text_at(change, "path"), text_at(change, "kind")) for change in listed(item.get("changes"))]
            return events.Patched(tuple(change for change in changes if change[0]))
        case "mcp_tool_call":
            return tool_ended(item)
        case "error":
            return events.Notice(text_at(item, "message"))
    return None


def tool_ended(item: Json) -> events.ToolEnded:
    """The stream and the session file describe an MCP call alike, but only the file says whether it is read-only."""
    status: Literal["completed", "failed", "refused"] = "completed" if item.get("status") == "completed" else "failed"
    if re.search(r"approval|rejected|cancelled|blocked", text_at(item.get("error"), "message")):
        status = "refused"
    read_only = item.get("readOnlyHint") is True
    return events.ToolEnded(text_at(item, "id"), text_at(item, "server"), text_at(item, "tool"), status, read_only)


def encode(event: events.CommandEnded | events.Patched, thread_id: str) -> bytes:
    """A sub-agent's step as a line of the stream, which itself leaves sub-agents out."""
    item: Json
    if isinstance(event, events.Patched):
        item = {"type": "file_change", "changes": [{"path": path, "kind": kind} for path, kind in event.changes]}
    else:
        item = {"type": "command_execution", "command": shlex.join(["sh", "-c", event.command])}
        item |= {"aggregated_output": event.output, "exit_code": event.exit_code}
    return json.dumps({"type": "item.completed", "sub_agent": thread_id, "item": item}).encode()


def unwrap(command: str) -> str:
    """The script inside `/bin/bash -lc '…'`. shlex would do, but takes seconds on a long here-document."""
    wrapper = re.match(r"\S*sh -l?c ", command)
    if not wrapper:
        return command

    def unquoted(piece: re.Match[str]) -> str:
        return re.sub(r'\\([\\"$`])', r"\1", piece[2]) if piece[2] else piece[1] or piece[3] or ""

    return re.sub(r"""(?s)'([^']*)'|"((?:[^"\\]++|\\.)*+)"|\\(.)""", unquoted, command[wrapper.end() :])
