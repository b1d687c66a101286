"""Where Codex keeps its settings and sessions."""

import os
from pathlib import Path

from ask_codex.system.paths import real


def codex_home() -> Path:
    return real(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
