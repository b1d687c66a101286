"""Personas, from Codex's agent files."""

from pathlib import Path
from typing import Annotated

from pydantic import ValidationError

from ask_codex.codex.configuration import read_toml
from ask_codex.codex.home import codex_home
from ask_codex.model.arguments import Effort, Folded, ModelName, complaint
from ask_codex.model.base import Frozen
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox
from ask_codex.model.text import one_line, some
from ask_codex.system import project


class Persona(Frozen):
    developer_instructions: str
    model: ModelName | None = None
    model_reasoning_effort: Effort | None = None
    sandbox_mode: Annotated[Sandbox, Folded] | None = None
    ignored_keys: list[str] = []


def files(cwd: Path) -> dict[str, Path]:
    """Each persona's file by its name. The nearest to cwd wins, and Codex's home comes last."""
    homes = [codex_home(), *(folder / ".codex" for folder in project.folders_down_to(cwd))]
    return {file.stem: file for home in homes for file in sorted((home / "agents").glob("*.[tT][oO][mM][lL]"))}


def is_users_own(file: Path) -> bool:
    return file.parent.parent == codex_home()


def find(name: str, cwd: Path) -> Path:
    known = files(cwd)
    spelled = {other.lower(): file for other, file in known.items()}
    if file := known.get(name) or spelled.get(name.lower()):
        return file
    fix = f"Use one of: {some(sorted(known), 30)}." if known else "There are none; create .codex/agents/NAME.toml."
    raise Problem("input", f"There is no persona named {one_line(name, 60)}.", fix)


def read(file: Path) -> Persona:
    values = {key.strip().lower().replace("-", "_"): value for key, value in read_toml(file).items() if value != ""}
    values["ignored_keys"] = sorted(
        values.keys() - {*Persona.model_fields, "name", "description", "nickname_candidates"}
    )
    try:
        return Persona.model_validate(values, by_alias=False, by_name=True)
    except ValidationError as error:
        raise Problem("config", f"{file}: {complaint(error)}.", "Correct the persona's file.") from None
