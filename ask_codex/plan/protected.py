"""The settings and state that control later runs, which no sandboxed run may write."""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.codex.home import codex_home
from ask_codex.plan import config
from ask_codex.system import paths
from ask_codex.system.identity import Identify, identity_of, spelled_within


@dataclass(frozen=True)
class Protected:
    store: str
    codex_home: str
    files: tuple[str, ...] = ()
    # One decision asks about the same few folders hundreds of times.
    identity: Identify = field(default_factory=lambda: functools.cache(identity_of))

    def exposed_by(self, folder: Path) -> str | None:
        """The protected place that writing to a folder would reach."""
        # Both homes keep checkouts this deep under `worktrees`, and those are ordinary workspaces.
        for home, depth in ((self.store, 4), (self.codex_home, 1)):
            if within := spelled_within(home, folder, self.identity):
                below = within.relative_to(home).parts
                if below[:1] != ("worktrees",) or len(below) <= depth:
                    return home
        places = (self.store, self.codex_home, *self.files)
        return next((place for place in places if spelled_within(folder, place, self.identity)), None)


def find() -> Protected:
    own = config.user_files()
    # Where a file is a link, both ends count.
    targets = [os.path.realpath(file) for file in (*own, codex_home() / "config.toml")]
    return Protected(str(paths.state_dir()), str(codex_home()), (*targets, *(str(paths.unaliased(f)) for f in own)))
