"""Writing a run's record as it goes. A write that fails costs a warning, never the answer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from ask_codex.model.result import Part, Result, Status
from ask_codex.store.queue import Ticket
from ask_codex.store.records import FILES, Record, SessionNote
from ask_codex.system import disk

PROGRESS = "progress.txt"


class Recorder:
    """The owner's side of a live run."""

    def __init__(self, ticket: Ticket, lock: int, record: Record) -> None:
        self.ticket, self.run, self.record = ticket, ticket.run, record
        self.fault: str | None = None
        self.finished = False
        self.stop_reason: tuple[Status, str] | None = None
        self.scope = anyio.CancelScope()
        self._lock = lock
        self._log: int | None = None
        self._progress_bytes = 0
        self._news: anyio.Event | None = None

    @property
    def result(self) -> Result:
        return self.record.result

    @contextmanager
    def tolerantly(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.fault = self.fault or error.strerror

    def stop(self, status: Status, why: str) -> None:
        self.stop_reason = self.stop_reason or (status, why)
        self.scope.cancel()

    def log(self, line: bytes) -> None:
        with self.tolerantly():
            self._log = self._log or self._open(FILES["log"])
            os.writev(self._log, [line, b"\n"])

    def progress(self, line: str) -> None:
        # Not kept open, since every run in the queue would hold one more descriptor.
        with self.tolerantly(), open(self._open(PROGRESS), "wb", buffering=0) as file:
            self._progress_bytes += file.write(f"{line}\n".encode())
        self._wake()

    def _open(self, name: str) -> int:
        return os.open(f"{self.run.folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def write(self, part: Part, content: bytes) -> None:
        if content:
            with self.tolerantly():
                disk.replace_file(self.run.folder / FILES[part], content)

    def save(self) -> None:
        with self.tolerantly():
            self.run.save(self.record)

    def save_note(self, session_id: str, note: SessionNote) -> None:
        with self.tolerantly():
            self.run.store.save_note(session_id, note)

    def finish(self) -> None:
        self.write("answer", self.result.answer.encode())
        self.save()
        if self.fault:
            self.result.warnings.append(f"This run could not be stored whole in {self.run.store.root}: {self.fault}.")
        self.ticket.release()
        for fd in filter(None, (self._log, self._lock)):
            os.close(fd)
        self.finished = True
        self._wake()

    def _wake(self) -> None:
        if self._news:
            self._news.set()
            self._news = None

    async def news(self, bytes_seen: int) -> None:
        """Wait for more progress, or the end."""
        if not self.finished and (self.fault or bytes_seen >= self._progress_bytes):
            self._news = self._news or anyio.Event()
            await self._news.wait()
