"""Codex's command line. No other module knows its flags."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from ask_codex.codex.permissions import TEMP_PLACES
from ask_codex.codex.spec import Fork, New, Resume, Review, Start, TurnSpec
from ask_codex.model.base import Json
from ask_codex.model.loose import merged
from ask_codex.system import paths


def argv(spec: TurnSpec, schema_file: Path | None) -> list[str]:
    config: Json = {"approval_policy": "never"}
    flags = ["--json", "--skip-git-repo-check"]
    if spec.model:
        flags.append(f"--model={spec.model}")
        if isinstance(spec.start, Review):
            config["review_model"] = spec.model
    if spec.effort:
        config["model_reasoning_effort"] = spec.effort
    offer = spec.catalog.offer(spec.model or spec.settings.text("model"))
    if offer and not spec.settings.text("model_reasoning_summary"):
        config["model_reasoning_summary"] = "auto"
    if isinstance(spec.start, New) and spec.start.instructions:
        config["developer_instructions"] = spec.start.instructions
    if spec.web_search is not None:
        config["web_search"] = "live" if spec.web_search else "disabled"
    if "unbounded_connection_retries" in spec.catalog.features:
        flags.append("--disable=unbounded_connection_retries")
    if not spec.hooks:
        flags.append("--disable=hooks")
    for name, command in spec.settings.own_servers().items():
        # The command is repeated because Codex rejects an entry without one, should it not load that file.
        config |= {f"mcp_servers.{name}.enabled": False, f"mcp_servers.{name}.command": command}
    if spec.distrusted:
        config["projects"] = {str(folder): {"trust_level": "untrusted"} for folder in spec.distrusted}
    if schema_file:
        flags.append(f"--output-schema={schema_file}")
    flags += [f"--image={image}" for image in spec.images]
    flags += _sandbox_flags(spec)
    extra = [word for word in spec.settings.extra_args if word not in flags or not word.startswith("--")]
    return [
        *(spec.binary.path, "exec", *extra, *flags, *overrides(config), *pin_hooks(spec.trusted_hooks)),
        *(f"--cd={spec.cwd}", *_subcommand(spec.start), "-"),
    ]


def _sandbox_flags(spec: TurnSpec) -> list[str]:
    grant, profile = spec.grant, spec.settings.profile
    limits = dict(grant.limits)
    flags = []
    # A command that a rule allows runs outside the sandbox, unless some path is denied. Rules that only
    # allow can be left out; those that also forbid must stay, so then our records serve as that path.
    if grant.sandbox != "danger-full-access" and (rules := spec.settings.rules()):
        if re.search(rb"forbidden|prompt", rules):
            limits[str(grant.private)] = "deny"
        else:
            flags.append("--ignore-rules")
    has_limits = bool(grant.denied) if grant.sandbox == "danger-full-access" else bool(limits) or not profile.is_plain
    if has_limits or (grant.sandbox == "read-only" and grant.network):
        # --sandbox would discard the user's profile. A name of our own keeps a project from adding to it.
        name = f"ask-codex-{spec.run_id}"
        return flags + overrides({"permissions": {name: _profile(spec, limits)}, "default_permissions": name})
    flags.append(f"--sandbox={grant.sandbox}")
    if grant.sandbox == "workspace-write":
        options = {
            "writable_roots": [str(folder) for folder in grant.folders],
            "network_access": grant.network,
            "exclude_slash_tmp": ":slash_tmp" not in grant.temp,
            "exclude_tmpdir_env_var": ":tmpdir" not in grant.temp,
        }
        flags += overrides({"sandbox_workspace_write": options})
    return flags


def _profile(spec: TurnSpec, limits: dict[str, str]) -> Json:
    """The user's profile with exactly our writes. `:workspace` would revive a resumed session's old folders."""
    grant, theirs = spec.grant, spec.settings.profile
    writable: list[str] = []
    filesystem = _without_writes(theirs.filesystem)
    if grant.sandbox == "danger-full-access":
        writable = [":root"]
    elif grant.sandbox == "workspace-write":
        folders = (spec.cwd, *grant.folders)
        writable = [*map(str, folders), *(place for place in TEMP_PLACES if place in grant.temp)]
        filesystem = {key: value for key, value in filesystem.items() if paths.real(key) not in folders}
    profile = {
        "filesystem": merged(filesystem, dict.fromkeys(writable, "write"), limits),
        "network": merged(theirs.network, {"enabled": grant.network}),
    }
    return profile | ({"extends": ":read-only"} if theirs.reads_everything else {})


def _subcommand(start: Start) -> list[str]:
    match start:
        case New():
            return []
        case Resume():
            return ["resume", start.session_id]
        case Fork():
            return ["fork", start.session_id]
        case Review():
            return ["review"]


def _without_writes(filesystem: Json) -> Json:
    return {
        key: _without_writes(access) if isinstance(access, dict) else "read" if access == "write" else access
        for key, access in filesystem.items()
    }


def pin_hooks(trusted: Mapping[str, str]) -> list[str]:
    # A plugin's hook has two hashes, of its definition and of the plugin's files, and Codex shows them joined.
    fields = ("trusted_hash", "trusted_content_hash")
    state = {key: dict(zip(fields, digest.split("/"), strict=False)) for key, digest in trusted.items()}
    return overrides({"hooks.state": state}) if state else []


def overrides(config: Json) -> list[str]:
    return [word for key, value in config.items() for word in ("-c", f"{key}={toml(value)}")]


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{toml(key)}={toml(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml, value)) + "]"
    # JSON's strings are TOML's, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
