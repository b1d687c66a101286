"""All that one turn of Codex needs. `command` turns it into flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.codex.binary import Binary
from ask_codex.codex.capabilities import Capabilities
from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.conveyance import ByMode, Conveyance
from ask_codex.codex.permissions import Permissions
from ask_codex.model.base import Json

# Longer developer instructions would not fit on a command line.
MAX_INSTRUCTION_BYTES = 50_000


@dataclass(frozen=True)
class New:
    instructions: str | None = None


@dataclass(frozen=True)
class Resume:
    session_id: str
    file: Path | None = None


@dataclass(frozen=True)
class Fork:
    session_id: str


@dataclass(frozen=True)
class Review:
    pass


Start = New | Resume | Fork | Review


@dataclass(frozen=True)
class TurnSpec:
    binary: Binary
    capabilities: Capabilities
    settings: CodexSettings
    run_id: str
    scratch: Path  # for the files that the flags name
    cwd: Path
    grant: Permissions
    start: Start
    prompt: str
    minutes: float  # how long to wait for a session that another Codex has open
    max_tokens: int | None = None
    spent_tokens: int = 0  # by the run's earlier turns
    conveyance: Conveyance = field(default_factory=ByMode)
    ignores_rules: bool = False
    model: str | None = None
    effort: str | None = None
    images: tuple[Path, ...] = ()
    schema: Json | None = None
    web_search: str | None = None
    hooks: bool = True
    trusted_hooks: Mapping[str, str] = field(default_factory=dict)
    git_guard: Mapping[str, str] = field(default_factory=dict)  # variables for Codex's own git, not for the model's
    variables: Mapping[str, str] = field(default_factory=dict)  # for the model's commands, not for Codex itself
    distrusted: tuple[Path, ...] = ()
    placeholders: tuple[str, ...] = ()  # restricted paths that do not exist, where the sandbox makes empty ones
