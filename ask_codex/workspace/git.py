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
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line
from ask_codex.system import disk, paths, project
from ask_codex.system.helper import Helper, Output, on_path

SECONDS = 300
_HARMLESS = (
    r"^(core\.(filemode|autocrlf|eol|ignorecase|symlinks|precomposeunicode|excludesfile)|extensions\.objectformat)$"
)
_SEALED = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"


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


def submodules(root: str | Path) -> list[str]:
    """The checked-out submodules, relative to root."""
    text = os.fsdecode(disk.read_config(Path(root, ".gitmodules")) or b"")
    listed = {os.path.normpath(path) for path in re.findall(r'(?m)^[ \t]*path[ \t]*=[ \t]*"?(.+?)"?\s*$', text)}
    real = (path for path in sorted(listed) if os.path.realpath(f"{root}/{path}") == f"{root}/{path}")
    return [path for path in real if os.path.isdir(f"{root}/{path}")]


class Shadow:
    def __init__(self, tree: Path, folder: Path, repository: Path | None = None, *, exact_bytes: bool = False) -> None:
        """A view of the files in `tree`, kept in `folder`. An existing folder keeps its index and objects."""
        self.tree, self.folder = tree, folder
        self._own, shared = project.git_dirs(repository or tree)
        found = checked(in_repository(repository or tree, "config", "-z", "--get-regexp", _HARMLESS), 1)
        settings = {"core.excludesfile": str(paths.config_home() / "git/ignore"), "core.compression": "0"}
        settings |= {key: value or "true" for key, _, value in (entry.partition("\n") for entry in names(found))}
        settings["core.excludesfile"] = os.path.expanduser(settings["core.excludesfile"])
        if exact_bytes:
            settings |= {"core.filemode": "true", "core.symlinks": "true"}
        sha256 = settings.pop("extensions.objectformat", "") == "sha256"
        self._options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        self._env = _SEALED | {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(tree)}
        if not os.path.exists(folder / "HEAD"):
            for name in ("refs", "info", "objects/info"):
                os.makedirs(folder / name)
            (folder / "objects/info/alternates").write_bytes(os.fsencode(shared / "objects"))
            (folder / "info/exclude").symlink_to(shared / "info/exclude")
            if exact_bytes:
                (folder / "info/attributes").write_text(_EXACT_BYTES)
            if sha256:
                (folder / "config").write_text("[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n")
            (folder / "HEAD").write_text("ref: refs/heads/none\n")

    def borrow_index(self) -> "Shadow":
        """Copy the repository's index with its time, by which git knows the entries that it cannot trust."""
        with suppress(FileNotFoundError):
            shutil.copy2(self._own / "index", self.folder / "index")
        for name in os.listdir(self._own):
            if name.startswith("sharedindex."):
                shutil.copy2(self._own / name, self.folder / name)
        return self

    def start(self, *arguments: str) -> Helper:
        return _start((*self._options, *arguments), self.tree, self._env)

    def attempt(self, *arguments: str, stdin: bytes = b"") -> Output:
        with self.start(*arguments) as git:
            return git.finish(stdin)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return checked(self.attempt(*arguments, stdin=stdin))

    def status(self, below: str = ".") -> tuple[dict[str, tuple[int, str]], list[str]]:
        """The indexed files that may differ, with their mode and blob, and the untracked ones.

        A nested repository is one untracked name that ends in a slash.
        """
        with (
            self.start("ls-files", "-z", "--others", "--exclude-standard", "--", below) as others,
            self.start("diff-files", "-z", "--raw", "--ignore-submodules=all", "--", below) as stale,
        ):
            untracked, fields = names(checked(others.finish())), names(checked(stale.finish()))
        entries = ((name, header[1:].split()) for header, name in zip(fields[::2], fields[1::2], strict=True))
        return {name: (int(header[0], 8), header[2]) for name, header in entries}, untracked

    def refresh(self) -> None:
        """Let the index vouch for the files that are unchanged but have new times."""
        self.attempt("update-index", "-q", "--no-split-index", "--ignore-submodules", "--unmerged", "--refresh")

    def ignored(self) -> list[str]:
        return names(self.run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
