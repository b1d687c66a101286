"""What `apply`, `undo`, `sync` and `discard` share: the run, its locks, and the paths that the call is limited to."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from ask_codex.model.errors import Call, Problem, resolving
from ask_codex.model.result import Result
from ask_codex.model.text import encodable, some
from ask_codex.store import queue, trail
from ask_codex.store.formats import Record
from ask_codex.store.kept import Kept
from ask_codex.store.records import Run
from ask_codex.store.trail import Trail
from ask_codex.system import disk, paths
from ask_codex.workspace import diff
from ask_codex.workspace.contents import Change, Contents
from ask_codex.workspace.merge import has_marker

MayWrite = Callable[[Path], bool]


class Settling(ABC):
    def __init__(self, run: Run, record: Record, given_paths: Sequence[str], may_write: MayWrite) -> None:
        self._run = run
        self._record = record
        self._may_write = may_write
        self._kept = Kept(run.store, record.worktree) if record.worktree else None
        place = record.worktree
        self._cwd = Path(os.path.normpath(f"{place.origin}/{place.subfolder}") if place else record.result.cwd or "/")
        self._wanted = [
            self._in_workspace(str(paths.unaliased(self._cwd / os.path.expanduser(one)))) for one in given_paths
        ]
        self._result = Result(
            status="completed", run_id=run.id, session_id=record.result.session_id, cwd=str(self._cwd)
        )

    @contextmanager
    def prepared(self) -> Iterator[Self]:
        with ExitStack() as locks:
            locks.enter_context(self._kept.locked() if self._kept else disk.locked(self._run.folder))
            locks.enter_context(Contents(self._run.store.pool, self._run.folder).in_use())
            others = self._kept.others_here() if self._kept else []
            if busy := [self._run] if self._run.alive else [ticket.run for ticket in others]:
                waiting = Call("CodexRun", {"runId": busy[0].id})
                raise Problem("busy", f"Run {busy[0].id} is still working there.", "Cancel it, or wait with", waiting)
            self._record = self._run.load()
            self._result = self._result.but(worktree=self._record.result.worktree)
            yield self

    @property
    def _live(self) -> Kept | None:
        """The run's own worktree, while it is there."""
        is_kept = self._kept and self._record.result.worktree == "kept" and self._kept.worktree.exists
        return self._kept if is_kept else None

    def _in_workspace(self, path: str) -> str:
        if self._kept and paths.inside(path, self._kept.worktree.tree):
            return os.path.normpath(f"{self._kept.worktree.origin}/{self._kept.name_of(path)}")
        return path

    def _trails(self) -> list[Trail]:
        is_ours = self._kept and self._record.result.worktree in ("kept", "applied", "discarded")
        folders = [self._run.folder, *([self._kept.folder] if self._kept and is_ours else [])]
        return [found for folder in folders if (found := trail.load(folder))]

    def _names(self, found: Sequence[str], limit: int = 30) -> str:
        return some([encodable(os.path.relpath(self._in_workspace(path), self._cwd)) for path in found], limit)

    def _is_wanted(self, change: Change) -> bool:
        return not self._wanted or any(paths.inside(change.path, one) for one in self._wanted)

    def _check(self, chosen: list[Change], known: list[Change]) -> None:
        if unknown := [one for one in self._wanted if not any(paths.inside(change.path, one) for change in known)]:
            choices = self._names([change.path for change in known]) or "there are none"
            raise Problem(
                "input", f"The run changed nothing at {self._names(unknown)}.", f"Take `paths` from: {choices}."
            )
        self._require_writable([change.path for change in chosen])

    def _require_writable(self, targets: Sequence[str]) -> None:
        if barred := [path for path in targets if not self._may_write(Path(path))]:
            message = f"The calling Codex cannot write to {self._names(barred, 10)} itself."
            raise Problem("sandbox", message, "Have the person do it with the ask-codex command.")

    def _done(self, made: list[Change], answer: str) -> Result:
        # A run that is writing there now would take these changes for its own.
        queue.mark_overlapping(self._run.store, [change.path for change in made])
        files = [diff.entry_for(change, self._cwd).but(cannot_restore=False) for change in made]
        return self._result.with_files(sorted(files, key=lambda file: file.path)).but(answer=answer)

    def _refuse_conflicts(self, conflicts: list[str], verb: str) -> None:
        if not conflicts:
            return
        message = f"Nothing was {verb}, because the workspace has changed too, in: {self._names(conflicts)}."
        if verb == "applied" and self._live:
            sync = Call("CodexRun", {"runId": self._run.id, "action": "sync"})
            raise Problem("conflict", message, "Bring those changes into the worktree, to resolve them there:", sync)
        raise Problem("conflict", message, "Take those changes back first, or pass the other files as `paths`.")

    def _refuse_markers(self, live: Kept) -> None:
        marked = [f"{live.worktree.tree}/{name}" for name in live.state().marked]
        wanted = [path for path in marked if self._is_wanted(Change(self._in_workspace(path), None, None))]
        if unresolved := list(filter(has_marker, wanted)):
            message = f"Nothing was changed, because conflicts from sync are unresolved in: {self._names(unresolved)}."
            session = self._record.result.session_id
            call = resolving(session) if session else None
            raise Problem(
                "conflict", message, f"Resolve them in {live.worktree.tree}" + (", or with" if call else "."), call
            )

    def _require_worktree(self) -> None:
        if self._record.worktree is None:
            undo = Call("CodexRun", {"runId": self._run.id, "action": "undo"})
            raise Problem("input", f"Run {self._run.id} had no worktree.", "To take its changes back:", undo)
        self._require_writable([str(self._cwd)])

    @abstractmethod
    def carry_out(self) -> Result: ...
