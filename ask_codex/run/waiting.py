"""Waiting for runs, whichever process owns them, and relaying their progress."""

import os
import time
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from ask_codex.model.caller import Progress
from ask_codex.model.result import Result
from ask_codex.run import stored
from ask_codex.run.recorder import COPYING, Recorder
from ask_codex.store.records import PROGRESS, Run
from ask_codex.store.run_ids import created_at

HEARTBEAT_SECONDS = 10
_START_SECONDS = 10  # how long a handle waits for its session id; less than the margin to a client's limit
_POLL_SECONDS = 0.015
_BURST_LINES = 40
_LINES_PER_SECOND = 10
_TAIL_BYTES = 16 << 10


async def ignore(line: str) -> None:
    """For a caller that wants no progress."""


@dataclass
class Handle:
    run: Run
    recorder: Recorder | None = None  # where this process owns the run
    offset: int = 0
    under_way: bool = False  # it has a session, or a place in the queue

    @property
    def ended(self) -> bool:
        return self.recorder.finished if self.recorder else not self.run.alive

    async def result(self) -> Result:
        if self.recorder is None:
            return await run_sync(stored.result_of, self.run)
        if not self.recorder.finished:
            so_far = await run_sync(stored.so_far, self.run, self.recorder.record)
        return self.recorder.result if self.recorder.finished else so_far

    def skip_to_last_line(self) -> None:
        """A waiter that joins late hears what the run is doing now, and not its whole past."""
        if (lines := self.new_lines()) and not self.ended:
            self.offset = max(0, self.offset - len(lines[-1].encode()) - 1)

    def new_lines(self) -> list[str]:
        """The progress since the last look. Of a flood, only the first line and the last few are read."""
        try:
            with open(f"{self.run.folder}/{PROGRESS}", "rb", buffering=0) as file:
                end = os.fstat(file.fileno()).st_size
                start = max(self.offset, end - _TAIL_BYTES)
                *lines, partial = os.pread(file.fileno(), end - start, start).split(b"\n")
                if start > self.offset:
                    lines[:1] = os.pread(file.fileno(), 2048, self.offset).split(b"\n")[:1]
        except OSError:
            return []
        self.offset = end - len(partial)
        self.under_way |= any(not line.startswith(COPYING.encode()) for line in lines)
        return [line.decode(errors="replace") for line in lines]


class _Relay:
    """Thins floods, and breaks silences."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._allowance = float(_BURST_LINES)
        self._spoke = time.monotonic()

    async def say(self, lines: list[str], since: float) -> None:
        now = time.monotonic()
        if not lines and now - self._spoke >= HEARTBEAT_SECONDS:
            lines = [f"still working ({time.time() - since:.0f} s)"]
        if not lines:
            return
        self._allowance = min(_BURST_LINES, self._allowance + (now - self._spoke) * _LINES_PER_SECOND)
        self._spoke = now
        room = max(2, int(self._allowance))
        if len(lines) > room:
            lines = [lines[0], *lines[1 - room :]]
        self._allowance -= len(lines)
        for line in lines:
            await self._progress(line)

    @property
    def rest_seconds(self) -> float:
        return max(0.0, -self._allowance / _LINES_PER_SECOND)


async def wait(handles: list[Handle], seconds: float | None, progress: Progress, *, until_started: bool) -> Handle:
    """The first run to end; or the first in the list, once the time is up.

    A slow client holds up only this wait: progress comes from the run's file, so Codex never waits for it.
    """
    relay = _Relay(progress)
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    first = handles[0]
    quiet_until = 0.0
    while True:
        ended = next((handle for handle in handles if handle.ended), None)
        if ended or time.monotonic() >= quiet_until:
            named = len(handles) > 1
            lines = [f"{h.run.id}: {line}" if named else line for h in handles for line in h.new_lines()]
            await relay.say(lines, created_at(first.run.id))
            quiet_until = time.monotonic() + relay.rest_seconds
        if ended:
            return ended
        left = deadline - time.monotonic()
        if left <= 0 and (first.under_way or not until_started or left < -_START_SECONDS):
            return first
        if first.recorder and len(handles) == 1 and not relay.rest_seconds:
            with anyio.move_on_after(min(1.0, left) if left > 0 else 1.0):
                await first.recorder.news(first.offset)
        else:
            await anyio.sleep(_POLL_SECONDS)
