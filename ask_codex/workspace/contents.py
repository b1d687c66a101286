"""Files' contents, each stored once under its hash.

They lie in one pool. Whoever needs one for longer than a run holds it by a hard link, so that the pool can drop
whatever has no other link.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ask_codex.system import disk
from ask_codex.workspace.files import EXECUTABLE, LINK, Stamp, Tree

MAX_FILE_BYTES = 128 << 20
MAX_TOTAL_BYTES = 1 << 30
MAX_FILES = 200_000
_BLOCK_BYTES = 1 << 20


class Version(NamedTuple):
    mode: int  # as git has it
    size: int
    content: str | None  # its hash; None where it is past the limits, or could not be read
    bits: int | None = None  # the permissions, which git does not keep


def is_same(one: Version | None, other: Version | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.content is not None and (one.mode, one.content) == (other.mode, other.content)


class Change(NamedTuple):
    path: str
    before: Version | None
    after: Version | None
    ignored: bool = False

    @classmethod
    def from_json(cls, row: list[Any]) -> "Change":
        return cls(row[0], row[1] and Version(*row[1]), row[2] and Version(*row[2]), row[3])

    @property
    def is_real(self) -> bool:
        if self.before and self.after and self.before.bits and self.after.bits and self.before.bits != self.after.bits:
            return True
        return not is_same(self.before, self.after)

    @property
    def can_be_restored(self) -> bool:
        return all(version.content for version in (self.before, self.after) if version)

    def reversed(self) -> "Change":
        return self._replace(before=self.after, after=self.before)


class Budget:
    def __init__(self, file_bytes: int = MAX_FILE_BYTES, total_bytes: int = MAX_TOTAL_BYTES, files: int = MAX_FILES):
        self._file_bytes = file_bytes
        self._bytes = total_bytes
        self._files = files

    def covers(self, size: int) -> bool:
        if size > min(self._file_bytes, self._bytes) or not self._files:
            return False
        self._files -= 1
        self._bytes -= size
        return True


def version_of(tree: Tree, name: str, stamp: Stamp) -> Version:
    """With its hash, but nothing is stored."""
    with tree.open(name, stamp) as file:
        digest = hashlib.sha256()
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return Version(stamp.mode, stamp.size, digest.hexdigest(), stamp.bits)


@dataclass(frozen=True)
class Contents:
    pool: Path
    holder: Path

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the pool from being swept."""
        with disk.locked(disk.private_folder(self.pool), fcntl.LOCK_SH):
            yield

    def keep(self, tree: Tree, name: str, stamp: Stamp, budget: Budget | None) -> Version:
        content = None
        if budget is None or budget.covers(stamp.size):
            with suppress(OSError), tree.open(name, stamp) as file:
                content = self.store(file)
        return Version(stamp.mode, stamp.size, content, stamp.bits)

    def store(self, file: BinaryIO) -> str:
        first, second = file.read(_BLOCK_BYTES), file.read(_BLOCK_BYTES)
        digest = hashlib.sha256(first + second)
        if not second and os.path.exists(f"{self.pool}/{digest.hexdigest()}"):
            return digest.hexdigest()
        draft = f"{self.pool}/{os.urandom(8).hex()}.tmp"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as copy:
                copy.write(first + second)
                while block := file.read(_BLOCK_BYTES):
                    digest.update(block)
                    copy.write(block)
            if not os.path.exists(f"{self.pool}/{digest.hexdigest()}"):
                os.rename(draft, f"{self.pool}/{digest.hexdigest()}")
        finally:
            Path(draft).unlink(missing_ok=True)
        return digest.hexdigest()

    def file_of(self, content: str) -> str:
        held = f"{self.holder}/content-{content}"
        return held if os.path.exists(held) else f"{self.pool}/{content}"

    def hold(self, versions: Iterable[Version | None], source: "Contents | None" = None) -> None:
        for content in {version.content for version in versions if version and version.content}:
            link_or_copy((source or self).file_of(content), f"{self.holder}/content-{content}")

    def write_out(self, version: Version, path: str) -> None:
        """As a new file or link. The version must have its content."""
        source = self.file_of(str(version.content))
        if version.mode == LINK:
            os.symlink(Path(source).read_bytes(), path)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o777 if version.mode == EXECUTABLE else 0o666))
            shutil.copyfile(source, path)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    if not os.path.exists(target):
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)


def drop_unheld(pool: Path, names: Iterable[str], wanted: Container[str] = ()) -> None:
    for name in names:
        with suppress(OSError):
            if name not in wanted and os.stat(pool / name).st_nlink == 1:
                os.unlink(pool / name)
