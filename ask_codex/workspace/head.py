"""Where a repository's HEAD is, and what was committed since."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from ask_codex.model.errors import Problem
from ask_codex.model.result import Commit
from ask_codex.model.text import encodable, one_line
from ask_codex.system import project
from ask_codex.system.cache import stamp_of
from ask_codex.workspace import git

MAX_COMMITS = 20


class Head(NamedTuple):
    commit: str | None
    branch: str | None
    stamps: str  # of the files that any move of HEAD writes
    at: float


class Moved(NamedTuple):
    branch: str | None
    commits: list[Commit]  # the newest first


def _stamps(root: Path, branch: str | None) -> str:
    own, shared = project.git_dirs(root)
    names = [own / "HEAD", own / "logs/HEAD", own / "reftable", shared / "reftable", shared / f"refs/heads/{branch}"]
    return " ".join(map(stamp_of, names))


def read(root: Path) -> Head:
    at = time.time()
    said = os.fsdecode(git.in_repository(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").out).split("\n")
    is_born = len(said) > 2 and said[0] != "HEAD"
    reference = said[1] if is_born else os.fsdecode(git.in_repository(root, "symbolic-ref", "HEAD").out).strip()
    branch = reference.removeprefix("refs/heads/") if reference.startswith("refs/heads/") else None
    return Head(said[0] if is_born else None, branch, _stamps(root, branch), at)


def moved_since(root: Path, before: Head) -> Moved | None:
    if _stamps(root, before.branch) == before.stamps:
        return None
    now = read(root)
    # The reflog also has commits on a branch that was left again.
    visited = git.in_repository(root, "rev-list", "--walk-reflogs", f"--since=@{int(before.at)}", "HEAD", "--").out
    tips = list(dict.fromkeys(filter(None, [now.commit, *visited.decode().split()])))[:100]
    made = _commits(root, f"--since=@{int(before.at)}", *tips, *([f"^{before.commit}"] if before.commit else []))
    if not made and now[:2] == before[:2]:
        return None
    return Moved(now.branch and encodable(now.branch), made)


def _commits(root: Path, *selection: str) -> list[Commit]:
    listing = git.in_repository(root, "rev-list", f"--max-count={MAX_COMMITS}", "--format=%h %s", *selection, "--").out
    rows = (line.partition(" ") for line in listing.decode(errors="replace").split("\n")[1::2])
    return [Commit(id=commit, subject=one_line(subject, 100)) for commit, _, subject in rows]


def keep_on_branch(root: Path, commit: str, name: str) -> str | None:
    """Give a commit a branch, unless some ref has it already. Returns the branch that was made or moved."""
    if not git.in_repository(
        root, "rev-list", "--max-count=1", commit, "--not", "--branches", "--tags", "--remotes"
    ).out:
        return None
    # A branch that holds other commits is never moved off them.
    for candidate in (name, f"{name}-{commit[:8]}", f"{name.replace('/', '-')}-{commit[:8]}"):
        earlier = git.commit_id(root, f"refs/heads/{candidate}")
        if earlier and git.in_repository(root, "merge-base", "--is-ancestor", earlier, commit).code:
            continue
        if git.in_repository(root, "update-ref", f"refs/heads/{candidate}", commit, earlier or "").code == 0:
            return candidate
    raise Problem("git", f"The commit {commit} could not be put on a branch.", "Check that `git branch` works there.")
