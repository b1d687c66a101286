"""Pinning the hooks that Codex would skip, for ask-codex's runs alone."""

from pathlib import Path

from ask_codex.codex import binary, hooks
from ask_codex.plan import config


def skipped_hooks(cwd: Path) -> list[hooks.Hook]:
    pins = config.load(cwd).settings.trusted_hooks
    return [hook for hook in hooks.list_hooks(binary.find(), cwd, pins)[0] if hook.skipped]


def pin(hashes: dict[str, str], cwd: Path) -> Path:
    """Returns the file that the pins went to."""
    return config.save("trustedHooks", config.load(cwd).settings.trusted_hooks | hashes, cwd)[1]
