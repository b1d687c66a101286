"""Asking Codex for its effective configuration, the administrator's requirements and its models.

The answers hold secrets, such as a server's environment. Only what `CodexSettings` has a field for leaves this file.
"""

import json
import os
from pathlib import Path

from ask_codex.codex import extra_args, layers, plugins, requirements, rpc, servers
from ask_codex.codex.binary import Binary
from ask_codex.codex.catalog import Catalog, Offer
from ask_codex.codex.configuration import CodexSettings, Pinned, Provider
from ask_codex.codex.extra_args import ExtraArgs
from ask_codex.codex.home import SYSTEM, codex_home
from ask_codex.codex.overrides import overrides
from ask_codex.model.base import Json
from ask_codex.model.loose import listed, merged, table, text_at
from ask_codex.system import disk, project
from ask_codex.system.cache import Cache, stamp_of

# Layers from a company's servers, and the catalog from OpenAI's, change with no file to show it.
_FRESH_SECONDS = 600
_PROJECT_FILES = ("config.toml", "hooks.json", "rules")
_MDM_FILES = ("/Library/Managed Preferences/com.openai.codex.plist", "~/Library/Preferences/com.openai.codex.plist")

_cache = Cache(CodexSettings, _FRESH_SECONDS)


def load(binary: Binary, cwd: Path) -> CodexSettings:
    extra = extra_args.read()
    key = json.dumps([binary.path, str(cwd), str(codex_home()), extra.words, os.environ.get("TMPDIR")])
    return _cache.get(key, lambda known: _stamps(binary, cwd, extra, known), lambda: _ask(binary, cwd, extra))


def _stamps(binary: Binary, cwd: Path, extra: ExtraArgs, known: CodexSettings | None) -> list[str]:
    home = codex_home()
    names = ("config.toml", "managed_config.toml", "requirements.toml")
    files = [binary.path, *(f"{folder}/{name}" for folder in (SYSTEM, home) for name in names), f"{home}/auth.json"]
    files += [*map(os.path.expanduser, _MDM_FILES), f"{home}/{extra.profile}.config.toml"]
    files += [f"{folder}/.codex/{name}" for folder in (cwd, *cwd.parents) for name in _PROJECT_FILES]
    remote = " ".join(stamp_of(home / name) for name in sorted(disk.names_in(home)) if name.startswith("cloud"))
    versions = sorted(version for found in plugins.cached().values() for version in found)
    installed = " ".join(stamp_of(f"{version}/{name}") for version in versions for name in (".", ".mcp.json"))
    roots = (str(project.main_checkout(cwd)), str(project.repository_root(cwd)))
    return [*map(stamp_of, files), remote, installed, *roots, *map(stamp_of, known.more_files if known else ())]


def _ask(binary: Binary, cwd: Path, extra: ExtraArgs) -> CodexSettings:
    profile = layers.of_profile(extra)
    catalog = {key: value for key, value in (profile.config if profile else {}).items() if key == "model_catalog_json"}
    with rpc.connect(binary, cwd=cwd, flags=[*overrides(catalog), *extra.config_words, "--disable=plugins"]) as server:
        effective = layers.read(server, {"cwd": str(cwd)}, extra, profile)
        own = layers.read(server, {}, extra, profile)
        offered = list(server.each("model/list", {"includeHidden": True}))
        required = table(server.ask("configRequirements/read"), "requirements")
        allowed = {
            text_at(one, "id"): one.get("allowed") for one in server.each("permissionProfile/list", {"cwd": str(cwd)})
        }
    config = effective.config
    found = servers.of(binary, cwd, extra, own.config, config)
    limits = requirements.of(binary, cwd, extra, required, allowed, found)
    managed = merged(*(layer.config for layer in effective.loaded if layer.kind.startswith("legacyManaged")))
    return CodexSettings(
        own=layers.selected_profile(own, limits.profiles is not None),
        effective=layers.selected_profile(effective, limits.profiles is not None),
        pinned=_pinned(config, managed),
        has_managed_options="sandbox_workspace_write" in managed,
        requirements=limits.but(exist=bool(required) or os.path.exists(f"{SYSTEM}/requirements.toml")),
        catalog=Catalog(models=[_offer(entry) for entry in offered]),
        model=text_at(config, "model") or None,
        review_model=text_at(config, "review_model") or None,
        effort=text_at(config, "model_reasoning_effort") or None,
        instructions=text_at(config, "developer_instructions") or None,
        sets_summary="model_reasoning_summary" in config,
        provider=_provider(config),
        key_variables=_key_variables(own.config),
        servers=found,
        roles={name: file for name, role in table(config, "agents").items() if (file := text_at(role, "config_file"))},
        declares_hooks=bool(required.get("hooks")) or any(_declares_hooks(layer) for layer in effective.loaded),
        homes=[layer.home for layer in effective.loaded if layer.home],
        untrusted_homes=[layer.home for layer in effective.layers if not layer.is_enabled and _has_files(layer.home)],
        set_variables=[name for name in table(config, "shell_environment_policy", "set") if name.isidentifier()],
        is_trusted=_trust_level(own.config, cwd) == "trusted",
        is_distrusted=_trust_level(own.config, cwd) == "untrusted",
        more_files=_more_files(config, cwd),
    )


def _pinned(config: Json, managed: Json) -> Pinned | None:
    if not (name := text_at(managed, "default_permissions")):
        return None
    return Pinned(
        name=name, definitions=table(config, "permissions"), managed_definitions=table(managed, "permissions")
    )


def _offer(entry: Json) -> Offer:
    return Offer(
        slug=text_at(entry, "model"),
        efforts=[text_at(level, "reasoningEffort") for level in listed(entry.get("supportedReasoningEfforts"))],
        hidden=entry.get("hidden") is True,
        is_default=entry.get("isDefault") is True,
    )


def _is_variable(name: object) -> bool:
    """People do paste the key itself where its variable's name belongs."""
    return isinstance(name, str) and name.isidentifier() and (name.isupper() or name in os.environ)


def _provider(config: Json) -> Provider:
    name = text_at(config, "model_provider") or "openai"
    entry = table(config, "model_providers", name)
    variable = entry.get("env_key")
    return Provider(
        name=name,
        needs_openai_login=name == "openai" or entry.get("requires_openai_auth") is True,
        key_variable=variable if variable is None or _is_variable(variable) else "that its env_key names",
    )


def _key_variables(config: Json) -> list[str]:
    entries = [table(entry) for entry in table(config, "model_providers").values()]
    names = [name for entry in entries for name in (entry.get("env_key"), *table(entry, "env_http_headers").values())]
    return [str(name) for name in names if _is_variable(name)]


def _declares_hooks(layer: layers.Layer) -> bool:
    return bool(set(table(layer.config, "hooks")) - {"state"})


def _has_files(home: str) -> bool:
    return any(os.path.lexists(f"{home}/{name}") for name in _PROJECT_FILES)


def _trust_level(config: Json, cwd: Path) -> str | None:
    places = [*reversed(project.folders_down_to(cwd)), project.main_checkout(cwd)]
    return next(filter(None, (text_at(table(config, "projects", str(one)), "trust_level") for one in places)), None)


def _more_files(config: Json, cwd: Path) -> list[str]:
    markers = [marker for marker in listed(config.get("project_root_markers")) if marker != ".git"]
    files = [f"{folder}/{marker}" for folder in (cwd, *cwd.parents) for marker in markers]
    return [*files, *filter(None, [text_at(config, "model_catalog_json")])]


def users_servers(binary: Binary) -> Json:
    """The MCP entries in the user's own file, whole, for `install` to mend. They are never kept."""
    found = map(layers.parsed, listed(rpc.ask(binary, "config/read", {"includeLayers": True}).get("layers")))
    return next((table(layer.config, "mcp_servers") for layer in found if layer.kind == "user"), {})
