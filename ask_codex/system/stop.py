"""Stopping a program and all that it started.

The watchdog runs this file as a script once its owner is dead, so it imports the standard library alone.
"""

import fcntl
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

MARKER = "ASK_CODEX_RUN"
STEP_SECONDS = 0.3
LINGER_SECONDS = 6.0
_PS_SECONDS = 5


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


class ProcessTable(NamedTuple):
    """The machine's processes, from /proc or else from `ps`. Where `ps` cannot run, the table is empty."""

    ps: str | None = None
    environment_flags: str = ""

    def _rows(self, *options: str) -> list[list[bytes]]:
        import subprocess

        try:
            listing = subprocess.run([str(self.ps), *options], capture_output=True, timeout=_PS_SECONDS).stdout
        except (OSError, subprocess.TimeoutExpired):
            return []
        return [row for row in map(bytes.split, listing.splitlines()) if row and row[0].isdigit()]

    def living(self, pids: Iterable[int] | None = None) -> list[Process]:
        if self.ps:
            table = self._rows("-A", "-o", "pid=,stat=,ppid=,pgid=")
            rows = [(int(row[0]), row[1:]) for row in table if pids is None or int(row[0]) in pids]
        else:
            wanted = [int(name) for name in os.listdir("/proc") if name.isdigit()] if pids is None else pids
            rows = [(pid, _proc(pid, "stat").rpartition(b")")[2].split(None, 3)) for pid in wanted]
        return [Process(pid, int(row[1]), int(row[2])) for pid, row in rows if row and row[0][:1] not in b"ZX"]

    def environments(self, processes: Iterable[Process]) -> dict[int, list[bytes]]:
        if not self.ps:
            return {process.pid: _proc(process.pid, "environ").split(b"\0") for process in processes}
        table = {int(row[0]): row[1:] for row in self._rows(self.environment_flags, "-o", "pid=,command=")}
        return {process.pid: table.get(process.pid, []) for process in processes}

    def is_suspended(self, pid: int) -> bool:
        if self.ps:
            return any(row[1][:1] == b"T" for row in self._rows("-o", "pid=,stat=", "-p", str(pid)))
        return _proc(pid, "stat").rpartition(b")")[2].startswith(b" T")

    def has_marked_ancestor(self) -> bool:
        """Whether a program that ask-codex started is among this process's ancestors."""
        ancestors: list[Process] = []
        pid = os.getppid()
        while pid > 1 and (found := self.living([pid])):
            ancestors += found
            pid = found[0].parent
        prefix = f"{MARKER}=".encode()
        return any(name.startswith(prefix) for names in self.environments(ancestors).values() for name in names)


class Placeholders(NamedTuple):
    """Empty folders and files that a sandbox helper makes as mount points, and can leave behind."""

    folders: Sequence[str] = ()
    lock_file: str = ""  # helpers lock this before they use one
    helper_flag: str = ""  # by which a helper's command line is known

    def _helpers(self, table: ProcessTable) -> dict[int, bytes]:
        lines = {process.pid: _proc(process.pid, "cmdline") for process in table.living()}
        return {pid: line for pid, line in lines.items() if f"\0{self.helper_flag}\0".encode() in line}

    def sweep(self, family: "Family") -> None:
        """Removing a folder from under a live sandbox would lift its read-only mount, so those in use are left."""
        present = [path for path in self.folders if os.path.lexists(path)]
        if not present or family.table.ps:
            return
        # The family's work is over, so a helper in the leader's own session is one that got stuck as it started.
        stuck = [pid for pid in self._helpers(family.table) if _session_of(pid) == family.leader]
        _send(stuck, signal.SIGKILL)
        _until(lambda: not family.table.living(stuck), STEP_SECONDS)
        with ExitStack() as stack:
            with suppress(OSError):
                fcntl.flock(stack.enter_context(open(self.lock_file, "rb")), fcntl.LOCK_EX)
            helpers = self._helpers(family.table).values()
            for path in present:
                names = (os.fsencode(os.path.dirname(path)), os.fsencode(path))
                if not any(name + end in line for line in helpers for name in names for end in (b"\0", b'"')):
                    _remove_if_empty(path)


def _remove_if_empty(path: str) -> None:
    with suppress(OSError):
        status = os.lstat(path)
        # A file that someone else has made there meanwhile is writable.
        if os.path.isfile(path) and status.st_size == 0 and not status.st_mode & 0o222:
            os.unlink(path)
        else:
            os.rmdir(path)


def _with_descendants(roots: set[int], processes: list[Process]) -> set[int]:
    found = set(roots)
    while more := {process.pid for process in processes if process.parent in found} - found:
        found |= more
    return found


def _send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _until(done: Callable[[], object], seconds: float, slowest: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    pause = 0.001
    while not done() and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, slowest)


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


class Family(NamedTuple):
    """A program that leads its own session, and its descendants, which inherit the marker in their environment."""

    leader: int
    marker: str
    table: ProcessTable

    def _marked(self, environments: dict[int, list[bytes]]) -> set[int]:
        return {pid for pid, variables in environments.items() if f"{MARKER}={self.marker}".encode() in variables}

    def _ask_to_end(self, roots: set[int], processes: list[Process]) -> set[int]:
        """Signal the commands outside the leader's group, so that sandbox helpers can remove their placeholders.

        Returns the roots with their descendants, ended or not.
        """
        tree = _with_descendants(roots, processes)
        outside = {one.pid: one for one in processes if one.pid in tree and one.group != self.leader}
        tops = [pid for pid, process in outside.items() if process.parent not in outside]
        _send(tops, signal.SIGTERM)
        _until(lambda: not tops or not self.table.living(tops), STEP_SECONDS)
        return tree

    def stop_commands(self, variables: Sequence[str]) -> bool:
        """End the descendants that have one of these variables, and let the leader go on.

        False where the processes cannot be listed.
        """
        wanted = {variable.encode() for variable in variables}
        _send([-self.leader], signal.SIGSTOP)
        try:
            processes = self.table.living()
            environments = self.table.environments(processes)
            marked = self._marked(environments)
            commands = {pid for pid in marked if wanted.intersection(environments[pid])}
            # A child that emptied its environment and left the leader's session can only be a command's.
            unmarked = {child.pid for child in processes if child.parent == self.leader and child.pid not in marked}
            strays = {pid for pid in unmarked if _session_of(pid) not in (self.leader, None)}
            tree = self._ask_to_end(commands | strays, processes)
            _send(tree, signal.SIGKILL)
        finally:
            _send([-self.leader], signal.SIGCONT)
        _until(lambda: not tree or not self.table.living(tree), STEP_SECONDS)
        return bool(processes)

    def stop(self) -> bool:
        """Stop everything, in the order that leaves the workspace clean and the leader's own files whole.

        False where the processes cannot be listed, and so only the leader's group was reached.
        """
        _send([-self.leader], signal.SIGSTOP)
        try:
            processes = self.table.living()
            tree = self._ask_to_end(self._members(processes) | {self.leader}, processes)
            _send(tree - {self.leader}, signal.SIGKILL)
        finally:
            _send([-self.leader], signal.SIGTERM)
            _send([-self.leader], signal.SIGCONT)
        # With no list of processes, the leader gets the whole time to stop its commands itself.
        _until(lambda: processes and not self.table.living([self.leader]), STEP_SECONDS)

        def nothing_left() -> bool:
            # Looking again catches what was forked while the rest was being stopped.
            now = self.table.living()
            roots = self._members(now) | {one.pid for one in now if one.pid in tree}
            left = _with_descendants(roots, now)
            _send([-self.leader, *left], signal.SIGKILL)
            return not left

        _until(nothing_left, STEP_SECONDS)
        return bool(processes)

    def _members(self, processes: list[Process]) -> set[int]:
        """An MCP server gets no marker from Codex, but stays in its session."""
        in_session = {one.pid for one in processes if _session_of(one.pid) == self.leader}
        return self._marked(self.table.environments(processes)) | in_session

    def has_members(self) -> bool:
        if processes := self.table.living():
            return bool(self._members(processes))
        with suppress(OSError):
            os.kill(self.leader, 0)
            return True
        return False


def _after_owner_died(family: Family, placeholders: Placeholders, scratch: str, may_finish: bool) -> None:
    if may_finish:
        _until(lambda: not family.has_members(), LINGER_SECONDS, slowest=0.2)
    if not may_finish or family.has_members():
        family.stop()
    placeholders.sweep(family)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    import json
    import threading

    duties = json.load(sys.stdin)
    threads = [
        threading.Thread(
            target=_after_owner_died, args=(Family(pid, marker, ProcessTable(*table)), Placeholders(*folders), *rest)
        )
        for (pid, marker, table), folders, *rest in duties["children"]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for temporary in duties["folders"]:
        shutil.rmtree(temporary, ignore_errors=True)
