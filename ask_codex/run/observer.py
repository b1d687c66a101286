"""Watching a run's folders: a snapshot before it, and what has changed after it."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, ChangeKind
from ask_codex.model.text import encodable
from ask_codex.run.evidence import Changes, FileChange
from ask_codex.store import queue
from ask_codex.store.kept import Kept
from ask_codex.store.records import FILES, Run
from ask_codex.store.trail import Trail
from ask_codex.system import disk, paths, project
from ask_codex.workspace import diff, files, head, snapshot
from ask_codex.workspace.contents import Change, Contents
from ask_codex.workspace.snapshot import MAX_SCANNED_FILES, Snapshot

_MAX_PREVIEWED = 10


class Observer:
    """A worktree has its own baseline, so only folders of the real workspace get a snapshot."""

    def __init__(self, run: Run, cwd: Path, kept: Kept | None) -> None:
        self._run = run
        self._cwd = cwd
        self._kept = kept
        self._contents = Contents(run.store.pool, run.folder)
        self._snapshots: list[Snapshot] = []
        self._earlier_work: list[Change] | None = None
        self._head: head.Head | None = None
        self._may_commit = False
        self._comparing = threading.Lock()
        self._described: tuple[list[Change], dict[str, ChangedFile]] = ([], {})
        self._warnings: list[str] = []

    @classmethod
    def of_dead(cls, run: Run, cwd: Path, kept: Kept | None) -> "Observer":
        """Takes up what the killed owner of a run had saved."""
        observer = cls(run, cwd, kept)
        saved = (snapshot.load(run.before / name) for name in sorted(disk.names_in(run.before)))
        observer._snapshots = [found for found in saved if found]
        earlier = disk.read_json(run.before / "work.json")
        observer._earlier_work = None if earlier is None else [*map(Change.from_json, earlier)]
        return observer

    def register(self) -> None:
        """From here on, another process will look at what this run did, should its owner die."""
        disk.private_folder(self._run.scratch)
        (disk.private_folder(self._run.store.watching) / self._run.id).touch(0o600)

    def before(
        self, folders: Sequence[Path], denied: Sequence[str], *, may_commit: bool, is_new_worktree: bool
    ) -> None:
        self._may_commit = may_commit
        try:
            with self._contents.in_use():
                for number, folder in enumerate(folders):
                    if not any(found.covers(str(folder / "x")) for found in self._snapshots):
                        home = self._run.before / str(number)
                        self._snapshots.append(
                            snapshot.take(folder, home, self._run.store.memories, self._contents, denied)
                        )
                if self._kept:
                    self._earlier_work = [] if is_new_worktree else self._kept.work().changes
                    disk.write_json(disk.private_folder(self._run.before) / "work.json", self._earlier_work)
        except (OSError, Problem) as error:
            self._cannot_see(error)
        with suppress(OSError, Problem):
            if root := project.repository_root(self._cwd):
                self._head = head.read(root)

    def look_ahead(self, patched: Iterable[str]) -> None:
        """Diff Codex's patches while it goes on thinking. If nothing else changes, that spares the end the work."""
        touched = [os.path.normpath(self._cwd / path) for path in patched]
        is_worth_it = self._snapshots and not self._kept and len(touched) <= _MAX_PREVIEWED
        if is_worth_it and self._comparing.acquire(blocking=False):
            threading.Thread(target=self._preview, args=(touched,), daemon=True).start()

    def _preview(self, touched: list[str]) -> None:
        try:
            with suppress(OSError, Problem), self._contents.in_use():
                self._describe(self._snapshots[0].preview(touched, self._contents))
        finally:
            self._comparing.release()

    def _describe(self, changes: list[Change]) -> dict[str, ChangedFile]:
        """The diff waits among the scratch files until it is known to be the right one."""
        if changes != self._described[0]:
            (draft := self._run.scratch / FILES["diff"]).unlink(missing_ok=True)
            contents = self._kept.contents if self._kept else self._contents
            self._described = (changes, diff.describe(changes, self._cwd, contents, draft))
        return self._described[1]

    def after(self, patched: Mapping[str, ChangeKind], *, doubt: str | None = None) -> Changes:
        """What changed. The diff, and all that `undo` needs, go to the run's record."""
        is_compared = not self._warnings
        moved = self._moved_head()
        if moved and not self._kept:
            doubt = doubt or "HEAD moved during it"
        if self._snapshots and self._run.is_marked(queue.OVERLAP):
            doubt = doubt or "another run was writing there too"
            self._warnings.append("Another run was writing in this workspace too, so the changes may be mixed.")
        found = Changes()
        try:
            with self._comparing, self._contents.in_use():
                found = self._compare(doubt)
        except (OSError, Problem) as error:
            self._cannot_see(error)
            is_compared = False
        if any(one.is_incomplete for one in self._snapshots):
            self._warnings.append(f"Outside git, only the first {MAX_SCANNED_FILES:,} files are watched for changes.")
        unseen = self._patched_unseen(patched, found, is_compared=is_compared)
        found = replace(found, files=tuple(sorted((*found.files, *unseen), key=lambda change: change.entry.path)))
        if moved and self._may_commit:
            found = replace(found, branch=moved.branch, commits=tuple(moved.commits))
        elif moved:
            self._warnings.append("Someone else moved HEAD during the run, so the changes may be mixed.")
        return replace(found, warnings=(*self._warnings, *found.warnings))

    def _moved_head(self) -> head.Moved | None:
        with suppress(OSError, Problem):
            if self._head and (root := project.repository_root(self._cwd)):
                return head.moved_since(root, self._head)
        return None

    def _compare(self, doubt: str | None) -> Changes:
        compared = [found.changes(self._contents) for found in self._snapshots]
        by_path = {change.path: change for one in compared for change in one.changes}
        in_place = [by_path[path] for path in sorted(by_path)]
        if in_place:
            try:
                self._contents.hold(version for change in in_place for version in (change.before, change.after))
                Trail(self._run.folder, [found.root for found in self._snapshots], in_place, doubt=doubt).save()
            except OSError as error:
                self._warnings.append(
                    f"This run cannot be undone, since its changes cannot be stored: {error.strerror}."
                )
        work = self._kept.work() if self._kept and self._kept.worktree.exists else None
        earlier = work.changes if work and self._earlier_work is None else self._earlier_work or []
        own = _between(earlier, work.changes) if work else []
        entries = self._describe([*(work.changes if work else []), *in_place])
        with suppress(OSError):
            os.replace(self._run.scratch / FILES["diff"], self._run.folder / FILES["diff"])
        own_paths = {change.path for change in own}
        earlier_files = [
            entries[change.path] for change in (work.changes if work else []) if change.path not in own_paths
        ]
        if work and earlier and own:
            entries = entries | diff.describe(
                own, self._cwd, self._kept.contents if self._kept else self._contents, self._run.scratch / "own"
            )
        uncovered = tuple(folder for one in compared for folder in one.ignored_folders)
        timed = [_timed(entries[change.path], change.path) for change in (*own, *in_place)]
        return Changes(tuple(timed), earlier=tuple(earlier_files), work=work, uncovered=uncovered)

    def patches_alone(self, patched: Mapping[str, ChangeKind]) -> Changes:
        return Changes(tuple(self._patched_unseen(patched, Changes(), is_compared=False)))

    def _patched_unseen(
        self, patched: Mapping[str, ChangeKind], found: Changes, *, is_compared: bool
    ) -> list[FileChange]:
        """Patches to files that no snapshot covers, such as those in an ignored folder."""
        seen = {change.path for change in found.files}
        leftovers = found.work.leftovers if found.work else []
        unseen = []
        for path, kind in patched.items():
            in_worktree = self._kept is not None and paths.inside(path, self._kept.worktree.tree)
            is_covered = any(one.covers(path) for one in self._snapshots) and not _is_in_new_ignored_folder(path, found)
            is_covered |= in_worktree and not any(paths.inside(path, one) for one in leftovers)
            # A later command may have removed the file again.
            existed, exists = kind != "add", os.path.lexists(path)
            if path not in seen and not (is_compared and is_covered) and (existed or exists):
                name = encodable(os.path.relpath(path, self._cwd))
                entry = ChangedFile(path=name, kind=diff.kind_of(existed, exists), cannot_restore=not in_worktree)
                unseen.append(_timed(entry, path))
        return unseen

    def _cannot_see(self, error: Exception) -> None:
        self._warnings.append(f"Only Codex's patches are listed, since the files could not be compared: {error}")

    def close(self) -> None:
        with self._comparing:
            files.delete(self._run.before)
            files.delete(self._run.scratch)
            with suppress(OSError):
                (self._run.store.watching / self._run.id).unlink()


def _is_in_new_ignored_folder(path: str, found: Changes) -> bool:
    return any(paths.inside(path, folder) for folder in found.uncovered)


def _between(earlier: list[Change], now: list[Change]) -> list[Change]:
    """What happened between two comparisons with the same start."""
    first, second = ({change.path: change for change in changes} for changes in (earlier, now))
    found = []
    for path in sorted(first.keys() | second.keys()):
        if path in first and path in second:
            change = second[path]._replace(before=first[path].after)
        else:
            change = second.get(path) or first[path].reversed()
        if change.before != change.after and change.is_real:
            found.append(change)
    return found


def _timed(entry: ChangedFile, path: str) -> FileChange:
    for place in (Path(path), *Path(path).parents):
        with suppress(OSError):
            return FileChange(entry, path, os.lstat(place).st_ctime)
    return FileChange(entry, path, 0)
