"""Which files changed between two moments.

In a repository, a frozen copy of the index describes every clean file, so only the dirty and untracked ones need
to be remembered. Outside one, all do. The user's index and objects are never written.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.system import paths, project
from ask_codex.workspace import git
from ask_codex.workspace.files import Stamp, Tree

MAX_SCANNED_FILES = 50_000
MAX_DIFF_FILE_BYTES = 1 << 20
# Past these, files are still listed, but without line counts.
MAX_DIFF_FILES = 2000
MAX_DIFF_BYTES = 32 << 20
_MAX_NESTING = 4
_MANY_DIRTY = 500


@dataclass(frozen=True)
class Version:
    mode: int
    content: bytes | None  # None where it was too large to keep


@dataclass(frozen=True)
class Change:
    path: str
    before: Version | None
    after: Version | None


class _Budget:
    def __init__(self) -> None:
        self._files, self._bytes = MAX_DIFF_FILES, MAX_DIFF_BYTES

    def covers(self, stamp: Stamp | None) -> bool:
        size = stamp.size if stamp else 0
        if size > min(MAX_DIFF_FILE_BYTES, self._bytes) or not self._files:
            return False
        self._files -= 1
        self._bytes -= size
        return True


class Tracker:
    """Remembers a folder as it is now."""

    def __init__(self, folder: Path, scratch: Path, depth: int = 0) -> None:
        self.folder = folder
        self._scratch = scratch
        self._began_ns = time.time_ns()
        self._nested: dict[str, Tracker] = {}
        self._checked_out: dict[str, Version] = {}
        self._scan_was_cut = False
        try:
            indexed, loose = self._begin(_shadow_for(folder, scratch, depth))
        except (OSError, Problem):
            # No git, a damaged repository, or no room for the shadow: a plain scan needs none of them.
            indexed, loose = self._begin(None)
        tree = Tree(self._root)
        if self._shadow:
            nested = {name for name in loose if name.endswith("/")} | {f"{n}/" for n in git.submodules(self._root)}
            for number, name in enumerate(sorted(nested)):
                if paths.inside(self._root / name, folder):
                    self._nested[name] = Tracker(self._root / name, scratch / str(number), depth + 1)
        self._stamps = {name: tree.stamp(name) for name in (*indexed, *loose) if name not in self._nested}
        self._spool = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115 - closed by close()
        self._kept: dict[str, tuple[int, int]] = {}
        budget = _Budget()
        present = [(stamp, name) for name, stamp in self._stamps.items() if stamp]
        # What was edited last is the likeliest to be edited again.
        for stamp, name in sorted(present, key=lambda pair: -pair[0].modified_ns):
            if budget.covers(stamp) and (content := tree.read(name, stamp)) is not None:
                self._kept[name] = (self._spool.tell(), self._spool.write(content))

    def _begin(self, shadow: git.Shadow | None) -> tuple[dict[str, tuple[int, str]], list[str]]:
        self._shadow = shadow
        self._root = shadow.tree if shadow else self.folder
        indexed, loose = self._look(Tree(self._root))
        # In a repository that was just copied, every file looks dirty until git has compared it.
        if shadow and len(indexed) > _MANY_DIRTY:
            shadow.refresh()
            return self._look(Tree(self._root))
        return indexed, loose

    @property
    def incomplete(self) -> bool:
        return self._scan_was_cut or any(nested.incomplete for nested in self._nested.values())

    def close(self) -> None:
        self._spool.close()
        for nested in self._nested.values():
            nested.close()

    def _look(self, tree: Tree) -> tuple[dict[str, tuple[int, str]], list[str]]:
        if self._shadow:
            return self._shadow.status(os.path.relpath(self.folder, self._root))
        found = list(islice(tree.walk(), MAX_SCANNED_FILES + 1))
        self._scan_was_cut |= len(found) > MAX_SCANNED_FILES
        return {}, found

    def changes(self) -> Iterator[Change]:
        tree = Tree(self._root)
        indexed, loose = self._look(tree)
        appeared = set(tree.expand([name for name in loose if name not in self._nested])) - self._stamps.keys()
        touched = {name for name, stamp in self._stamps.items() if tree.stamp(name) != stamp}
        newly_dirty = indexed.keys() - self._stamps.keys()
        now = {name: tree.stamp(name) for name in sorted(touched | newly_dirty | appeared)}
        # A file can come into view without changing: when an ignore rule goes, or past the scan's limit.
        if self._scan_was_cut or any(os.path.basename(name) == ".gitignore" for name in now):
            old = {name for name in appeared if (stamp := now[name]) and stamp.changed_ns < self._began_ns - 10**7}
            now = {name: stamp for name, stamp in now.items() if name not in old}
        yield from self._compare(tree, now, {name: indexed[name][0] for name in newly_dirty})
        for name, nested in self._nested.items():
            if tree.is_plain_folder(name[:-1]):
                yield from nested.changes()
            else:
                yield Change(f"{tree.root}/{name[:-1]}", Version(0, None), None)

    def preview(self, added: list[str], edited: list[str]) -> Iterator[Change]:
        """What `changes` will say if just these files change. It costs no look at the others."""
        tree = Tree(self._root)
        names = {path: os.path.relpath(path, self._root) for path in added + edited if paths.inside(path, self.folder)}
        clean = {names[path] for path in edited if path in names} - self._stamps.keys()
        self._check_out(clean)
        modes = {name: version.mode for name, version in self._checked_out.items() if name in clean}
        return self._compare(tree, {name: tree.stamp(name) for name in sorted(names.values())}, modes)

    def _compare(self, tree: Tree, now: dict[str, Stamp | None], clean_modes: dict[str, int]) -> Iterator[Change]:
        budget = _Budget()
        diffable = {name for name, stamp in now.items() if budget.covers(stamp)}
        self._check_out(clean_modes.keys() & diffable)
        for name, stamp in now.items():
            after = Version(stamp.mode, tree.read(name, stamp) if name in diffable else None) if stamp else None
            if name in clean_modes:
                before: Version | None = self._checked_out.get(name, Version(clean_modes[name], None))
            else:
                before = self._remembered(name, with_content=name in diffable)
            if before != after or (before and before.content is None):
                yield Change(f"{tree.root}/{name}", before, after)

    def blind_to(self, candidates: list[str]) -> list[str]:
        """Those of these paths whose change would not have been seen."""
        mine = {os.path.relpath(path, self._root): path for path in candidates if paths.inside(path, self.folder)}
        seen = mine.keys() & self._stamps.keys()
        if self._shadow and (rest := sorted(mine.keys() - seen)[:1000]):
            tags = git.names(self._shadow.attempt("ls-files", "-z", "-v", "--", *rest).out)
            seen |= {line[2:] for line in tags if line.startswith("H ")}
        blind = [path for path in candidates if os.path.relpath(path, self._root) not in seen]
        for nested in self._nested.values():
            blind = nested.blind_to(blind)
        return blind

    def _remembered(self, name: str, *, with_content: bool) -> Version | None:
        stamp = self._stamps.get(name)
        if stamp is None or name not in self._kept or not with_content:
            return stamp and Version(stamp.mode, None)
        offset, size = self._kept[name]
        self._spool.seek(offset)
        return Version(stamp.mode, self._spool.read(size))

    def _check_out(self, names: set[str]) -> None:
        """Fetch clean files as they stood on disk, so with the repository's line endings."""
        wanted = names - self._checked_out.keys()
        if not wanted or not self._shadow:
            return
        tree, budget = Tree(self._scratch / "before"), _Budget()
        checkout = ("checkout-index", "--force", "-z", "--stdin", f"--prefix={tree.root}/")
        if self._shadow.attempt(*checkout, stdin=git.listing(wanted)).code == 0:
            for name in wanted:
                if (stamp := tree.stamp(name)) and budget.covers(stamp):
                    self._checked_out[name] = Version(stamp.mode, tree.read(name, stamp))


def _shadow_for(folder: Path, scratch: Path, depth: int) -> git.Shadow | None:
    root = project.repository_root(folder)
    if root is None or depth > _MAX_NESTING or (depth and root != folder):
        return None
    shadow = git.Shadow(root, scratch / "git").borrow_index()
    # In a folder that the repository ignores, git would see nothing.
    if root != folder and not shadow.run(
        "ls-files", "-z", "-co", "--exclude-standard", "--directory", "--", str(folder)
    ):
        return None
    return shadow
