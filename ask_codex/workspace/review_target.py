"""What a review is to look at."""

import tempfile
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line
from ask_codex.system import disk, project
from ask_codex.workspace import git


def instructions(cwd: Path, base: str | None, commit: str | None) -> str | None:
    """The target in words for the reviewer, or None where it holds no change.

    Codex's own target flags cannot be combined with a focus.
    """
    root = project.repository_root(cwd)
    if root is None:
        raise Problem("input", f"{cwd} is not in a git repository.", "Pass a repository as `cwd`.")
    if base and commit:
        raise Problem("input", "Both `base` and `commit` were given.", "Pass one, or neither for uncommitted work.")
    if commit:
        found = _resolve(root, "commit", commit)
        options = ("-r", "--root", "-m", "--first-parent", "--no-commit-id", "--name-only")
        if not git.checked(git.in_repository(root, "diff-tree", *options, found)).strip():
            return None
        return f"Review the changes that commit {found} made. `git show --first-parent {found}` prints them."
    if base:
        fork = git.in_repository(root, "merge-base", "HEAD", _resolve(root, "base", base)).out.decode().strip()
        if not fork:
            raise Problem("input", f"HEAD and {one_line(base)} have no commit in common.", "Pass another `base`.")
        if not _differs(root, fork):
            return None
        return (
            f"Review the changes against the base branch {base}. The work left it at {fork}, so `git diff {fork}` "
            "prints them. Untracked files belong to them too."
        )
    if not _differs(root, git.commit_id(root, "HEAD")):
        return None
    return "Review the uncommitted changes: staged, unstaged and untracked files."


def _resolve(root: Path, argument: str, name: str) -> str:
    if found := git.commit_id(root, name):
        return found
    fix = "Pass a branch, tag or commit that exists there; fetch it first if it is remote."
    raise Problem("input", f"{argument} {one_line(name)} is unknown in {root}.", fix)


def _differs(root: Path, commit: str | None) -> bool:
    with tempfile.TemporaryDirectory(dir=disk.scratch_parent()) as scratch:
        shadow = git.Shadow(root, Path(scratch)).borrow_index()
        if commit is None:
            return bool(shadow.run("ls-files", "--cached", "--others", "--exclude-standard"))
        quietly = ("--quiet", "--ignore-submodules=dirty", commit)
        return bool(
            shadow.attempt("diff", *quietly).code
            or shadow.attempt("diff", "--cached", *quietly).code
            or shadow.run("ls-files", "--others", "--exclude-standard")
        )
