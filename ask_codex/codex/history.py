"""What a rollout says of a turn: its settings, tokens, quota, tool calls and review."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ask_codex.codex import rollout
from ask_codex.codex.answer import Answer
from ask_codex.codex.ledger import Ledger
from ask_codex.codex.permissions import TEMP_PLACES, Permissions, temp_folder
from ask_codex.model.base import Json
from ask_codex.model.loose import listed, table
from ask_codex.model.result import Finding, Limit, Usage
from ask_codex.model.sandbox import SANDBOXES

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")


def text_of(content: Any) -> str:
    """Codex stores text as a string or as a list of parts."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def permissions(context: Json) -> Permissions | None:
    """What a `turn_context` allowed, or None where that cannot be read."""
    policy = table(context, "sandbox_policy")
    if policy.get("type") not in SANDBOXES:
        return None
    found = Permissions(sandbox=policy["type"], network=policy.get("network_access") is True)
    found.writable = [str(folder) for folder in listed(policy.get("writable_roots"))]
    entries = listed(table(context, "permission_profile", "file_system").get("entries"))
    if found.sandbox == "workspace-write" and not entries and context.get("cwd"):
        found.writable.append(str(context["cwd"]))
    for entry in entries:
        place = table(entry, "path")
        special = f":{table(place, 'value').get('kind')}"
        path = temp_folder(special) if special in TEMP_PLACES else place.get("path") or place.get("pattern")
        if path:
            lists = {"write": found.writable, "read": found.read_only}
            lists.get(str(entry.get("access")), found.denied).append(str(path))
    return found


def extra_folders(context: Json) -> list[str]:
    return [str(folder) for folder in listed(table(context, "sandbox_policy").get("writable_roots"))]


@dataclass
class TurnRecord:
    context: Json = field(default_factory=dict)
    usage: Usage | None = None
    session_usage: Usage | None = None
    quota: dict[str, Limit] = field(default_factory=dict)
    review: Json | None = None
    answer: Answer = field(default_factory=Answer)


def read_turn(path: Path, offset: int, ledger: Ledger) -> TurnRecord:
    """Read from where the file ended before the turn. Tool calls go to the ledger."""
    turn = TurnRecord()
    calls: dict[str, Json] = {}
    kinds = ("turn_context", "token_usage_record", "token_count", "AgentMessage", "ExitedReviewMode", *CALLS, *OUTPUTS)
    for kind, payload in rollout.records(path, kinds, offset):
        if kind == "turn_context":
            turn.context = payload
        elif kind == "token_usage_record":
            turn.usage = Usage.of(payload.get("turn_token_usage"))
            turn.session_usage = Usage.of(payload.get("thread_token_usage"))
        elif kind == "token_count":
            for window in ("primary", "secondary"):
                if limit := table(payload, "rate_limits", window):
                    with suppress(ValidationError):
                        turn.quota[window] = Limit.model_validate(limit)
        elif kind == "AgentMessage":
            item = table(payload, "item")
            turn.answer.add(text_of(item.get("content")), item.get("phase"))
        elif kind == "ExitedReviewMode":
            turn.review = table(payload, "item", "review_output")
        else:
            pair_call(calls, kind, payload, ledger)
    return turn


def pair_call(open_calls: dict[str, Json], kind: str, payload: Json, ledger: Ledger) -> None:
    """Hand a tool call to the ledger once its output has come."""
    if kind in CALLS:
        open_calls[str(payload.get("call_id"))] = payload
    elif kind in OUTPUTS and (call := open_calls.pop(str(payload.get("call_id")), None)):
        given = text_of(call.get("arguments") or call.get("input"))
        ledger.tool_call(str(call.get("name")), given, text_of(payload.get("output")))


def findings(review: Json, root: Path) -> list[Finding]:
    """Most serious first, with paths relative to the repository."""
    found = []
    for entry in listed(review.get("findings")):
        place, lines = table(entry, "code_location"), table(entry, "code_location", "line_range")
        path = place.get("absolute_file_path")
        with suppress(ValidationError):
            relative = os.path.relpath(root / path, root) if isinstance(path, str) and path else None
            located = {"path": relative, "line": lines.get("start"), "endLine": lines.get("end")}
            found.append(Finding.model_validate(table(entry) | located))
    return sorted(found, key=lambda finding: 99 if finding.priority is None else finding.priority)
