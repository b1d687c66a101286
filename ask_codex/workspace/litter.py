"""What a check leaves behind, such as a coverage report. It is known by its path, and when the check ended."""

import os
from collections.abc import Mapping
from contextlib import suppress

from ask_codex.workspace import files
from ask_codex.workspace.contents import Change


def may_be(change: Change) -> bool:
    return change.ignored or (change.before is None and files.is_cache(change.path))


def is_still(path: str, left: Mapping[str, int]) -> bool:
    """Whether nothing has written to this file, or anywhere in this folder, since a check left it."""
    if path not in left:
        return False
    below = (f"{folder}/{name}" for folder, folders, names in os.walk(path) for name in (*folders, *names))
    with suppress(FileNotFoundError):
        return os.lstat(path).st_ctime_ns <= left[path] and all(
            os.lstat(one).st_ctime_ns <= left[path] for one in below
        )
    return not os.path.lexists(path)
