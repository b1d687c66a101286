"""The three-way merge behind `apply`, `undo` and `sync`: make each change to whatever is on disk now."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.workspace import git
from ask_codex.workspace.contents import Change, Contents, Version, is_same
from ask_codex.workspace.files import EXECUTABLE, FILE, LINK, Tree
from ask_codex.workspace.transaction import Transaction

MAX_MERGED_BYTES = 16 << 20
OTHER_SIDE = ".workspace-version"
_LABELS = ("-L", "worktree", "-L", "start", "-L", "workspace")
_MARKER = re.compile(rb"(?m)^(<{7} worktree|>{7} workspace)\r?$")
_DELETED = (
    b"The workspace deleted this file, and the worktree changed it. Keep or delete that file, then delete this.\n"
)


@dataclass
class Merged:
    made: list[Change] = field(default_factory=list)  # from what was on disk to what will be
    conflicts: list[str] = field(default_factory=list)


def merge(changes: Sequence[Change], contents: Contents, transaction: Transaction, *, mark: bool = False) -> Merged:
    """Draft the result in the transaction. With `mark`, a conflict is drafted too, for someone to resolve."""
    tree = Tree("/")
    deleted = {change.path for change in changes if change.after is None}
    stamps = {change.path: tree.stamp(change.path[1:]) for change in changes}
    merged = Merged()
    for change in changes:
        stamp = stamps[change.path]
        # Kept whatever its size, since the file is about to be replaced and that must be reversible.
        current = contents.keep(tree, change.path[1:], stamp, None) if stamp else None
        is_blocked = change.after is not None and _in_the_way(tree, change.path, deleted)
        outcome, is_clean = (current, False) if is_blocked else _outcome(change, current, contents)
        if not is_clean:
            merged.conflicts.append(change.path)
            if not mark:
                continue
            if is_same(outcome, current):
                _set_beside(change, tree, contents, transaction)
        made = change._replace(before=current, after=outcome)
        if made.is_real:
            merged.made.append(made)
            transaction.put(change.path, outcome and _draft(outcome, change.path, contents, transaction))
    edited_meanwhile = [change.path for change in merged.made if tree.stamp(change.path[1:]) != stamps[change.path]]
    merged.conflicts += [path for path in edited_meanwhile if path not in merged.conflicts]
    return merged


def has_marker(path: str) -> bool:
    """Whether a conflict that `merge` marked at this path is still unresolved."""
    tree = Tree("/")
    if os.path.lexists(_beside(tree, path)):
        return True
    stamp = tree.stamp(path[1:])
    if stamp is None or stamp.size > 2 * MAX_MERGED_BYTES:
        return False
    with tree.open(path[1:], stamp) as file:
        return bool(_MARKER.search(file.read()))


def _outcome(change: Change, current: Version | None, contents: Contents) -> tuple[Version | None, bool]:
    """What the file is to be, and whether that is free of conflict. Text in conflict has markers."""
    base = change.before
    wanted = change.after
    if wanted and not wanted.content:
        return current, False
    if is_same(current, base) or is_same(current, wanted):
        return wanted and wanted._replace(bits=_bits(base, current, wanted, wanted.mode)), True
    if not current or not wanted or not current.content:
        return current, False
    sides = (current, base or Version(FILE, 0, contents.store(io.BytesIO())), wanted)
    if any(not side.content or side.mode == LINK for side in sides):
        return current, False
    mode = current.mode if wanted.mode == sides[1].mode else wanted.mode
    if sides[1].content in (current.content, wanted.content) and base:
        # One side changed only the mode.
        newer = wanted if sides[1].content == current.content else current
        return Version(mode, newer.size, newer.content, _bits(base, current, wanted, mode)), True
    if max(side.size for side in sides) > MAX_MERGED_BYTES or not git.is_installed():
        return current, False
    sources = (contents.file_of(str(side.content)) for side in sides)
    done = git.without_repository(contents.pool, "merge-file", "--stdout", "--quiet", *_LABELS, *sources)
    # The exit code counts the conflicts, and is above 127 for a binary file.
    if not 0 <= done.code <= 127:
        return current, False
    text = Version(mode, len(done.out), contents.store(io.BytesIO(done.out)), _bits(base, current, wanted, mode))
    return text, done.code == 0


def _bits(base: Version | None, current: Version | None, wanted: Version, mode: int) -> int | None:
    """A private file stays private, unless the change itself was to its permissions."""
    if mode == LINK or current is None or current.mode == LINK or current.bits is None:
        return wanted.bits
    if base and base.bits == current.bits and wanted.bits and wanted.mode == mode:
        return wanted.bits
    if (mode == EXECUTABLE) == (current.mode == EXECUTABLE):
        return current.bits
    return current.bits | (current.bits & 0o444) >> 2 if mode == EXECUTABLE else current.bits & ~0o111


def _draft(version: Version, target: str, contents: Contents, transaction: Transaction) -> str:
    draft = transaction.scratch_file(target)
    contents.write_out(version, draft)
    if version.mode != LINK and version.bits is not None:
        os.chmod(draft, version.bits)
    return draft


def _in_the_way(tree: Tree, path: str, deleted: set[str]) -> bool:
    """Whether a file or link stands where a folder is needed, or a folder with other files where the file is."""
    for parent in map(str, reversed(Path(path).parents[:-1])):
        if parent in deleted and tree.stamp(parent[1:]):
            return False
        if not tree.is_plain_folder(parent[1:]):
            return os.path.lexists(parent)
    if not tree.is_plain_folder(path[1:]):
        return os.path.lexists(path) and tree.stamp(path[1:]) is None
    held = (inner for inner in Path(path).rglob("*") if inner.is_symlink() or not inner.is_dir())
    return any(str(inner) not in deleted for inner in held)


def _beside(tree: Tree, path: str) -> str:
    """Where the other side's version of a file goes, when the two cannot share one text."""
    folder = next(parent for parent in map(str, Path(path).parents) if tree.is_plain_folder(parent[1:]))
    return f"{folder}/{os.path.relpath(path, folder).replace('/', '_')}{OTHER_SIDE}"


def _set_beside(change: Change, tree: Tree, contents: Contents, transaction: Transaction) -> None:
    theirs = change.after if change.after and change.after.content else None
    version = theirs or Version(FILE, len(_DELETED), contents.store(io.BytesIO(_DELETED)))
    transaction.put(_beside(tree, change.path), _draft(version, change.path, contents, transaction))
