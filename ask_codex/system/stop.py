"""Stopping Codex and all that it started.

The watchdog runs this file as a script once its owner is dead, so it imports the standard library alone.
"""

import fcntl
import functools
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import NamedTuple

MARKER = "ASK_CODEX_RUN"
STEP_SECONDS = 0.3
LINGER_SECONDS = 6.0
_HAS_PROC = os.path.exists("/proc/self/stat")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int


def _proc(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _ps(*options: str) -> bytes:
    import subprocess

    return subprocess.run(["/bin/ps", *options], capture_output=True, check=False).stdout


def _living(pids: Iterable[int] | None = None) -> list[Process]:
    if _HAS_PROC:
        wanted = [int(name) for name in os.listdir("/proc") if name.isdigit()] if pids is None else pids
        rows = [(pid, _proc(pid, "stat").rpartition(b")")[2].split(None, 3)) for pid in wanted]
    else:
        table = (line.split() for line in _ps("-axo", "pid=,stat=,ppid=,pgid=").splitlines())
        rows = [(int(row[0]), row[1:]) for row in table if pids is None or int(row[0]) in pids]
    return [Process(pid, int(row[1]), int(row[2])) for pid, row in rows if row and row[0][:1] not in b"ZX"]


def _environments(processes: Iterable[Process]) -> dict[int, list[bytes]]:
    if _HAS_PROC:
        return {process.pid: _proc(process.pid, "environ").split(b"\0") for process in processes}
    table = {int(row[0]): row[1:] for row in map(bytes.split, _ps("-axEww", "-o", "pid=,command=").splitlines())}
    return {process.pid: table.get(process.pid, []) for process in processes}


def _with_descendants(roots: set[int], processes: list[Process]) -> set[int]:
    found = set(roots)
    while more := {process.pid for process in processes if process.parent in found} - found:
        found |= more
    return found


def _send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _until(done: Callable[[], object], seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.001
    while not done() and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)


def _end_commands(codex: int, run_id: str, session_id: str | None = None) -> set[int]:
    """Freeze Codex and ask its commands to end, so that the sandbox helpers can remove their placeholder folders.

    With a session id, only that session's shell commands are meant, not hooks, `notify` or MCP servers.
    Returns every process that was meant, ended or not.
    """
    _send([-codex], signal.SIGSTOP)
    processes = _living()
    environments = _environments(processes)
    marked = {pid for pid, variables in environments.items() if f"{MARKER}={run_id}".encode() in variables}
    if session_id is None:
        roots = marked | {codex}
    else:
        # A child that emptied its environment and left Codex's session can only be a command's.
        bare = {child.pid for child in processes if child.parent == codex and child.pid not in marked}
        commands = {pid for pid in marked if f"CODEX_THREAD_ID={session_id}".encode() in environments[pid]}
        roots = commands | {pid for pid in bare if not _in_session(pid, codex)}
    tree = _with_descendants(roots, processes)
    outside = {process.pid: process for process in processes if process.pid in tree and process.group != codex}
    leaders = [pid for pid, process in outside.items() if process.parent not in outside]
    _send(leaders, signal.SIGTERM)
    _until(lambda: not _living(leaders), STEP_SECONDS)
    return tree


def _in_session(pid: int, leader: int) -> bool:
    try:
        return os.getsid(pid) == leader
    except OSError:
        return True


def stop_commands(codex: int, run_id: str, session_id: str) -> None:
    """End what a finished turn left running, and let Codex go on with its own shutdown."""
    try:
        tree = _end_commands(codex, run_id, session_id)
        _send(tree, signal.SIGKILL)
    finally:
        _send([-codex], signal.SIGCONT)
    _until(lambda: not _living(tree), STEP_SECONDS)


def stop_tree(codex: int, run_id: str) -> None:
    """Stop everything, in the order that leaves the workspace clean and the session resumable."""
    tree = _end_commands(codex, run_id)
    _send(tree - {codex}, signal.SIGKILL)
    _send([-codex], signal.SIGTERM)
    _send([-codex], signal.SIGCONT)
    _until(lambda: not _living([codex]), STEP_SECONDS)

    def nothing_left() -> bool:
        # Looking again catches what was forked while the rest was being stopped.
        processes = _living()
        marked = {pid for pid, found in _environments(processes).items() if f"{MARKER}={run_id}".encode() in found}
        left = _with_descendants(marked | {process.pid for process in processes if process.pid in tree}, processes)
        _send([-codex, *left], signal.SIGKILL)
        return not left

    _until(nothing_left, STEP_SECONDS)


def sweep(placeholders: Iterable[str]) -> None:
    """Remove the empty folders that a killed sandbox helper left.

    Removing one from under a live sandbox would lift its read-only mount, so those are left to the run that ends
    last. Helpers take the same lock before they use a placeholder.
    """
    present = [path for path in placeholders if os.path.isdir(path)]
    if not present or not _HAS_PROC:
        return
    registry = f"{os.environ.get('TMPDIR') or '/tmp'}/codex-bwrap-synthetic-mount-targets-{os.geteuid()}"
    with ExitStack() as stack:
        with suppress(OSError):
            fcntl.flock(stack.enter_context(open(f"{registry}/lock", "rb")), fcntl.LOCK_EX)
        lines = (_proc(process.pid, "cmdline") for process in _living())
        helpers = [line for line in lines if b"\0--sandbox-policy-cwd\0" in line]
        for path in present:
            folder = os.fsencode(os.path.dirname(path))
            if not any(folder + end in line for line in helpers for end in (b"\0", b'"')):
                with suppress(OSError):
                    os.rmdir(path)


@functools.cache
def started_by_a_run() -> bool:
    """Whether a Codex of ours is among this process's ancestors. Codex hides our variables from its MCP servers."""
    line, pid = [], os.getppid()
    while pid > 1 and (found := _living([pid])):
        line += found
        pid = found[0].parent
    prefix = f"{MARKER}=".encode()
    return any(variable.startswith(prefix) for variables in _environments(line).values() for variable in variables)


def _after_owner_died(pid: int, run_id: str, turn_ended: bool, placeholders: list[str], scratch: str) -> None:
    if turn_ended:
        _until(lambda: not _living([pid]), LINGER_SECONDS)
    if not turn_ended or _living([pid]):
        stop_tree(pid, run_id)
    sweep(placeholders)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    import json
    import threading

    duties = json.load(sys.stdin)
    threads = [threading.Thread(target=_after_owner_died, args=entry) for entry in duties["runs"]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for temporary in duties["folders"]:
        shutil.rmtree(temporary, ignore_errors=True)
