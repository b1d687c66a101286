"""Keeping a run to its cap on tokens, by what Codex records after each reply."""

from ask_codex.codex import events
from ask_codex.model.errors import Problem


class TokenMeter:
    def __init__(self, cap: int | None, spent: int) -> None:
        self._cap = cap
        self._spent = spent
        self._awaits_a_tool = False

    @property
    def is_spent(self) -> bool:
        return self._cap is not None and self._spent >= self._cap

    @property
    def problem(self) -> Problem:
        message = f"The run was stopped at its cap of {self._cap:,} tokens (`maxTokens`), having used {self._spent:,}."
        return Problem("budget", f"{message} The work is kept.", "")

    def must_stop_after(self, event: events.Event, *, by_sub_agent: bool) -> bool:
        """Only where another request would follow. The reply that holds the answer is paid for, and is kept."""
        if isinstance(event, events.CallMade):
            self._awaits_a_tool = True
            return self.is_spent
        if not isinstance(event, events.TokensUsed) or event.usage is None:
            return False
        goes_on = self._awaits_a_tool or by_sub_agent or self.is_spent
        self._spent += event.usage.spent
        self._awaits_a_tool = False
        return goes_on and self.is_spent
