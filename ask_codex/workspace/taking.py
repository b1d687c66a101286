"""Taking a snapshot: borrowing what git has, and copying the rest as far as the limits allow."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.system import disk, project
from ask_codex.system.identity import is_denied
from ask_codex.workspace import borrowing, files, git
from ask_codex.workspace.contents import Budget, Contents
from ask_codex.workspace.files import Stamp, Tree
from ask_codex.workspace.snapshot import MAX_SCANNED_FILES, SPOOL, Loose, Snapshot, loose_from

MAX_IGNORED_FILE_BYTES = 1 << 20
MAX_IGNORED_BYTES = 32 << 20
MAX_IGNORED_FILES = 2000


def take(
    folder: Path, home: Path, memories: Path, contents: Contents, denied: Sequence[str], depth: int = 0
) -> Snapshot:
    """`memories` holds what earlier snapshots of each folder have copied already."""
    taken_ns = time.time_ns()
    memory = disk.private_folder(memories / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16])
    bare = Snapshot(disk.private_folder(home), str(folder), denied=tuple(denied), taken_ns=taken_ns)
    with disk.locked(memory):
        os.utime(memory)
        try:
            found, names, nested = _in_repository(bare, memory, contents, depth)
        except (OSError, Problem):
            # No git, a damaged repository, or no room for the shadow: a plain scan needs none of them.
            found, names, nested = _scanned(bare)
        found = replace(found, loose=_copied(found, names, memory, contents))
    inner = {
        name: take(Path(found.root, name), home / str(number), memories, contents, denied, depth + 1)
        for number, name in enumerate(nested)
    }
    found = replace(found, nested=inner)
    with suppress(OSError):
        found.save()
    return found


def _scanned(bare: Snapshot) -> tuple[Snapshot, list[str], list[str]]:
    names = list(islice(Tree(bare.root).walk(), MAX_SCANNED_FILES + 1))
    return replace(bare, is_cut=len(names) > MAX_SCANNED_FILES), names[:MAX_SCANNED_FILES], []


def _in_repository(
    bare: Snapshot, memory: Path, contents: Contents, depth: int
) -> tuple[Snapshot, list[str], list[str]]:
    """The snapshot, the names of its loose files, and its nested folders."""
    folder = Path(bare.root)
    root = project.repository_root(folder)
    if root is None or depth > git.MAX_NESTING or (depth and root != folder):
        return _scanned(bare)
    below = os.path.relpath(folder, root)
    shadow = git.Shadow.make(root, bare.home / "git", root)
    # In a folder that the repository ignores, git would see nothing.
    if root != folder and shadow.ignores([below]):
        return _scanned(bare)

    def is_left_out(name: str) -> bool:
        return bool(bare.denied) and is_denied(f"{root}/{name}", bare.denied)

    look, borrowed = borrowing.borrow(shadow, below, memory, contents, is_left_out, " ".join(bare.denied))
    tree = Tree(root)
    nested = {name for name in look.untracked if name.endswith("/")}
    nested |= {f"{name}/" for name in borrowed.submodules if tree.is_plain_folder(name)}
    names = [*look.stale, *borrowed.unwatched, *look.ignored, *(one for one in look.untracked if one not in nested)]
    found = replace(bare, root=str(root), below=below, shadow=shadow, ignored=frozenset(look.ignored))
    return replace(found, ignored_folders=frozenset(look.ignored_folders)), names, sorted(nested)


def _copied(snapshot: Snapshot, names: list[str], memory: Path, contents: Contents) -> dict[str, Loose]:
    tree = Tree(snapshot.root)
    if snapshot.denied:
        names = [name for name in names if not is_denied(f"{tree.root}/{name}", snapshot.denied)]
    stamps = {name: tree.stamp(name) for name in names}
    loose = {name: Loose(None) for name, stamp in stamps.items() if stamp is None}
    # Where the limits cannot cover all, the small files come first.
    present = sorted(((name, stamp) for name, stamp in stamps.items() if stamp), key=lambda pair: pair[1].size)

    earlier = loose_from(disk.read_json(memory / "loose.json") or {})
    pooled = {one.content for one in earlier.values() if os.path.exists(f"{contents.pool}/{one.content}")}
    budget = Budget()
    for name, stamp in present:
        if name not in snapshot.ignored:
            known = earlier.get(name)
            if known and known.stamp == stamp and known.content in pooled and budget.covers(stamp.size):
                loose[name] = known
            else:
                is_settled = stamp.is_settled()
                loose[name] = Loose(stamp, contents.keep(tree, name, stamp, budget).content, is_settled)
    reusable = {name: one for name, one in loose.items() if one.content and one.is_settled}
    if reusable != earlier:
        with suppress(OSError):
            disk.write_json(memory / "loose.json", reusable)
    return loose | _spooled([pair for pair in present if pair[0] in snapshot.ignored], tree, snapshot.home)


def _spooled(ignored: list[tuple[str, Stamp]], tree: Tree, home: Path) -> dict[str, Loose]:
    loose = {name: Loose(stamp) for name, stamp in ignored}
    budget = Budget(MAX_IGNORED_FILE_BYTES, MAX_IGNORED_BYTES, MAX_IGNORED_FILES)
    wanted = [(name, stamp) for name, stamp in ignored if not files.is_cache(name) and budget.covers(stamp.size)]
    if wanted:
        with suppress(OSError), open(os.open(home / SPOOL, os.O_WRONLY | os.O_CREAT, 0o600), "wb", 0) as spool:
            for name, stamp in wanted:
                with suppress(OSError), tree.open(name, stamp) as file:
                    offset = spool.tell()
                    content = file.read(MAX_IGNORED_FILE_BYTES)
                    if spool.write(content) == len(content):
                        loose[name] = Loose(stamp, None, stamp.is_settled(), (offset, len(content)))
    return loose


def remembered_contents(memory: Path) -> Iterator[str]:
    """What later snapshots of a folder expect to find in the pool."""
    for name in ("loose.json", "examined.json"):
        yield from (row[1] for row in (disk.read_json(memory / name) or {}).values() if row[1])
