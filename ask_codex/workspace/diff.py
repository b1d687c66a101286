"""Line counts and a unified diff for a set of changes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, ChangeKind
from ask_codex.model.text import encodable, one_line
from ask_codex.workspace import files, git
from ask_codex.workspace.changes import Change

_COUNTS = re.compile(rb"(\d+|-)\t(\d+|-)\t\0([^\0]*)\0([^\0]*)\0")


def kind_of(existed: object, exists: object) -> ChangeKind:
    return "update" if existed and exists else "add" if exists else "delete"


def describe(changes: Iterable[Change], cwd: Path, scratch: Path) -> tuple[list[ChangedFile], bytes]:
    found: dict[str, ChangedFile] = {}
    staged: dict[str, ChangedFile] = {}
    notes = []
    for change in changes:
        relative = os.path.relpath(change.path, cwd)
        if relative in found:
            continue
        entry = found[relative] = ChangedFile(path=encodable(relative), kind=kind_of(change.before, change.after))
        name = f"(outside cwd){change.path}" if relative.startswith("../") else relative
        if _stage(change, name, scratch):
            staged[name] = entry
        else:
            notes.append(f"# {entry.kind}, not diffed: {one_line(entry.path, 4096)}\n")
    try:
        patch = _compare(staged, scratch) if staged else b""
    except (OSError, Problem) as error:
        patch = f"# no diff: {error}\n".encode()
    return sorted(found.values(), key=lambda entry: entry.path), "".join(notes).encode() + patch


def _stage(change: Change, name: str, scratch: Path) -> bool:
    """Lay both versions out for git to compare, unless one is unknown or the disk is full."""
    sides = {scratch / side / name: version for side, version in (("a", change.before), ("b", change.after)) if version}
    if any(version.content is None for version in sides.values()):
        return False
    try:
        for path, version in sides.items():
            files.write(path, version.mode, version.content or b"")
    except OSError:
        for path in filter(os.path.lexists, sides):
            path.unlink()
        return False
    return True


def _compare(staged: dict[str, ChangedFile], scratch: Path) -> bytes:
    for side in "ab":
        os.makedirs(scratch / side, exist_ok=True)
    options = ("--no-index", "--no-renames", "--no-prefix", "--numstat", "--patch", "-z")
    output = git.checked(git.without_repository(scratch, "-c", "core.quotePath=false", "diff", *options, "a", "b"), 1)
    position = 0
    while counts := _COUNTS.match(output, position):
        position = counts.end()
        entry = staged.get(os.fsdecode(counts[3] if counts[4] == b"/dev/null" else counts[4])[2:])
        if entry and counts[1] != b"-":
            entry.added, entry.removed = int(counts[1]), int(counts[2])
    # Where one side is missing, git repeats the other's folder in the header.
    return re.sub(rb'(?m)^diff --git ("?)[ab]/(.*) \1[ab]/\2$', rb"diff --git \1a/\2 \1b/\2", output[position + 1 :])
