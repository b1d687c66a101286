"""Folding the `codex exec --json` stream into what happened. Pure: no process, no file. As of Codex 0.177."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ask_codex.codex.answer import Answer
from ask_codex.codex.ledger import Ledger, is_check
from ask_codex.codex.rollout import UUID
from ask_codex.model.base import Model
from ask_codex.model.result import ChangeKind, Usage
from ask_codex.model.text import one_line, some

MAX_NOTICES = 5


class Change(Model):
    path: str
    kind: str = "update"


class Item(Model):
    type: str
    id: str = ""
    text: str = ""
    phase: str | None = None
    message: str = ""
    command: str = ""
    aggregated_output: str | None = None
    exit_code: int | None = None
    status: str = ""
    changes: list[Change] = []
    query: str = ""
    server: str = ""
    tool: str = ""


class Event(Model):
    type: str
    thread_id: str = ""
    item: Item | None = None
    message: str = ""
    error: Any = None
    usage: Any = None


def unwrap(command: str) -> str:
    """The script inside `/bin/bash -lc '…'`. shlex would do, but takes seconds on a long here-document."""
    wrapper = re.match(r"\S*sh -l?c ", command)
    if not wrapper:
        return command

    def unquoted(piece: re.Match[str]) -> str:
        return re.sub(r'\\([\\"$`])', r"\1", piece[2]) if piece[2] else piece[1] or piece[3] or ""

    return re.sub(r"""(?s)'([^']*)'|"((?:[^"\\]++|\\.)*+)"|\\(.)""", unquoted, command[wrapper.end() :])


@dataclass
class Stream:
    cwd: str
    ledger: Ledger = field(default_factory=Ledger)
    session_id: str | None = None
    completed: bool = False
    failure: str | None = None
    last_error: str = ""
    session_usage: Usage | None = None
    answer: Answer = field(default_factory=Answer)
    running: dict[str, str] = field(default_factory=dict)
    patched: dict[str, ChangeKind] = field(default_factory=dict)  # path relative to cwd -> kind
    patches: int = 0
    notices: list[str] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return self.completed or self.failure is not None

    def take(self, line: bytes) -> str | None:
        """Fold one line in, and return the progress that it means, if any. What is not understood is passed over."""
        try:
            event = Event.model_validate_json(line)
        except ValidationError:
            return None
        match event.type:
            case "thread.started" if UUID.fullmatch(event.thread_id):
                self.session_id = event.thread_id
                return f"session: {event.thread_id}"
            case "turn.completed":
                self.completed, self.session_usage = True, Usage.of(event.usage)
            case "turn.failed":
                reason = event.error.get("message") if isinstance(event.error, dict) else event.error
                self.failure = str(reason or self.last_error or "Codex gave no reason")
            case "error":
                self.last_error = event.message
                return f"retrying: {one_line(event.message)}"
            case "item.started" if event.item:
                return self._started(event.item)
            case "item.completed" if event.item:
                return self._completed(event.item)
        return None

    def close(self) -> None:
        """Count the commands that never ended."""
        for command in self.running.values():
            self.ledger.streamed(command, None, "")
        self.running.clear()

    def _patch(self, change: Change) -> str:
        name = os.path.relpath(os.path.join(self.cwd, change.path), self.cwd)
        self.patches += 1
        before = self.patched.pop(name, None)
        existed = before != "add" if before else change.kind != "add"
        if change.kind != "delete":
            self.patched[name] = "update" if existed else "add"
        elif existed:
            self.patched[name] = "delete"
        return name

    def _started(self, item: Item) -> str | None:
        if item.type == "command_execution":
            command = self.running[item.id] = unwrap(item.command)
            return f"{'verifying' if is_check(command) else 'running'}: {one_line(command)}"
        if item.type == "mcp_tool_call":
            return f"calling: {one_line(f'{item.server}.{item.tool}')}"
        return None

    def _completed(self, item: Item) -> str | None:
        match item.type:
            case "agent_message":
                self.answer.add(item.text, item.phase)
                return f"note: {one_line(item.text)}" if item.phase == "commentary" else None
            case "reasoning" if item.text.strip():
                return f"thinking: {one_line(item.text.replace('**', ''))}"
            case "web_search":
                return f"searched: {one_line(item.query)}"
            case "command_execution":
                self.running.pop(item.id, None)
                command = unwrap(item.command)
                self.ledger.streamed(command, item.exit_code, item.aggregated_output or "")
                code = "no exit code" if item.exit_code is None else f"exit {item.exit_code}"
                return f"command completed: {one_line(command, 100)} ({code})"
            case "file_change" if item.status != "failed":
                return f"editing: {some([self._patch(change) for change in item.changes], 5)}"
            case "error":
                notice = one_line(item.message, 300)
                if notice not in self.notices and len(self.notices) < MAX_NOTICES:
                    self.notices.append(notice)
        return None
