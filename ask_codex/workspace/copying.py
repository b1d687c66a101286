"""Copying many files, with their permissions and times."""

import os
import shutil
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ask_codex.workspace.files import Tree

# Told how many files are copied, and of how many. It raises to stop the copying.
OnCopied = Callable[[int, int], None]

_BATCH = 500
_SMALL_BYTES = 1 << 20


def copy(source: Tree, target: Path, wanted: list[str], on_copied: OnCopied) -> set[str]:
    """Returns the names that were files or links. Most of the time is the kernel's, so threads share it well."""
    batches = [wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH)]
    copied: set[str] = set()
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        for names in pool.map(partial(_copy_batch, source, str(target)), batches):
            copied.update(names)
            on_copied(len(copied), len(wanted))
    finally:
        pool.shutdown(cancel_futures=True)
    return copied


def _copy_batch(source: Tree, target: str, names: list[str]) -> list[str]:
    copied, folders = [], {""}
    for name in names:
        folder, path = name.rpartition("/")[0], f"{source.root}/{name}"
        try:
            status = os.lstat(path) if source.is_plain_folder(folder) else None
        except OSError:
            continue
        if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            if folder not in folders:
                os.makedirs(f"{target}/{folder}", exist_ok=True)
                folders.add(folder)
            try:
                _copy_file(path, status, f"{target}/{name}")
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
            copied.append(name)
    return copied


def _copy_file(source: str, status: os.stat_result, target: str) -> None:
    if stat.S_ISLNK(status.st_mode) or status.st_size > _SMALL_BYTES:
        shutil.copy2(source, target, follow_symlinks=False)
        return
    # For a small file, shutil's checks cost three times the copy.
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        rest = os.read(reader, status.st_size)
    finally:
        os.close(reader)
    writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
    try:
        while rest:
            rest = rest[os.write(writer, rest) :]
        # With its old time, git need not suspect the file of having changed since it was indexed.
        os.utime(writer, ns=(status.st_mtime_ns, status.st_mtime_ns))
    finally:
        os.close(writer)
