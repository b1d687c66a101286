"""Keeping another program's git from running what a repository's own config names.

A sandboxed run can make a repository below its workspace, with any config. A later `git status` there, outside the
sandbox, would run that config's filters, or fetch through a program of its choice.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.system import disk, project
from ask_codex.workspace import git

_WORTH_ASKING = re.compile(rb"(?i)filter|include|promisor|partialclone|\[\s*lfs")
_NAMES_A_PROGRAM = re.compile(
    r"(?s)filter\..*\.(clean|smudge|process)|lfs\.(extension|customtransfer)\..*\.(clean|smudge|path)"
)
# As `git lfs install` and `git-crypt init` write them. Each starts a program from PATH, not one of the repository's.
_WELL_KNOWN = re.compile(
    r"git-lfs (clean -- %f|smudge( --skip)? -- %f|filter-process( --skip)?)"
    r'|"?git-crypt"? (clean|smudge)( --key-name=\w+)?'
)


def guard(cwd: Path, *, submodules_too: bool) -> dict[str, str]:
    """The variables that turn such programs off. The user's global filters stay, and a blanked one fails loudly."""
    own: dict[str, str] = {}
    local: dict[str, str] = {}
    for folder in (cwd, *(_submodules(project.workspace_of(cwd)) if submodules_too else ())):
        for scope, key, value in _config_at(folder):
            if scope not in ("local", "worktree"):
                own[key] = value
            elif not _WELL_KNOWN.fullmatch(value):
                local[key] = value
    settings = {key: own.get(key, "") for key, value in local.items() if _NAMES_A_PROGRAM.fullmatch(key)}
    blanked = [key for key, value in settings.items() if key.startswith("filter.") and not value and local[key]]
    settings |= {f"{key.rpartition('.')[0]}.required": "true" for key in blanked}

    variables = {}
    if any(key.endswith((".promisor", ".partialclone", ".partialclonefilter")) for key in local):
        variables["GIT_NO_LAZY_FETCH"] = "1"
    taken = os.environ.get("GIT_CONFIG_COUNT", "")
    for number, (key, value) in enumerate(settings.items(), int(taken) if taken.isdecimal() else 0):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def _config_at(folder: Path) -> list[tuple[str, str, str]]:
    """Each setting's scope, key and value. A look at the files spares most runs the start of git."""
    if not any(map(_may_name_a_program, (folder, *folder.parents))) or not git.is_installed():
        return []
    fields = git.names(git.as_found_from(folder, "config", "--list", "--show-scope", "-z").out)
    return [(scope, *entry.partition("\n")[::2]) for scope, entry in zip(fields[::2], fields[1::2], strict=True)]


def _may_name_a_program(folder: Path) -> bool:
    if not os.path.lexists(f"{folder}/.git"):
        return False
    with suppress(Problem, OSError, ValueError):
        own, shared = project.git_dirs(folder)
        files = (shared / "config", own / "config.worktree")
        return not files[0].exists() or any(_WORTH_ASKING.search(disk.read_config(file) or b"") for file in files)
    return True


def _submodules(root: Path, depth: int = 0) -> Iterator[Path]:
    """By the index, since git enters a submodule whether or not .gitmodules lists it."""
    if depth >= git.MAX_NESTING or not os.path.lexists(root / ".git") or not git.is_installed():
        return
    for name in re.findall(rb"(?:^|\0)160000 [^\t]*\t([^\0]*)", git.as_found_from(root, "ls-files", "-sz").out):
        yield (folder := root / os.fsdecode(name))
        yield from _submodules(folder, depth + 1)
