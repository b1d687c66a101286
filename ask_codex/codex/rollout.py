"""Finding Codex's session files, which it calls rollouts, and reading their lines."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

from ask_codex.codex.home import codex_home
from ask_codex.model.base import Json
from ask_codex.model.errors import Call, Problem
from ask_codex.model.loose import table
from ask_codex.model.text import one_line
from ask_codex.system import disk

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
MAX_RECORD_BYTES = 16 << 20
HEAD_BYTES = 400  # a record's kind is always named within these
_BLOCK_BYTES = 1 << 18
_DAY_SECONDS = 86_400


def unknown_session(message: str) -> Problem:
    fix = "Leave `sessionId` out to start a new session, or find the right id with"
    return Problem("session", message, fix, Call("CodexSessions", {}))


def session_id_of(given: str) -> str:
    # Codex takes anything else for a name, and silently starts a new session.
    if not UUID.fullmatch(given.lower()):
        raise unknown_session(f"{one_line(given, 60)} is not a Codex session id (a UUID).")
    return given.lower()


def made_at(identifier: str) -> float:
    """When Codex made a session's or a turn's id. 0 for old ids, which are random and not of UUID version 7."""
    if not UUID.fullmatch(identifier) or identifier[14] != "7":
        return 0
    return min(int(identifier.replace("-", "")[:12], 16) / 1000, 1e10)


def _dated(form: str, moment: float) -> Path:
    """Codex names its folders and files by the local time."""
    return codex_home() / "sessions" / time.strftime(form, time.localtime(moment))


def _day_folders(session_id: str) -> list[Path]:
    return [_dated("%Y/%m/%d", made_at(session_id) + shift) for shift in (0, _DAY_SECONDS, -_DAY_SECONDS)]


def find(rollout_id: str, *, everywhere: bool = True) -> Path | None:
    """The plain file whose name ends in this id. For a session's id, that is the file in which it began."""
    likely = _dated(f"%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{rollout_id}.jsonl", made_at(rollout_id))
    if os.path.exists(likely):
        return likely
    far = (codex_home() / "archived_sessions", *codex_home().glob("sessions/*/*/*")) if everywhere else ()
    # Not by a pattern, of which Python would keep one compiled for each session.
    for folder in (*_day_folders(rollout_id), *far):
        for name in disk.names_in(folder):
            if name.endswith(f"{rollout_id}.jsonl"):
                return folder / name
    return None


def may_go_on_elsewhere(path: Path, session_id: str) -> bool:
    """After an edited message a session goes on in a later file, whose name has a second id after the session's."""
    with suppress(OSError):
        days = range(int(path.stat().st_mtime) - _DAY_SECONDS, int(time.time()) + 2 * _DAY_SECONDS, _DAY_SECONDS)
        folders = {_dated("%Y/%m/%d", day) for day in days}
        return any(f"{session_id}_" in name for folder in folders for name in disk.names_in(folder))
    return True


def find_child(session_id: str) -> Path | None:
    """The thread in which a review really runs. It is made just after its parent."""
    for folder in _day_folders(session_id)[:2]:
        later = sorted((name[-42:-6], name) for name in disk.names_in(folder) if name[-42:-6] > session_id)
        for _, name in later[:200]:
            if meta(folder / name).get("parent_thread_id") == session_id:
                return folder / name
    return None


def size(path: Path | None) -> int:
    try:
        return path.stat().st_size if path else 0
    except OSError:
        return 0


def has_writer(session_id: str) -> bool:
    """Whether some Codex has the session open."""
    return disk.is_locked(codex_home() / "thread-writer-locks" / f"{session_id}.lock")


def lines(path: Path, offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each whole line from `offset` on, with the offset after it. A line that is still being written is left."""
    with suppress(OSError), open(path, "rb", buffering=_BLOCK_BYTES) as file:
        file.seek(offset)
        while (line := file.readline(MAX_RECORD_BYTES)).endswith(b"\n") or len(line) == MAX_RECORD_BYTES:
            offset += len(line)
            yield line, offset


def lines_backwards(path: Path, kind: str, after: int = 0) -> Iterator[bytes]:
    """The lines that name a kind of record, last first, so that a long session costs no more than a short one."""
    needle = f'"{kind}"'.encode()
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        end = os.fstat(file.fileno()).st_size
        while end > after:
            start = max(after, end - _BLOCK_BYTES)
            edge = max(after, start - HEAD_BYTES)
            block = os.pread(file.fileno(), end - edge + len(needle), edge)
            position = len(block)
            while (position := block.rfind(needle, start - edge, position)) >= 0:
                line_start = block.rfind(b"\n", 0, position) + 1
                if position - line_start < HEAD_BYTES:
                    yield next(lines(path, edge + line_start), (b"", 0))[0]
            end = start


def meta(path: Path) -> Json:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return table(from_json(file.readline(MAX_RECORD_BYTES)), "payload")
    return {}
