"""Listing a workspace's Codex sessions, whoever started them, and the turns of one."""

import glob
import json
import os
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.codex import history, rollout
from ask_codex.codex.home import codex_home
from ask_codex.codex.ledger import Ledger
from ask_codex.model.base import Json, Model
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, table
from ask_codex.model.result import Command, Usage
from ask_codex.model.text import numbers, one_line, timestamp
from ask_codex.system import paths

_TITLE_CHARS = 80


class Session(Model):
    session_id: str
    title: str = ""
    updated_at: str = ""
    cwd: str = ""
    model: str | None = None
    tokens: int = 0
    archived: bool = False


class PastTurn(Model):
    prompt: str = ""
    answer: str = ""
    model: str | None = None
    sandbox: str | None = None
    commands: list[Command] = []
    other_commands: int = 0
    usage: Usage | None = None


def list_sessions(folders: list[str], limit: int) -> list[Session]:
    """The newest sessions that ran in these folders or below them."""
    databases = glob.glob(f"{glob.escape(str(codex_home()))}/state_*.sqlite")
    if databases:
        newest = max(databases, key=lambda path: numbers(os.path.basename(path)))
        with suppress(sqlite3.Error, ValueError, TypeError, OverflowError):
            return _from_database(newest, folders, limit)
    return _from_rollouts(folders, limit)


def _from_database(path: str, folders: list[str], limit: int) -> list[Session]:
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True, timeout=0.05)) as database:
        present = {row[1] for row in database.execute("pragma table_info(threads)")}

        def column(name: str, default: str = "null") -> str:
            return name if name in present else default

        # "0" follows "/", so the range holds exactly the paths below a folder.
        places = " or ".join(["cwd = ? or (cwd >= ? and cwd < ?)"] * len(folders))
        bounds = [bound for folder in folders for bound in (folder, f"{folder.rstrip('/')}/", f"{folder.rstrip('/')}0")]
        title = f"coalesce(nullif({column('name')}, ''), {column('title')}, '')"
        rows = database.execute(
            f"select id, substr({title}, 1, 400), updated_at, cwd, {column('model')}, {column('tokens_used')},"
            f" {column('archived')} from threads where ({places}) and coalesce({column('source')}, '') not like"
            f" '%subagent%' order by updated_at desc, id desc limit ?",
            [*bounds, limit],
        )
        return [
            Session(
                session_id=session_id,
                title=one_line(text, _TITLE_CHARS),
                updated_at=timestamp(updated),
                cwd=cwd,
                model=model,
                tokens=tokens or 0,
                archived=bool(archived),
            )
            for session_id, text, updated, cwd, model, tokens, archived in rows
        ]


def _rollouts_newest_first() -> list[tuple[float, str]]:
    home = glob.escape(str(codex_home()))
    found = []
    for folder in (*glob.glob(f"{home}/sessions/*/*/*"), *glob.glob(f"{home}/archived_sessions")):
        with suppress(OSError), os.scandir(folder) as entries:
            found += [(entry.stat().st_mtime, entry.path) for entry in entries if entry.name.endswith(".jsonl")]
    return sorted(found, reverse=True)


def _from_rollouts(folders: list[str], limit: int) -> list[Session]:
    found: list[Session] = []
    quoted = [json.dumps(folder, ensure_ascii=False)[:-1].encode(errors="replace") for folder in folders]
    for modified, name in _rollouts_newest_first():
        # The first record is long, but names its folder early.
        head = rollout.head(name)
        if b'"cwd"' in head[:1024] and not any(folder in head for folder in quoted):
            continue
        meta = rollout.meta(path := Path(name))
        is_child = meta.get("parent_thread_id") or "subagent" in table(meta, "source")
        if is_child or not any(paths.inside(str(meta.get("cwd")), folder) for folder in folders):
            continue
        prompts = (_message(payload) for _, payload in rollout.records(path, ("UserMessage", "user_message")))
        found.append(
            Session(
                session_id=str(meta.get("id")),
                title=one_line(next(prompts, ""), _TITLE_CHARS),
                updated_at=timestamp(modified),
                cwd=meta["cwd"],
                archived=path.parent.name == "archived_sessions",
            )
        )
        if len(found) == limit:
            break
    return found


def _message(payload: Json) -> str:
    return history.text_of(table(payload, "item").get("content") or payload.get("message"))


@dataclass
class _OpenTurn:
    turn: PastTurn = field(default_factory=PastTurn)
    ledger: Ledger = field(default_factory=Ledger)
    calls: dict[str, Json] = field(default_factory=dict)

    def take(self, kind: str, payload: Json) -> None:
        item = table(payload, "item")
        if kind == "turn_context":
            self.turn.model = str(payload.get("model"))
            self.turn.sandbox = str(table(payload, "sandbox_policy").get("type"))
        elif kind in ("UserMessage", "user_message"):
            self.turn.prompt = one_line(_message(payload), 300)
        elif kind in ("AgentMessage", "agent_message"):
            if not self.turn.answer or (item or payload).get("phase") != "commentary":
                self.turn.answer = one_line(_message(payload), 600)
        elif kind == "token_usage_record":
            self.turn.usage = Usage.of(payload.get("turn_token_usage"))
        elif kind == "CommandExecution":
            words, code = [*map(str, listed(item.get("command")))], item.get("exit_code")
            command = words[2] if words[1:2] in (["-lc"], ["-c"]) and len(words) == 3 else " ".join(words)
            self.ledger.streamed(command, code if isinstance(code, int) else None, "")
        else:
            history.pair_call(self.calls, kind, payload, self.ledger)

    def close(self) -> PastTurn:
        self.turn.commands = list(self.ledger.recent)
        self.turn.other_commands = self.ledger.total - len(self.turn.commands)
        return self.turn


def turns_in(path: Path) -> Iterator[PastTurn]:
    messages = ("UserMessage", "user_message", "AgentMessage", "agent_message")
    kinds = ("task_started", "turn_context", "token_usage_record", "CommandExecution", *messages)
    current = None
    for kind, payload in rollout.records(path, (*kinds, *history.CALLS, *history.OUTPUTS)):
        if kind == "task_started" and current:
            yield current.close()
        if kind == "task_started" or current is None:
            current = _OpenTurn()
        current.take(kind, payload)
    if current:
        yield current.close()


def read_session(given: str, limit: int) -> Json:
    session_id = rollout.session_id_of(given)
    path = rollout.find(session_id)
    if path is None:
        raise Problem("session", f"Codex has no session {session_id}.", "List the sessions to find the right id.")
    turns = deque(enumerate(turns_in(path)), maxlen=limit)
    if turns and turns[0][0] == 0 and not turns[0][1].usage and (child := rollout.find_child(session_id)):
        turns[0][1].usage = history.read_turn(child, 0, Ledger()).usage
    meta = rollout.meta(path)
    answer = {
        "sessionId": session_id,
        "cwd": meta.get("cwd"),
        "forkedFrom": meta.get("forked_from_id"),
        "earlierTurns": turns[0][0] if turns else 0,
    }
    return {key: value for key, value in answer.items() if value} | {"turns": [turn.wire() for _, turn in turns]}
