"""Decoding the records of a session file. The format is undocumented, so what is not understood is passed over."""

import json
import re
import shlex
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError
from pydantic_core import from_json

from ask_codex.codex import events
from ask_codex.codex.events import Event
from ask_codex.codex.permissions import Access, Permissions, access_named, rules_of
from ask_codex.codex.rollout import HEAD_BYTES, UUID
from ask_codex.codex.stream import tool_ended
from ask_codex.model.base import Json
from ask_codex.model.loose import listed, number_at, table, text_at
from ask_codex.model.result import Limit, Usage
from ask_codex.model.sandbox import SANDBOXES

# Most of a file's bytes are instructions and the model's own input, which are not worth parsing.
_WANTED = re.compile(
    rb'"type": ?"(?:turn_context|token_usage_record|event_msg|(?:function|custom_tool|local_shell)_call(?:_output)?)"'
)
_PLANS_OWN_BUCKET = ("", "codex")


def decode(line: bytes) -> Event | None:
    if not _WANTED.search(line, 0, HEAD_BYTES):
        return None
    try:
        record = table(from_json(line, cache_strings="keys"))
    except ValueError:
        return None
    payload = table(record, "payload")
    match record.get("type"):
        case "turn_context":
            return _in_force(payload)
        case "token_usage_record":
            return events.TokensUsed(Usage.of(payload.get("usage")), Usage.of(payload.get("thread_token_usage")))
        case "event_msg":
            return _event(payload)
        case "response_item":
            return _call(payload, _time(text_at(record, "timestamp")))
    return None


def text_of(content: Any) -> str:
    """Codex stores text as a string or as a list of parts."""
    if isinstance(content, list):
        return "\n".join(text_at(part, "text") for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def script_of(command: Any) -> str:
    """A command that is stored as a string, or as a program's words."""
    if isinstance(command, str):
        return command
    words = [str(word) for word in listed(command)]
    return words[2] if len(words) == 3 and words[1] in ("-lc", "-c") else shlex.join(words)


def _time(stamp: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(stamp).timestamp()
    return 0


def _event(payload: Json) -> Event | None:
    match payload.get("type"):
        case "task_started":
            return events.TurnBegan(text_at(payload, "turn_id"))
        case "task_complete" if not payload.get("error"):
            return events.TurnCompleted()
        case "task_complete" | "turn_aborted":
            return events.TurnFailed(text_at(payload, "reason"))
        case "token_count":
            counts = (Usage.of(table(payload, "info").get(key)) for key in ("total_token_usage", "last_token_usage"))
            thread_total, last_request = counts
            window = number_at(table(payload, "info"), "model_context_window")
            return events.Metered(thread_total, last_request, _quota(table(payload, "rate_limits")), window)
        case "item_completed":
            return _item(table(payload, "item"), payload)
        case "user_message":
            return events.Prompted(text_at(payload, "message"))
        case "agent_message":
            return events.Message(text_at(payload, "message"), text_at(payload, "phase") or None)
    return None


def _item(item: Json, payload: Json) -> Event | None:
    match item.get("type"):
        case "UserMessage":
            return events.Prompted(text_of(item.get("content")))
        case "AgentMessage":
            return events.Message(text_of(item.get("content")), text_at(item, "phase") or None)
        case "Reasoning":
            return events.Thought(" ".join(map(str, listed(item.get("summary_text")))))
        case "WebSearch":
            return events.Searched(text_at(item, "query"))
        case "CommandExecution":
            return _command(item, payload)
        case "FileChange" if item.get("status") == "completed":
            return events.Patched(
                tuple(_patched(table(item, "changes"))), (number_at(payload, "completed_at_ms") or 0) / 1000
            )
        case "McpToolCall":
            return tool_ended(item)
        case "SubAgentActivity" | "CollabAgentToolCall":
            named = map(str, [item.get("agent_thread_id"), *listed(item.get("receiver_thread_ids"))])
            are_new = item.get("kind") == "started" or item.get("tool") == "spawn_agent"
            return events.AgentsNamed(tuple(filter(UUID.fullmatch, named)), text_at(item, "agent_path"), are_new)
        case "ExitedReviewMode":
            return events.ReviewEnded(table(item, "review_output"))
    return None


def _command(item: Json, payload: Json) -> events.CommandEnded:
    started, ended = (number_at(payload, key) for key in ("started_at_ms", "completed_at_ms"))
    period = (started / 1000, ended / 1000) if started and ended else None
    return events.CommandEnded(
        id=text_at(item, "id"),
        command=script_of(item.get("command")),
        exit_code=number_at(item, "exit_code"),
        output=text_at(item, "aggregated_output"),
        cwd=unquote(text_at(item, "cwd").removeprefix("file://")) or None,
        period=period,
    )


def _patched(changes: Json) -> list[tuple[str, str]]:
    found = []
    for path, change in changes.items():
        if moved_to := text_at(change, "move_path"):
            found += [(path, "delete"), (moved_to, "add")]
        else:
            found.append((path, text_at(change, "type")))
    return found


def _call(payload: Json, at: float) -> Event | None:
    call_id = text_at(payload, "call_id")
    match payload.get("type"):
        case "function_call" | "custom_tool_call":
            given = text_of(payload.get("arguments") or payload.get("input"))
            return events.CallMade(call_id, text_at(payload, "name"), given, at)
        case "local_shell_call":
            return events.CallMade(call_id, "shell", json.dumps(table(payload, "action")), at)
        case "function_call_output" | "custom_tool_call_output":
            return events.CallAnswered(call_id, text_of(payload.get("output")), at)
    return None


def _quota(limits: Json) -> dict[str, Limit]:
    """A model can have a bucket of its own, which says nothing of the plan's. Such a one is shown by its name."""
    bucket = text_at(limits, "limit_id")
    prefix = "" if bucket in _PLANS_OWN_BUCKET else f"{text_at(limits, 'limit_name') or bucket} "
    found = {}
    for window in ("primary", "secondary"):
        with suppress(ValidationError):
            if limit := table(limits, window):
                found[prefix + window] = Limit.model_validate(limit)
    return found


def _in_force(context: Json) -> events.InForce:
    return events.InForce(
        model=text_at(context, "model") or None,
        effort=text_at(context, "effort") or None,
        cwd=text_at(context, "cwd") or None,
        permissions=_permissions(context),
        profile=table(context, "permission_profile") or None,
    )


def _permissions(context: Json) -> Permissions | None:
    """What a turn was allowed, or None where that cannot be read."""
    policy = table(context, "sandbox_policy")
    mode = policy.get("type") or policy.get("mode")
    if mode == "external-sandbox":
        mode = "danger-full-access"
    if mode not in SANDBOXES:
        return None
    entries = [
        rule_of(table(one)) for one in listed(table(context, "permission_profile", "file_system").get("entries"))
    ]
    network = policy.get("network_access") is True or table(context, "permission_profile").get("network") == "enabled"
    if entries:
        return Permissions(rules=rules_of(entry for entry in entries if entry[0]), network=network).simplified()
    plain = Permissions.of_mode(mode, Path(text_at(context, "cwd") or "/nowhere"))
    added = rules_of((str(folder), "write") for folder in listed(policy.get("writable_roots")))
    return plain.with_rules(added).but(network=network or mode == "danger-full-access")


def rule_of(entry: Json) -> tuple[str, Access]:
    place = table(entry, "path")
    special = text_at(place.get("value"), "kind")
    name = f":{special}" if special else text_at(place, "path") or text_at(place, "pattern")
    return name.replace("\0", ""), access_named(entry.get("access"))
