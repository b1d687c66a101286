"""Where ask-codex keeps things, and how paths compare."""

import os
from pathlib import Path

from ask_codex.model.errors import Problem
from ask_codex.model.text import encodable


def _xdg(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else Path.home() / default


def config_home() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def user_config() -> Path:
    return config_home() / "ask-codex" / "config.json"


def pi_config() -> Path:
    return Path.home() / ".pi" / "agent" / "ask-codex.json"


def state_dir() -> Path:
    return real(_xdg("XDG_STATE_HOME", ".local/state") / "ask-codex")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def unaliased(path: str | Path) -> Path:
    """The path with the links on the way to it resolved. Its last part stays, link or not."""
    folder, name = os.path.split(os.fspath(path).rstrip("/"))
    return real(path) if name in ("", ".", "..") else real(folder or "/") / name


def inside(path: str | Path, folder: str | Path) -> bool:
    """Whether one absolute path is, or lies below, another. Several times faster than pathlib's answer."""
    return f"{path}/".startswith(f"{str(folder).rstrip('/')}/")


def existing_folder(given: str | Path | None, argument: str = "cwd", base: Path | None = None) -> Path:
    try:
        folder = real(os.path.join(base or "", os.path.expanduser(given or ".")))
    except FileNotFoundError:
        raise Problem(
            "input", "The folder that ask-codex started in is gone.", "Pass an absolute path as `cwd`."
        ) from None
    if not os.path.isdir(folder):
        what = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise Problem("input", f"{folder} {what}.", f"Pass an existing folder as `{argument}`.")
    if str(folder) != encodable(str(folder)):
        message = f"The path {encodable(str(folder))} is not UTF-8, and Codex cannot work there."
        raise Problem("input", message, "Rename that folder.")
    return folder
