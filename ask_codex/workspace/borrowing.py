"""What a snapshot can borrow from a repository.

The index vouches for each clean file, and git's object has its bytes, unless a filter or the line endings made the file
on disk differ. Those files are copied. All this is worked out once for each state of the index, and remembered.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ask_codex.system import disk, project
from ask_codex.system.cache import stamp_of
from ask_codex.workspace import git
from ask_codex.workspace.contents import Budget, Contents, Version, link_or_copy
from ask_codex.workspace.files import Stamp, Tree

CONVERTED = "converted.json"  # each converted file's version, by its name
_CONVERTING = re.compile(rb"(?m)^[^#\n].*\s(text|eol|crlf|filter|ident|working-tree-encoding)\b")
_MANY_STALE = 500


class Borrowed(NamedTuple):
    key: str
    submodules: list[str]
    unwatched: list[str]
    attribute_files: list[str]


def borrow(
    shadow: git.Shadow, below: str, memory: Path, contents: Contents, is_denied: Callable[[str], bool], denials: str
) -> tuple[git.Look, Borrowed]:
    """Give the shadow a frozen index and its list of converted files, and look at the files through it."""
    root = Path(shadow.tree)
    index_stamp = stamp_of(project.git_dirs(root)[0] / "index")
    row = disk.read_json(memory / "borrowed.json")
    known = Borrowed(*row) if row else None
    if known and known.key == _key(shadow, index_stamp, known.attribute_files, denials):
        with suppress(FileNotFoundError):
            for name in ("index", CONVERTED):
                link_or_copy(memory / name, Path(shadow.folder, name))
            return shadow.look(below), known

    shadow.index.unlink(missing_ok=True)
    shadow.borrow_index(root)
    look = shadow.look(below)
    # In a repository that was just copied, every file looks changed until git has compared it.
    if len(look.stale) > _MANY_STALE:
        shadow.refresh()
        look = shadow.look(below)
    attributes = git.names(shadow.run("ls-files", "-z", "--", ":(glob)**/.gitattributes"))
    attributes += [name for name in look.untracked if os.path.basename(name) == ".gitattributes"]
    found = Borrowed(_key(shadow, index_stamp, attributes, denials), *shadow.special_entries(below), attributes)
    converted = {}
    if _may_convert(shadow, attributes):
        converted = _converted(shadow, below, memory, contents, lambda name: name in look.stale or is_denied(name))
    disk.write_json(Path(shadow.folder, CONVERTED), converted)
    (memory / "borrowed.json").unlink(missing_ok=True)
    if shadow.index.exists():
        shadow.index.chmod(0o600)
        for name in ("index", CONVERTED):
            (memory / name).unlink(missing_ok=True)
            link_or_copy(Path(shadow.folder, name), memory / name)
        disk.write_json(memory / "borrowed.json", found)
    return look, found


def _key(shadow: git.Shadow, index_stamp: str, attribute_files: list[str], denials: str) -> str:
    return f"{index_stamp} {_may_convert(shadow, attribute_files)} {denials}"


def _may_convert(shadow: git.Shadow, attribute_files: list[str]) -> bool:
    if shadow.settings.get("core.autocrlf", "false").lower() not in ("false", "no", "off", "0"):
        return True
    root = Path(shadow.tree)
    files = [root / name for name in {".gitattributes", *attribute_files}]
    files += [project.git_dirs(root)[1] / "info/attributes", Path(shadow.settings["core.attributesfile"])]
    return any(_CONVERTING.search(disk.read_config(file) or b"") for file in files if file.is_file())


def _converted(
    shadow: git.Shadow, below: str, memory: Path, contents: Contents, is_left_out: Callable[[str], bool]
) -> dict[str, Version]:
    """A file is converted if it has a filter, or another size than its object."""
    tree = Tree(shadow.tree)
    before: dict[str, list[str | None]] = disk.read_json(memory / "examined.json") or {}
    examined: dict[str, list[str | None]] = {}  # each file's stamp and object, and its content if it is converted
    stamps: dict[str, Stamp] = {}
    new: dict[str, str] = {}
    for entry in git.names(shadow.run("ls-files", "-z", "--stage", "--", git.literal(below))):
        header, _, name = entry.partition("\t")
        if not is_left_out(name) and (stamp := tree.stamp(name)):
            stamps[name] = stamp
            blob = header.split()[1]
            seen = f"{stamp.changed_ns} {stamp.inode} {blob}"
            examined[name] = before[name] if name in before and before[name][0] == seen else [seen, None]
            if examined[name] is not before.get(name):
                new[name] = blob
    if new:
        sizes = shadow.run(
            "cat-file", "--batch-check=%(objectsize)", "--buffer", stdin="\n".join(new.values()).encode()
        )
        with_attributes = git.Shadow.make(
            Path(tree.root), Path(shadow.folder, "plain"), Path(tree.root), exact_bytes=False
        )
        link_or_copy(shadow.index, with_attributes.index)
        filtered = set(git.names(with_attributes.run("ls-files", "-z", "--", ":(exclude,attr:!filter)")))
        budget = Budget()
        for name, size in sorted(zip(new, sizes.splitlines(), strict=True), key=lambda pair: stamps[pair[0]].size):
            if name in filtered or size != b"%d" % stamps[name].size:
                examined[name][1] = contents.keep(tree, name, stamps[name], budget).content or ""
    if new or len(examined) != len(before):
        disk.write_json(memory / "examined.json", examined)
    return {
        name: Version(stamps[name].mode, stamps[name].size, content or None, stamps[name].bits)
        for name, (_, content) in examined.items()
        if content is not None
    }
