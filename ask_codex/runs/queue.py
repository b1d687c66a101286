"""The queue, shared by every process that uses a store.

Each live run has a ticket named `NUMBER.RUN.SESSION` in `active/`. A run may start when no earlier ticket is for its
session, and the earlier ones are for fewer than `maxConcurrent` sessions.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex import paths
from ask_codex.errors import Problem
from ask_codex.runs.store import Run, Store, locked, names_in

MAX_LIVE_RUNS = 500


@dataclass
class Ticket:
    run: Run
    number: int
    session: str  # the run's own id, until it has a session

    @property
    def path(self) -> Path:
        return self.run.store.root / "active" / f"{self.number}.{self.run.id}.{self.session}"

    def name_session(self, session_id: str) -> None:
        if self.session != session_id:
            before, self.session = self.path, session_id
            with locked(before.parent):
                before.rename(self.path)

    def ahead(self, *, check_alive: bool) -> list["Ticket"]:
        earlier = [ticket for ticket in tickets(self.run.store) if ticket.number < self.number]
        return living(earlier) if check_alive else earlier

    def announce(self, cwd: Path, writes: list[Path], placeholders: list[str]) -> None:
        """Say where this run works. Each says so before it looks, so of two that overlap one sees the other."""
        claim = {"cwd": str(cwd), "writes": [*map(str, writes)], "placeholders": placeholders}
        with open(os.open(self.path, os.O_WRONLY), "w") as file:
            file.write(json.dumps(claim))

    def claim(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError):
            claim = json.loads(self.path.read_bytes())
            return {"places": [claim["cwd"], *claim["writes"]], **claim}
        return {"places": [], "writes": [], "placeholders": []}

    def release(self) -> None:
        with suppress(OSError):
            self.path.unlink()


def tickets(store: Store) -> list[Ticket]:
    fields = (name.split(".") for name in names_in(store.root / "active"))
    return [Ticket(Run(store, f[1]), int(f[0]), f[2]) for f in fields if len(f) == 3 and f[0].isdecimal()]


def living(candidates: list[Ticket]) -> list[Ticket]:
    """The tickets of dead owners are dropped on the way."""
    found = []
    for ticket in candidates:
        if ticket.run.alive:
            found.append(ticket)
        else:
            ticket.release()
    return found


def take(run: Run, session_id: str | None) -> Ticket:
    folder = run.store.root / "active"
    paths.private_folder(folder)
    with locked(folder):
        others = tickets(run.store)
        if len(others) >= MAX_LIVE_RUNS and len(living(others)) >= MAX_LIVE_RUNS:
            message = f"The queue is full: {MAX_LIVE_RUNS} runs are running or waiting."
            raise Problem("busy", message, "Wait for some to end, or cancel some.")
        ticket = Ticket(run, max((other.number for other in others), default=0) + 1, session_id or run.id)
        os.close(os.open(ticket.path, os.O_WRONLY | os.O_CREAT, 0o600))
    return ticket


def obstacle(ticket: Ticket, ahead: list[Ticket], max_concurrent: int) -> tuple[str | None, int]:
    """Why a run must wait, if it must, and how many are before it."""
    sessions = [other.session for other in ahead]
    if turns := sessions.count(ticket.session):
        return "queued: waiting for this session's earlier turn", turns
    place = len(set(sessions)) - max_concurrent + 1
    return (f"queued: number {place} in line (maxConcurrent is {max_concurrent})" if place > 0 else None), place


def overlapping(ticket: Ticket, writes: list[Path]) -> list[Ticket]:
    """The other live runs that write where this one does."""

    def shares(other: Ticket) -> bool:
        theirs = other.claim()["writes"]
        return any(paths.inside(a, b) or paths.inside(b, a) for a in writes for b in theirs)

    return living([other for other in tickets(ticket.run.store) if other.run.id != ticket.run.id and shares(other)])


def working_in(store: Store, folder: Path) -> list[Ticket]:
    inside = (t for t in tickets(store) if any(paths.inside(place, folder) for place in t.claim()["places"]))
    return living(list(inside))
