"""Asking work to stop without cancelling it, so that it can still say what it had done."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from ask_codex.model.errors import Problem


class Halt:
    def __init__(self) -> None:
        self.reason: Problem | None = None
        self._scopes: set[anyio.CancelScope] = set()

    def request(self, reason: Problem) -> None:
        """The first reason holds."""
        self.reason = self.reason or reason
        for scope in self._scopes:
            scope.cancel()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """A block that is left at once when a halt is requested."""
        with anyio.CancelScope() as scope:
            if self.reason:
                scope.cancel()
            self._scopes.add(scope)
            try:
                yield
            finally:
                self._scopes.discard(scope)
