"""Making `git status` work in a worktree whose repository has filters, such as git-lfs or git-crypt.

git runs a file's filter unless the index vouches for the file, and a sandbox lets no filter write under `.git`.
"""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ask_codex.system import project
from ask_codex.workspace import git

_DOUBTED_SECONDS = 2


def clean_converted_files(seed: git.Shadow) -> dict[str, str]:
    """The files with a filter that have not been written since they were indexed, each with the filter's name."""
    names = git.names(seed.run("ls-files", "-z", "--", ":(exclude,attr:!filter)"))
    if not names:
        return {}
    indexed = os.stat(seed.index)
    # git would compare the bytes of a file that is as new as the index, and it has no filter here.
    os.utime(seed.index, (time.time() + _DOUBTED_SECONDS,) * 2)
    changed = set(git.names(seed.run("diff-files", "-z", "--name-only", "--ignore-submodules=all")))
    os.utime(seed.index, ns=(indexed.st_atime_ns, indexed.st_mtime_ns))
    fields = git.names(seed.run("check-attr", "-z", "--stdin", "filter", stdin=git.listing(set(names) - changed)))
    return dict(zip(fields[::3], fields[2::3], strict=True))


def backdate(tree: Path, names: Iterable[str]) -> None:
    """git doubts the entry of a file that is as new as the index."""
    past = time.time() - _DOUBTED_SECONDS
    for path in (tree / name for name in names):
        if os.lstat(path).st_mtime > past:
            os.utime(path, (past, past), follow_symlinks=False)


def refresh(shadow: git.Shadow, converted: Mapping[str, str], copied: set[str]) -> None:
    shadow.refresh()
    if names := converted.keys() & copied:
        # These are known to be unchanged, so what the real filter would print is what the index holds.
        filters = {f"filter.{name}.clean": "git cat-file blob :0:%f" for name in set(converted.values())}
        vouching = replace(shadow, settings=shadow.settings | filters)
        vouching.attempt("update-index", "--no-split-index", "-z", "--stdin", stdin=git.listing(sorted(names)))


def share_keys(origin: Path, tree: Path) -> None:
    """git-crypt looks for its keys in each worktree's own git folder."""
    keys = project.git_dirs(origin)[0] / "git-crypt"
    if keys.is_dir():
        with suppress(OSError):
            (project.git_dirs(tree)[0] / "git-crypt").symlink_to(keys)
