"""`undo`: merging the reverse of a trail into the workspace."""

from dataclasses import asdict, replace
from pathlib import Path

from ask_codex.model.errors import Call, Problem
from ask_codex.model.result import MAX_LISTED_FILES, Result
from ask_codex.model.text import counted, encodable
from ask_codex.store.settling import Settling
from ask_codex.store.trail import Trail
from ask_codex.workspace.contents import Change, Contents
from ask_codex.workspace.files import Tree
from ask_codex.workspace.merge import merge
from ask_codex.workspace.transaction import transaction


class Undo(Settling):
    def carry_out(self) -> Result:
        trails = self._trails()
        if not trails:
            return self._nothing_to_undo()
        known = [change for one in trails for change in one.changes]
        undoing = {
            one.folder: [c for c in one.changes if c.path not in one.undone and self._is_wanted(c)] for one in trails
        }
        chosen = [change for changes in undoing.values() for change in changes]
        self._check(chosen, known)
        if not self._wanted:
            self._refuse_if_in_doubt([one for one in trails if undoing[one.folder]], [change.path for change in chosen])
        lost = [change for change in chosen if change.before and not change.before.content]
        if blocking := [change.path for change in lost if not change.ignored]:
            message = f"Nothing was undone, because these files cannot be restored: {self._names(blocking)}."
            raise Problem("conflict", message, "Pass the other files as `paths`.")
        if lost:
            self._result = self._result.with_warnings(
                f"These cannot be restored: {self._names([c.path for c in lost])}."
            )
        if len(chosen) == len(lost):
            return self._result.but(
                answer="Nothing to undo: " + ("that was done already." if known else "no file changed.")
            )

        made: list[Change] = []
        states: dict[Path, object] = {}
        with transaction(self._run.store.journals, [root for one in trails for root in one.roots]) as pending:
            for one in trails:
                changes = [change for change in undoing[one.folder] if change not in lost]
                contents = Contents(self._run.store.pool, one.folder)
                merged = merge([self._completed(change, contents).reversed() for change in changes], contents, pending)
                self._refuse_conflicts(merged.conflicts, "undone")
                made += merged.made
                states |= self._after_undo(one, changes, merged.made, contents)
            pending.commit(states)
        self._result = self._result.but(undone=True)
        return self._done(made, f"Undid the changes to {counted(len(made), 'file')}.")

    def _refuse_if_in_doubt(self, trails: list[Trail], changed: list[str]) -> None:
        fix = "Pass those to undo as `paths`."
        if doubt := next((one.doubt for one in trails if one.doubt), None):
            names = self._names(changed, MAX_LISTED_FILES)
            raise Problem("input", f"These changes may not be the run's alone, since {doubt}: {names}.", fix)
        if foreign := {path for one in trails for path in one.foreign}.intersection(changed):
            own = [encodable(path) for path in changed if path not in foreign]
            message = f"Nothing was undone, since someone else seems to have changed {self._names(sorted(foreign))}."
            if not own or len(own) > MAX_LISTED_FILES:
                raise Problem("input", message, fix)
            call = Call("CodexRun", {"runId": self._run.id, "action": "undo", "paths": own})
            raise Problem("input", message, "To undo only the other files:", call)

    def _completed(self, change: Change, contents: Contents) -> Change:
        """A file that was too large to copy is kept now, if it still has its size, so that undoing loses nothing."""
        stamp = Tree("/").stamp(change.path[1:])
        if change.after and not change.after.content and stamp and stamp.size == change.after.size:
            return change._replace(after=contents.keep(Tree("/"), change.path[1:], stamp, None))
        return change

    def _after_undo(
        self, done: Trail, changes: list[Change], made: list[Change], contents: Contents
    ) -> dict[Path, object]:
        contents.hold(version for change in made for version in (change.before, change.after))
        undone = {change.path for change in changes}
        if (live := self._live) and done.folder == live.folder:
            # The worktree still has this work, and from now on it counts as not applied.
            state = live.state()
            restored = {name: state.bases_before_apply[name] for name in map(live.name_of, undone)}
            earlier = {name: base for name, base in state.bases_before_apply.items() if name not in restored}
            state = replace(state, bases=state.bases | restored, bases_before_apply=earlier)
            rest = replace(done, changes=[change for change in done.changes if change.path not in undone])
            return {done.file: rest.as_json(), live.state_file: asdict(state)}
        # To redo is to take back exactly what the undo did.
        exact = {change.path: change.reversed() for change in made}
        updated = [exact.get(change.path, change) for change in done.changes]
        return {done.file: replace(done, changes=updated, undone=sorted({*done.undone, *undone})).as_json()}

    def _nothing_to_undo(self) -> Result:
        result = self._record.result
        if self._live:
            discard = Call("CodexRun", {"runId": self._run.id, "action": "discard"})
            raise Problem(
                "input", "That run's work is still in its worktree, and not in the workspace.", "To drop it:", discard
            )
        if result.worktree == "discarded" or not (result.changed_files or result.worktree == "applied"):
            return self._result.but(answer="Nothing to undo: the run changed no file in the workspace.")
        why = (
            "it is from before ask-codex kept snapshots"
            if self._record.format == 1
            else "its snapshot could not be stored"
        )
        reading = Call("CodexRun", {"runId": self._run.id, "part": "diff"})
        raise Problem("input", f"Run {self._run.id} cannot be undone: {why}.", "Revert it by hand, from", reading)
