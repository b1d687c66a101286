"""Looking at a workspace's files without being led out of it."""

import io
import os
import re
import shutil
import stat
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

FILE, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000
# Made by tools, and too large to be worth a look where no .gitignore says so.
CACHES = frozenset({"node_modules", ".venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"})
_SMALL_CACHES = re.compile(
    r"(^|/)(\.coverage(\.[^/]*)?|\.DS_Store|\.eslintcache|\.hypothesis|\.nox|\.turbo|\.nyc_output|\.gradle)(/|$)"
    r"|\.(pyc|tsbuildinfo)$"
)


def is_cache(name: str) -> bool:
    """Whether a tool made this for its own use, and would make it again."""
    return not CACHES.isdisjoint(name.split("/")) or bool(_SMALL_CACHES.search(name))


def lies_in(name: str, folders: Container[str]) -> bool:
    """Whether a name is below one of these folders, whose names end in a slash."""
    end = name.find("/")
    while end >= 0:
        if name[: end + 1] in folders:
            return True
        end = name.find("/", end + 1)
    return False


class Stamp(NamedTuple):
    """Any write changes this, since the change time cannot be set back."""

    mode: int
    size: int
    changed_ns: int
    modified_ns: int
    inode: int
    bits: int

    def is_settled(self) -> bool:
        """Whether another write would get a later time. The clock ticks in milliseconds, on some disks in seconds."""
        tick = 10**7 if self.changed_ns % 10**9 else 2 * 10**9
        return abs(time.time_ns() - self.changed_ns) > tick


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
        return Stamp(
            mode, status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_mode & 0o777
        )

    def open(self, name: str, stamp: Stamp) -> BinaryIO:
        """A file's bytes, or a link's target."""
        path = f"{self.root}/{name}"
        if stamp.mode == LINK:
            return io.BytesIO(os.fsencode(os.readlink(path)))
        return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0)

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


def delete(folder: str | Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # What is left was made read-only, as Go's module cache is.
    for top, below, _ in os.walk(folder):
        for path in (f"{top}/{name}" for name in below if not os.path.islink(f"{top}/{name}")):
            with suppress(OSError):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
