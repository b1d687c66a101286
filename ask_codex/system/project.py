"""Which project a folder belongs to, told from the files alone."""

import os
from pathlib import Path

from ask_codex.system.disk import read_config
from ask_codex.system.paths import inside, real


def repository_root(folder: Path) -> Path | None:
    # An empty .git folder is a placeholder of Codex's sandbox, not a repository.
    for candidate in (folder, *folder.parents):
        if os.path.exists(f"{candidate}/.git/HEAD") or os.path.isfile(f"{candidate}/.git"):
            return candidate
    return None


def git_dirs(root: Path) -> tuple[Path, Path]:
    """A checkout's own git folder, and the one that it shares with its linked worktrees."""
    own = root / ".git"
    if own.is_file():
        own = real(root / os.fsdecode(read_config(own) or b"").removeprefix("gitdir:").strip())
    shared = read_config(own / "commondir")
    return own, real(own / os.fsdecode(shared).strip()) if shared else own


def main_checkout(folder: Path) -> Path:
    root = repository_root(folder)
    return git_dirs(root)[1].parent if root else folder


def workspace_of(folder: Path) -> Path:
    return repository_root(folder) or folder


def folders_down_to(folder: Path) -> list[Path]:
    """The folders from the repository's root down to this one."""
    root = workspace_of(folder)
    return [candidate for candidate in (*reversed(folder.parents), folder) if inside(candidate, root)]


def is_no_project(folder: Path) -> bool:
    """The home folder or one above it, where desktop apps start their servers."""
    return inside(real("~"), folder)
