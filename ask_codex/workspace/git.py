"""Running git without running any program that a repository names.

A repository's config can name hooks, filters, diff drivers and a file monitor, and a sandboxed Codex can write one.
So whatever looks at files runs in a `Shadow`: a git folder of ours with no config, which borrows the repository's
objects and a few harmless settings.
"""

import functools
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line
from ask_codex.system import paths, project
from ask_codex.system.helper import Helper, Output, on_path

SECONDS = 300
MAX_NESTING = 8  # of repositories and submodules within each other
_HARMLESS = (
    r"^(core\.(filemode|autocrlf|eol|ignorecase|symlinks|precomposeunicode|excludesfile|attributesfile)"
    r"|extensions\.objectformat)$"
)
_SEALED = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}
_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"
_AS_ON_DISK = {"core.symlinks": "true", "core.filemode": "true"}


@functools.cache
def _program() -> str:
    if found := on_path("git"):
        return found
    raise Problem("git", "git is not installed.", "Install git, and put it on PATH.")


def _start(arguments: Iterable[str], cwd: str | Path, env: Mapping[str, str]) -> Helper:
    return Helper([_program(), *arguments], seconds=SECONDS, cwd=cwd, env=env)


def checked(output: Output, *also_fine: int) -> bytes:
    if output.code and output.code not in also_fine:
        reason = output.err.decode(errors="replace") or f"it ended with status {output.code}"
        raise Problem("git", f"git failed: {one_line(reason, 300)}", "Check that `git status` works there.")
    return output.out


def names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def listing(files: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in files))


def without_repository(cwd: Path, *arguments: str, stdin: bytes = b"") -> Output:
    with _start(arguments, cwd, _SEALED | {"GIT_DIR": os.devnull}) as git:
        return git.finish(stdin)


def in_repository(root: Path, *arguments: str) -> Output:
    """For commands that need the refs or the config, and read no file of the workspace."""
    return _with_its_config(root, arguments, {"GIT_DIR": str(project.git_dirs(root)[0])})


def as_found_from(folder: Path, *arguments: str) -> Output:
    """The same, in whichever repository git itself finds from a folder."""
    return _with_its_config(folder, arguments, {})


def _with_its_config(cwd: Path, arguments: Iterable[str], where: Mapping[str, str]) -> Output:
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or "_CONFIG_" in key}
    # With no protocol allowed, a partial clone cannot fetch through a program that its config names.
    env |= {**where, "GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    with _start(("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", *arguments), cwd, env) as git:
        return git.finish()


def is_installed() -> bool:
    with suppress(Problem):
        return bool(_program())
    return False


def commit_id(root: Path, name: str) -> str | None:
    found = in_repository(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return None if found.code else found.out.decode().strip()


class Look(NamedTuple):
    stale: dict[str, int]  # indexed files that may differ, with their mode in the index
    untracked: list[str]  # a nested repository is one name that ends in a slash
    ignored: list[str]
    ignored_folders: list[str]


@dataclass(frozen=True)
class Shadow:
    """A view of the files in `tree`, through the index and objects in `folder`."""

    tree: str
    folder: str
    settings: dict[str, str]

    @classmethod
    def make(cls, tree: Path, folder: Path, repository: Path | None, *, exact_bytes: bool = True) -> "Shadow":
        """With `exact_bytes`, git converts nothing. An existing folder keeps its index and objects."""
        settings = {"core.excludesfile": str(paths.config_home() / "git/ignore"), "core.compression": "0"}
        settings["core.attributesfile"] = str(paths.config_home() / "git/attributes")
        if repository:
            found = checked(in_repository(repository, "config", "-z", "--get-regexp", _HARMLESS), 1)
            settings |= {key: value or "true" for key, _, value in (entry.partition("\n") for entry in names(found))}
        for key in ("core.excludesfile", "core.attributesfile"):
            settings[key] = os.path.expanduser(settings[key])
        if not os.path.exists(folder / "HEAD"):
            _lay_out(folder, repository, exact_bytes, settings.get("extensions.objectformat"))
        settings.pop("extensions.objectformat", None)
        return cls(str(tree), str(folder), settings | (_AS_ON_DISK if exact_bytes else {}))

    @property
    def index(self) -> Path:
        return Path(self.folder, "index")

    def borrow_index(self, repository: Path) -> "Shadow":
        """Copy the repository's index with its time, by which git knows the entries that it cannot trust."""
        own = project.git_dirs(repository)[0]
        with suppress(FileNotFoundError):
            shutil.copy2(own / "index", self.index)
        shared = [name for name in os.listdir(own) if name.startswith("sharedindex.")]
        for name in shared:
            shutil.copy2(own / name, Path(self.folder, name))
        if shared:
            self.run("update-index", "--no-split-index")
        return self

    def start(self, *arguments: str) -> Helper:
        options = [word for key, value in self.settings.items() for word in ("-c", f"{key}={value}")]
        return _start((*options, *arguments), self.tree, _SEALED | {"GIT_DIR": self.folder, "GIT_WORK_TREE": self.tree})

    def attempt(self, *arguments: str, stdin: bytes = b"") -> Output:
        with self.start(*arguments) as git:
            return git.finish(stdin)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return checked(self.attempt(*arguments, stdin=stdin))

    def look(self, below: str = ".") -> Look:
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        with (
            # The slowest starts first.
            self.start("diff-files", "-z", "--raw", "--ignore-submodules=all", "--", literal(below)) as stale,
            self.start(*others, "--", literal(below)) as visible,
            self.start(*others, "--ignored", "--directory", "--", literal(below)) as hidden,
        ):
            untracked, ignored, fields = (names(checked(git.finish())) for git in (visible, hidden, stale))
        modes = {name: int(header[1:7], 8) for header, name in zip(fields[::2], fields[1::2], strict=True)}
        # git also names a folder that is not ignored itself, if all that it holds is.
        holders = {name.rstrip("/").rpartition("/")[0] + "/" for name in ignored}
        folders = [name for name in ignored if name.endswith("/") and name not in holders]
        return Look(modes, untracked, [name for name in ignored if not name.endswith("/")], folders)

    def refresh(self) -> None:
        """Let the index vouch for the files that are unchanged but have new times."""
        self.attempt("update-index", "-q", "--no-split-index", "--ignore-submodules", "--unmerged", "--refresh")

    def special_entries(self, below: str = ".") -> tuple[list[str], list[str]]:
        """The submodules, and the files that git is told not to look at."""
        entries = b"\0" + self.run("ls-files", "-z", "--stage", "-v", "--", literal(below))
        patterns = (rb"\0. 160000 [^\t]*\t([^\0]*)", rb"\0[a-zS] 1[02][^\t]*\t([^\0]*)")
        submodules, unwatched = ([*map(os.fsdecode, re.findall(pattern, entries))] for pattern in patterns)
        return submodules, unwatched

    def ignores(self, candidates: Iterable[str]) -> set[str]:
        """Those names that an ignore rule matches, tracked or not."""
        given = listing(f"./{name}" for name in candidates)
        matched = names(self.attempt("check-ignore", "-z", "--no-index", "--stdin", stdin=given).out)
        return {name.removeprefix("./") for name in matched}


def literal(name: str) -> str:
    return f":(literal){name}"


def _lay_out(folder: Path, repository: Path | None, exact_bytes: bool, object_format: str | None) -> None:
    for name in ("refs", "info", "objects/info"):
        os.makedirs(folder / name, 0o700, exist_ok=True)
    if repository:
        shared = project.git_dirs(repository)[1]
        (folder / "objects/info/alternates").write_bytes(os.fsencode(shared / "objects"))
        for name in ("exclude",) if exact_bytes else ("exclude", "attributes"):
            (folder / "info" / name).symlink_to(shared / "info" / name)
    if exact_bytes:
        (folder / "info/attributes").write_text(_EXACT_BYTES)
    if object_format == "sha256":
        (folder / "config").write_text("[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n")
    (folder / "HEAD").write_text("ref: refs/heads/none\n")
