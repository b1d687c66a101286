"""What a run or a worktree did to the real workspace, kept so that it can be undone and redone."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ask_codex.system import disk
from ask_codex.workspace.contents import Change

_FILE = "changes.json"


@dataclass(frozen=True)
class Trail:
    folder: Path  # which also holds the contents
    roots: list[str]
    changes: list[Change] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)
    doubt: str | None = None  # why the changes may not be the run's alone
    foreign: list[str] = field(default_factory=list)  # the changed paths that nothing in the run accounts for

    @property
    def file(self) -> Path:
        return self.folder / _FILE

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folder"}

    def save(self) -> None:
        disk.write_json(self.file, self.as_json())


def load(folder: Path) -> Trail | None:
    if (stored := disk.read_json(folder / _FILE)) is None:
        return None
    return Trail(folder, **stored | {"changes": [Change.from_json(row) for row in stored["changes"]]})
