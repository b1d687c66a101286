"""Where a run works: the real workspace, or a worktree that stands in for it."""

import os
from dataclasses import replace
from pathlib import Path

from ask_codex.model.arguments import Ask
from ask_codex.model.errors import Problem
from ask_codex.plan.continuation import Continued
from ask_codex.plan.plan import Plan
from ask_codex.store import kept
from ask_codex.store.records import Store, WorktreeRef
from ask_codex.system import paths, project


def choose(ask: Ask, continued: Continued | None, store: Store, run_id: str) -> tuple[Path, WorktreeRef | None]:
    """The folder in the real workspace, and the worktree that stands in for it."""
    earlier = continued.worktree if continued else None
    given = ask.cwd or (continued.cwd if continued else None)
    if earlier and given and paths.inside(paths.real(given), tree := kept.at(earlier).tree):
        given = os.path.join(earlier.origin, os.path.relpath(paths.real(given), tree))
    origin = paths.existing_folder(given)
    if continued and continued.cwd_is_resolved and not ask.cwd and str(origin) != continued.cwd:
        raise Problem("input", f"The session's folder is now a link to {origin}.", "Pass it as `cwd` to confirm it.")
    if not earlier and not ask.worktree:
        return origin, None
    root = project.repository_root(origin)
    if root is None:
        raise Problem("input", f"A worktree needs git, and {origin} is not in a repository.", "Leave `worktree` out.")
    same = earlier and earlier.origin == str(root) and not ask.fork
    home = earlier.home if earlier and same else str(store.worktrees_of(root) / run_id)
    return origin, WorktreeRef(home=home, origin=str(root), subfolder=os.path.relpath(origin, root))


def moved_into(reference: WorktreeRef, plan: Plan) -> Plan:
    """The plan shifted to the worktree, and with it the rules about paths in the real workspace."""
    tree = kept.at(reference).tree

    def shifted(path: str | Path) -> Path:
        return tree / os.path.relpath(path, reference.origin) if paths.inside(path, reference.origin) else Path(path)

    spec = plan.spec
    grant = replace(spec.grant, folders=tuple(map(shifted, spec.grant.folders)))
    limits = {**grant.limits, **{str(shifted(path)): rule for path, rule in grant.limits.items() if rule == "read"}}
    # The real workspace may itself lie in a writable place, such as the temporary folder.
    if any(paths.inside(reference.origin, folder) for folder in grant.writable()):
        limits[reference.origin] = "read"
    distrusted = (*spec.distrusted, *map(shifted, spec.distrusted))
    spec = replace(spec, cwd=shifted(spec.cwd), grant=replace(grant, limits=limits), distrusted=distrusted)
    return replace(plan, spec=spec, watched=tuple(map(shifted, plan.watched)))
