"""Which of the user's hooks Codex would skip without a word."""

import os
from collections.abc import Mapping
from pathlib import Path

from ask_codex.codex import extra_args, plugins, rpc
from ask_codex.codex.binary import Binary
from ask_codex.codex.command import pin_hooks
from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.home import read_toml
from ask_codex.model.base import Model
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, table
from ask_codex.model.text import one_line
from ask_codex.system import paths


class Hook(Model):
    key: str
    event_name: str = ""
    handler_type: str = ""
    command: str | None = None
    enabled: bool = True
    current_hash: str = ""
    trust_status: str = ""

    @property
    def skipped(self) -> bool:
        return self.enabled and self.trust_status in ("untrusted", "modified")


def _has_hooks(home: str) -> bool:
    try:
        declared = set(table(read_toml(Path(home, "config.toml")), "hooks")) - {"state"}
    except Problem:
        return True
    return bool(declared) or os.path.exists(f"{home}/hooks.json")


def _pins_for_here(settings: CodexSettings, pins: Mapping[str, str]) -> list[str]:
    """A hook's key begins with its file or its plugin. Another project's pins say nothing of this one."""
    return [key for key in pins if not key.startswith("/") or any(paths.inside(key, home) for home in settings.homes)]


def may_exist(settings: CodexSettings, pins: Mapping[str, str]) -> bool:
    """A look at the files alone, so that a run with no hooks asks Codex nothing."""
    return (
        settings.declares_hooks
        or any(os.path.exists(f"{home}/hooks.json") for home in settings.homes)
        or any(map(_has_hooks, settings.untrusted_homes))
        or any(plugins.has_hooks(version) for versions in plugins.cached().values() for version in versions)
        or bool(_pins_for_here(settings, pins))
    )


def list_hooks(binary: Binary, cwd: Path, pins: Mapping[str, str]) -> tuple[list[Hook], list[str]]:
    """The hooks that Codex sees in a folder, and its complaints about their files."""
    answer = rpc.ask(binary, "hooks/list", {"cwds": [str(cwd)]}, cwd=cwd, flags=pin_hooks(pins))
    entry = table(next(iter(listed(answer.get("data"))), None))
    complaints = [table(note).get("message", note) for key in ("errors", "warnings") for note in listed(entry.get(key))]
    return [Hook.model_validate(hook) for hook in listed(entry.get("hooks"))], [*map(str, complaints)]


def warnings(binary: Binary, settings: CodexSettings, cwd: Path, pins: Mapping[str, str]) -> list[str]:
    found = [
        f"The project is not trusted by Codex, so its own hooks in {home} are off. Open it in `codex` to trust it."
        for home in filter(_has_hooks, settings.untrusted_homes)
    ]
    try:
        hooks, complaints = list_hooks(binary, cwd, pins)
    except (Problem, OSError, ValueError) as error:
        return [*found, f"Codex's hooks could not be checked, so some may be off: {one_line(str(error), 200)}"]
    if "--dangerously-bypass-hook-trust" not in extra_args.read().words:
        found += [
            f"Hook {one_line(hook.key, 300)} is {hook.trust_status}, so Codex skips it. "
            "Review it with `ask-codex config trust-hooks`."
            for hook in hooks
            if hook.skipped
        ]
    is_enabled = {hook.key: hook.enabled for hook in hooks}
    for key in _pins_for_here(settings, pins):
        if not is_enabled.get(key):
            state = "disabled" if key in is_enabled else "gone"
            found.append(f"The pinned hook {one_line(key, 300)} is {state}. Restore it, or drop it from trustedHooks.")
    return found + [f"Hooks: {one_line(complaint, 300)}" for complaint in complaints]
