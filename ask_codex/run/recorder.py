"""Writing a run's record as it goes. A write that fails costs a warning, never the answer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from ask_codex.model.result import Result
from ask_codex.store.formats import Live, Record, SessionNote
from ask_codex.store.queue import Ticket
from ask_codex.store.records import FILES, PROGRESS
from ask_codex.system import disk
from ask_codex.system.halt import Halt

COPYING = "copying"  # the one kind of progress that comes before a run has a session or a place in the queue


class Recorder:
    """The owner's side of a live run."""

    def __init__(self, ticket: Ticket, lock: int, record: Record) -> None:
        self.ticket = ticket
        self.run = ticket.run
        self.record = record.but(live=Live(owner=os.getpid()))
        self.fault: str | None = None
        self.finished = False
        self.halt = Halt()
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

    def update(self, **fields: object) -> None:
        """Show a newer view of the running run."""
        self.record = self.record.but(**fields)
        with self.tolerantly():
            self.run.save(self.record)

    def save_note(self, session_id: str, note: SessionNote) -> None:
        with self.tolerantly():
            self.run.store.save_note(session_id, note)

    def publish(self, result: Result) -> None:
        """End the run. This is the only place from which an ended result comes."""
        if result.answer:
            with self.tolerantly():
                disk.replace_file(self.run.folder / FILES["answer"], result.answer.encode())
        self.update(result=self._with_fault(result), live=Live())
        # The record itself may have been what could not be written.
        self.record = self.record.but(result=self._with_fault(result))
        self.ticket.release()
        for fd in filter(None, (self._log, self._lock)):
            os.close(fd)
        self.finished = True
        self._wake()

    def _with_fault(self, result: Result) -> Result:
        warning = f"This run could not be stored whole in {self.run.store.root}: {self.fault}."
        return result.with_warnings(warning) if self.fault else result

    def _wake(self) -> None:
        if self._news:
            self._news.set()
            self._news = None

    async def news(self, bytes_seen: int) -> None:
        """Wait for more progress, or the end."""
        if not self.finished and (self.fault or bytes_seen >= self._progress_bytes):
            self._news = self._news or anyio.Event()
            await self._news.wait()
