"""Looking at a workspace's files without being led out of it."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FILE, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000
# Made by tools, and too large to be worth a look where no .gitignore says so.
CACHES = frozenset({"node_modules", ".venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"})


class Stamp(NamedTuple):
    """Any write changes this, since the change time cannot be set back."""

    mode: int
    size: int
    changed_ns: int
    modified_ns: int
    inode: int


class Tree:
    def __init__(self, root: str | Path) -> None:
        self.root = str(root).rstrip("/")
        self._plain_folders = {"": True}

    def is_plain_folder(self, name: str) -> bool:
        """Whether the way there holds no link, which could point anywhere."""
        if name not in self._plain_folders:
            path = f"{self.root}/{name}"
            plain = self.is_plain_folder(name.rpartition("/")[0]) and not os.path.islink(path) and os.path.isdir(path)
            self._plain_folders[name] = plain
        return self._plain_folders[name]

    def stamp(self, name: str) -> Stamp | None:
        """None for whatever is not a file or a link. The mode is git's."""
        if not self.is_plain_folder(name.rpartition("/")[0]):
            return None
        try:
            status = os.lstat(f"{self.root}/{name}")
        except OSError:
            return None
        if stat.S_ISREG(status.st_mode):
            mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
        elif stat.S_ISLNK(status.st_mode):
            mode = LINK
        else:
            return None
        return Stamp(mode, status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_ino)

    def read(self, name: str, stamp: Stamp) -> bytes | None:
        """A file's bytes, or a link's target."""
        path = f"{self.root}/{name}"
        try:
            if stamp.mode == LINK:
                return os.fsencode(os.readlink(path))
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(stamp.size)
        except OSError:
            return None

    def walk(self, below: str = "", skip: frozenset[str] = CACHES) -> Iterator[str]:
        """Each file's name, nearest first."""
        folders = [below]
        for folder in folders:
            with suppress(OSError), os.scandir(f"{self.root}/{folder}") as entries:
                for entry in entries:
                    if entry.name == ".git":
                        continue
                    if not entry.is_dir(follow_symlinks=False):
                        yield folder + entry.name
                    elif entry.name not in skip:
                        folders.append(f"{folder}{entry.name}/")

    def expand(self, untracked: list[str], skip: frozenset[str] = CACHES) -> Iterator[str]:
        """git's untracked names, with the files of each nested repository in place of its folder."""
        for name in untracked:
            yield from self.walk(name, skip) if name.endswith("/") else [name]


def write(path: str | Path, mode: int, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if mode == LINK:
        os.symlink(content, path)
    else:
        with open(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if mode == EXECUTABLE else 0o666), "wb"
        ) as f:
            f.write(content)
