"""Which of the user's hooks Codex would skip without a word."""

import glob
import os
from pathlib import Path

from ask_codex.codex import rpc
from ask_codex.codex.binary import Binary
from ask_codex.codex.command import pin_hooks
from ask_codex.codex.configuration import SYSTEM, CodexSettings, read_toml
from ask_codex.codex.home import codex_home
from ask_codex.model.base import Json, Model
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, table
from ask_codex.model.text import one_line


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


def _declares(config: Json) -> bool:
    return bool(set(table(config, "hooks")) - {"state"})


def _project_hooks(settings: CodexSettings) -> list[Path]:
    found = []
    for home in (folder / ".codex" for folder in settings.project_folders):
        try:
            if os.path.exists(home / "hooks.json") or _declares(read_toml(home / "config.toml")):
                found.append(home)
        except Problem:
            found.append(home)
    return found


def _plugin_has_hooks(name: str) -> bool:
    plugin, _, marketplace = name.partition("@")
    versions = glob.escape(f"{codex_home()}/plugins/cache/{marketplace}/{plugin}") + "/*"
    manifests = (*glob.glob(f"{versions}/.*-plugin/plugin.json"), *glob.glob(f"{versions}/plugin.json"))
    return bool(glob.glob(f"{versions}/hooks*")) or any(b'"hooks"' in Path(file).read_bytes() for file in manifests)


def may_exist(settings: CodexSettings) -> bool:
    """A look at the files alone, so that a run with no hooks asks Codex nothing."""
    return (
        _declares(settings.effective)
        or any(os.path.exists(home / "hooks.json") for home in (SYSTEM, codex_home()))
        or bool(_project_hooks(settings))
        or any(map(_plugin_has_hooks, table(settings.effective, "plugins")))
    )


def list_hooks(binary: Binary, cwd: Path, pins: dict[str, str]) -> tuple[list[Hook], list[str]]:
    """The hooks that Codex sees in a folder, and its complaints about their files."""
    answer = rpc.ask(binary, "hooks/list", {"cwds": [str(cwd)]}, cwd=cwd, flags=pin_hooks(pins))
    entry = table(next(iter(listed(answer.get("data"))), None))
    complaints = [table(note).get("message", note) for key in ("errors", "warnings") for note in listed(entry.get(key))]
    return [Hook.model_validate(hook) for hook in listed(entry.get("hooks"))], [*map(str, complaints)]


def warnings(binary: Binary, settings: CodexSettings, cwd: Path, pins: dict[str, str]) -> list[str]:
    found = []
    if not settings.trusted:
        found += [
            f"The project is not trusted by Codex, so its own hooks in {home} are off. Open it in `codex` to trust it."
            for home in _project_hooks(settings)
        ]
    try:
        hooks, complaints = list_hooks(binary, cwd, pins)
    except (Problem, OSError, ValueError) as error:
        return [*found, f"Codex's hooks could not be checked, so some may be off: {one_line(str(error), 200)}"]
    if "--dangerously-bypass-hook-trust" not in settings.extra_args:
        found += [
            f"Hook {one_line(hook.key, 300)} is {hook.trust_status}, so Codex skips it. "
            "Review it with `ask-codex config trust-hooks`."
            for hook in hooks
            if hook.skipped
        ]
    return found + [f"Hooks: {one_line(complaint, 300)}" for complaint in complaints]
