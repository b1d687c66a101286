"""Comparing paths by what they are on disk. A guard that compares spellings is passed by another spelling."""

import fnmatch
import functools
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ask_codex.system.paths import inside

Identify = Callable[[str], tuple[int, int] | None]


def is_pattern(rule: str) -> bool:
    return "*" in rule or "?" in rule or ("[" in rule and not os.path.lexists(rule))


@functools.lru_cache(maxsize=512)
def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _ignores_case(folder: str) -> bool:
    """Whether names in this folder, or in the nearest one that exists, match in any letter case."""
    while True:
        with suppress(OSError):
            names = set(os.listdir(folder))
            if name := next((name for name in names if name.swapcase() != name), None):
                return name.swapcase() not in names and os.path.lexists(f"{folder}/{name.swapcase()}")
        if folder == "/":
            return False
        folder = os.path.dirname(folder)


@functools.lru_cache(maxsize=512)
def _expression(pattern: str) -> re.Pattern[str]:
    """`*` stays within one name, and `**` spans any number of them. What lies below a match matches too."""
    parts = []
    for name in pattern.split("/")[1:]:
        inner = fnmatch.translate(name)[4:-3]
        parts.append("(?:/[^/]+)*" if name == "**" else "/" + re.sub(r"(?<!\\)\.(?![^\[]*\])", "[^/]", inner))
    return re.compile(f"(?s:{''.join(parts)}(?:/.*)?)")


def _matches(rule: str, path: str) -> bool:
    return inside(path, rule) or (is_pattern(rule) and bool(_expression(rule).fullmatch(path)))


def covers(rule: str | Path, path: str | Path) -> bool:
    """Whether a path is, or lies below, a folder or a match of a pattern. Both are real paths."""
    rule, path = str(rule), str(path)
    if _matches(rule, path):
        return True
    if not _matches(_folded(rule), _folded(path)):
        return False
    shared = os.path.commonpath([rule, path])
    return _ignores_case(shared) or _ignores_case(os.path.dirname(path))


def is_denied(path: str | Path, denied: Iterable[str]) -> bool:
    return any(covers(rule, path) for rule in denied)


def identity_of(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def spelled_within(folder: str | Path, path: str | Path, identity: Identify = identity_of) -> Path | None:
    """The path as a name below the folder, also where it gets there through a second mount or macOS's firm links."""
    if covers(folder, path):
        return Path(folder, *Path(path).parts[len(Path(folder).parts) :])
    if wanted := identity(str(folder)):
        names = str(path).split("/")
        for depth in range(len(names), 0, -1):
            if identity("/".join(names[:depth]) or "/") == wanted:
                return Path(folder, *names[depth:])
    return None
