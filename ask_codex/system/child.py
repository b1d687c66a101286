"""A long-running program: its pipes, its exit and its end.

Built on Popen and not on anyio's process, which is killed with its event loop: Codex must be able to finish its
shutdown after the CLI has printed the answer and left.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from ask_codex.system import platform, stop, watchdog

MAX_LINE_BYTES = 16 << 20
_STDERR_BYTES = 64 << 10
_PR_SET_CHILD_SUBREAPER = 36


def new_marker(run_id: str) -> str:
    """One for each program, since a run's last Codex may still be shutting down beside its next."""
    return f"{run_id}-{os.urandom(3).hex()}"


def _adopt_orphans() -> Callable[[], object] | None:
    """Make the program the parent of whatever its commands abandon, so that no double fork hides from a stop."""
    if not platform.current.can_adopt_orphans:
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Child:
    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        marker: str,
        placeholders: stop.Placeholders,
        scratch: Path,
        sandboxed: bool,
    ) -> None:
        self._placeholders = placeholders
        self._scratch = scratch
        self.stopped_blindly = False  # the processes could not be listed
        self.skipped_lines = 0
        self._pending = bytearray()
        self._is_too_long = False
        # A nameless file never fills like a pipe, and still takes writes when we are gone.
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        try:
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                cwd=cwd,
                env={**env, stop.MARKER: marker},
                start_new_session=True,
                # On Linux a sandbox has a process namespace of its own, which no orphan leaves.
                preexec_fn=None if sandboxed else _adopt_orphans(),
            )
        except OSError:
            self._stderr.close()
            raise
        assert self._process.stdin and self._process.stdout
        self._stdin = self._process.stdin
        self._stdout = self._process.stdout
        os.set_blocking(self._stdin.fileno(), False)
        os.set_blocking(self._stdout.fileno(), False)
        self._family = stop.Family(self._process.pid, marker, platform.current.processes)
        watchdog.guard(self._family, placeholders, scratch)

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def closed(self) -> bool:
        return self._stderr.closed

    async def feed(self, data: bytes) -> None:
        rest = memoryview(data)
        with suppress(BrokenPipeError):
            while rest:
                try:
                    rest = rest[os.write(self._stdin.fileno(), rest) :]
                except BlockingIOError:
                    await anyio.wait_writable(self._stdin.fileno())
        self._stdin.close()

    async def read_lines(self, take: Callable[[bytes], bool]) -> None:
        """Pass each line of stdout to `take`, until it returns True or the output ends."""
        while chunk := await self.read():
            if self._split(chunk, take):
                return
        if self._pending and not self._is_too_long:
            take(bytes(self._pending))

    def read_waiting_lines(self, take: Callable[[bytes], bool]) -> None:
        """The same, for only what has been written already."""
        with suppress(BlockingIOError):
            self._split(os.read(self._stdout.fileno(), 1 << 20), take)

    def _split(self, chunk: bytes, take: Callable[[bytes], bool]) -> bool:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._pending += end
            line = bytes(self._pending)
            self._pending.clear()
            if self._is_too_long:
                self._is_too_long = False
                self.skipped_lines += 1
            elif take(line):
                return True
        self._pending += rest
        if len(self._pending) > MAX_LINE_BYTES:
            self._pending.clear()
            self._is_too_long = True
        return False

    async def read(self) -> bytes:
        """The next piece of stdout; empty at its end."""
        while True:
            with anyio.move_on_after(0.2):
                await anyio.wait_readable(self._stdout.fileno())
            # A grandchild can hold the pipe open after the program has died.
            exited = self.exit_code is not None
            try:
                return os.read(self._stdout.fileno(), 1 << 16)
            except BlockingIOError:
                if exited:
                    return b""

    def stderr(self) -> str:
        """The start and the end of what the program printed there."""
        fd = self._stderr.fileno()
        tail = max(_STDERR_BYTES, os.fstat(fd).st_size - _STDERR_BYTES)
        return (os.pread(fd, _STDERR_BYTES, 0) + os.pread(fd, _STDERR_BYTES, tail)).decode(errors="replace")

    async def wait(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            pause = 0.005
            while self.exit_code is None:
                await anyio.sleep(pause)
                pause = min(pause * 2, 0.1)

    async def stop(self) -> None:
        await self._stop_by(self._family.stop)
        await self.wait(stop.STEP_SECONDS)

    async def stop_commands(self, variables: Sequence[str]) -> None:
        await self._stop_by(lambda: self._family.stop_commands(variables))

    async def _stop_by(self, step: Callable[[], bool]) -> None:
        def then_sweep() -> None:
            self.stopped_blindly |= not step()
            self._placeholders.sweep(self._family)

        # A limiter of its own, so that a stop never waits for a free worker thread.
        await anyio.to_thread.run_sync(then_sweep, limiter=anyio.CapacityLimiter(1))

    async def sweep(self) -> None:
        if any(map(os.path.lexists, self._placeholders.folders)):
            await anyio.to_thread.run_sync(self._placeholders.sweep, self._family)

    def let_finish(self) -> None:
        """From now on, our own death is no reason to cut the program's shutdown short."""
        watchdog.guard(self._family, self._placeholders, self._scratch, may_finish=True)

    async def reap(self) -> None:
        if self.closed:
            return
        with anyio.move_on_after(stop.LINGER_SECONDS) as lingering:
            await self.wait(stop.LINGER_SECONDS)
            # What it has just started, such as a notification, gets the rest of the time.
            while await anyio.to_thread.run_sync(self._family.has_members):
                await anyio.sleep(0.1)
        if lingering.cancelled_caught:
            await self.stop()
        await self.sweep()
        self.close()

    def close(self) -> None:
        watchdog.release(self._process.pid)
        for file in (self._stdin, self._stdout, self._stderr):
            file.close()
