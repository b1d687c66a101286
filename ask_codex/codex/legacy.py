"""What only a Codex before 0.173 needs. This file can go once `capabilities.OLDEST` reaches that version."""

from pathlib import Path

from ask_codex.codex.capabilities import Capabilities
from ask_codex.codex.configuration import CodexSettings
from ask_codex.system import project


def would_trust_unasked(capabilities: Capabilities, settings: CodexSettings) -> str | None:
    """Before it had --trust, Codex trusted each project that it could write to, and started that project's programs.

    Returns the project's own Codex folder that would take effect.
    """
    trusts_by_itself = bool(capabilities.exec_words) and "--trust" not in capabilities.exec_words
    return next(iter(settings.untrusted_homes), None) if trusts_by_itself else None


def folders_that_carry_trust(cwd: Path) -> tuple[Path, ...]:
    return (*project.folders_down_to(cwd), project.main_checkout(cwd))


def runs_git_in_submodules(capabilities: Capabilities) -> bool:
    """Its own `git status` lacks --ignore-submodules, and so runs the filters that a submodule's config names."""
    return capabilities.is_before((0, 173, 0))
