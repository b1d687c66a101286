"""Following the session files of a running turn: its own, a reviewer's, and its sub-agents' to any depth."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ask_codex.codex import events, rollout, transcript
from ask_codex.codex.events import Event

ThreadRole = Literal["session", "reviewer", "sub-agent"]


@dataclass
class Thread:
    id: str
    plays: ThreadRole
    since: float  # turns that began earlier are another run's, or copies of the parent's
    path: Path | None = None
    offset: int = 0
    in_own_turn: bool = False


class Threads:
    def __init__(self, session: Thread, *, has_reviewer: bool) -> None:
        self.session = session
        self._threads = {session.id: session}
        self._lacks_reviewer = has_reviewer

    @property
    def ids(self) -> list[str]:
        return list(self._threads)

    def news(self, *, thorough: bool = False) -> Iterator[tuple[Thread, Event]]:
        """What was written since the last look. A thorough look searches all of Codex's home for a missing file."""
        if self._lacks_reviewer and (path := rollout.find_child(self.session.id)):
            self._lacks_reviewer = False
            reviewer = Thread(path.stem[-36:], "reviewer", self.session.since, path)
            self._threads[reviewer.id] = reviewer
        waiting = list(self._threads.values())
        for thread in waiting:
            for event in self._read(thread, thorough):
                if isinstance(event, events.AgentsNamed):
                    waiting += [self._follow(one) for one in event.thread_ids if one not in self._threads]
                yield thread, event

    def _follow(self, thread_id: str) -> Thread:
        self._threads[thread_id] = Thread(thread_id, "sub-agent", max(self.session.since, rollout.made_at(thread_id)))
        return self._threads[thread_id]

    def _read(self, thread: Thread, thorough: bool) -> Iterator[Event]:
        thread.path = thread.path or rollout.find(thread.id, everywhere=thorough)
        if thread.path is None or rollout.size(thread.path) <= thread.offset:
            return
        for line, offset in rollout.lines(thread.path, thread.offset):
            thread.offset = offset
            event = transcript.decode(line)
            if isinstance(event, events.TurnBegan):
                thread.in_own_turn = rollout.made_at(event.turn_id) >= thread.since
            if event and thread.in_own_turn:
                yield event
