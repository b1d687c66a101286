"""A kept worktree: making it, what it holds beyond its start, and removing it without losing anything."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ask_codex.store import queue, trail
from ask_codex.store.formats import WorktreeRef
from ask_codex.store.queue import Ticket
from ask_codex.store.records import FILES, Run, Store
from ask_codex.system import disk, paths
from ask_codex.system.identity import is_denied
from ask_codex.workspace import dependencies, diff, files, git, head, litter
from ask_codex.workspace.contents import Change, Contents, Version
from ask_codex.workspace.copying import OnCopied
from ask_codex.workspace.files import Tree, lies_in
from ask_codex.workspace.snapshot import Comparison, Snapshot
from ask_codex.workspace.worktree import Worktree


@dataclass(frozen=True)
class WorktreeState:
    """All names are relative to the worktree's root. A worktree of format 1 has no state, and gets this empty one."""

    runs: list[str] = field(default_factory=list)
    denied: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)  # at the start
    ignored: list[str] = field(default_factory=list)  # at any time
    # Where the two sides last agreed, for files whose start `sync` or a partial `apply` has overtaken.
    bases: dict[str, Version | None] = field(default_factory=dict)
    bases_before_apply: dict[str, Version | None] = field(default_factory=dict)
    marked: list[str] = field(default_factory=list)  # where `sync` left a conflict
    dependencies: list[str] = field(default_factory=list)  # mirrored folders, each with a slash at its end
    litter: dict[str, int] = field(default_factory=dict)  # what only a check wrote, by path
    is_synced: bool = False  # since the last run here


@dataclass(frozen=True)
class Work:
    changes: list[Change]  # all that `apply` would bring, with paths in the worktree
    leftovers: list[str]  # what it cannot bring: ignored folders and git folders


class Kept:
    def __init__(self, store: Store, reference: WorktreeRef) -> None:
        self.store = store
        self.reference = reference
        self.worktree = at(reference)
        self.folder = store.work_of(reference)
        self.contents = Contents(store.pool, self.folder)
        self.state_file = self.folder / "worktree.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        with disk.locked(disk.private_folder(self.worktree.home.parent)), self.contents.in_use():
            disk.private_folder(self.folder)
            yield

    def state(self) -> WorktreeState:
        stored: dict[str, Any] = disk.read_json(self.state_file) or {}
        for key in ("bases", "bases_before_apply"):
            stored[key] = {name: row and Version(*row) for name, row in stored.get(key, {}).items()}
        return WorktreeState(**stored)

    def save(self, state: WorktreeState) -> None:
        disk.write_json(self.state_file, asdict(state))

    def name_of(self, path: str) -> str:
        """For a path in the worktree or in the real workspace."""
        is_copy = paths.inside(path, self.worktree.tree)
        return os.path.relpath(path, self.worktree.tree if is_copy else self.worktree.origin)

    def enter(self, ticket: Ticket, cwd: Path) -> bool:
        """Announce a run here, which keeps the worktree from being removed. False where it is gone for good."""
        with self.locked():
            if not self.worktree.exists and self.worktree.home.name != ticket.run.id:
                return False
            ticket.announce(cwd, [], [])
            state = self.state()
            self.save(replace(state, runs=[*state.runs, ticket.run.id]))
        return True

    def make(self, parent: "Kept | None", denied: Sequence[str], on_copied: OnCopied) -> list[str]:
        """Returns the ignored names that were left out."""
        if parent and not parent.worktree.exists:
            parent = None
        made = self.worktree.create(parent.worktree if parent else None, denied, on_copied)
        state = replace(self.state(), denied=list(denied), untracked=made.untracked)
        state = replace(state, ignored=made.included, dependencies=made.dependencies)
        with self.contents.in_use():
            if parent:
                state = self._with_work_of(parent, state)
            self.save(state)
        self.worktree.finish()
        return made.left_out

    def _with_work_of(self, parent: "Kept", state: WorktreeState) -> WorktreeState:
        """A fork's start is its parent's start, so that it brings the parent's work too."""
        theirs = parent.state()
        work = parent.work().changes
        bases = theirs.bases | {parent.name_of(change.path): change.before for change in work}
        self.contents.hold(bases.values(), parent.contents)
        for change in work:
            target = self.worktree.tree / parent.name_of(change.path)
            if change.ignored and change.after and change.after.content and not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                parent.contents.write_out(change.after, str(target))
        return replace(state, bases=bases, ignored=sorted({*state.ignored, *theirs.ignored}), marked=theirs.marked)

    def work(self) -> Work:
        state = self.state()
        baseline = self.worktree.baseline()
        found = self._since_start(baseline, state)
        changes = [one for one in found.changes if one.before or not files.is_cache(self.name_of(one.path))]
        changes = [one for one in changes if not litter.is_still(one.path, state.litter) and not self._is_way_back(one)]
        names = [self.name_of(change.path) for change in changes]
        ignored = set(state.ignored)
        if baseline.shadow and any(os.path.basename(name) == ".gitignore" for name in names):
            ignored |= baseline.shadow.ignores(set(state.untracked).intersection(names))
        changes = [
            one._replace(ignored=one.ignored or name in ignored) for one, name in zip(changes, names, strict=True)
        ]
        self.contents.hold(version for change in changes for version in (change.before, change.after))

        folders = [path.rstrip("/") for path in found.ignored_folders]
        folders = [
            path for path in folders if not dependencies.are_all_in(path, self.name_of(path), state.dependencies)
        ]
        leftovers = [
            path for path in folders if not files.is_cache(self.name_of(path)) and not _is_tagged_as_cache(path)
        ]
        leftovers += [f"{path}.git" for path in found.repositories if not files.is_cache(self.name_of(path))]
        # In a workspace with no commits, the copy is a repository of its own.
        if os.path.isdir(own := self.worktree.tree / ".git") and git.commit_id(self.worktree.tree, "HEAD"):
            leftovers.append(str(own))
        return Work(changes, [path for path in leftovers if not litter.is_still(path, state.litter)])

    def _is_way_back(self, change: Change) -> bool:
        """A new link to the same place in the real workspace, which applied would point at itself."""
        if change.before or not change.after or change.after.mode != files.LINK:
            return False
        return paths.real(change.path) == paths.real(self.worktree.origin / self.name_of(change.path))

    def note_litter(self, left: dict[str, int]) -> None:
        state = self.state()
        self.save(replace(state, litter=state.litter | left))

    def among_dependencies(self, given: Iterable[str]) -> list[str]:
        mirrored = self.state().dependencies
        names = (self.name_of(path) for path in given if paths.inside(path, self.worktree.tree))
        return [name for name in names if lies_in(name, mirrored)]

    def news(self) -> list[Change]:
        """What the real workspace has changed since the two last agreed, with paths in the worktree."""
        state = self.state()
        with tempfile.TemporaryDirectory(dir=self.worktree.home) as scratch:
            in_origin = self.worktree.baseline().seen_in(self.worktree.origin, Path(scratch))
            found = self._since_start(replace(in_origin, denied=tuple(state.denied)), state).changes
        # An ignored file that was left out of the copy is no news.
        news = [change for change in found if change.before or not change.ignored]
        return [change._replace(path=f"{self.worktree.tree}/{self.name_of(change.path)}") for change in news]

    def _since_start(self, baseline: Snapshot, state: WorktreeState) -> Comparison:
        found = replace(baseline, ignored_folders=frozenset(state.dependencies)).changes(self.contents)
        tree = Tree(baseline.root)

        def is_own(path: str) -> bool:
            return not lies_in(f"{path[len(tree.root) + 1 :]}/", state.dependencies)

        changes = {change.path: change for change in found.changes if is_own(change.path)}
        found = found._replace(
            ignored_folders=[*filter(is_own, found.ignored_folders)], repositories=[*filter(is_own, found.repositories)]
        )
        for name, base in state.bases.items():
            path = f"{tree.root}/{name}"
            stamp = tree.stamp(name)
            if not is_denied(path, baseline.denied):
                now = self.contents.keep(tree, name, stamp, None) if stamp else None
                is_ignored = name in state.ignored or (path in changes and changes[path].ignored)
                changes[path] = Change(path, base and base._replace(bits=None), now, is_ignored)
        return found._replace(changes=[changes[path] for path in sorted(changes) if changes[path].is_real])

    def keep_commits(self, more: Sequence[str] = ()) -> str | None:
        """Put commits that only the worktree has on a branch. Returns the branch, if one was made or moved."""
        tree = self.worktree.tree
        if not os.path.isfile(tree / ".git"):
            return None
        start = disk.read_json(self.worktree.home / "start.json")
        tips = [commit for name in ("HEAD", *more) if (commit := git.commit_id(tree, name)) and commit != start]
        name = f"ask-codex/{self.worktree.home.name}"
        branches = [head.keep_on_branch(self.worktree.origin, commit, name) for commit in tips]
        return next(filter(None, branches), None)

    def others_here(self, run_id: str | None = None) -> list[Ticket]:
        return [ticket for ticket in queue.working_in(self.store, self.worktree.home) if ticket.run.id != run_id]

    def set_aside(self, leftovers: list[str]) -> Path:
        """Move what cannot be applied out of a worktree that is about to go. Returns its new place."""
        place = self.folder / "not-applied"
        for path in leftovers:
            (place / self.name_of(path)).parent.mkdir(0o700, parents=True, exist_ok=True)
            os.rename(path, place / self.name_of(path))
        return place

    def remove(self, fate: str | None = None) -> None:
        if fate:
            (self.folder / fate).touch(0o600)
        self.worktree.remove()


def at(reference: WorktreeRef) -> Worktree:
    return Worktree(Path(reference.home), Path(reference.origin))


def _is_tagged_as_cache(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in ("CACHEDIR.TAG", "pyvenv.cfg"))


def refresh_diff(run: Run) -> None:
    """A kept worktree's diff is all that `apply` would bring now, which later turns and `sync` can have changed."""
    record = run.load()
    if not record.worktree or record.result.worktree != "kept" or record.result.status == "running":
        return
    kept = Kept(run.store, record.worktree)
    with kept.locked():
        changes = kept.work().changes
        if own := trail.load(run.folder):
            kept.contents.hold(
                (one for c in own.changes for one in (c.before, c.after)), replace(kept.contents, holder=run.folder)
            )
            changes = [*changes, *own.changes]
        if not changes:
            (run.folder / FILES["diff"]).unlink(missing_ok=True)
        diff.describe(changes, Path(record.result.cwd or "/"), kept.contents, run.folder / FILES["diff"])
