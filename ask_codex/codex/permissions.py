"""What a run may touch, and what a calling Codex may touch itself. `access` decides the one from the other."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.model.base import Model
from ask_codex.model.sandbox import Sandbox
from ask_codex.system import paths
from ask_codex.system.identity import covers, is_denied

TEMP_PLACES = (":slash_tmp", ":tmpdir")
# Codex keeps these read-only in each writable folder, and stands an empty folder in for one that is missing.
GUARDED_NAMES = (".git", ".codex", ".agents", ".aws")


def temp_folder(place: str) -> Path:
    return paths.real((place == ":tmpdir" and os.environ.get("TMPDIR")) or "/tmp")


def missing_guarded(folders: Iterable[Path]) -> list[str]:
    """Where the sandbox of a run that writes these folders will put its placeholders."""
    guarded = (f"{folder}/{name}" for folder in folders for name in GUARDED_NAMES)
    return [path for path in guarded if not os.path.lexists(path)]


@dataclass(frozen=True)
class Grant:
    sandbox: Sandbox
    private: Path  # the run records
    network: bool = False
    folders: tuple[Path, ...] = ()  # writable, besides cwd
    temp: tuple[str, ...] = ()
    limits: Mapping[str, str] = field(default_factory=dict)  # path -> "read" or "deny", beyond the user's own profile
    denied: tuple[str, ...] = ()  # all that may not be read, and so not be copied by us either

    def writable(self) -> list[Path]:
        """Every writable place but cwd."""
        return [*self.folders, *map(temp_folder, self.temp)]


class Permissions(Model):
    """What one turn of a Codex session was allowed."""

    sandbox: Sandbox
    network: bool = False
    writable: list[str] = []
    read_only: list[str] = []
    denied: list[str] = []

    def may_write(self, path: Path) -> bool:
        if is_denied(path, self.denied):
            return False
        if self.sandbox != "workspace-write":
            return self.sandbox == "danger-full-access"
        guarded = [f"{folder}/{name}" for folder in self.writable for name in GUARDED_NAMES]
        rules = [(folder, True) for folder in self.writable] + [(folder, False) for folder in self.read_only + guarded]
        # The most specific rule holds.
        matching = [(len(folder), not allows) for folder, allows in rules if covers(folder, path)]
        return bool(matching) and not max(matching)[1]

    def carve_outs(self) -> list[str]:
        """The read-only places that a run's own sandbox would not know of."""
        return [path for path in self.read_only if os.path.basename(path) not in GUARDED_NAMES]
