"""A run's time: its limit, and how long Codex has been silent."""

import time

from ask_codex.model.errors import Problem
from ask_codex.plan.plan import Plan
from ask_codex.system.suspension import Alarm


class Clock:
    """It starts with Codex, so time in the queue does not count."""

    def __init__(self) -> None:
        self.began_at: float | None = None
        self._began: float | None = None
        self._active = 0.0

    def start(self) -> None:
        if self._began is None:
            self._began = time.monotonic()
            self.began_at = time.time()

    def note_activity(self) -> None:
        self._active = time.monotonic()

    @property
    def seconds(self) -> float | None:
        return None if self._began is None else round(time.monotonic() - self._began, 2)

    def reason_to_stop(self, plan: Plan, alarm: Alarm, *, is_checking: bool) -> Problem | None:
        if (seconds := self.seconds) is None:
            return None
        minutes = plan.spec.minutes
        stall = plan.settings.stall_minutes
        alarm.set_once(minutes * 60 - seconds)
        if is_checking:
            self.note_activity()
        if seconds >= minutes * 60:
            who = "The check" if is_checking else "Codex"
            return Problem("timeout", f"{who} was stopped at the limit of {minutes:g} minutes.", "")
        if stall and time.monotonic() - self._active >= stall * 60:
            return Problem("timeout", f"Codex was stopped after {stall:g} silent minutes (stallMinutes).", "")
        return None
