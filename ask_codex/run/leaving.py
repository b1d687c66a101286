"""What becomes of a worktree when a run in it ends."""

from contextlib import suppress
from dataclasses import replace

from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.model.text import some
from ask_codex.run.evidence import Changes
from ask_codex.store import trail
from ask_codex.store.kept import Kept


def leave(kept: Kept, run_id: str, changes: Changes, result: Result, *, is_awaited: bool = False) -> Result:
    """Its commits get a branch, and if it holds nothing else it is removed, unless a run is waiting to go on there."""
    result = result.but(worktree="kept")
    with suppress(Problem, OSError), kept.locked():
        if changes.commits or changes.work is None:
            result = result.but(branch=kept.keep_commits([commit.id for commit in changes.commits]) or result.branch)
        if (work := changes.work) is None:
            return result
        state = kept.state()
        ignored = {kept.name_of(change.path) for change in work.changes if change.ignored}
        kept.save(replace(state, ignored=sorted(ignored.union(state.ignored)), is_synced=False))
        if work.leftovers:
            names = some([kept.name_of(path) for path in work.leftovers])
            return result.with_warnings(f"These will not be applied, but set aside: {names}.")
        if not work.changes and not is_awaited and not kept.others_here(run_id):
            branch = kept.keep_commits()
            fate = "applied" if trail.load(kept.folder) else None
            kept.remove(fate)
            return result.but(worktree=fate or "removed", branch=branch or result.branch)
    return result
