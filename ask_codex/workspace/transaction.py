"""Replacing many files at once, so that any stop leaves all of them as before or as after.

New files are drafted beside their targets first, and the rest is renames, which need no room. A journal lists those
renames. The last one replaces a state file, and decides whether an interrupted transaction is finished or rolled back.
"""

import errno
import fcntl
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ask_codex.system import disk, paths
from ask_codex.workspace import files
from ask_codex.workspace.files import Tree

_JOURNAL = "journal.json"
_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_under_way = threading.Lock()
_is_exiting = threading.Event()


class _Move(NamedTuple):
    target: str
    draft: str | None  # None deletes the target
    old: str
    new_folders: list[str]
    identity: list[int] | None  # of the draft


class _Journal(NamedTuple):
    stages: dict[str, str]  # by the root whose files are drafted there
    moves: list[_Move]
    states: list[tuple[str, str]]  # each draft, and the state file that it replaces


class Transaction:
    def __init__(self, folder: Path, stages: dict[str, str]) -> None:
        self._folder = folder
        self._stages = stages
        self._numbers = count()
        self._drafts: dict[str, str | None] = {}

    def scratch_file(self, target: str) -> str:
        """An unused name on the target's own file system."""
        root = max((root for root in self._stages if paths.inside(target, root)), key=len)
        return f"{self._stages[root]}/{next(self._numbers)}"

    def put(self, target: str, draft: str | None) -> None:
        self._drafts[target] = draft

    def commit(self, states: dict[Path, object]) -> None:
        """Put each draft in its place, and then write these JSON files."""
        tree = Tree("/")
        moves = []
        # Deletions come first, since they make way for a folder in a file's place, or the other way round.
        for target, draft in sorted(self._drafts.items(), key=lambda pair: pair[1] is not None):
            above = map(str, reversed(Path(target).parents[:-1])) if draft else ()
            missing = [folder for folder in above if not tree.is_plain_folder(folder[1:])]
            moves.append(_Move(target, draft, self.scratch_file(target), missing, _identity(draft)))
        drafts = [(f"{self._folder}/state-{number}", str(path)) for number, path in enumerate(states)]
        for (draft, _), value in zip(drafts, states.values(), strict=True):
            disk.write_json(Path(draft), value)
        disk.write_json(self._folder / _JOURNAL, _Journal(self._stages, moves, drafts))
        for move in moves:
            if os.path.lexists(move.target):
                os.rename(move.target, move.old)
            if move.draft:
                os.makedirs(os.path.dirname(move.target), exist_ok=True)
                os.rename(move.draft, move.target)
        os.rename(*drafts[0])


@contextmanager
def transaction(journals: Path, roots: Sequence[str]) -> Iterator[Transaction]:
    """For files below these roots. A signal waits until it has ended."""
    folder = journals / os.urandom(6).hex()
    with ExitStack() as stack:
        stack.callback(
            signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
        )
        stack.enter_context(_under_way)
        if _is_exiting.is_set():
            raise OSError(errno.EINTR, "ask-codex is shutting down", roots[0])
        # One at a time, which also tells `recover` that every journal it finds is abandoned.
        stack.enter_context(disk.locked(disk.private_folder(journals)))
        _settle_all(journals)
        stack.callback(_settle, disk.private_folder(folder))
        stages = {root: _stage_for(root, folder) for root in roots}
        disk.write_json(folder / _JOURNAL, _Journal(stages, [], []))
        for stage in stages.values():
            os.makedirs(stage, 0o700, exist_ok=True)
        yield Transaction(folder, stages)


def forbid_new() -> None:
    """For a process that is about to exit. Returns once no transaction is under way."""
    with _under_way:
        _is_exiting.set()


def recover(journals: Path) -> None:
    """Finish or roll back what a killed process left."""
    with disk.locked(journals, fcntl.LOCK_EX):
        _settle_all(journals)


def _settle_all(journals: Path) -> None:
    for name in disk.names_in(journals):
        with suppress(OSError):
            _settle(journals / name)


def _stage_for(root: str, folder: Path) -> str:
    """In the store if a rename from there works, which keeps the drafts out of the workspace."""
    try:
        # Linux refuses a rename between two mounts before it looks for the file, even where both are of one device.
        os.rename(folder / "none", f"{root}/.ask-codex-none")
    except FileNotFoundError:
        if os.stat(root).st_dev == folder.stat().st_dev:
            return f"{folder}/stage"
    except OSError:
        pass
    return f"{root}/.ask-codex-{folder.name}"


def _identity(path: str | None) -> list[int] | None:
    if path is None or not os.path.lexists(path):
        return None
    status = os.lstat(path)
    return [status.st_size, status.st_mtime_ns]


def _settle(folder: Path) -> None:
    """Each step here can be interrupted and taken again."""
    if row := disk.read_json(folder / _JOURNAL):
        stages = row[0]
        moves = [_Move(*move) for move in row[1]]
        states = row[2]
        if states and os.path.exists(states[0][0]):
            for move in reversed(moves):
                _roll_back(move)
        else:
            for draft, path in states:
                with suppress(FileNotFoundError):
                    os.rename(draft, path)
            for move in moves:
                _drop_emptied_folders(move, stages)
        # From here on, a missing draft no longer means that it was put in place.
        os.rename(folder / _JOURNAL, folder / "settled.json")
    for stage in (disk.read_json(folder / "settled.json") or [{}])[0].values():
        files.delete(stage)
    files.delete(folder)


def _roll_back(move: _Move) -> None:
    was_placed = move.draft is not None and not os.path.lexists(move.draft)
    if move.draft and was_placed and _identity(move.target) == move.identity:
        os.rename(move.target, move.draft)
    for folder in reversed(move.new_folders):
        with suppress(OSError):
            os.rmdir(folder)
    if os.path.lexists(move.old):
        # Someone may have written to that name since the kill, and neither version may be lost.
        is_taken = os.path.lexists(move.target)
        os.makedirs(os.path.dirname(move.target), exist_ok=True)
        os.rename(move.old, f"{move.target}.before-ask-codex" if is_taken else move.target)


def _drop_emptied_folders(move: _Move, roots: dict[str, str]) -> None:
    if move.draft is None:
        with suppress(OSError):
            for folder in map(str, Path(move.target).parents):
                if folder in roots:
                    break
                os.rmdir(folder)
