"""Codex's command line. No other module knows its flags."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from ask_codex.codex import extra_args, servers
from ask_codex.codex.conveyance import ByMode, ByOwnProfile, ByRequiredProfile
from ask_codex.codex.overrides import overrides
from ask_codex.codex.permissions import special_places
from ask_codex.codex.spec import Fork, New, Resume, Review, Start, TurnSpec
from ask_codex.model.base import Json
from ask_codex.model.loose import merged
from ask_codex.model.sandbox import Sandbox

# Each of these is off at 0, and the guard's other variables then mean nothing.
_SWITCHES_OF_GIT = ("GIT_CONFIG_COUNT", "GIT_NO_LAZY_FETCH")


def argv(spec: TurnSpec, schema_file: Path | None, launchers: Json) -> list[str]:
    config: Json = {"approval_policy": "never"}
    flags = ["--json", "--skip-git-repo-check"]
    if spec.model:
        flags.append(f"--model={spec.model}")
        if isinstance(spec.start, Review):
            config["review_model"] = spec.model
    if spec.effort:
        config["model_reasoning_effort"] = spec.effort
    if spec.settings.catalog.offer(spec.model or spec.settings.model) and not spec.settings.sets_summary:
        config["model_reasoning_summary"] = "auto"
    if isinstance(spec.start, New) and spec.start.instructions:
        config["developer_instructions"] = spec.start.instructions
    if spec.web_search:
        config["web_search"] = spec.web_search
    if "unbounded_connection_retries" in spec.capabilities.features:
        flags.append("--disable=unbounded_connection_retries")
    if not spec.hooks:
        flags.append("--disable=hooks")
    if spec.ignores_rules:
        flags.append("--ignore-rules")
    if spec.distrusted:
        config["projects"] = {str(folder): {"trust_level": "untrusted"} for folder in spec.distrusted}
    for name in _SWITCHES_OF_GIT:
        if name in spec.git_guard:
            config[f"shell_environment_policy.set.{name}"] = os.environ.get(name, "0")
    config |= {f"shell_environment_policy.set.{name}": value for name, value in spec.variables.items()}
    if schema_file:
        flags.append(f"--output-schema={schema_file}")
    flags += [f"--image={image}" for image in spec.images]
    flags += _sandbox_flags(spec)
    extra = [word for word in extra_args.read().words if word not in flags or not word.startswith("--")]
    # A whole table would replace the keys that an earlier flag had set in it, so these go before the user's flags.
    restrictions = servers.restrictions(spec.settings.servers, read_only=spec.grant.sandbox == "read-only")
    return [
        *(spec.binary.path, "exec", *overrides(merged(launchers, restrictions)), *extra),
        *(*flags, *overrides(config), *pin_hooks(spec.trusted_hooks)),
        *(f"--cd={spec.cwd}", *_subcommand(spec.start), "-"),
    ]


def sandbox_argv(spec: TurnSpec, profile: Json) -> list[str]:
    """What goes before a command that is to run under a turn's recorded profile."""
    extra = extra_args.read()
    # The recorded profile leaves out a proxy's list of domains, which comes from the config.
    named = [] if isinstance(spec.conveyance, ByMode) else _sandbox_flags(spec)
    state = json.dumps({"permissionProfile": profile, "sandboxCwd": spec.cwd.as_uri()})
    return [
        *(spec.binary.path, "sandbox", *extra.profile_words, *extra.config_words),
        *(word for word in named if not word.startswith("--add-dir")),
        *(f"--sandbox-state-json={state}", "--"),
    ]


def _sandbox_flags(spec: TurnSpec) -> list[str]:
    grant = spec.grant
    match spec.conveyance:
        case ByOwnProfile(definition):
            # A name of our own keeps a project from adding to the profile.
            name = f"ask-codex-{spec.run_id}"
            return overrides({"permissions": {name: definition}, "default_permissions": name})
        case ByRequiredProfile(name, amendment, added):
            config: Json = {"permissions": {name: amendment}} if amendment else {}
            return [*overrides(config | {"default_permissions": name}), *(f"--add-dir={folder}" for folder in added)]
        case ByMode() if grant.sandbox == "workspace-write":
            specials = special_places()
            options = {
                "writable_roots": [folder for folder in grant.folders if folder != str(spec.cwd)],
                "network_access": grant.network,
                "exclude_slash_tmp": specials[":slash_tmp"] not in grant.writable,
                "exclude_tmpdir_env_var": specials.get(":tmpdir") not in grant.writable,
            }
            return [*_mode_flags(grant.sandbox), *overrides({"sandbox_workspace_write": options})]
    return _mode_flags(grant.sandbox)


def _mode_flags(sandbox: Sandbox) -> list[str]:
    """Codex 0.177 holds the config against the requirements before it looks at `--sandbox`."""
    return [f"--sandbox={sandbox}", *overrides({"sandbox_mode": sandbox})]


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


def pin_hooks(trusted: Mapping[str, str]) -> list[str]:
    # A plugin's hook has two hashes, of its definition and of the plugin's files, and Codex shows them joined.
    fields = ("trusted_hash", "trusted_content_hash")
    state = {key: dict(zip(fields, digest.split("/"), strict=False)) for key, digest in trusted.items()}
    return overrides({"hooks.state": state}) if state else []
