"""`apply`: merging a worktree's work, or what was undone, into the workspace."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ask_codex.model.errors import Call, Problem
from ask_codex.model.result import Result
from ask_codex.model.text import counted, encodable, some
from ask_codex.store import trail
from ask_codex.store.kept import Kept, WorktreeState
from ask_codex.store.records import Run
from ask_codex.store.settling import Settling
from ask_codex.store.trail import Trail
from ask_codex.workspace.contents import Change, Contents, is_same
from ask_codex.workspace.files import Tree
from ask_codex.workspace.merge import merge
from ask_codex.workspace.transaction import transaction


class Apply(Settling):
    def carry_out(self) -> Result:
        trails = self._trails()
        live = self._live
        work = live.work() if live else None
        fresh = [change._replace(path=self._in_workspace(change.path)) for change in work.changes] if work else []
        redoing = {
            one.folder: [c for c in one.changes if c.path in one.undone and self._is_wanted(c)] for one in trails
        }
        chosen = [change for change in fresh if self._is_wanted(change)]
        self._check(
            [*chosen, *(c for changes in redoing.values() for c in changes)],
            [*fresh, *(c for t in trails for c in t.changes)],
        )
        if not live and not any(redoing.values()):
            return self._nothing_to_apply()
        if live:
            self._refuse_markers(live)

        made: list[Change] = []
        states: dict[Path, object] = {}
        stranded: list[str] = []
        roots = [*(root for one in trails for root in one.roots), *([str(live.worktree.origin)] if live else [])]
        with transaction(self._run.store.journals, roots) as pending:
            for one in (one for one in trails if redoing[one.folder]):
                merged = merge(redoing[one.folder], Contents(self._run.store.pool, one.folder), pending)
                self._refuse_conflicts(merged.conflicts, "applied")
                made += merged.made
                redone = {change.path for change in redoing[one.folder]}
                states[one.file] = replace(one, undone=[path for path in one.undone if path not in redone]).as_json()
            if live:
                chosen = [self._whole(change, live) for change in chosen]
                merged = merge(chosen, live.contents, pending)
                # The worktree never had the workspace's own ignored files, so a clash with one is nothing to resolve.
                stranded = [
                    one.path for one in chosen if one.path in merged.conflicts and one.ignored and not one.before
                ]
                self._refuse_conflicts([path for path in merged.conflicts if path not in stranded], "applied")
                made += merged.made
                states |= self._after_apply(live, [one for one in chosen if one.path not in stranded], merged.made)
            pending.commit(states)
        if doubt := self._unproven():
            self._result = self._result.with_warnings(doubt)
        if live and work and len(chosen) == len(fresh):
            self._close(live, [*work.leftovers, *(f"{live.worktree.tree}/{live.name_of(path)}" for path in stranded)])
        return self._done(made, f"Applied {counted(len(made), 'changed file')} to the workspace; nothing is staged.")

    def _unproven(self) -> str | None:
        """A worktree holds the work of all its runs, so the last of them that was checked is the one that counts."""
        state = self._kept.state() if self._kept else WorktreeState()
        has_changed_since = state.is_synced
        for run_id in reversed(state.runs or [self._run.id]):
            with suppress(Problem):
                result = Run(self._run.store, run_id).load().result
                if result.check and result.check.exit_code != 0:
                    return f"This work did not pass its check: {result.check.command}"
                if result.check:
                    return f"The work has changed since it passed {result.check.command}" if has_changed_since else None
                has_changed_since |= bool(result.changed_files)
        return None

    def _whole(self, change: Change, live: Kept) -> Change:
        """With its content, even where that is past a snapshot's limits."""
        tree = Tree(live.worktree.tree)
        name = live.name_of(change.path)
        if change.after and not change.after.content and (stamp := tree.stamp(name)):
            change = change._replace(after=live.contents.keep(tree, name, stamp, None))
        if change.after and not change.after.content:
            raise OSError(0, "it cannot be read, or the disk is full", f"{tree.root}/{name}")
        return change

    def _after_apply(self, live: Kept, chosen: list[Change], made: list[Change]) -> dict[Path, object]:
        state = live.state()
        starts = {live.name_of(change.path): change.before for change in chosen} | state.bases_before_apply
        bases = state.bases | {live.name_of(change.path): change.after for change in chosen}
        earlier = trail.load(live.folder) or Trail(live.folder, [str(live.worktree.origin)])
        changes = {change.path: change for change in earlier.changes}
        for change in made:
            if (first := changes.get(change.path)) and is_same(first.after, change.before):
                change = change._replace(before=first.before)
            elif first:
                # The workspace changed between two applies, so only the worktree's own two ends are the run's work.
                name = live.name_of(change.path)
                change = change._replace(before=starts[name], after=bases[name])
            changes[change.path] = change
        live.contents.hold(version for change in (*chosen, *made) for version in (change.before, change.after))
        return {
            earlier.file: replace(earlier, changes=[change for change in changes.values() if change.is_real]).as_json(),
            live.state_file: asdict(replace(state, bases=bases, bases_before_apply=starts)),
        }

    def _close(self, live: Kept, leftovers: list[str]) -> None:
        """The work is applied, so nothing that fails from here on may read as a failed apply."""
        try:
            branch = live.keep_commits()
            if leftovers:
                place = live.set_aside(leftovers)
                names = some([encodable(live.name_of(path)) for path in leftovers])
                warning = f"These were not applied, and are kept in {place} for as long as the run's record: {names}."
                self._result = self._result.with_warnings(warning)
            live.remove("applied")
            self._result = self._result.but(worktree="applied", branch=branch or self._record.result.branch)
        except (OSError, Problem) as error:
            self._result = self._result.with_warnings(f"The worktree could not be removed: {error}")

    def _nothing_to_apply(self) -> Result:
        result = self._record.result
        if self._record.worktree is None:
            raise Problem("input", f"Run {self._run.id} had no worktree.", "Its changes are in the workspace already.")
        if result.worktree != "applied" and result.changed_files:
            reading = Call("CodexRun", {"runId": self._run.id, "part": "diff"})
            raise Problem("input", "That run's worktree is gone, so nothing was applied.", "Its diff is kept:", reading)
        return self._result.but(answer=f"Nothing to apply: the worktree was already {result.worktree or 'removed'}.")
