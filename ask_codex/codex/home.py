"""Where Codex keeps its settings and sessions."""

import os
from pathlib import Path

from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.system import disk
from ask_codex.system.paths import real

SYSTEM = Path("/etc/codex")


def codex_home() -> Path:
    return real(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def read_toml(path: Path) -> Json:
    """For the files that Codex cannot be asked about."""
    import tomllib

    try:
        return tomllib.loads((disk.read_config(path) or b"").decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Problem("config", f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Problem("config", f"{path} is not valid TOML: {error}.", "Correct the file.") from None
