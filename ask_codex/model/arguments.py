"""What goes in: each tool's arguments. The tool schemas and the CLI's flags are made from these models."""

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError

from ask_codex.model.base import Json, Model
from ask_codex.model.errors import Problem, did_you_mean
from ask_codex.model.result import Part
from ask_codex.model.sandbox import Sandbox
from ask_codex.model.text import one_line

MAX_PROMPT_CHARS = 1_048_576
MAX_CHECK_CHARS = 10_000
MAX_MINUTES = 7 * 24 * 60


def _folded(value: object) -> object:
    return value.strip().lower().replace("_", "-").replace(" ", "-") if isinstance(value, str) else value


def _as_typed_in_prose(value: object) -> object:
    """No model id has full-width letters or ends in a full stop."""
    return unicodedata.normalize("NFKC", value).strip().rstrip(".") if isinstance(value, str) else value


def _as_script(value: object) -> object:
    """To a shell, a carriage return is part of a word."""
    if value is False or (isinstance(value, str) and value.strip().lower() == "off"):
        return "off"
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _decoded(value: object) -> object:
    return json.loads(value) if isinstance(value, str | bytes) else value


Folded = BeforeValidator(_folded)
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
ModelName = Annotated[Name, BeforeValidator(_as_typed_in_prose)]
Effort = Annotated[Name, Folded]
Location = Annotated[str, StringConstraints(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Locations = Annotated[list[Location], Field(max_length=32), BeforeValidator(_listed)]
Script = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_CHECK_CHARS, pattern=r"^[^\x00]*$"),
    BeforeValidator(_as_script),
]
Minutes = Annotated[float, Field(gt=0, le=MAX_MINUTES)]
Tokens = Annotated[int, Field(ge=1, le=10**12)]
Seconds = Annotated[float, Field(ge=0)]
Stage = Literal["propose", "update", "apply", "verify", "review"]


def complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "missing":
        return f"{first['loc'][0]} is missing or empty"
    if first["type"] == "value_error":
        return f"{first['loc'][0]} is not valid JSON: {first['ctx']['error']}"
    if first["type"] == "extra_forbidden":
        return f"{'.'.join(map(str, first['loc'][:-1]))} has no key {one_line(str(first['loc'][-1]), 60)}"
    reason = "It cannot hold a NUL character" if first["type"] == "string_pattern_mismatch" else first["msg"]
    return f"{first['loc'][0]} cannot be {one_line(repr(first['input']), 60)}. {reason}"


class Arguments(Model):
    @classmethod
    def names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        known = cls.names()
        for name in given:
            if name not in known:
                fix = did_you_mean(name, known, "arguments")
                raise Problem("input", f"Unknown argument {one_line(name, 60)}.", fix)
        try:
            return cls.model_validate({name: value for name, value in given.items() if value not in (None, "")})
        except ValidationError as error:
            fix = "Correct it and call again."
            if error.errors()[0]["loc"] == ("prompt",):
                fix = f"Give the task as a prompt of 1 to {MAX_PROMPT_CHARS:,} characters."
            raise Problem("input", re.sub(r"^\w+", r"`\g<0>`", f"{complaint(error)}."), fix) from None
        except RecursionError:
            raise Problem("input", "An argument is nested too deeply.", "Flatten it.") from None


class TurnRequest(Arguments):
    """What a task and a review have in common."""

    model: ModelName | None = Field(
        default=None, description="default, mini, full, a family (sol, luna) or an exact id"
    )
    reasoning_effort: Effort | None = Field(
        default=None, description="low, medium, high, xhigh, or more if the model has it"
    )
    cwd: Location | None = Field(default=None, description="The workspace. Default: the current project")
    timeout_minutes: Minutes | None = Field(default=None, description="Hard cap. Default 10")
    wait_seconds: Seconds | None = Field(
        default=None, description="Return status running after this long; the run goes on"
    )


class Ask(TurnRequest):
    prompt: str = Field(description="The self-contained task")
    sandbox: Annotated[Sandbox, Folded] | None = Field(
        default=None, description="Default workspace-write, or less if Codex is set up so"
    )
    check: Script | None = Field(
        default=None,
        description="A shell command that proves it done, such as pytest -q. Run after Codex, in its sandbox; or off",
    )
    check_retries: int | None = Field(
        default=None, ge=0, le=10, description="How often a failed check goes back to Codex. Default 2"
    )
    session_id: Name | None = Field(default=None, description="Continue this session, keeping its settings")
    interrupt: bool = Field(default=False, description="Stop the session's running turn, and go on with this prompt")
    detach: bool = Field(
        default=False, description="Return once started; the run outlives this server. Cap 120 minutes"
    )
    worktree: bool | None = Field(
        default=None, description="Work in a copy of the workspace, to apply or discard later"
    )
    max_tokens: Tokens | None = Field(default=None, description="Cap on uncached input plus output, for the whole run")
    fork: bool = Field(default=False, description="Branch off the given session, leaving it as it is")
    stage: Annotated[Stage, Folded] | None = Field(default=None, description="review is read-only; the others write")
    agent: Name | None = Field(default=None, description="A persona from .codex/agents/NAME.toml")
    output_schema: Annotated[Json, BeforeValidator(_decoded)] | None = Field(
        default=None, description="A JSON Schema; the checked value comes back in output"
    )
    images: Locations | None = Field(default=None, description="Paths of images to attach")
    web_search: bool | None = Field(default=None, description="Live web search")
    network: bool | None = Field(default=None, description="Network inside the sandbox")
    add_dirs: Locations | None = Field(default=None, description="More writable folders")


class ReviewRequest(TurnRequest):
    base: Name | None = Field(default=None, description="Review what differs from this branch")
    commit: Name | None = Field(default=None, description="Review this commit")
    run_id: Name | None = Field(default=None, description="Review what this run changed")
    focus: str | None = Field(default=None, description="What to look at most closely")


class RunQuery(Arguments):
    run_id: Name | Annotated[list[Name], Field(max_length=256)] | None = Field(
        default=None, description="A list waits for the first to end. Omit to list recent runs"
    )
    action: Annotated[Literal["wait", "compare", "cancel", "apply", "undo", "sync", "discard"], Folded] = Field(
        default="wait",
        description="Default wait. compare waits for all, best first; apply brings a worktree in, or redoes an undo; "
        "sync updates a worktree",
    )
    paths: Annotated[list[Location], Field(min_length=1, max_length=10_000), BeforeValidator(_listed)] | None = Field(
        default=None, description="Only apply or undo these files or folders"
    )
    wait_seconds: Seconds | None = Field(default=None, description="Longest wait; 0 only looks")
    part: Annotated[Part, Folded] | None = Field(default=None, description="Read a page of this")
    offset: int = Field(default=0, ge=0, le=1 << 60, description="The last page's nextOffset")
    cwd: Location | None = Field(default=None, description="The workspace to list")

    @property
    def run_ids(self) -> list[str]:
        return [self.run_id] if isinstance(self.run_id, str) else self.run_id or []


class SessionQuery(Arguments):
    cwd: Location | None = Field(default=None, description="The workspace to list")
    session_id: Name | None = Field(default=None, description="Show this session's turns")
    limit: int = Field(default=20, ge=1, le=1000, description="How many, newest. Default 20")


class SettingsQuery(Arguments):
    edit: bool = Field(default=False, description="Open the picker for the person")
