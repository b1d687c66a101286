"""A worktree's Python environments and node_modules.

Each is mirrored: real folders down to where packages lie, a link for each package, and copies of the small files that
name the workspace. So the packages are the original's, and the workspace's own code is the worktree's.
"""

import os
import re
import shutil
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.system import paths
from ask_codex.system.disk import names_in
from ask_codex.system.identity import is_denied
from ask_codex.workspace import node_packages
from ask_codex.workspace.files import lies_in

# The folders that hold packages, by their path below the dependency folder. Through a link, a new package would go to
# the original.
_IN_PYTHON = r"bin|lib(64)?(/[^/]+(/site-packages(/[^/]+\.egg-info)?)?)?"
_IN_NODE = r"@[^/]+|\.bin|\.(pnpm|bun)(/node_modules(/@[^/]+|/\.bin)?)?"
_HOLDERS = re.compile(f"{_IN_PYTHON}|{_IN_NODE}")
_CACHES = frozenset({"__pycache__", ".cache", ".vite", ".vite-temp", ".tmp", ".vitest"})
_MAX_REWRITTEN_BYTES = 256 << 10


def find(root: Path, tracked: Iterable[str], others: Iterable[str]) -> list[str]:
    """The dependency folders, from git's untracked and ignored names. Each ends in a slash, and may be a link."""
    found = set()
    for name in others:
        if match := re.match(r"(?:[^/]+/)*?(?:node_modules|[^/]+\.egg-info)(?=/|$)", name):
            found.add(f"{match[0]}/")
        elif name.endswith("/pyvenv.cfg"):
            found.add(name.removesuffix("pyvenv.cfg"))
        elif os.path.exists(f"{root}/{name}/pyvenv.cfg"):
            found.add(f"{name.rstrip('/')}/")
        elif name == "build/":
            # A strict editable install is a folder of links to the workspace's files.
            found.update(f"build/{one.name}/" for one in (root / name).glob("__editable__.*"))
    found = {name for name in found if not lies_in(name[:-1], found) and _is_what_it_seems(root / name)}
    if found:
        starts = tuple(found)
        found -= {one for name in tracked if name.startswith(starts) for one in starts if name.startswith(one)}
    return sorted(found)


def _is_what_it_seems(folder: Path) -> bool:
    """An earlier run may have made a link of such a name to a folder that it could not read."""
    return folder.is_dir() and (paths.real(folder).name == folder.name or (folder / "pyvenv.cfg").exists())


def are_all_in(folder: str | Path, name: str, mirrored: Container[str]) -> bool:
    """Whether an ignored folder holds nothing but dependency folders."""
    inside = names_in(Path(folder))
    return bool(inside) and all(f"{name.rstrip('/')}/{one}/" in mirrored for one in inside)


@dataclass(frozen=True)
class Mirror:
    source_root: Path
    target_root: Path
    name: str
    denied: Sequence[str]

    @property
    def _source(self) -> str:
        return str(paths.real(self.source_root / self.name))

    @property
    def _target(self) -> str:
        return str(self.target_root / self.name)

    def _copier(self, copied: set[str]) -> "_Copier":
        moves = {self._source: self._target, str(self.source_root): str(self.target_root)}
        moves[self.source_root.as_uri()] = self.target_root.as_uri()
        return _Copier({os.fsencode(old): os.fsencode(new) for old, new in moves.items()}, self.denied, copied)

    def make(self, *, may_link: bool) -> None:
        """`may_link` is false for a source that will not last, such as another worktree."""
        source = self._source
        if is_denied(source, self.denied):
            return
        is_node = self.name.endswith("node_modules/")
        may_link = may_link and (is_node or os.path.exists(f"{source}/pyvenv.cfg"))
        own = node_packages.loading_the_workspace(source, self.source_root) if is_node and may_link else set()
        os.makedirs(os.path.dirname(self._target), exist_ok=True)
        self._copier(own).folder(source, self._target, "" if may_link else None)

    def detach(self) -> None:
        """Replace each link to the original by a copy, for a turn whose sandbox would not protect the original."""
        source = self._source
        target = self._target
        copier = self._copier(set())
        if str(paths.unaliased(target)) != target:
            return
        below = (f"{folder}/{name}" for folder, folders, names in os.walk(target) for name in (*folders, *names))
        for link in [target] if os.path.islink(target) else [*filter(os.path.islink, below)]:
            is_to_original = paths.inside(os.readlink(link), source) or link == target
            if is_to_original and paths.inside(original := str(paths.real(link)), source):
                copier.replace(link, original)


class _Copier:
    def __init__(self, moves: dict[bytes, bytes], denied: Sequence[str], copied: set[str]) -> None:
        self._moves = moves
        self._old = re.compile(b"(?<![\\w.-])(?:" + b"|".join(map(re.escape, moves)) + b")(?![\\w.-])")
        self._denied = denied
        self._copied = copied

    def _moved(self, text: bytes) -> bytes:
        return self._old.sub(lambda found: self._moves[found[0]], text)

    def replace(self, link: str, original: str) -> None:
        """The copy is made beside the link, so that a kill leaves no half of a package in its place."""
        draft = f"{link}.{os.urandom(4).hex()}.tmp"
        if os.path.isdir(original) and not is_denied(original, self._denied):
            self.folder(original, draft, None)
        elif os.path.isfile(original) and not is_denied(original, self._denied):
            shutil.copy2(original, draft)
        os.unlink(link)
        with suppress(FileNotFoundError):
            os.rename(draft, link)

    def folder(self, source: str, target: str, below: str | None) -> None:
        """`below` is its path in the dependency folder, or None inside a package that is copied whole."""
        os.mkdir(target)
        with os.scandir(source) as entries:
            for entry in entries:
                copy = f"{target}/{entry.name}"
                if self._denied and is_denied(entry.path, self._denied):
                    continue
                if entry.is_symlink():
                    os.symlink(self._moved(os.fsencode(os.readlink(entry))), copy)
                elif entry.is_file():
                    self._file(entry, copy, may_link=below is not None)
                elif entry.is_dir() and (below is None or entry.name not in _CACHES):
                    inner = None if below is None else below + entry.name
                    if inner is None or entry.path in self._copied or _is_editable(entry):
                        self.folder(entry.path, copy, None)
                    elif _HOLDERS.fullmatch(inner):
                        self.folder(entry.path, copy, f"{inner}/")
                    else:
                        os.symlink(entry.path, copy)

    def _file(self, entry: os.DirEntry[str], copy: str, *, may_link: bool) -> None:
        status = entry.stat()
        if status.st_size > _MAX_REWRITTEN_BYTES:
            if may_link:
                os.symlink(entry.path, copy)
            else:
                shutil.copy2(entry.path, copy)
            return
        with open(entry, "rb") as file:
            content = file.read()
        with open(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777), "wb") as file:
            file.write(content if b"\0" in content else _startable(content, self._moved(content)))
        os.utime(copy, ns=(status.st_mtime_ns, status.st_mtime_ns))


def _is_editable(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".dist-info") and os.path.exists(f"{entry.path}/direct_url.json")


def _startable(before: bytes, script: bytes) -> bytes:
    """The kernel cannot start an interpreter whose path is long or has a space, so a shell must do it."""
    first, _, rest = script.partition(b"\n")
    is_moved = first.startswith(b"#!/") and not before.startswith(first + b"\n")
    if not is_moved or (len(first) < 128 and b" " not in first) or not re.search(rb"/(python|pypy)[\d.]*$", first):
        return script
    quoted = first[2:].replace(b"'", b"'\\''")
    # The shell runs the second line, and Python takes it and the third for a string.
    return b"#!/bin/sh\n'''exec' '" + quoted + b"' \"$0\" \"$@\"\n' '''\n" + rest
