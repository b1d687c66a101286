"""The settings and their defaults."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from ask_codex.model.arguments import (
    Arguments,
    Effort,
    Folded,
    Minutes,
    ModelName,
    Name,
    Script,
    Seconds,
    Stage,
    Tokens,
)
from ask_codex.model.base import Model
from ask_codex.model.sandbox import Sandbox


def _switch(value: object) -> object:
    return ("on" if value else "off") if isinstance(value, bool) else value


def _off_as_none(value: object) -> object:
    return None if value in (0, "0", "off") else value


class StageChoice(Model):
    model_config = ConfigDict(extra="forbid")

    model: ModelName | None = None
    reasoning_effort: Effort | None = None


class Settings(Arguments):
    default_model: ModelName = "default"
    default_reasoning: Effort | None = None
    default_sandbox: Annotated[Sandbox, Folded] | None = None  # None leaves it to Codex's own config
    default_check: Script | None = None
    default_timeout_minutes: Minutes = 10
    default_max_tokens: Annotated[Tokens | None, BeforeValidator(_off_as_none), Folded] = None
    stages: dict[Annotated[Stage, Folded], StageChoice] = Field(default_factory=dict)
    model_aliases: dict[ModelName, ModelName] = Field(default_factory=dict)
    max_sandbox: Annotated[Sandbox, Folded] = "danger-full-access"
    default_network: Annotated[bool, Folded] | None = None
    max_concurrent: int = Field(default=8, ge=1, le=128)
    wait_seconds: Seconds | None = None
    stall_minutes: Annotated[Minutes | None, BeforeValidator(_off_as_none), Folded] = None
    max_result_chars: int = Field(default=18_000, ge=100)
    hooks: Annotated[Literal["on", "off"], Folded, BeforeValidator(_switch)] = "on"
    trusted_hooks: dict[str, Name] = Field(default_factory=dict)
    keep_runs_days: float = Field(default=30, ge=0)
