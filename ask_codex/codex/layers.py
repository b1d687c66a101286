"""The layers of Codex's configuration, as its app-server tells them. They hold secrets, and are never kept."""

import os
from dataclasses import dataclass

from ask_codex.codex import profiles, rpc
from ask_codex.codex.extra_args import ExtraArgs
from ask_codex.codex.home import codex_home, read_toml
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import merged, table, text_at, without_nulls
from ask_codex.model.sandbox import SANDBOXES

_ABOVE_THE_PROFILE = ("project", "sessionFlags", "legacyManagedConfigTomlFromFile", "legacyManagedConfigTomlFromMdm")


@dataclass(frozen=True)
class Layer:
    kind: str
    source: str
    home: str
    config: Json
    is_enabled: bool = True


@dataclass(frozen=True)
class View:
    config: Json
    layers: list[Layer]  # the weakest first

    @property
    def loaded(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.is_enabled]


def of_profile(extra: ExtraArgs) -> Layer | None:
    """Codex's app-server takes no profile, so this one file is read here."""
    if not extra.profile:
        return None
    file = codex_home() / f"{extra.profile}.config.toml"
    if not file.exists():
        message = f"CODEX_EXTRA_ARGS names the profile {extra.profile}, but {file} does not exist."
        raise Problem("config", message, "Correct the name; Codex would ignore it silently.")
    return Layer("profile", str(file), "", read_toml(file))


def read(server: rpc.AppServer, where: Json, extra: ExtraArgs, profile: Layer | None) -> View:
    answer = server.ask("config/read", where | {"includeLayers": True})
    if not isinstance(answer.get("config"), dict) or not answer.get("layers"):
        raise Problem("config", "Codex's account of its configuration cannot be read.", "Upgrade ask-codex.")
    layers = [parsed(entry) for entry in reversed(answer["layers"])]
    if not profile and not extra.ignores_user_config:
        return View(without_nulls(answer["config"]), layers)
    below = [layer for layer in layers if layer.kind not in _ABOVE_THE_PROFILE]
    below = [layer for layer in below if layer.kind != "user" or not extra.ignores_user_config]
    layers = [*below, *filter(None, [profile]), *(layer for layer in layers if layer.kind in _ABOVE_THE_PROFILE)]
    return View(merged(*(layer.config for layer in layers if layer.is_enabled)), layers)


def parsed(entry: Json) -> Layer:
    origin = table(entry, "name")
    kind, folder, file = (text_at(origin, key) for key in ("type", "dotCodexFolder", "file"))
    home = folder or (os.path.dirname(file) if kind in ("system", "user") else "")
    source = file or (f"{folder}/config.toml" if folder else "Codex's managed configuration")
    return Layer(kind, source, home, table(entry, "config"), not entry.get("disabledReason"))


def selected_profile(view: View, is_overruled: bool) -> profiles.Profile:
    """The strongest layer that names a profile or a mode decides. Where profiles are required, only a mode is kept."""
    for layer in reversed(view.loaded):
        if (name := text_at(layer.config, "default_permissions")) and not is_overruled:
            return profiles.named(table(view.config, "permissions"), name, layer.source)
        if (mode := layer.config.get("sandbox_mode")) in SANDBOXES:
            return profiles.of_mode(view.config, mode, layer.source)
    return profiles.of_mode(view.config, "workspace-write", None)
