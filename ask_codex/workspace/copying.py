"""Copying many files, with their permissions and times."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ask_codex.system import installation
from ask_codex.system.helper import Helper
from ask_codex.workspace import git
from ask_codex.workspace.files import Tree

# Told how many files are copied, and of how many. It raises to stop the copying.
OnCopied = Callable[[int, int], None]

_COPIER = str(Path(__file__).with_name("copier.py"))
_BATCH = 2000
_BATCH_SECONDS = 3600


def copy(source: Tree, target: Path, wanted: list[str], on_copied: OnCopied) -> set[str]:
    """Returns the names that were files or links. Threads alone would queue for the interpreter after each call."""
    wanted = [name for name in wanted if source.is_plain_folder(name.rpartition("/")[0])]
    batches = [wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH)]
    copied: set[str] = set()
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        for names in pool.map(partial(_copy_batch, source.root, str(target)), batches):
            copied.update(names)
            on_copied(len(copied), len(wanted))
    finally:
        pool.shutdown(cancel_futures=True)
    return copied


def _copy_batch(source: str, target: str, names: list[str]) -> list[str]:
    with Helper([installation.PYTHON, "-I", "-S", _COPIER, source, target], seconds=_BATCH_SECONDS) as copier:
        done = copier.finish(git.listing(names))
    if done.code > 0 and done.out:
        raise OSError(done.code, os.strerror(done.code), os.fsdecode(done.out))
    if done.code:
        raise OSError(0, f"the copying ended with status {done.code}", source)
    return git.names(done.out)
