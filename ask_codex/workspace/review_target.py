"""What a review is to look at."""

import os
import tempfile
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.text import encodable, one_line
from ask_codex.system import disk, paths, project
from ask_codex.workspace import git

MAX_QUOTED_CHARS = 200_000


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
        words = (
            f"Review the changes against the base branch {base}. The work left it at {fork}, so `git diff {fork}` "
            "prints them. Untracked files belong to them too."
        )
        return _with_submodules(words, root, _changed(root, fork))
    words = "Review the uncommitted changes: staged, unstaged and untracked files."
    return _with_submodules(words, root, _changed(root, git.commit_id(root, "HEAD")))


def _resolve(root: Path, argument: str, name: str) -> str:
    if found := git.commit_id(root, name):
        return found
    fix = "Pass a branch, tag or commit that exists there; fetch it first if it is remote."
    raise Problem("input", f"{argument} {one_line(name)} is unknown in {root}.", fix)


def _changed(root: Path, commit: str | None, depth: int = 0) -> list[Path]:
    """The checkouts that differ: this one from a commit, and each submodule from its own HEAD."""
    with tempfile.TemporaryDirectory(dir=disk.scratch_parent()) as scratch:
        shadow = git.Shadow.make(root, Path(scratch), root, exact_bytes=False).borrow_index(root)
        quietly = ("--quiet", "--ignore-submodules=dirty", str(commit))
        differs = (
            shadow.run("ls-files", "--others", "--exclude-standard", *([] if commit else ["--cached"]))
            or (commit and shadow.attempt("diff", *quietly).code)
            or (commit and shadow.attempt("diff", "--cached", *quietly).code)
        )
        has_modules = depth < git.MAX_NESTING and os.path.exists(root / ".gitmodules")
        modules = [root / name for name in shadow.special_entries()[0]] if has_modules else []
    checked_out = [one for one in modules if paths.real(one) == one and project.repository_root(one) == one]
    inner = [found for one in checked_out for found in _changed(one, git.commit_id(one, "HEAD"), depth + 1)]
    return [root, *inner] if differs else inner


def _with_submodules(words: str, root: Path, changed: list[Path]) -> str | None:
    if modules := [encodable(str(one.relative_to(root))) for one in changed if one != root]:
        how = "Run `git status` and `git diff HEAD` inside each"
        return f"{words} There are uncommitted changes inside these submodules too: {', '.join(modules)}. {how}."
    return words if changed else None


def of_diff(diff: str, file: Path) -> str:
    """The target in words, for changes that git does not know as such."""
    lead = "Review the changes in this diff, and no others. Its paths are relative to the current folder."
    return f"{lead}\n\n<diff>\n{diff}</diff>" if len(diff) < MAX_QUOTED_CHARS else f"{lead} It is in the file {file}."
