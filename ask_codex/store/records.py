"""The run store: one folder for each run, shared by every server and the CLI through files and locks alone.

A run is alive exactly while some process holds the lock on its request file, so a crash needs no repair.
"""

import fcntl
import functools
import hashlib
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ask_codex.model.errors import Call, Problem
from ask_codex.model.text import one_line
from ask_codex.store.formats import FORMAT, Record, SessionNote, WorktreeRef
from ask_codex.store.run_ids import is_run_id
from ask_codex.system import disk, paths
from ask_codex.system.disk import names_in

PROGRESS = "progress.txt"
FILES = {"answer": "answer.txt", "diff": "diff.patch", "check": "check.txt", "log": "log.jsonl"}


@dataclass(frozen=True)
class Run:
    store: "Store"
    id: str

    @functools.cached_property
    def folder(self) -> Path:
        return self.store.runs / self.id

    @property
    def scratch(self) -> Path:
        """For what is needed only while the run lives. No sandbox can write here, as it can in /tmp."""
        return self.folder / "scratch"

    @property
    def before(self) -> Path:
        """Its snapshots, until they have been compared. Unlike its scratch files, they outlive a killed owner."""
        return self.folder / "before"

    @property
    def alive(self) -> bool:
        return disk.is_locked(f"{self.folder}/request.json")

    def mark(self, name: str) -> None:
        """Leave word for the run's owner."""
        (self.folder / name).touch(0o600)

    def is_marked(self, name: str) -> bool:
        return os.path.exists(f"{self.folder}/{name}")

    def save(self, record: Record) -> None:
        text = record.model_dump_json(exclude_defaults=True, exclude={"result": {"answer"}})
        disk.replace_file(self.folder / "record.json", text.encode())

    def load(self) -> Record:
        record = self._read()
        # Read again after the look at the lock: the owner may have finished in between.
        if record.result.status == "running" and not self.alive and (record := self._read()).result.status == "running":
            died = Problem("crash", "The process that owned this run died before it ended.", "")
            record = record.but(result=record.result.failed(died.resumable(record.result.session_id)))
        if record.result.worktree == "kept" and record.worktree and (fate := self._fate(record, record.worktree)):
            record = record.but(result=record.result.but(worktree=fate))
        return record

    def _fate(self, record: Record, worktree: WorktreeRef) -> str | None:
        """What became of a worktree that was kept, through this run or another. None while it is still there."""
        try:
            made = os.stat(f"{worktree.home}/ready").st_mtime
        except OSError:
            made = None
        # Format 1 put a session's next worktree in the place of one that had been settled.
        is_newer = made and record.format == 1 and made > os.stat(self.folder / "record.json").st_mtime
        if is_newer and self._was_settled_once(record):
            return "removed"
        fates = names_in(self.store.work_of(worktree))
        return next((fate for fate in ("applied", "discarded") if fate in fates), None if made else "removed")

    def _was_settled_once(self, record: Record) -> bool:
        for name in names_in(self.store.index_of(record.workspace)):
            with suppress(Problem):
                other = Run(self.store, name)._read()
                if other.worktree == record.worktree and other.result.worktree in ("applied", "discarded", "removed"):
                    return True
        return False

    def _read(self) -> Record:
        try:
            content = (self.folder / "record.json").read_bytes()
            version = re.match(rb'\s*\{\s*"format": ?(\d+)', content)
            if version and int(version[1]) > FORMAT:
                raise Problem("store", f"Run {self.id} was stored by a newer ask-codex.", "Upgrade ask-codex.")
            return Record.model_validate_json(content)
        except (OSError, ValidationError):
            fix = f"What is left of it is in {self.folder}; you may delete that folder."
            raise Problem("store", f"The record of run {self.id} is damaged.", fix) from None


@dataclass(frozen=True)
class Store:
    root: Path

    @functools.cached_property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def pool(self) -> Path:
        return self.root / "snapshots/contents"

    @property
    def memories(self) -> Path:
        return self.root / "snapshots/folders"

    @property
    def journals(self) -> Path:
        return self.root / "journals"

    @property
    def watching(self) -> Path:
        """Names each run that has a snapshot or a worktree which it has yet to compare."""
        return self.root / "watching"

    def work_of(self, worktree: WorktreeRef) -> Path:
        """What is known of a worktree, which outlives it."""
        return self.root / "work" / os.path.basename(worktree.home)

    def _key(self, workspace: str | Path) -> str:
        return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:12]

    def index_of(self, workspace: str | Path) -> Path:
        return self.root / "workspaces" / self._key(workspace)

    def worktrees_of(self, workspace: str | Path) -> Path:
        return self.root / "worktrees" / self._key(workspace)

    def create(self, run_id: str, record: Record, request: bytes) -> tuple[Run, int]:
        """A new run, and the descriptor whose lock keeps it alive."""
        run = Run(self, run_id)
        index = self.index_of(record.workspace)
        disk.private_folder(run.folder)
        lock = os.open(run.folder / "request.json", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with open(lock, "wb", closefd=False) as file:
                file.write(request)
            run.save(record)
            disk.private_folder(index)
            (index / run_id).touch(0o600)
        except OSError:
            os.close(lock)
            shutil.rmtree(run.folder, ignore_errors=True)
            raise
        return run, lock

    def note(self, session_id: str) -> SessionNote | None:
        with suppress(OSError, ValidationError):
            return SessionNote.model_validate_json((self.root / "sessions" / session_id).read_bytes())
        return None

    def save_note(self, session_id: str, note: SessionNote) -> None:
        disk.private_folder(self.root / "sessions")
        disk.replace_file(self.root / "sessions" / session_id, note.model_dump_json(exclude_defaults=True).encode())


_stand_by: list[Store] = []


def stores() -> list[Store]:
    """The real store, and this process's temporary one if it has needed one."""
    return [Store(paths.state_dir()), *_stand_by]


def temporary_store() -> Store:
    import tempfile

    from ask_codex.system import watchdog

    if not _stand_by:
        _stand_by.append(Store(paths.real(tempfile.mkdtemp(prefix="ask-codex-"))))
        watchdog.remove_at_exit(str(_stand_by[0].root))
    return _stand_by[0]


def find(run_id: str) -> Run:
    fix = "Find the right id with"
    listing = Call("CodexRun", {})
    if not is_run_id(run_id.lower()):
        raise Problem("input", f"{one_line(run_id, 60)} is not a run's id (13 letters and digits).", fix, listing)
    for store in stores():
        if os.path.isdir(store.runs / run_id.lower()):
            return Run(store, run_id.lower())
    raise Problem("input", f"There is no run {run_id}; it may have been pruned.", fix, listing)


def find_note(session_id: str) -> SessionNote | None:
    return next(filter(None, (store.note(session_id) for store in reversed(stores()))), None)
