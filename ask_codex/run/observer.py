"""Watching the workspace for the length of a run: what changed in it, and who else was writing there."""

import itertools
import os
import shutil
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ask_codex.codex.events import Patched
from ask_codex.codex.permissions import missing_guarded
from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, ChangeKind
from ask_codex.model.text import encodable
from ask_codex.plan.plan import Plan
from ask_codex.run.evidence import Changes, FileChange
from ask_codex.run.recorder import Recorder
from ask_codex.store import queue
from ask_codex.system.identity import is_denied
from ask_codex.workspace import diff
from ask_codex.workspace.changes import MAX_SCANNED_FILES, Change, Tracker

OVERLAP = "overlap"
_MAX_PREVIEWED = 10


class Observer:
    def __init__(self, plan: Plan, recorder: Recorder) -> None:
        self._recorder = recorder
        self._cwd = plan.spec.cwd
        self._grant = plan.spec.grant
        self._watched = list(plan.watched)
        self._trackers: list[Tracker] = []
        self._comparing = threading.Lock()
        self._stages = itertools.count()
        self._changes: list[Change] = []
        self._description: tuple[list[ChangedFile], bytes] = ([], b"")
        self._warnings: list[str] = []
        self._patches: dict[str, str] = {}
        self.placeholders: list[str] = []

    def announce(self) -> None:
        """Tell the other runs where this one writes, and learn of those that write there too."""
        recorder = self._recorder
        if self._grant.sandbox == "workspace-write":
            self.placeholders = missing_guarded(self._grant.folders)
        with recorder.tolerantly():
            recorder.ticket.announce(self._cwd, self._watched, self.placeholders)
            if others := self._watched and queue.overlapping(recorder.ticket, self._watched):
                for other in others:
                    other.run.mark(OVERLAP)
                    # What looks like the user's own empty folder may be the other run's placeholder.
                    self.placeholders = sorted({*self.placeholders, *other.claim().placeholders})
                recorder.ticket.announce(self._cwd, self._watched, self.placeholders)
                recorder.run.mark(OVERLAP)

    def before(self) -> None:
        for number, folder in enumerate([] if self._trackers else self._watched):
            try:
                self._trackers.append(Tracker(folder, self._recorder.run.scratch / str(number)))
            except (OSError, Problem) as error:
                self._cannot_see(error)

    def look_ahead(self, patch: Patched) -> None:
        """Diff Codex's patches while it goes on thinking. If nothing else changes, that spares the end the work."""
        patched = self._patches = dict(patch.changes) | self._patches
        if self._trackers and len(patched) <= _MAX_PREVIEWED and self._comparing.acquire(blocking=False):
            threading.Thread(target=self._preview, args=(dict(patched),), daemon=True).start()

    def _preview(self, patched: dict[str, str]) -> None:
        kinds = {os.path.normpath(self._cwd / name): kind for name, kind in patched.items()}
        added = [path for path in kinds if kinds[path] == "add"]
        try:
            with suppress(OSError, Problem):
                self._describe(self._trackers[0].preview(added, [path for path in kinds if path not in added]))
        finally:
            self._comparing.release()

    def _describe(self, found: Iterable[Change]) -> tuple[list[ChangedFile], bytes]:
        denied = self._grant.denied
        changes = [change for change in found if not (denied and is_denied(Path(change.path), denied))]
        if changes != self._changes:
            stage = self._recorder.run.scratch / f"diff-{next(self._stages)}"
            self._changes, self._description = changes, diff.describe(changes, self._cwd, stage)
        return self._description

    def after(self, patched: Mapping[str, ChangeKind]) -> Changes:
        """The diff goes to the record."""
        files: list[ChangedFile] = []
        try:
            with self._comparing:
                files, patch = self._describe(change for tracker in self._trackers for change in tracker.changes())
            self._recorder.write("diff", patch)
        except (OSError, Problem) as error:
            self._cannot_see(error)
        names = {os.path.relpath(path, self._cwd): kind for path, kind in patched.items()}
        files += self._patched_unseen(names, {file.path for file in files})
        if any(tracker.incomplete for tracker in self._trackers):
            self._warnings.append(f"Outside git, only the first {MAX_SCANNED_FILES:,} files are watched for changes.")
        if self._watched and self._recorder.run.is_marked(OVERLAP):
            self._warnings.append("Another run was writing in this workspace too, so the changes may be mixed.")
        return Changes(tuple(map(self._timed, files)), tuple(self._warnings))

    def _timed(self, entry: ChangedFile) -> FileChange:
        path = Path(os.path.normpath(self._cwd / entry.path))
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        return FileChange(entry, str(path), os.lstat(nearest).st_ctime)

    def _patched_unseen(self, patched: dict[str, ChangeKind], seen: set[str]) -> list[ChangedFile]:
        """Patches to files that no tracker looks at, such as ignored ones. A patch that was undone is no change."""
        missing = {f"{os.path.normpath(self._cwd / name)}": name for name in patched if name not in seen}
        if missing and not self._warnings:
            for tracker in self._trackers:
                missing = {path: missing[path] for path in tracker.blind_to(list(missing))}
        # A later command may have removed the file again.
        states = {name: (patched[name] != "add", os.path.lexists(path)) for path, name in missing.items()}
        return [
            ChangedFile(path=encodable(name), kind=diff.kind_of(*state), by_patch=True)
            for name, state in states.items()
            if any(state)
        ]

    def _cannot_see(self, error: Exception) -> None:
        self._warnings.append(f"Only Codex's patches are listed, since the files could not be compared: {error}")

    def close(self) -> None:
        with self._comparing:
            for tracker in self._trackers:
                tracker.close()
            shutil.rmtree(self._recorder.run.scratch, ignore_errors=True)
