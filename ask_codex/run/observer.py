"""Watching a run's folders: a snapshot before it, and what has changed after it."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ask_codex.codex.outcome import TurnOutcome
from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, ChangeKind
from ask_codex.model.text import encodable, some
from ask_codex.run.evidence import Changes, FileChange, is_by_codex
from ask_codex.run.sighting import Sighting, between
from ask_codex.shell.reading import commands_in
from ask_codex.store import queue
from ask_codex.store.kept import Kept
from ask_codex.store.records import FILES, Run
from ask_codex.store.trail import Trail
from ask_codex.system import disk, paths, project
from ask_codex.workspace import diff, files, head, snapshot, taking
from ask_codex.workspace.contents import Change, Contents
from ask_codex.workspace.snapshot import MAX_SCANNED_FILES, Snapshot

_MAX_PREVIEWED = 10


class Observer:
    """A worktree has its own baseline, so only folders of the real workspace get a snapshot."""

    def __init__(self, run: Run, cwd: Path, kept: Kept | None) -> None:
        self._run = run
        self._scratch = run.scratch
        self._cwd = cwd
        self._kept = kept
        self._contents = Contents(run.store.pool, run.folder)
        self._readable = kept.contents if kept else self._contents
        self._last: Sighting | None = None
        self._litter: dict[str, int] = {}
        self._check_ended_ns = 0
        self._by_checks: set[str] = set()
        self._snapshots: list[Snapshot] = []
        self._earlier_work: list[Change] | None = None
        self._head: head.Head | None = None
        self._may_commit = False
        self._comparing = threading.Lock()
        self._described: tuple[list[Change], dict[str, ChangedFile]] = ([], {})
        self._warnings: list[str] = []

    @classmethod
    def as_saved(cls, run: Run, cwd: Path, kept: Kept | None, scratch: Path) -> "Observer":
        """Takes up what a run's owner has saved, whether or not it still lives."""
        observer = cls(run, cwd, kept)
        observer._scratch = scratch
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
                            taking.take(folder, home, self._run.store.memories, self._contents, denied)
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
            (draft := self._scratch / FILES["diff"]).unlink(missing_ok=True)
            self._described = (changes, diff.describe(changes, self._cwd, self._readable, draft))
        return self._described[1]

    def _see(self) -> Sighting:
        compared = [found.changes(self._contents) for found in self._snapshots]
        by_path = {change.path: change for one in compared for change in one.changes}
        work = self._kept.work() if self._kept and self._kept.worktree.exists else None
        uncovered = tuple(folder for one in compared for folder in one.ignored_folders)
        seen = Sighting([by_path[path] for path in sorted(by_path)], work, uncovered)
        # A live sandbox, the run's own or another's, has empty files in the place of restricted ones that are missing.
        placeholders = dict.fromkeys(queue.placeholders_of(self._run), sys.maxsize) if seen.changes else {}
        seen = seen.without(self._litter | placeholders)
        if self._check_ended_ns and self._last:
            new = dict.fromkeys(seen.litter_since(self._last), self._check_ended_ns)
            self._litter |= new
            self._by_checks.update(change.path for change in between(self._last.changes, seen.changes))
            seen = seen.without(new)
            if self._kept and new:
                self._kept.note_litter(new)
        self._last = seen
        self._check_ended_ns = 0
        return seen

    def has_changed(self, turn: TurnOutcome) -> bool:
        """Whether Codex has changed a file since this was last asked, if ever. True where that cannot be told."""
        before = self._last.changes if self._last else self._earlier_work or []
        with suppress(OSError, Problem), self._comparing, self._contents.in_use():
            news = (self._timed(change) for change in between(before, self._see().changes))
            return bool(self._warnings) or any(is_by_codex(change, turn, generously=True) for change in news)
        return True

    def so_far(self) -> Changes:
        """Nothing goes to the run's record. The diff is left among the scratch files."""
        with self._contents.in_use():
            return self._listed(self._without_users_own(self._see(), TurnOutcome())[0])

    def note_check(self) -> None:
        """What the next look finds was written by a check, which has just ended."""
        self._check_ended_ns = time.time_ns()

    def after(self, turn: TurnOutcome, *, check: str | None = None, doubt: str | None = None) -> Changes:
        """What changed. The diff, and all that `undo` needs, go to the run's record."""
        is_compared = not self._warnings
        moved = self._moved_head()
        if moved and not self._kept:
            doubt = doubt or "HEAD moved during it"
        if self._snapshots and self._run.is_marked(queue.OVERLAP):
            doubt = doubt or "another run was writing there too"
            self._warnings.append("Another run was writing in this workspace too, so the changes may be mixed.")
        found = Changes()
        seen = Sighting()
        try:
            with self._comparing, self._contents.in_use():
                seen, strayed = self._without_users_own(self._see(), turn)
                self._keep_for_undo(seen.in_place, turn, doubt or strayed)
                found = replace(self._listed(seen), touched=self._touched(seen, check) if check else ())
            with suppress(OSError):
                os.replace(self._scratch / FILES["diff"], self._run.folder / FILES["diff"])
        except (OSError, Problem) as error:
            self._cannot_see(error)
            is_compared = False
        if any(one.is_incomplete for one in self._snapshots):
            self._warnings.append(f"Outside git, only the first {MAX_SCANNED_FILES:,} files are watched for changes.")
        unseen = self._patched_unseen(turn.patched, found, seen if is_compared else None)
        found = replace(found, files=tuple(sorted((*found.files, *unseen), key=lambda change: change.entry.path)))
        if self._kept and (lost := self._kept.among_dependencies(turn.patched)):
            self._warnings.append(f"Codex patched dependencies, which are never applied: {some(lost)}.")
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

    def _without_users_own(self, seen: Sighting, turn: TurnOutcome) -> tuple[Sighting, str | None]:
        """People go on working in the real workspace beside a worktree run, which with full access can reach it too.

        Also returns why what is left may not be the run's alone.
        """
        if self._kept is None:
            return seen, None
        origin = self._kept.worktree.origin
        inside = {change.path: change for change in seen.in_place if paths.inside(change.path, origin)}
        strays = [path for path, change in inside.items() if is_by_codex(self._timed(change), turn)]
        if strays:
            names = some([encodable(os.path.relpath(path, origin)) for path in strays])
            self._warnings.append(f"Files changed in the real workspace while Codex had full access to it: {names}.")
        kept = [change for change in seen.in_place if change.path not in inside or change.path in strays]
        is_sure = all(path in turn.patched for path in strays)
        return replace(seen, in_place=kept), None if is_sure else "others work in the real workspace meanwhile"

    def _timed(self, change: Change) -> FileChange:
        return _with_time(diff.entry_for(change, self._cwd), change.path)

    def _keep_for_undo(self, changes: list[Change], turn: TurnOutcome, doubt: str | None) -> None:
        unexplained = (change for change in changes if change.path not in self._by_checks)
        foreign = [change.path for change in unexplained if not is_by_codex(self._timed(change), turn)]
        try:
            if changes:
                self._contents.hold(version for change in changes for version in (change.before, change.after))
                roots = [found.root for found in self._snapshots]
                Trail(self._run.folder, roots, changes, doubt=doubt, foreign=foreign).save()
        except OSError as error:
            self._warnings.append(f"This run cannot be undone, since its changes cannot be stored: {error.strerror}.")

    def _listed(self, seen: Sighting) -> Changes:
        entries = self._describe(seen.changes)
        work = seen.work.changes if seen.work else []
        own = between(self._earlier_work, work) if seen.work and self._earlier_work is not None else []
        own_paths = {change.path for change in own}
        earlier = tuple(entries[change.path] for change in work if change.path not in own_paths)
        if self._earlier_work and own:
            entries = entries | diff.describe(own, self._cwd, self._readable, self._scratch / "own")
        timed = tuple(_with_time(entries[change.path], change.path) for change in (*own, *seen.in_place))
        return Changes(timed, earlier=earlier, work=seen.work)

    def _touched(self, seen: Sighting, check: str) -> tuple[str, ...]:
        from ask_codex.workspace import testing

        root = project.workspace_of(self._cwd)
        named = {os.path.normpath(self._cwd / word) for command in commands_in(check) for word in command.words}
        found = (c for c in seen.changes if testing.weakens(c, os.path.relpath(c.path, root), self._readable, named))
        return tuple(encodable(os.path.relpath(change.path, self._cwd)) for change in found)

    def patches_alone(self, patched: Mapping[str, ChangeKind]) -> Changes:
        return Changes(tuple(self._patched_unseen(patched, Changes(), None)))

    def _patched_unseen(
        self, patched: Mapping[str, ChangeKind], found: Changes, seen: Sighting | None
    ) -> list[FileChange]:
        """Patches to files that no snapshot covers, such as those in an ignored folder."""
        listed = {change.path for change in found.files}
        blind = [*seen.uncovered, *(seen.work.leftovers if seen.work else ())] if seen else ["/"]
        unseen = []
        for path, kind in patched.items():
            in_worktree = self._kept is not None and paths.inside(path, self._kept.worktree.tree)
            is_watched = in_worktree or any(one.covers(path) for one in self._snapshots)
            is_covered = is_watched and not any(paths.inside(path, folder) for folder in blind)
            # A later command may have removed the file again.
            existed = kind != "add"
            exists = os.path.lexists(path)
            if path not in listed and not is_covered and (existed or exists):
                name = encodable(os.path.relpath(path, self._cwd))
                entry = ChangedFile(path=name, kind=diff.kind_of(existed, exists), cannot_restore=not in_worktree)
                unseen.append(_with_time(entry, path))
        return unseen

    def _cannot_see(self, error: Exception) -> None:
        self._warnings.append(f"Only Codex's patches are listed, since the files could not be compared: {error}")

    def close(self) -> None:
        with self._comparing:
            files.delete(self._run.before)
            files.delete(self._run.scratch)
            with suppress(OSError):
                (self._run.store.watching / self._run.id).unlink()


def _with_time(entry: ChangedFile, path: str) -> FileChange:
    for place in (Path(path), *Path(path).parents):
        with suppress(OSError):
            return FileChange(entry, path, os.lstat(place).st_ctime)
    return FileChange(entry, path, 0)
