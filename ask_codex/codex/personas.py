"""Personas, from Codex's agent files."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ValidationError

from ask_codex.codex.home import SYSTEM, codex_home, read_toml
from ask_codex.model.arguments import Effort, Folded, ModelName, complaint
from ask_codex.model.base import Frozen
from ask_codex.model.errors import Problem
from ask_codex.model.loose import text_at
from ask_codex.model.sandbox import Sandbox
from ask_codex.model.text import one_line, some
from ask_codex.system import paths, project

_MAX_FILES = 1000


class Persona(Frozen):
    developer_instructions: str
    model: ModelName | None = None
    model_reasoning_effort: Effort | None = None
    sandbox_mode: Annotated[Sandbox, Folded] | None = None
    web_search: Annotated[Literal["disabled", "cached", "indexed", "live"], Folded] | None = None
    ignored_keys: list[str] = []


def files(cwd: Path, declared: Mapping[str, str]) -> dict[str, Path]:
    """Each persona's file by its name. The nearest to cwd wins, and a role that Codex's config declares beats all."""
    found: dict[str, Path] = {}
    for home in (SYSTEM, codex_home(), *(folder / ".codex" for folder in project.folders_down_to(cwd))):
        role_files = sorted(islice((home / "agents").rglob("*.[tT][oO][mM][lL]"), _MAX_FILES))
        # A file also answers to its own name, unless that is another's `name`.
        found |= {file.stem: file for file in role_files}
        found |= {name: file for file in role_files if (name := _name_in(file))}
    return found | {name: codex_home() / file for name, file in declared.items()}


def _name_in(file: Path) -> str | None:
    with suppress(Problem):
        return text_at(read_toml(file), "name").strip()
    return None


def is_users_own(file: Path) -> bool:
    homes = (codex_home(), SYSTEM)
    return any(paths.inside(file, home) for home in homes) and not paths.inside(file, codex_home() / "worktrees")


def find(name: str, known: Mapping[str, Path]) -> Path:
    spelled = {other.lower(): file for other, file in known.items()}
    if file := known.get(name) or spelled.get(name.lower()):
        return file
    fix = f"Use one of: {some(sorted(known), 30)}." if known else "There are none; create .codex/agents/NAME.toml."
    raise Problem("input", f"There is no persona named {one_line(name, 60)}.", fix)


def read(file: Path, *, is_declared: bool = False) -> Persona:
    """A role that the config declares may be settings alone."""
    values = {key.strip().lower().replace("-", "_"): value for key, value in read_toml(file).items() if value != ""}
    if is_declared and file.exists():
        values.setdefault("developer_instructions", "")
    values["ignored_keys"] = sorted(
        values.keys() - {*Persona.model_fields, "name", "description", "nickname_candidates"}
    )
    try:
        return Persona.model_validate(values, by_alias=False, by_name=True)
    except ValidationError as error:
        raise Problem("config", f"{file}: {complaint(error)}.", "Correct the persona's file.") from None
