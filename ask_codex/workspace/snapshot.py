"""A snapshot: the bytes, modes and links of a folder's files at one moment.

In a repository a frozen index stands for the clean files, so only the loose ones are copied: those that are dirty,
untracked or ignored. Outside one, all are loose. What lies inside ignored folders, or is denied, is not covered.
"""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ask_codex.system import disk, paths
from ask_codex.system.identity import is_denied
from ask_codex.workspace import borrowing, files, git
from ask_codex.workspace.contents import MAX_FILES, Budget, Change, Contents, Version, drop_unheld
from ask_codex.workspace.files import Stamp, Tree, lies_in

MAX_SCANNED_FILES = 50_000
_SAVED = "snapshot.json"
SPOOL = "ignored"  # ignored files' bytes, which stay out of the pool unless they change


class Loose(NamedTuple):
    stamp: Stamp | None  # None for a tracked file that is missing
    content: str | None = None
    is_settled: bool = True
    spooled: tuple[int, int] | None = None  # offset and size


@dataclass(frozen=True)
class Snapshot:
    home: Path  # where it is saved
    root: str  # what its names are relative to
    below: str = "."
    shadow: git.Shadow | None = None
    loose: dict[str, Loose] = field(default_factory=dict)
    ignored: frozenset[str] = frozenset()
    ignored_folders: frozenset[str] = frozenset()
    nested: dict[str, "Snapshot"] = field(default_factory=dict)  # by their folder's name, which ends in a slash
    denied: tuple[str, ...] = ()
    taken_ns: int = 0
    is_cut: bool = False  # a scan outside git met its limit
    checked_out: dict[str, Version] = field(default_factory=dict)  # clean files that an earlier comparison needed

    @property
    def is_incomplete(self) -> bool:
        return self.is_cut or any(inner.is_incomplete for inner in self.nested.values())

    def save(self) -> None:
        shadow = self.shadow and (self.shadow.folder, self.shadow.settings)
        ignored = (sorted(self.ignored), sorted(self.ignored_folders))
        nested = {name: inner.home.name for name, inner in self.nested.items()}
        row = (self.root, self.below, shadow, self.loose, *ignored, nested, self.denied, self.taken_ns, self.is_cut)
        disk.write_json(self.home / _SAVED, row)

    def contents_needed(self) -> Iterator[str]:
        yield from (loose.content for loose in self.loose.values() if loose.content)
        yield from (version.content for version in self._converted().values() if version.content)
        for inner in self.nested.values():
            yield from inner.contents_needed()

    def covers(self, path: str) -> bool:
        name = os.path.relpath(path, self.root)
        if inner := next((inner for inner in self.nested.values() if paths.inside(path, inner.root)), None):
            return inner.covers(path)
        is_skipped = lies_in(name, self.ignored_folders) or (self.shadow is None and files.is_cache(name))
        return paths.inside(path, os.path.normpath(f"{self.root}/{self.below}")) and not is_skipped

    def changes(self, contents: Contents, budget: Budget | None = None) -> "Comparison":
        """What differs on disk now. The contents of both sides go to the pool, as far as the limits allow."""
        budget = budget or Budget()
        tree = Tree(self.root)
        look = self._look()
        appeared, ignored_now, folders_now = _expanded(look, tree, self.nested)
        candidates = {
            name for name, loose in self.loose.items() if not loose.is_settled or tree.stamp(name) != loose.stamp
        }
        candidates |= {name for name in look.stale if name not in self.loose}
        candidates |= {name for name in appeared if name not in self.loose and self._is_new(tree, name)}
        found = self._compare(sorted(candidates), look.stale, ignored_now, folders_now, contents, budget)
        new_folders = [f"{tree.root}/{name}" for name in folders_now if name not in self.ignored_folders]
        repositories = [f"{tree.root}/{name}" for name in look.untracked if name[-1] == "/" and name not in self.nested]
        for inner in self.nested.values():
            found += (more := inner.changes(contents, budget)).changes
            new_folders += more.ignored_folders
        return Comparison(found, new_folders, repositories)

    def preview(self, touched: Iterable[str], contents: Contents) -> list[Change]:
        """What `changes` will say if just these paths change. It costs no look at the others."""
        names = sorted(os.path.relpath(path, self.root) for path in touched if self.covers(path))
        return self._compare(names, dict.fromkeys(names, 0), set(), set(), contents, Budget())

    def _look(self) -> git.Look:
        is_there = Tree("/").is_plain_folder(self.root[1:])
        if self.shadow is None:
            return git.Look({}, list(islice(Tree(self.root).walk(), MAX_SCANNED_FILES)) if is_there else [], [], [])
        if not is_there:
            # The folder is gone, or has become a link. Seen from an empty one, all of its files are deleted.
            return replace(self.shadow, tree=str(disk.private_folder(self.home / "empty"))).look(self.below)
        return self.shadow.look(self.below)

    def _is_new(self, tree: Tree, name: str) -> bool:
        """A file can also come into view unchanged: when its folder is no longer ignored, or past a scan's limit."""
        if lies_in(name, self.ignored_folders) or lies_in(name, self.nested):
            return False
        return not self.is_cut or ((stamp := tree.stamp(name)) is not None and stamp.changed_ns > self.taken_ns - 10**7)

    def _compare(
        self,
        names: list[str],
        indexed: dict[str, int],
        ignored_now: set[str],
        folders_now: set[str],
        contents: Contents,
        budget: Budget,
    ) -> list[Change]:
        tree = Tree("/")
        prefix = f"{self.root[1:]}/"
        names = [name for name in names if not (self.denied and is_denied(f"/{prefix}{name}", self.denied))]
        borrowed = self._borrowed([name for name in names if name in indexed and name not in self.loose], contents)
        found = []
        for name in names:
            is_ignored = (
                name in self.ignored or name in ignored_now or (name in self.loose and lies_in(name, folders_now))
            )
            if is_ignored and files.is_cache(name):
                continue
            stamp = tree.stamp(prefix + name)
            loose = self.loose.get(name)
            if loose and loose.stamp == stamp and not loose.content and not loose.spooled:
                continue
            before = self._kept(loose, contents) if loose else borrowed.get(name)
            if before is None and not loose and indexed.get(name):
                before = Version(indexed[name], 0, None)
            after = contents.keep(tree, prefix + name, stamp, budget) if stamp else None
            change = Change(f"/{prefix}{name}", before, after, is_ignored)
            if change.is_real:
                found.append(change)
            elif is_ignored and after and after.content:
                drop_unheld(contents.pool, [after.content])
        # What the run itself has had ignored was copied as an ordinary file, and may be a secret.
        newly_ignored = ignored_now - self.ignored - {change.path.removeprefix(f"/{prefix}") for change in found}
        drop_unheld(
            contents.pool, filter(None, (self.loose[name].content for name in newly_ignored & self.loose.keys()))
        )
        return found

    def _kept(self, loose: Loose, contents: Contents) -> Version | None:
        if loose.stamp is None:
            return None
        content = loose.content if loose.content and os.path.exists(contents.file_of(loose.content)) else None
        if loose.spooled:
            with suppress(OSError), open(self.home / SPOOL, "rb") as spool:
                spool.seek(loose.spooled[0])
                content = contents.store(io.BytesIO(spool.read(loose.spooled[1])))
        return Version(loose.stamp.mode, loose.stamp.size, content, loose.stamp.bits)

    def _converted(self) -> dict[str, Version]:
        rows = disk.read_json(Path(self.shadow.folder, borrowing.CONVERTED)) if self.shadow else None
        return {name: Version(*row) for name, row in (rows or {}).items()}

    def _borrowed(self, names: list[str], contents: Contents) -> dict[str, Version]:
        """Clean files as they stood on disk. From here on they no longer depend on the repository's objects."""
        if not names or self.shadow is None:
            return {}
        known = {
            name: one for name, one in self.checked_out.items() if os.path.exists(contents.file_of(str(one.content)))
        }
        known |= self._converted()
        found = {name: known[name] for name in names if name in known}
        if not (wanted := [name for name in names if name not in found][:MAX_FILES]):
            return found
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self.home) as folder:
            checkout = ("checkout-index", "--force", "--quiet", "-z", "--stdin", f"--prefix={folder}/")
            replace(self.shadow, tree=folder).attempt(*checkout, stdin=git.listing(wanted))
            tree = Tree(folder)
            for name in wanted:
                if stamp := tree.stamp(name):
                    found[name] = self.checked_out[name] = contents.keep(tree, name, stamp, None)._replace(bits=None)
        return found

    def seen_in(self, root: Path, folder: Path) -> "Snapshot":
        """For a snapshot with no loose files: the same state, to compare with another copy of those files."""
        assert self.shadow
        shadow = replace(self.shadow, tree=str(root), folder=str(folder))
        os.makedirs(folder / "refs")
        for name in ("info", "objects"):
            (folder / name).symlink_to(Path(self.shadow.folder, name))
        for name in ("HEAD", "config", "index"):
            with suppress(FileNotFoundError):
                shutil.copy2(Path(self.shadow.folder, name), folder / name)
        shadow.refresh()
        return replace(self, root=str(root), shadow=shadow)


class Comparison(NamedTuple):
    changes: list[Change]
    ignored_folders: list[str]  # new ones, whose files are not covered
    repositories: list[str]  # new ones


def load(home: Path) -> Snapshot | None:
    if (row := disk.read_json(home / _SAVED)) is None:
        return None
    root, below, shadow, loose, ignored, folders, nested, denied, taken_ns, is_cut = row
    inner = {name: found for name, folder in nested.items() if (found := load(home / folder))}
    view = git.Shadow(root, *shadow) if shadow else None
    sets = (frozenset(ignored), frozenset(folders))
    return Snapshot(home, root, below, view, loose_from(loose), *sets, inner, tuple(denied), taken_ns, is_cut)


def loose_from(rows: dict[str, Any]) -> dict[str, Loose]:
    return {name: Loose(stamp and Stamp(*stamp), *rest) for name, (stamp, *rest) in rows.items()}


def _expanded(look: git.Look, tree: Tree, known: Iterable[str] = ()) -> tuple[set[str], set[str], set[str]]:
    """The untracked and ignored files, the ignored ones among them, and the ignored folders.

    git does not look into a nested repository, so each one that is not `known` is asked for its own files.
    """
    found = {name for name in look.untracked if not name.endswith("/")} | set(look.ignored)
    ignored = set(look.ignored)
    folders = set(look.ignored_folders)
    for name in {name for name in look.untracked if name.endswith("/")}.difference(known):
        with tempfile.TemporaryDirectory(dir=disk.scratch_parent()) as scratch:
            inner = git.Shadow.make(Path(tree.root, name), Path(scratch), None).look()
        for mine, theirs in zip((found, ignored, folders), _expanded(inner, Tree(f"{tree.root}/{name}")), strict=True):
            mine.update(name + one for one in theirs)
    return found, ignored, folders
