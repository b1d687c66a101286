"""Codex's PATH. It runs a few programs by name outside its sandbox, and a sandboxed run can write to `.venv/bin`."""

import hashlib
import os
import shutil
from contextlib import suppress

from ask_codex.system import disk, helper, paths

# What Codex runs to describe the machine and the repository, and to read a shell's start-up files.
_RUN_BY_CODEX = (
    *("git", "lsb_release", "getconf", "getopt", "uname", "sw_vers", "id"),
    *("sh", "bash", "zsh", "env", "awk", "cat", "cut", "grep", "sed", "tr", "wc"),
)
_TRIED_EVEN_IF_MISSING = ("git", "lsb_release", "getconf")
_NONE = "/usr/bin/false"


def guarded(search_path: str) -> str:
    """Where the project has folders on PATH, links to the machine's own programs go before them.

    The project's folders keep their place, since hooks and MCP servers may need them.
    """
    folders = search_path.split(os.pathsep)
    others = os.pathsep.join(folder for folder in folders if not helper.is_projects(folder))
    if others == search_path:
        return search_path
    links = paths.state_dir() / "cache" / f"path-{hashlib.sha256(os.fsencode(others)).hexdigest()[:16]}"
    try:
        for name in _RUN_BY_CODEX:
            if not os.path.exists(link := disk.private_folder(links) / name):
                link.unlink(missing_ok=True)
                if target := shutil.which(name, path=others) or (_NONE if name in _TRIED_EVEN_IF_MISSING else None):
                    with suppress(FileExistsError):
                        link.symlink_to(target)
    except OSError:
        return others
    return f"{links}{os.pathsep}{search_path}"
