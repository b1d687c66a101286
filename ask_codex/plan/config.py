"""Settings: their layers, what a project may set, and writing one back."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ask_codex.model.arguments import complaint
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem, did_you_mean, nearest
from ask_codex.model.sandbox import narrows, wider
from ask_codex.model.settings import Settings
from ask_codex.model.text import one_line
from ask_codex.system import disk, paths, project

PROJECT_MAY_SET = (
    "defaultModel",
    "defaultReasoning",
    "defaultTimeoutMinutes",
    "modelAliases",
    "defaultCheck",
    "stages",
)
PROJECT_MAY_NARROW = ("defaultSandbox", "maxSandbox", "defaultMaxTokens")


@dataclass
class Config:
    settings: Settings = field(default_factory=Settings)
    sources: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    own_check: str | None = None  # the user's default, which holds where a project's own may not


def _spelling(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


_KEYS = {_spelling(key): key for key in Settings.names()}


def user_files() -> list[Path]:
    return [paths.pi_config(), paths.user_config()]


def files(cwd: Path | None) -> list[Path]:
    """Every layer's file, the weakest first."""
    folders = project.folders_down_to(cwd) if cwd else []
    return user_files() + [folder / name for name in (".pi/ask-codex.json", ".ask-codex.json") for folder in folders]


def load(cwd: Path | None) -> Config:
    """The settings that hold in a folder; with None, the user's own."""
    config = Config()
    for path in files(cwd):
        _apply(config, path)
    return config


def own_or_default() -> Settings:
    """The user's own settings, for what a broken file must not stop, such as collecting or cancelling a run."""
    with suppress(Problem):
        return load(None).settings
    return Settings()


def check(file: Path, cwd: Path) -> list[str]:
    """One file's warnings, whatever is wrong with the others."""
    config = Config()
    layers = files(cwd)
    for path in layers[: layers.index(file)]:
        with suppress(Problem):
            _apply(config, path)
    config.warnings.clear()
    _apply(config, file)
    return config.warnings


def _apply(config: Config, path: Path) -> None:
    if not (values := _read(path)):
        return
    given: Json = {}
    from_project = path not in user_files()
    for written, value in values.items():
        key = _KEYS.get(_spelling(written))
        if key is None:
            if written != "$schema":
                guess = nearest(written, Settings.names())
                hint = f" (nearest: {guess})" if guess else ""
                config.warnings.append(f"{path}: unknown key {one_line(written, 60)} is ignored{hint}.")
        elif from_project and key not in PROJECT_MAY_SET + PROJECT_MAY_NARROW:
            config.warnings.append(f"{path}: {key} is ignored, since only your own config file may set it.")
        elif value not in (None, ""):
            given[key] = value
    try:
        layer = Settings.model_validate(given)
    except ValidationError as error:
        raise Problem("config", f"{path}: {complaint(error)}.", "Correct that value.") from None
    for name in sorted(layer.model_fields_set):
        key = _KEYS[_spelling(name)]
        value = getattr(layer, name)
        current = getattr(config.settings, name)
        if from_project and not _project_may_set(key, value, current):
            if key == "defaultMaxTokens":
                config.warnings.append(f"{path}: {key} is ignored, since a project may only lower it.")
            elif wider(value, current or "workspace-write"):
                config.warnings.append(
                    f"{path}: {key} {value} is ignored, since a project may only narrow the sandbox."
                )
            continue
        setattr(config.settings, name, dict(sorted((current | value).items())) if isinstance(value, dict) else value)
        config.sources[key] = path
    if not from_project:
        config.own_check = config.settings.default_check


def _project_may_set(key: str, value: Any, current: Any) -> bool:
    if key == "defaultMaxTokens":
        return current is None or (value is not None and value <= current)
    return key in PROJECT_MAY_SET or (key in PROJECT_MAY_NARROW and (value is None or narrows(value, current)))


def _read(path: Path) -> Json:
    def without_rivals(pairs: list[tuple[str, Any]]) -> Json:
        seen: Json = {}
        for key, value in pairs:
            if repr(seen.setdefault(_KEYS.get(_spelling(key), key), value)) != repr(value):
                raise Problem("config", f"{path} sets {one_line(key, 60)} twice, differently.", "Keep one of them.")
        return dict(pairs)

    fix = "Correct the file; it must be plain JSON, with no comments or trailing commas."
    content = disk.read_config(path)
    if content is None:
        return {}
    try:
        values = json.loads(content, object_pairs_hook=without_rivals)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            return {}
        raise Problem("config", f"{path}, line {error.lineno}, column {error.colno}: {error.msg}.", fix) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Problem("config", f"{path}, line {line}: the text is not UTF-8.", "Save the file as UTF-8.") from None
    except (ValueError, RecursionError):
        raise Problem("config", f"{path}, line 1: the JSON is too deep or too large.", fix) from None
    if not isinstance(values, dict):
        raise Problem("config", f"{path}, line 1: the settings must be one JSON object.", fix)
    return values


def save(written: str, value: Any, cwd: Path) -> tuple[str, Path]:
    """Write a key to the last file that defines it and may set this value, else to the user's file.

    None removes the key. Returns its proper spelling, and the file.
    """
    key = _KEYS.get(_spelling(written))
    if key is None:
        fix = did_you_mean(written, Settings.names(), "settings")
        raise Problem("input", f"There is no setting {one_line(written, 60)}.", fix)
    if value is not None:
        value = Settings.parse({key: value}).model_dump(mode="json", exclude_none=True).get(key)
        value = int(value) if isinstance(value, float) and value.is_integer() else value
    target = paths.user_config()
    before = Config()
    for path in files(cwd):
        allowed = path in user_files() or _project_may_set(key, value, before.settings.model_dump()[key])
        if allowed and any(_spelling(name) == _spelling(key) for name in _read(path)):
            target = path
        _apply(before, path)
    values = {key if _spelling(name) == _spelling(key) else name: kept for name, kept in _read(target).items()}
    values[key] = value
    if value is None:
        del values[key]
    disk.rewrite_config(target, json.dumps(values, indent=2, ensure_ascii=False) + "\n")
    return key, target
