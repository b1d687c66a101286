"""Where a run works: the real workspace, or a worktree that stands in for it."""

import os
from contextlib import suppress
from pathlib import Path

from ask_codex.model.arguments import Ask
from ask_codex.model.errors import Call, Problem
from ask_codex.plan.continuation import Continued
from ask_codex.store import kept
from ask_codex.store.formats import WorktreeRef
from ask_codex.store.records import Run, Store
from ask_codex.system import paths, project


def choose(ask: Ask, continued: Continued | None, store: Store, run_id: str) -> tuple[Path, WorktreeRef | None]:
    """The folder in the real workspace, and the worktree that stands in for it."""
    given = ask.cwd or (continued.cwd if continued else None)
    earlier = (continued.worktree if continued else None) or (_holding(given, store) if given else None)
    if earlier and given and paths.inside(paths.real(given), tree := kept.at(earlier).tree):
        given = os.path.join(earlier.origin, os.path.relpath(paths.real(given), tree))
    origin = paths.existing_folder(given)
    if continued and continued.cwd_is_resolved and not ask.cwd and str(origin) != continued.cwd:
        raise Problem("input", f"The session's folder is now a link to {origin}.", "Pass it as `cwd` to confirm it.")
    if earlier and ask.worktree is False and kept.at(earlier).exists:
        message = f"`worktree` is off, but the work so far is in the worktree {kept.at(earlier).tree}."
        applying = Call("CodexRun", {"runId": os.path.basename(earlier.home), "action": "apply"})
        raise Problem("input", message, "Leave that argument out to go on there, or first bring it in with", applying)
    if not (bool(earlier) if ask.worktree is None else ask.worktree):
        return origin, None
    root = project.repository_root(origin)
    if root is None:
        raise Problem("input", f"A worktree needs git, and {origin} is not in a repository.", "Leave `worktree` out.")
    # A later worktree never takes an earlier one's place, so that an action on an old run cannot reach it.
    same = earlier and earlier.origin == str(root) and not ask.fork and kept.at(earlier).exists
    home = earlier.home if earlier and same else str(store.worktrees_of(root) / run_id)
    return origin, WorktreeRef(home=home, origin=str(root), subfolder=os.path.relpath(origin, root))


def _holding(folder: str, store: Store) -> WorktreeRef | None:
    """The worktree of ours that a folder lies in. Its home is named after the run that made it."""
    if not paths.inside(real := paths.real(folder), store.root / "worktrees"):
        return None
    with suppress(Problem, IndexError):
        return Run(store, real.relative_to(store.root).parts[2]).load().worktree
    return None
