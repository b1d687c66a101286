"""A git worktree that starts as an exact copy of a workspace.

The files are copied and not checked out: a checkout would need the repository's filters, and would miss uncommitted
work. Beside the copy lies its baseline, a shadow whose index holds each file's bytes at the start.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.system import disk, paths, project
from ask_codex.system.identity import is_denied
from ask_codex.workspace import git
from ask_codex.workspace.files import CACHES, LINK, Stamp, Tree

TRASH = "trash-"
Blob = tuple[int, str]  # git's mode and object id


@dataclass(frozen=True)
class Edit:
    name: str
    base: Blob | None
    now: Stamp | None


@dataclass(frozen=True)
class Worktree:
    home: Path
    origin: Path  # the root of the real workspace

    @property
    def tree(self) -> Path:
        return self.home / "tree" / self.origin.name

    @property
    def exists(self) -> bool:
        return os.path.exists(self.home / "ready") and os.path.isdir(self.tree)

    def baseline(self) -> git.Shadow:
        return git.Shadow(self.tree, self.home / "baseline", self.origin, exact_bytes=True)

    def create(self, parent: "Worktree | None" = None, denied: Sequence[str] = ()) -> list[str]:
        """Copy the workspace, or the worktree that this one forks. Returns the ignored names that were left out.

        What Codex may not read is left out too: its copy would be open to every run.
        """
        self.remove()
        disk.private_folder(self.tree.parent)
        try:
            left_out = self._fill(parent, denied)
            (self.home / "ready").touch()
        except BaseException:
            self.remove()
            raise
        return left_out

    def _fill(self, parent: "Worktree | None", denied: Sequence[str]) -> list[str]:
        source = parent.tree if parent else self.origin
        if head := git.commit_id(source, "HEAD"):
            options = ("--force", "--detach", "--no-checkout", "--quiet")
            git.checked(git.in_repository(self.origin, "worktree", "add", *options, str(self.tree), head))
        else:
            self.tree.mkdir()
            (self.tree / ".git").mkdir()
            git.checked(git.in_repository(self.tree, "init", "--quiet", "--template="))
            objects = project.git_dirs(self.origin)[1] / "objects"
            (self.tree / ".git/objects/info/alternates").write_bytes(os.fsencode(objects))
            git.checked(git.in_repository(self.tree, "config", "core.bare", "false"))
        shadow = git.Shadow(source, self.home / "seed").borrow_index()
        with ThreadPoolExecutor(2) as pool:
            left_out = pool.submit(shadow.ignored)
            visible = _visible_files(shadow, self.home)
            allowed = [name for name in visible if not is_denied(self.origin / name, denied)] if denied else visible
            copied = _copy(Tree(source), self.tree, allowed)
            refreshed = pool.submit(self._adopt_index, shadow.folder)
            if parent:
                shutil.copytree(parent.home / "baseline", self.home / "baseline", symlinks=True)
            else:
                self.baseline().run("update-index", "--add", "-z", "--stdin", stdin=git.listing(copied))
            refreshed.result()
        shutil.rmtree(shadow.folder)
        return left_out.result()

    def _adopt_index(self, seed: Path) -> None:
        """Give the copy the workspace's index, so that `git status` says the same in both, and as fast."""
        if os.path.exists(seed / "index"):
            git.Shadow(self.tree, seed, self.origin).refresh()
            shutil.copy2(seed / "index", project.git_dirs(self.tree)[0] / "index")

    def edits(self) -> list[Edit]:
        """All that differs from the start, but for ignored files."""
        baseline, tree = self.baseline(), Tree(self.tree)
        baseline.refresh()
        indexed, untracked = baseline.status()
        edits = [Edit(name, blob, tree.stamp(name)) for name, blob in indexed.items()]
        edits += [Edit(name, None, tree.stamp(name)) for name in tree.expand(untracked, frozenset())]
        return sorted((edit for edit in edits if edit.base or edit.now), key=lambda edit: edit.name)

    def ignored_output(self) -> list[str]:
        """Ignored files that were made here, other than tools' caches."""
        found = self.baseline().ignored()
        caches = [name for name in found if CACHES.intersection(name.split("/"))]
        # git also names a folder that holds nothing but such caches.
        return [name for name in found if not any(cache.startswith(name) for cache in caches)]

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.home / "ready")
        # By hand, since `git worktree prune` would also drop the user's own worktrees on unmounted disks.
        with suppress(OSError, Problem):
            for entry in (project.git_dirs(self.origin)[1] / "worktrees").iterdir():
                pointer = os.fsdecode(disk.read_config(entry / "gitdir") or b"").strip()
                if paths.real(entry / pointer) == self.tree / ".git":
                    shutil.rmtree(entry)
                    entry.parent.rmdir()
        if os.path.isdir(self.home):
            trash = self.home.with_name(f"{TRASH}{os.urandom(4).hex()}")
            os.rename(self.home, trash)
            # Deleting 100,000 files takes seconds, which nobody needs to wait for.
            threading.Thread(target=delete, args=(trash,)).start()


def delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # What is left was made read-only, as Go's module cache is.
    for top, below, _ in os.walk(folder):
        for path in (f"{top}/{name}" for name in below if not os.path.islink(f"{top}/{name}")):
            with suppress(OSError):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _visible_files(shadow: git.Shadow, scratch: Path, depth: int = 0) -> list[str]:
    """Tracked and untracked files, those of submodules and nested repositories included."""
    listed = git.names(shadow.run("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    found = dict.fromkeys(name for name in listed if not name.endswith("/"))
    nested = {name[:-1] for name in listed if name.endswith("/")} | set(git.submodules(shadow.tree))
    for name in sorted(nested):
        folder = shadow.tree / name
        if project.repository_root(folder) == folder and depth < 8:
            with tempfile.TemporaryDirectory(dir=scratch) as private:
                inner = _visible_files(git.Shadow(folder, Path(private)).borrow_index(), scratch, depth + 1)
        else:
            inner = list(Tree(folder).walk())
        found |= dict.fromkeys(f"{name}/{file}" for file in inner)
    return list(found)


def _copy(source: Tree, target: Path, wanted: list[str]) -> list[str]:
    copied, folders = [], {""}
    for name in wanted:
        if stamp := source.stamp(name):
            if (folder := name.rpartition("/")[0]) not in folders:
                os.makedirs(f"{target}/{folder}", exist_ok=True)
                folders.add(folder)
            copy_file(source, name, stamp, f"{target}/{name}")
            copied.append(name)
    return copied


def copy_file(source: Tree, name: str, stamp: Stamp, target: str) -> None:
    if stamp.mode == LINK or stamp.size > 1 << 20:
        shutil.copy2(f"{source.root}/{name}", target, follow_symlinks=False)
        return
    # For a small file, shutil's checks cost three times the copy.
    reader = os.open(f"{source.root}/{name}", os.O_RDONLY | os.O_NOFOLLOW)
    try:
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, os.fstat(reader).st_mode), "wb") as writer:
            writer.write(os.read(reader, stamp.size))
    finally:
        os.close(reader)
    # With its old time, git need not suspect the file of having changed since it was indexed.
    os.utime(target, ns=(stamp.modified_ns, stamp.modified_ns))
