"""`apply`, `undo`, `sync` and `discard`. The first three are one merge, with its sides swapped."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from ask_codex.model.errors import Call, Problem, resolving
from ask_codex.model.result import Result
from ask_codex.model.text import counted, encodable, some
from ask_codex.store import queue, trail
from ask_codex.store.kept import Kept, WorktreeState
from ask_codex.store.records import Record, Run
from ask_codex.store.trail import Trail
from ask_codex.system import disk, paths
from ask_codex.workspace import diff
from ask_codex.workspace.contents import Change, Contents, is_same
from ask_codex.workspace.files import Tree
from ask_codex.workspace.merge import has_marker, merge
from ask_codex.workspace.transaction import transaction

MayWrite = Callable[[Path], bool]


def act(run: Run, action: str, given_paths: Sequence[str], may_write: MayWrite) -> Result:
    record = run.load()
    try:
        with _Action(run, record, given_paths, may_write).prepared() as prepared:
            return {"apply": prepared.apply, "undo": prepared.undo, "sync": prepared.sync, "discard": prepared.discard}[
                action
            ]()
    except OSError as error:
        message = f"Nothing was changed, since {action} failed: {error.strerror} ({error.filename})."
        raise Problem("store", message, "Correct that, and try again.") from None


class _Action:
    def __init__(self, run: Run, record: Record, given_paths: Sequence[str], may_write: MayWrite) -> None:
        self._run = run
        self._record = record
        self._may_write = may_write
        self._kept = Kept(run.store, record.worktree) if record.worktree else None
        place = record.worktree
        self._cwd = Path(os.path.normpath(f"{place.origin}/{place.subfolder}") if place else record.result.cwd or "/")
        self._wanted = [
            self._in_workspace(str(paths.unaliased(self._cwd / os.path.expanduser(one)))) for one in given_paths
        ]
        self._result = Result(
            status="completed", run_id=run.id, session_id=record.result.session_id, cwd=str(self._cwd)
        )

    @contextmanager
    def prepared(self) -> Iterator["_Action"]:
        with ExitStack() as locks:
            locks.enter_context(self._kept.locked() if self._kept else disk.locked(self._run.folder))
            locks.enter_context(Contents(self._run.store.pool, self._run.folder).in_use())
            others = self._kept.others_here() if self._kept else []
            if busy := [self._run] if self._run.alive else [ticket.run for ticket in others]:
                waiting = Call("CodexRun", {"runId": busy[0].id})
                raise Problem("busy", f"Run {busy[0].id} is still working there.", "Cancel it, or wait with", waiting)
            self._record = self._run.load()
            self._result = self._result.but(worktree=self._record.result.worktree)
            yield self

    @property
    def _live(self) -> Kept | None:
        """The run's own worktree, while it is there."""
        is_kept = self._kept and self._record.result.worktree == "kept" and self._kept.worktree.exists
        return self._kept if is_kept else None

    def _in_workspace(self, path: str) -> str:
        if self._kept and paths.inside(path, self._kept.worktree.tree):
            return os.path.normpath(f"{self._kept.worktree.origin}/{self._kept.name_of(path)}")
        return path

    def _trails(self) -> list[Trail]:
        is_ours = self._kept and self._record.result.worktree in ("kept", "applied", "discarded")
        folders = [self._run.folder, *([self._kept.folder] if self._kept and is_ours else [])]
        return [found for folder in folders if (found := trail.load(folder))]

    def _names(self, found: Sequence[str], limit: int = 30) -> str:
        return some([encodable(os.path.relpath(self._in_workspace(path), self._cwd)) for path in found], limit)

    def _is_wanted(self, change: Change) -> bool:
        return not self._wanted or any(paths.inside(change.path, one) for one in self._wanted)

    def _check(self, chosen: list[Change], known: list[Change]) -> None:
        if unknown := [one for one in self._wanted if not any(paths.inside(change.path, one) for change in known)]:
            choices = self._names([change.path for change in known]) or "there are none"
            raise Problem(
                "input", f"The run changed nothing at {self._names(unknown)}.", f"Take `paths` from: {choices}."
            )
        self._require_writable([change.path for change in chosen])

    def _require_writable(self, targets: Sequence[str]) -> None:
        if barred := [path for path in targets if not self._may_write(Path(path))]:
            message = f"The calling Codex cannot write to {self._names(barred, 10)} itself."
            raise Problem("sandbox", message, "Have the person do it with the ask-codex command.")

    def _done(self, made: list[Change], answer: str) -> Result:
        # A run that is writing there now would take these changes for its own.
        queue.mark_overlapping(self._run.store, [change.path for change in made])
        files = [diff.entry_for(change, self._cwd).but(cannot_restore=False) for change in made]
        return self._result.with_files(sorted(files, key=lambda file: file.path)).but(answer=answer)

    def undo(self) -> Result:
        trails = self._trails()
        if not trails:
            return self._nothing_to_undo()
        known = [change for one in trails for change in one.changes]
        undoing = {
            one.folder: [c for c in one.changes if c.path not in one.undone and self._is_wanted(c)] for one in trails
        }
        chosen = [change for changes in undoing.values() for change in changes]
        self._check(chosen, known)
        doubt = next((one.doubt for one in trails if one.doubt and undoing[one.folder]), None)
        if doubt and not self._wanted:
            names = self._names([change.path for change in chosen], 100)
            message = f"These changes may not be the run's alone, since {doubt}: {names}."
            raise Problem("input", message, "Pass those to undo as `paths`.")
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

    def _refuse_conflicts(self, conflicts: list[str], verb: str) -> None:
        if not conflicts:
            return
        message = f"Nothing was {verb}, because the workspace has changed too, in: {self._names(conflicts)}."
        if verb == "applied" and self._live:
            sync = Call("CodexRun", {"runId": self._run.id, "action": "sync"})
            raise Problem("conflict", message, "Bring those changes into the worktree, to resolve them there:", sync)
        raise Problem("conflict", message, "Take those changes back first, or pass the other files as `paths`.")

    def apply(self) -> Result:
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
        tree, name = Tree(live.worktree.tree), live.name_of(change.path)
        if change.after and not change.after.content and (stamp := tree.stamp(name)):
            change = change._replace(after=live.contents.keep(tree, name, stamp, None))
        if change.after and not change.after.content:
            raise OSError(0, "it cannot be read, or the disk is full", f"{tree.root}/{name}")
        return change

    def _refuse_markers(self, live: Kept) -> None:
        marked = [f"{live.worktree.tree}/{name}" for name in live.state().marked]
        wanted = [path for path in marked if self._is_wanted(Change(self._in_workspace(path), None, None))]
        if unresolved := list(filter(has_marker, wanted)):
            message = f"Nothing was changed, because conflicts from sync are unresolved in: {self._names(unresolved)}."
            session = self._record.result.session_id
            call = resolving(session) if session else None
            raise Problem(
                "conflict", message, f"Resolve them in {live.worktree.tree}" + (", or with" if call else "."), call
            )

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

    def _require_worktree(self) -> None:
        if self._record.worktree is None:
            undo = Call("CodexRun", {"runId": self._run.id, "action": "undo"})
            raise Problem("input", f"Run {self._run.id} had no worktree.", "To take its changes back:", undo)
        self._require_writable([str(self._cwd)])

    def discard(self) -> Result:
        self._require_worktree()
        if not (live := self._live):
            return self._result.but(
                answer=f"Nothing to discard: the worktree was already {self._result.worktree or 'removed'}."
            )
        branch = None
        with suppress(Problem):
            branch = live.keep_commits()
        live.remove("discarded")
        return self._result.but(
            worktree="discarded", branch=branch or self._record.result.branch, answer="The worktree was discarded."
        )

    def sync(self) -> Result:
        self._require_worktree()
        if not (live := self._live):
            raise Problem(
                "input",
                f"That run's worktree was {self._result.worktree or 'removed'}.",
                "A follow-up gets a fresh one.",
            )
        self._refuse_markers(live)
        news = live.news()
        state = live.state()
        with transaction(self._run.store.journals, [str(live.worktree.tree)]) as pending:
            merged = merge(news, live.contents, pending, mark=True)
            live.contents.hold(change.after for change in news)
            bases = state.bases | {live.name_of(change.path): change.after for change in news}
            state = replace(state, bases=bases, marked=[*map(live.name_of, merged.conflicts)], is_synced=True)
            pending.commit({live.state_file: asdict(state)})
        files = [
            diff.entry_for(change._replace(path=self._in_workspace(change.path)), self._cwd) for change in merged.made
        ]
        conflicts = [encodable(os.path.relpath(self._in_workspace(path), self._cwd)) for path in merged.conflicts]
        answer = f"Merged {counted(len(files), 'changed file')} from the workspace into the worktree."
        return self._result.with_files(files).but(answer=answer, conflicts=conflicts[:100])
