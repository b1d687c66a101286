"""The queue, shared by every process that uses a store.

Each live run has a ticket named `NUMBER.RUN.SESSION` in `active/`. A run may start when no earlier ticket is for its
session, and the earlier ones are for fewer than `maxConcurrent` sessions.
"""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ask_codex.model.errors import Problem
from ask_codex.store.records import Run, Store
from ask_codex.system import disk, paths
from ask_codex.system.disk import locked, names_in

MAX_LIVE_RUNS = 200
POLL_SECONDS = 0.01
OVERLAP = "overlap"


class Claim(NamedTuple):
    cwd: str
    writes: list[str]
    placeholders: list[str]


@dataclass
class Ticket:
    run: Run
    number: int
    session: str  # until a run has a session of its own, `PARENT~RUN`

    @property
    def path(self) -> Path:
        return self.run.store.root / "active" / f"{self.number}.{self.run.id}.{self.session}"

    def name_session(self, session_id: str) -> None:
        if self.session != session_id:
            before = self.path
            self.session = session_id
            with locked(before.parent):
                before.rename(self.path)

    def announce(self, cwd: Path, writes: list[Path], placeholders: list[str]) -> None:
        """Say where this run works. Each says so before it looks, so of two that overlap one sees the other."""
        claim = Claim(str(cwd), [*map(str, writes)], placeholders)
        with open(os.open(self.path, os.O_WRONLY), "w") as file:
            file.write(json.dumps(claim))

    def claim(self) -> Claim:
        with suppress(OSError, ValueError, TypeError):
            return Claim(*json.loads(self.path.read_bytes()))
        return Claim("", [], [])

    def release(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def tickets(store: Store) -> list[Ticket]:
    """In their order."""
    fields = (name.split(".") for name in names_in(store.root / "active"))
    found = [Ticket(Run(store, f[1]), int(f[0]), f[2]) for f in fields if len(f) == 3 and f[0].isdecimal()]
    return sorted(found, key=lambda ticket: (ticket.number, ticket.run.id))


def living(candidates: list[Ticket]) -> list[Ticket]:
    """The tickets of dead owners are dropped on the way."""
    found = []
    for ticket in candidates:
        if ticket.run.alive:
            found.append(ticket)
        else:
            ticket.release()
    return found


def take(run: Run, continues: str | None, *, forks: bool) -> Ticket:
    """A fork waits for its parent's turn to end, but is a session of its own."""
    with _joining(run) as others:
        return _issued(run, _after(others), continues if continues and not forks else f"{continues or ''}~{run.id}")


def take_over(run: Run, session: str, max_concurrent: int, stop: Callable[[list[Run]], None]) -> Ticket:
    """Stop the session's running turn, and come before its queued ones. `stop` may raise, and then nothing changes."""
    with _joining(run) as others:
        others = living(others)
        own = [ticket for ticket in others if ticket.session == session]
        if not own:
            return _issued(run, _after(others), session)
        if _lined_up(others)[own[0].run.id].obstacle(max_concurrent):
            return _issued(run, max(0, own[0].number - 1), session)
        # A run that shares the first one's number has interrupted it already, and is overtaken in its turn.
        stop([ticket.run for ticket in own if ticket.number == own[0].number])
        return _issued(run, own[0].number, session)


@contextmanager
def _joining(run: Run) -> Iterator[list[Ticket]]:
    with locked(disk.private_folder(run.store.root / "active")):
        others = tickets(run.store)
        if len(others) >= MAX_LIVE_RUNS and len(living(others)) >= MAX_LIVE_RUNS:
            message = f"The queue is full: {MAX_LIVE_RUNS} runs are running or waiting."
            raise Problem("busy", message, "Wait for some to end, or cancel some.")
        yield others


def _after(others: list[Ticket]) -> int:
    return max((other.number for other in others), default=0) + 1


def _issued(run: Run, number: int, session: str) -> Ticket:
    ticket = Ticket(run, number, session)
    ticket.path.touch(0o600)
    return ticket


class Obstacle(NamedTuple):
    reason: str
    place: int
    behind: str  # the run that it waits for


class _Ahead(NamedTuple):
    turns: int = 0  # the earlier tickets for its session
    sessions: int = 0  # how many come before it
    first: str = ""  # the earliest run of its session, or else of all

    def obstacle(self, max_concurrent: int) -> Obstacle | None:
        if self.turns:
            return Obstacle("queued: waiting for this session's earlier turn", self.turns, self.first)
        place = self.sessions - max_concurrent + 1
        reason = f"queued: number {place} in line (maxConcurrent is {max_concurrent})"
        return Obstacle(reason, place, self.first) if place > 0 else None


def _lined_up(found: list[Ticket]) -> dict[str, _Ahead]:
    ahead = {}
    turns: Counter[str] = Counter()
    firsts: dict[str, str] = {}
    for ticket in found:
        awaited = ticket.session.partition("~")[0]
        ahead[ticket.run.id] = _Ahead(turns[awaited], len(turns), firsts.get(awaited, found[0].run.id))
        turns[ticket.session] += 1
        firsts.setdefault(ticket.session, ticket.run.id)
    return ahead


class _Line:
    """One look at the queue, which all of this process's waiting runs share: a look each would take quadratic time."""

    def __init__(self) -> None:
        self._ahead: dict[str, _Ahead] = {}
        self._looked_at = self._checked_at = 0.0

    def ahead_of(self, run: Run) -> _Ahead:
        now = time.monotonic()
        if run.id not in self._ahead or now - self._looked_at > POLL_SECONDS / 2:
            found = tickets(run.store)
            # Trying every owner's lock is the costly part, and only a crash makes it matter.
            if len(found) > 1 and now - self._checked_at > 1:
                found = living(found)
                self._checked_at = now
            self._ahead = _lined_up(found)
            self._looked_at = now
        return self._ahead.get(run.id, _Ahead())


_line = _Line()


def obstacle(run: Run, max_concurrent: int) -> Obstacle | None:
    return _line.ahead_of(run).obstacle(max_concurrent)


def overlapping(ticket: Ticket, writes: list[Path]) -> list[Ticket]:
    """The other live runs that write where this one does."""

    def shares(other: Ticket) -> bool:
        theirs = other.claim().writes
        return any(paths.inside(a, b) or paths.inside(b, a) for a in writes for b in theirs)

    return living([other for other in tickets(ticket.run.store) if other.run.id != ticket.run.id and shares(other)])


def placeholders_of(run: Run) -> list[str]:
    return next((ticket.claim().placeholders for ticket in tickets(run.store) if ticket.run.id == run.id), [])


def working_in(store: Store, folder: Path) -> list[Ticket]:
    return living([ticket for ticket in tickets(store) if paths.inside(ticket.claim().cwd, folder)])


def mark_overlapping(store: Store, changed: list[str]) -> None:
    """Tell the live runs that watch these paths that someone else has written there."""
    for ticket in tickets(store):
        if any(paths.inside(path, folder) for folder in ticket.claim().writes for path in changed):
            with suppress(OSError):
                ticket.run.mark(OVERLAP)
