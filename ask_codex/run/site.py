"""Where a run works: its worktree, if it has one, and the watch on its files."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from anyio import from_thread
from anyio.to_thread import run_sync

from ask_codex.codex import legacy
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.codex.spec import TurnSpec
from ask_codex.model.result import Result
from ask_codex.model.text import some
from ask_codex.plan.plan import Plan
from ask_codex.run import stopping
from ask_codex.run.evidence import Changes
from ask_codex.run.leaving import leave
from ask_codex.run.observer import Observer
from ask_codex.run.recorder import COPYING, Recorder
from ask_codex.store import queue
from ask_codex.store.kept import Kept
from ask_codex.system import paths, project
from ask_codex.workspace import files, filters, search_paths


class Site:
    def __init__(self, plan: Plan, recorder: Recorder, kept: Kept | None) -> None:
        """The worktree has been entered, and need not exist yet."""
        self._plan = plan
        self._recorder = recorder
        self._kept = kept
        self.observer = Observer(recorder.run, plan.spec.cwd, kept) if kept or plan.watched else None
        self.was_synced = False
        self._is_new_worktree = False
        self._has_looked = False
        self._spoke = time.monotonic()
        self._variables: dict[str, str] = {}
        self._doubts: list[str] = []  # why tests in the worktree may fail, or run on other code

    async def prepare(self) -> None:
        if self.observer:
            with self._recorder.tolerantly():
                self.observer.register()
        if self._kept:
            await run_sync(self._make_worktree, self._kept)
            self._recorder.update(result=self._recorder.result.but(worktree="kept"))

    def _make_worktree(self, kept: Kept) -> None:
        plan = self._plan
        spec = self._plan.spec
        if not kept.worktree.exists:
            earlier = plan.continued.worktree if plan.continued else None
            parent = Kept(kept.store, earlier) if earlier and earlier.origin == kept.reference.origin else None
            left_out = kept.make(parent, spec.grant.denied, self._on_copied)
            if needed := [name for name in left_out if not files.is_cache(name) and not name.endswith("cache/")]:
                advice = "Name those that it needs in .worktreeinclude."
                self._doubts.append(f"Ignored files are not in the worktree: {some(needed, 5)}. {advice}")
            self._is_new_worktree = not kept.state().bases
        for folder in (spec.cwd, *map(Path, spec.grant.folders)):
            if paths.inside(paths.real(folder), kept.worktree.tree) and not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
        state = kept.state()
        self.was_synced = state.is_synced
        kept.worktree.detach_dependencies(state.dependencies, spec.grant.writable, spec.grant.denied)
        can_read_home = spec.grant.access(kept.worktree.home) != "deny"
        self._variables, doubts = search_paths.redirected(kept.worktree, state.dependencies, can_read_home)
        self._doubts += doubts
        # Ours would replace the user's own value, which is never read since it may be a secret.
        for name in self._variables.keys() & spec.settings.set_variables:
            del self._variables[name]
            self._doubts.append(f"Codex's config sets {name}, so commands may load the real workspace's code.")

    def _on_copied(self, done: int, total: int) -> None:
        if reason := self._recorder.halt.reason:
            raise reason
        if time.monotonic() - self._spoke > 1:
            self._spoke = time.monotonic()
            from_thread.run_sync(self._recorder.progress, f"{COPYING}: {done:,} of {total:,} files")

    @property
    def moves(self) -> Mapping[str, tuple[Path, Path]]:
        """The variables whose paths must lead into the worktree, each with the two roots."""
        worktree = self._kept.worktree if self._kept else None
        return dict.fromkeys(search_paths.VARIABLES, (worktree.origin, worktree.tree)) if worktree else {}

    def guarded(self, spec: TurnSpec) -> TurnSpec:
        guard = filters.guard(spec.cwd, submodules_too=legacy.runs_git_in_submodules(spec.capabilities))
        return replace(
            spec, placeholders=spec.placeholders or self._announce(), git_guard=guard, variables=self._variables
        )

    def _announce(self) -> tuple[str, ...]:
        """Tell the other runs where this one writes. Returns where its sandbox may leave placeholders."""
        spec = self._plan.spec
        ticket = self._recorder.ticket
        watched = list(self._plan.watched)
        placeholders = spec.grant.placeholders()
        with self._recorder.tolerantly():
            ticket.announce(spec.cwd, watched, placeholders)
            if others := watched and queue.overlapping(ticket, watched):
                for run in (ticket.run, *(other.run for other in others)):
                    run.mark(queue.OVERLAP)
                # What looks like the user's own empty folder may be the other run's placeholder.
                placeholders = sorted({*placeholders, *(one for other in others for one in other.claim().placeholders)})
                ticket.announce(spec.cwd, watched, placeholders)
        return tuple(placeholders)

    async def look(self) -> None:
        """Take the snapshots, before the first turn alone."""
        if self.observer and not self._has_looked:
            self._has_looked = True
            grant = self._plan.spec.grant
            real = list(self._plan.watched)
            if self._kept:
                real = [folder for folder in real if not paths.inside(folder, self._kept.worktree.tree)]
                real += [origin] if grant.may_write(origin := self._kept.worktree.origin) else []
            may_commit = grant.may_write(project.workspace_of(self._plan.origin) / ".git")
            look = partial(self.observer.before, may_commit=may_commit, is_new_worktree=self._is_new_worktree)
            await run_sync(look, real, grant.denied)

    def has_changed(self, turn: TurnOutcome) -> bool:
        return self.observer is not None and self.observer.has_changed(turn)

    def note_check(self) -> None:
        if self.observer:
            self.observer.note_check()

    def changes(self, turn: TurnOutcome) -> Changes:
        check = self._plan.proof.command if self._plan.proof else None
        return self.observer.after(turn, check=check) if self.observer else Changes()

    def leave(self, result: Result, changes: Changes) -> Result:
        if result.check or result.commands or result.other_commands:
            result = result.with_warnings(*self._doubts)
        if self._kept and self._kept.worktree.exists:
            is_awaited = stopping.successor(self._recorder.run) is not None
            return leave(self._kept, self._plan.spec.run_id, changes, result, is_awaited=is_awaited)
        return result
