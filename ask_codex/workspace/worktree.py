"""A git worktree that starts as an exact copy of a workspace.

The files are copied and not checked out: a checkout would need the repository's filters, and would miss uncommitted
work. Beside the copy lies its baseline, a snapshot whose index holds each file's exact bytes at the start.
"""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.system import disk, paths, project
from ask_codex.system.identity import is_denied
from ask_codex.workspace import dependencies, files, git, own_index
from ask_codex.workspace.copying import OnCopied, copy
from ask_codex.workspace.dependencies import Mirror
from ask_codex.workspace.files import Tree, lies_in
from ask_codex.workspace.snapshot import Snapshot

TRASH = "trash-"
INCLUDE = ".worktreeinclude"
_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md")
_INSTRUCTION_FOLDERS = (".codex", ".agents")


@dataclass(frozen=True)
class Made:
    untracked: list[str]  # the copied files that git does not track
    included: list[str]  # the ignored files that were copied
    dependencies: list[str]  # the folders that were mirrored
    left_out: list[str]  # the other ignored files and folders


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

    def baseline(self) -> Snapshot:
        repository = self.origin if os.path.lexists(self.origin / ".git") else None
        return Snapshot(
            self.home, str(self.tree), shadow=git.Shadow.make(self.tree, self.home / "baseline", repository)
        )

    def create(self, parent: "Worktree | None", denied: Sequence[str], on_copied: OnCopied) -> Made:
        """Copy the workspace, or the worktree that this one forks. It counts as existing once `finish` is called.

        What Codex may not read is left out: its copy would be open to every run.
        """
        self.remove()
        try:
            disk.private_folder(self.tree.parent)
            return self._fill(parent, denied, on_copied)
        except OSError as error:
            self.remove()
            message = f"The worktree could not be made: {error.strerror} ({error.filename or self.tree})."
            raise Problem("store", message, "Make that file readable or ignore it, or free some space.") from None
        except BaseException:
            self.remove()
            raise

    def finish(self) -> None:
        (self.home / "ready").touch()

    def _register(self, source: Path) -> None:
        if head := git.commit_id(source, "HEAD"):
            options = ("--force", "--detach", "--no-checkout", "--quiet")
            git.checked(git.in_repository(self.origin, "worktree", "add", *options, str(self.tree), head))
            disk.write_json(self.home / "start.json", head)
        else:
            (self.tree / ".git").mkdir(parents=True)
            git.checked(git.in_repository(self.tree, "init", "--quiet", "--template="))
            objects = project.git_dirs(self.origin)[1] / "objects"
            (self.tree / ".git/objects/info/alternates").write_bytes(os.fsencode(objects))
            git.checked(git.in_repository(self.tree, "config", "core.bare", "false"))

    def _fill(self, parent: "Worktree | None", denied: Sequence[str], on_copied: OnCopied) -> Made:
        source = parent.tree if parent else self.origin
        self._register(source)
        seed = git.Shadow.make(source, self.home / "seed", self.origin, exact_bytes=False).borrow_index(source)
        tracked, untracked, ignored = _visible_files(seed, self.home)
        mirrored = dependencies.find(source, tracked, [*untracked, *ignored])
        untracked, ignored = (
            [one for one in names if not lies_in(f"{one}/", mirrored)] for names in (untracked, ignored)
        )
        included = _included(seed, ignored, mirrored)
        wanted = list(dict.fromkeys([*tracked, *untracked, *included]))
        if denied:
            wanted = [name for name in wanted if not is_denied(self.origin / name, denied)]
        copied = copy(Tree(source), self.tree, wanted, on_copied)
        for name in mirrored:
            Mirror(source, self.tree, name, denied).make(may_link=parent is None)

        # One reading of the files serves the baseline and the copy's own index.
        exact = git.Shadow.make(self.tree, self.home / "baseline", self.origin)
        with suppress(FileNotFoundError):
            converted = own_index.clean_converted_files(seed)
            shutil.copy2(seed.index, exact.index)
            own_index.backdate(self.tree, converted.keys() & copied)
            exact.refresh()
            shutil.copy2(exact.index, seed.index)
            own_index.refresh(git.Shadow(str(self.tree), seed.folder, seed.settings), converted, copied)
            shutil.copy2(seed.index, project.git_dirs(self.tree)[0] / "index")
        shutil.rmtree(seed.folder)
        own_index.share_keys(self.origin, self.tree)
        _index_exactly(exact, copied)
        holders = {name[: end.end()] for name in included for end in re.finditer("/|$", name)}
        left_out = [
            name
            for name in ignored
            if name not in holders and not dependencies.are_all_in(source / name, name, mirrored)
        ]
        return Made([name for name in untracked if name in copied], included, mirrored, left_out)

    def detach_dependencies(self, names: Sequence[str], writable: Sequence[str], denied: Sequence[str]) -> None:
        """Only the sandbox keeps a write from going through a link, so a turn that could write there gets copies."""
        for name in names:
            original = paths.real(self.origin / name)
            is_open = any(paths.inside(place, original) for place in writable) or "/" in writable
            is_open |= not paths.inside(original, self.origin) and any(paths.inside(original, one) for one in writable)
            if is_open:
                Mirror(self.origin, self.tree, name, denied).detach()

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
            # Deleting 100,000 files takes seconds, which only the process's exit needs to wait for.
            threading.Thread(target=files.delete, args=(trash,), daemon=False).start()


def _index_exactly(shadow: git.Shadow, copied: set[str]) -> None:
    """Make the index hold these files and no others, each with its bytes as they are on disk."""
    submodules, unwatched = shadow.special_entries()
    stale = git.names(shadow.run("diff-files", "-z", "--name-only", "--ignore-submodules=all"))
    if doubtful := [*submodules, *unwatched, *stale]:
        shadow.run("update-index", "--force-remove", "-z", "--stdin", stdin=git.listing(doubtful))
    if missing := copied.difference(git.names(shadow.run("ls-files", "-z"))):
        shadow.run("update-index", "--add", "-z", "--stdin", stdin=git.listing(sorted(missing)))


def _visible_files(shadow: git.Shadow, scratch: Path, depth: int = 0) -> tuple[list[str], list[str], list[str]]:
    """The tracked, untracked and ignored names, those in submodules and nested repositories included."""
    look = shadow.look()
    tracked = list(dict.fromkeys(git.names(shadow.run("ls-files", "-z"))))
    untracked = [name for name in look.untracked if not name.endswith("/")]
    ignored = [*look.ignored, *look.ignored_folders]
    nested = {name[:-1] for name in look.untracked if name.endswith("/")} | set(shadow.special_entries()[0])
    for name in filter(Tree(shadow.tree).is_plain_folder, sorted(nested)):
        folder = Path(shadow.tree, name)
        if project.repository_root(folder) == folder and depth < git.MAX_NESTING:
            with tempfile.TemporaryDirectory(dir=scratch) as private:
                inner = _visible_files(
                    git.Shadow.make(folder, Path(private), folder).borrow_index(folder), scratch, depth + 1
                )
        else:
            inner = (list(Tree(folder).walk()), [], [])
        for mine, theirs in zip((tracked, untracked, ignored), inner, strict=True):
            mine += [f"{name}/{file}" for file in theirs]
    return tracked, untracked, ignored


def _included(shadow: git.Shadow, ignored: list[str], mirrored: list[str]) -> list[str]:
    """The ignored files that come along: instructions for Codex, and those that .worktreeinclude names."""
    tree = Tree(shadow.tree)
    found = [name for name in ignored if os.path.basename(name) in _INSTRUCTIONS]
    found += [
        name
        for name in ignored
        if not name.endswith("/") and any(f"/{one}/" in f"/{name}" for one in _INSTRUCTION_FOLDERS)
    ]
    for name in ignored:
        if name.endswith("/") and any(f"/{one}/" in f"/{name}" for one in _INSTRUCTION_FOLDERS):
            found += tree.walk(name)
    if patterns := disk.read_config(Path(shadow.tree, INCLUDE)):
        if b"\0" in patterns:
            raise Problem("config", f"{shadow.tree}/{INCLUDE} is not UTF-8 text.", "Save it as UTF-8.")
        question = ("ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE}")
        matched = git.names(shadow.run(*question, "--", *(f":(exclude,literal){name}" for name in mirrored)))
        hidden = set(ignored)
        found += [name for name in matched if name in hidden or lies_in(name, hidden)]
    return list(dict.fromkeys(found))
