"""Running a command that waits for Codex: its status line, and Ctrl-C."""

import queue
import shutil
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from ask_codex.api import Engine
from ask_codex.cli.output import is_terminal, paint
from ask_codex.model.caller import Progress
from ask_codex.model.errors import Problem
from ask_codex.model.text import harmless

T = TypeVar("T")

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class _StatusLine(threading.Thread):
    """One changing line at a terminal, plain lines elsewhere. A thread, so that a full pipe cannot stall the run."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._lines: queue.Queue[str | None] = queue.Queue(1000)

    async def say(self, line: str) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(harmless(line))

    def close(self) -> None:
        self._lines.put(None)
        self.join()

    def run(self) -> None:
        live = is_terminal(sys.stderr)
        began = time.monotonic()
        current = "starting"
        while True:
            with suppress(queue.Empty):
                if (line := self._lines.get(timeout=0.1 if live else None)) is None:
                    break
                current = line
                if not live:
                    _write(f"{line}\n")
            if live:
                seconds = time.monotonic() - began
                spinner = _SPINNER[int(seconds * 10) % len(_SPINNER)]
                status = f"{spinner} {seconds // 60:.0f}:{int(seconds % 60):02} {current}"
                # Neither wide characters nor an echoed ^C may spill onto a second row.
                _write(f"\r\x1b[K\x1b[?7l{paint('dim', status[: shutil.get_terminal_size().columns - 4])}\x1b[?7h")
        if live:
            _write("\r\x1b[K")


def _write(text: str) -> None:
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


def attend(work: Callable[[Engine, Progress], Awaitable[T]], *, owns_run: bool) -> T:
    """Do the work. A signal stops a run that is ours to stop, and otherwise only the waiting."""

    async def interrupt(signals: AsyncIterator[signal.Signals], engine: Engine, waiting: anyio.CancelScope) -> None:
        async for _ in signals:
            if owns_run:
                engine.interrupt()
            else:
                waiting.cancel()

    async def keep_awake() -> None:
        """Inside a sandbox with no network, a thread cannot wake the event loop through its socket."""
        while True:
            await anyio.sleep(0.2)

    async def main() -> T | Problem | OSError | None:
        outcome: T | Problem | OSError | None = None
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with anyio.create_task_group() as tasks:
                engine = Engine(tasks)
                tasks.start_soon(keep_awake)
                with anyio.CancelScope() as waiting:
                    tasks.start_soon(interrupt, signals, engine, waiting)
                    try:
                        outcome = await work(engine, status.say)
                    except (Problem, OSError) as error:
                        outcome = error
                await engine.shut_down()
                tasks.cancel_scope.cancel()
        return outcome

    status = _StatusLine()
    status.start()
    try:
        outcome = anyio.run(main)
    finally:
        status.close()
    if outcome is None or isinstance(outcome, Problem | OSError):
        raise outcome or KeyboardInterrupt
    return outcome
