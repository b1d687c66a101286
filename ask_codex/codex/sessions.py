"""Codex's sessions, whoever started them. Codex is asked which there are, and which file each one lives in."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from ask_codex.codex import binary, events, rollout, rpc, transcript
from ask_codex.model.base import Frozen, Json
from ask_codex.model.loose import listed, number_at, table, text_at
from ask_codex.model.text import encodable, one_line, timestamp
from ask_codex.system import paths

_TITLE_CHARS = 80
_NOT_SUB_AGENTS = ["cli", "vscode", "exec", "appServer", "unknown"]
_PAGE = 100


class Session(Frozen):
    session_id: str
    title: str = ""
    updated_at: str = ""
    cwd: str = ""
    model: str | None = None
    tokens: int = 0
    archived: bool = False


def list_sessions(folders: list[Path], limit: int) -> list[Session]:
    """The newest sessions that ran in these folders or below them."""
    verdicts: dict[str, bool] = {}

    def is_here(thread: Json) -> bool:
        # Codex stores the path as it was given, links unresolved.
        cwd = text_at(thread, "cwd")
        if cwd not in verdicts:
            verdicts[cwd] = any(paths.inside(paths.real(cwd), folder) for folder in folders)
        return verdicts[cwd] and not thread.get("parentThreadId")

    found: dict[str, Session] = {}
    with rpc.connect(binary.find()) as server:
        for archived in (False, True):
            threads = filter(is_here, _threads(server, archived))
            found |= {thread["id"]: _session(thread, archived) for thread in islice(threads, limit)}
    return sorted(found.values(), key=lambda session: (session.updated_at, session.session_id), reverse=True)[:limit]


def _threads(server: rpc.AppServer, archived: bool) -> Iterator[Json]:
    query: Json = {"modelProviders": [], "sourceKinds": _NOT_SUB_AGENTS, "sortKey": "updated_at", "archived": archived}
    query |= {"limit": _PAGE}
    # Codex reads each session's file for this, and mends its database by them. The database is ten times faster.
    page = server.ask("thread/list", query)
    yield from (newest := [table(thread) for thread in listed(page.get("data"))])
    if page.get("nextCursor"):
        known = {thread["id"] for thread in newest}
        indexed = server.each("thread/list", query | {"useStateDbOnly": True})
        first = list(islice(indexed, 2 * _PAGE))
        is_whole = known < {thread["id"] for thread in first}
        rest = chain(first, indexed) if is_whole else server.each("thread/list", query)
        yield from (thread for thread in rest if thread["id"] not in known)


def _session(thread: Json, archived: bool) -> Session:
    return Session(
        session_id=text_at(thread, "id"),
        title=one_line(text_at(thread, "name") or text_at(thread, "preview"), _TITLE_CHARS),
        updated_at=timestamp(number_at(thread, "updatedAt") or 0),
        cwd=encodable(text_at(thread, "cwd")),
        model=text_at(thread, "model") or None,
        tokens=_tokens(Path(text_at(thread, "path"))),
        archived=archived,
    )


def _tokens(path: Path) -> int:
    for event in map(transcript.decode, rollout.lines_backwards(path, "token_count")):
        if isinstance(event, events.Metered) and event.thread_total:
            return event.thread_total.input_tokens + event.thread_total.output_tokens
    return 0


def live_file(session_id: str) -> Path | None:
    """The file that a session's next turn goes to. Asking Codex takes 100 ms, so it is asked only in doubt."""
    first = rollout.find(session_id)
    if first and not rollout.may_go_on_elsewhere(first, session_id):
        return first
    with suppress(rpc.Declined):
        answer = rpc.ask(binary.find(), "thread/read", {"threadId": session_id})
        if path := text_at(table(answer, "thread"), "path"):
            return Path(path)
    return first


def last_in_force(path: Path, after: int = 0) -> events.InForce | None:
    """The settings of the last turn that begins past an offset."""
    decoded = map(transcript.decode, rollout.lines_backwards(path, "turn_context", after))
    return next((event for event in decoded if isinstance(event, events.InForce)), None)


def first_cwd(path: Path) -> str | None:
    return text_at(rollout.meta(path), "cwd") or None
