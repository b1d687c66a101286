"""Waking a process that was suspended, as Ctrl-Z does to a whole job. Codex is not part of that job, and works on."""

import os
import signal
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from ask_codex.system import platform

_CLOCK_MONOTONIC = 1
_SIGEV_SIGNAL = 0


def wake(pid: int) -> None:
    if platform.current.processes.is_suspended(pid):
        with suppress(OSError):
            os.kill(pid, signal.SIGCONT)


class Alarm:
    """Has the kernel wake this process at a deadline. It needs POSIX timers, which macOS lacks."""

    def __init__(self) -> None:
        self._delete: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._delete:
            self._delete()

    def set_once(self, seconds: float) -> None:
        if self._delete:
            return
        import ctypes

        self._delete = lambda: None
        with suppress(AttributeError, OSError):
            libc = ctypes.CDLL(None)
            timers = libc if hasattr(libc, "timer_create") else ctypes.CDLL("librt.so.1")
            timer = ctypes.c_void_p()
            event = struct.pack("Pii", 0, signal.SIGCONT, _SIGEV_SIGNAL).ljust(64, b"\0")
            if timers.timer_create(_CLOCK_MONOTONIC, event, ctypes.byref(timer)) == 0:
                self._delete = lambda: timers.timer_delete(timer)
                # Again each second, in case it is suspended anew before it has stopped the run.
                whole, nanoseconds = divmod(max(1, int(seconds * 10**9)), 10**9)
                timers.timer_settime(timer, 0, struct.pack("llll", 1, 0, whole, nanoseconds), None)
