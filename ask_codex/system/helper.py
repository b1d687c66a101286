"""Short helper programs, such as git. These calls block, so async code makes them in a thread."""

import functools
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from ask_codex.system import paths, platform, project, stop


class Output(NamedTuple):
    code: int
    out: bytes
    err: bytes


class Helper:
    """A started program that is killed at its deadline, or when the `with` block ends."""

    def __init__(
        self, argv: Sequence[str], *, seconds: float, cwd: str | Path = "/", env: Mapping[str, str] | None = None
    ) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
        )
        # A timer, because waiting with a time-out polls and so costs a millisecond for each call.
        self._timer = threading.Timer(seconds, self._kill)
        self._timer.daemon = True
        self._timer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._kill()
        with suppress(BrokenPipeError), self._process:
            pass

    def _kill(self) -> None:
        """Its whole group, also once it has ended: Codex can leave a half-started sandbox behind, which never exits."""
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def finish(self, stdin: bytes = b"") -> Output:
        out, err = self._process.communicate(stdin)
        return Output(self._process.returncode, out, err)

    def stop_session(self) -> None:
        """Also what has left its group. This looks at every process, so it is only for a program that needs it."""
        stop.Family(self._process.pid, "none", platform.current.processes).stop()

    def tell(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), line + b"\n")

    def hear(self) -> bytes:
        assert self._process.stdout
        return self._process.stdout.readline()


def on_path(name: str, *, even_in_workspace: bool = False) -> str | None:
    """Find a program, passing over the project's own folders on PATH, such as .venv/bin.

    A sandboxed Codex can write there, and we would run its file outside the sandbox.
    """
    for folder in filter(os.path.isabs, os.get_exec_path()):
        found = shutil.which(f"{folder}/{name}")
        if found and (even_in_workspace or not is_projects(folder)):
            return found
    return None


def is_projects(folder: str) -> bool:
    """Whether an entry of PATH lies in the project that ask-codex started in. A relative one always may."""
    with suppress(FileNotFoundError):
        own = _writable_project(os.getcwd())
        return not os.path.isabs(folder) or bool(own and paths.inside(os.path.realpath(folder), own))
    return False


@functools.cache
def _writable_project(cwd: str) -> Path | None:
    root = project.workspace_of(Path(cwd))
    return None if project.is_no_project(root) else root


def capture(
    argv: Sequence[str], *, seconds: float, cwd: str | Path = "/", env: Mapping[str, str] | None = None
) -> Output:
    with Helper(argv, seconds=seconds, cwd=cwd, env=env) as helper:
        return helper.finish()


def start_detached(arguments: Sequence[str], keep_fd: int) -> None:
    """Start ask-codex as nobody's child, since some clients kill a server's whole tree.

    -P keeps a workspace's own modules off the import path.
    """
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", "ask_codex", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[keep_fd],
        start_new_session=True,
        check=True,
    )
