"""One look at what a run has changed so far, and which of it was only a check's litter."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ask_codex.store.kept import Work
from ask_codex.workspace import litter
from ask_codex.workspace.contents import Change


@dataclass(frozen=True)
class Sighting:
    in_place: list[Change] = field(default_factory=list)
    work: Work | None = None  # all that the worktree holds
    uncovered: tuple[str, ...] = ()  # new ignored folders in the real workspace

    @property
    def changes(self) -> list[Change]:
        return [*(self.work.changes if self.work else []), *self.in_place]

    def litter_since(self, before: "Sighting") -> list[str]:
        """The ignored files, caches and ignored folders that have come into view."""
        known = {change.path for change in before.changes}.union(before.work.leftovers if before.work else ())
        found = [change.path for change in self.changes if litter.may_be(change)]
        return [path for path in (*found, *(self.work.leftovers if self.work else ())) if path not in known]

    def without(self, left: Mapping[str, int]) -> "Sighting":
        def kept(changes: list[Change]) -> list[Change]:
            return [change for change in changes if not litter.is_still(change.path, left)]

        leftovers = [path for path in (self.work.leftovers if self.work else ()) if not litter.is_still(path, left)]
        return replace(self, in_place=kept(self.in_place), work=self.work and Work(kept(self.work.changes), leftovers))


def between(earlier: list[Change], now: list[Change]) -> list[Change]:
    """What happened between two comparisons with the same start."""
    first, second = ({change.path: change for change in changes} for changes in (earlier, now))
    found = []
    for path in sorted(first.keys() | second.keys()):
        if path in first and path in second:
            change = second[path]._replace(before=first[path].after)
        else:
            change = second.get(path) or first[path].reversed()
        if change.before != change.after and change.is_real:
            found.append(change)
    return found
