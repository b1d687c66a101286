"""The actions on an ended run. `apply`, `undo` and `sync` are one merge, with its sides swapped."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from ask_codex.model.errors import Problem
from ask_codex.model.result import Result
from ask_codex.model.text import counted, encodable
from ask_codex.store.applying import Apply
from ask_codex.store.records import Run
from ask_codex.store.settling import MayWrite, Settling
from ask_codex.store.undoing import Undo
from ask_codex.workspace import diff
from ask_codex.workspace.merge import merge
from ask_codex.workspace.transaction import transaction


def act(run: Run, action: str, given_paths: Sequence[str], may_write: MayWrite) -> Result:
    kinds: dict[str, type[Settling]] = {"apply": Apply, "undo": Undo, "sync": Sync, "discard": Discard}
    record = run.load()
    try:
        with kinds[action](run, record, given_paths, may_write).prepared() as prepared:
            return prepared.carry_out()
    except OSError as error:
        message = f"Nothing was changed, since {action} failed: {error.strerror} ({error.filename})."
        raise Problem("store", message, "Correct that, and try again.") from None


class Discard(Settling):
    def carry_out(self) -> Result:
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


class Sync(Settling):
    def carry_out(self) -> Result:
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
