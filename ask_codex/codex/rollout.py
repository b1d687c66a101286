"""Finding and reading Codex's session files. The format is undocumented, so whatever is not understood is skipped."""

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

from ask_codex.codex.home import codex_home
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import table
from ask_codex.model.text import one_line
from ask_codex.system import disk

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
MAX_RECORD_BYTES = 16 << 20
_HEAD_BYTES = 400  # a record's kind is always named within these
_BLOCK_BYTES = 1 << 18


def session_id_of(given: str) -> str:
    # Codex takes anything else for a name, and silently starts a new session.
    if not UUID.fullmatch(given.lower()):
        fix = "Pass the sessionId of an earlier result, or leave it out to start a new session."
        raise Problem("session", f"sessionId {one_line(given, 60)} is not a Codex session id (a UUID).", fix)
    return given.lower()


def _dated(session_id: str, form: str, shift: int = 0) -> Path:
    """A UUIDv7 holds its creation time, and Codex names folders and files by that time in the local zone."""
    created = min(int(session_id.replace("-", "")[:12], 16) / 1000, 1e10)
    return codex_home() / "sessions" / time.strftime(form, time.localtime(created + shift))


def _day_folders(session_id: str) -> list[Path]:
    return [_dated(session_id, "%Y/%m/%d", shift) for shift in (0, 86_400, -86_400)]


def find(session_id: str) -> Path | None:
    likely = _dated(session_id, f"%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{session_id}.jsonl")
    if os.path.exists(likely):
        return likely
    home = glob.escape(str(codex_home()))
    near = [glob.escape(str(folder)) for folder in _day_folders(session_id)]
    for folder_pattern in (*near, f"{home}/archived_sessions", f"{home}/sessions/*/*/*"):
        if found := glob.glob(f"{folder_pattern}/rollout-*{session_id}.jsonl"):
            return Path(found[0])
    return None


def find_child(session_id: str) -> Path | None:
    """The thread in which a review really ran. It is made just after its parent."""
    for folder in _day_folders(session_id)[:2]:
        with suppress(OSError):
            later = sorted((name[-42:-6], name) for name in os.listdir(folder) if name[-42:-6] > session_id)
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


def has_turn(session_id: str) -> bool:
    """Whether Codex has written enough of a session to resume it."""
    path = find(session_id)
    return bool(path and next(records(path, ("task_started",)), None))


def records(path: Path, kinds: tuple[str, ...], offset: int = 0) -> Iterator[tuple[str, Json]]:
    """The kind and payload of each wanted record. The others are not parsed."""
    wanted = re.compile(rb'"type": ?"(%s)"' % "|".join(kinds).encode())
    with suppress(OSError), open(path, "rb", buffering=_BLOCK_BYTES) as file:
        file.seek(offset)
        while line := file.readline(MAX_RECORD_BYTES):
            if not wanted.search(line, 0, _HEAD_BYTES):
                continue
            try:
                record = from_json(line)
            except ValueError:
                continue
            if payload := table(record, "payload"):
                names = (table(payload, "item").get("type"), payload.get("type"), record.get("type"))
                if kind := next((name for name in names if name in kinds), None):
                    yield kind, payload


def head(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(6144)
    return b""


def meta(path: Path) -> Json:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return table(from_json(file.readline(MAX_RECORD_BYTES)), "payload")
    return {}


def last_context(path: Path, after: int = 0) -> Json:
    """The settings of the last turn, searched for from the end so that a long session costs no more."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        end = os.fstat(file.fileno()).st_size
        while end > after:
            start = max(after, end - _BLOCK_BYTES)
            edge = max(after, start - _HEAD_BYTES)
            block = os.pread(file.fileno(), end - edge + _HEAD_BYTES, edge)
            position = len(block)
            while (position := block.rfind(b'"turn_context"', 0, position)) >= 0:
                line_start = edge + block.rfind(b"\n", 0, position) + 1
                if found := list(records(path, ("turn_context",), line_start)):
                    return found[-1][1]
            end = start
    return {}
