"""The skill that teaches a client's model to delegate well. A copy that the user made their own is left alone."""

from contextlib import suppress
from pathlib import Path

from ask_codex.system import disk

_OURS = b"Written by `ask-codex install`"


def _replaceable(folder: Path | None) -> Path | None:
    if folder is None:
        return None
    file = folder / "ask-codex" / "SKILL.md"
    return file if _OURS in (disk.read_config(file) or _OURS) else None


def write(folder: Path | None) -> None:
    if file := _replaceable(folder):
        disk.rewrite_config(file, Path(__file__).with_name("SKILL.md").read_text())


def remove(folder: Path | None) -> None:
    if file := _replaceable(folder):
        with suppress(OSError):
            file.unlink()
            file.parent.rmdir()
