"""Line counts and a unified diff for a set of changes."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, ChangeKind
from ask_codex.model.text import encodable, one_line
from ask_codex.workspace import git
from ask_codex.workspace.contents import Budget, Change, Contents

# Past these, a file is still listed, but without line counts.
MAX_FILE_BYTES = 1 << 20
MAX_BYTES = 32 << 20
MAX_FILES = 2000
_COUNTS = re.compile(rb"(\d+|-)\t(\d+|-)\t\0([^\0]*)\0([^\0]*)\0")
_ONE_SIDED_HEADER = re.compile(rb'diff --git ("?)[ab]/(.*) \1[ab]/\2\n')


def kind_of(existed: object, exists: object) -> ChangeKind:
    if not exists:
        return "delete"
    return "update" if existed else "add"


def entry_for(change: Change, cwd: Path) -> ChangedFile:
    return ChangedFile(
        path=encodable(os.path.relpath(change.path, cwd)),
        kind=kind_of(change.before, change.after),
        ignored=change.ignored,
        cannot_restore=not change.can_be_restored,
    )


def describe(changes: Sequence[Change], cwd: Path, contents: Contents, patch: Path) -> dict[str, ChangedFile]:
    """Each change's entry by its path. The diff is written to `patch`, as far as the disk has room."""
    entries = {change.path: entry_for(change, cwd) for change in changes}
    if entries:
        with suppress(OSError, Problem), tempfile.TemporaryDirectory(dir=patch.parent) as stage:
            for path, (added, removed) in _diff(changes, cwd, contents, Path(stage), patch).items():
                entries[path] = entries[path].but(added=added, removed=removed)
    return entries


def _diff(
    changes: Sequence[Change], cwd: Path, contents: Contents, stage: Path, patch: Path
) -> dict[str, tuple[int, int]]:
    budget = Budget(MAX_FILE_BYTES, MAX_BYTES, MAX_FILES)
    staged: dict[str, str] = {}
    notes = []
    for change in changes:
        relative = os.path.relpath(change.path, cwd)
        sides = {side: version for side, version in (("a", change.before), ("b", change.after)) if version}
        if change.ignored or not change.can_be_restored or not budget.covers(max(one.size for one in sides.values())):
            why = "ignored by git" if change.ignored else "not diffed"
            notes.append(f"# {kind_of(change.before, change.after)}, {why}: {one_line(encodable(relative), 4096)}\n")
            continue
        name = f"(outside cwd){change.path}" if relative.startswith("../") else relative
        staged[name] = change.path
        for side, version in sides.items():
            os.makedirs(os.path.dirname(f"{stage}/{side}/{name}"), exist_ok=True)
            contents.write_out(version, f"{stage}/{side}/{name}")

    counts = {}
    with open(os.open(stage / "patch", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as result:
        result.write("".join(notes).encode())
        if staged and git.is_installed():
            for side in "ab":
                os.makedirs(stage / side, exist_ok=True)
            options = ("--no-index", "--no-renames", "--no-prefix", "--numstat", "--patch", "-z", "--output=raw")
            git.checked(git.without_repository(stage, "-c", "core.quotePath=false", "diff", *options, "a", "b"), 1)
            with open(stage / "raw", "rb") as raw:
                # The counts come first. They end in NULs, where a file's name may hold a line break.
                head = raw.read(MAX_FILES * 2 * 4200)
                position = 0
                while found := _COUNTS.match(head, position):
                    position = found.end()
                    path = staged.get(os.fsdecode(found[3] if found[4] == b"/dev/null" else found[4])[2:])
                    if path and found[1] != b"-":
                        counts[path] = (int(found[1]), int(found[2]))
                raw.seek(position + 1)
                # Where one side is missing, git repeats the other's folder in the header.
                for line in raw:
                    header = _ONE_SIDED_HEADER.fullmatch(line)
                    result.write(header.expand(rb"diff --git \1a/\2 \1b/\2\n") if header else line)
    os.replace(stage / "patch", patch)
    return counts
