"""The settings and state that control later runs, which no sandboxed run may write."""

import os
from dataclasses import dataclass
from pathlib import Path

from ask_codex.codex.home import codex_home
from ask_codex.plan import config
from ask_codex.system import paths


@dataclass(frozen=True)
class Protected:
    store: str
    codex_home: str
    files: tuple[str, ...] = ()

    def exposed_by(self, folder: Path) -> str | None:
        """The protected place that writing to a folder would reach."""
        # Both homes keep checkouts this deep under `worktrees`, and those are ordinary workspaces.
        for home, depth in ((self.store, 4), (self.codex_home, 1)):
            is_checkout = paths.inside(folder, f"{home}/worktrees") and str(folder)[len(home) :].count("/") > depth
            if paths.inside(folder, home) and not is_checkout:
                return home
        return next((one for one in (self.store, self.codex_home, *self.files) if paths.inside(one, folder)), None)


def find() -> Protected:
    own = config.user_files()
    # Where a file is a link, both ends count.
    targets = [os.path.realpath(file) for file in (*own, codex_home() / "config.toml")]
    return Protected(str(paths.state_dir()), str(codex_home()), (*targets, *(str(paths.unaliased(f)) for f in own)))
