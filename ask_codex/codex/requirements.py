"""What an administrator requires.

Codex's app-server tells which modes and profiles are allowed, but not what is denied, nor what a required profile
allows. Only the text that Codex would send to the model has those, so on a managed machine that is asked for too.
"""

import json
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from pathlib import Path

from ask_codex.codex.binary import Binary
from ask_codex.codex.configuration import McpServer, Requirements
from ask_codex.codex.extra_args import ExtraArgs
from ask_codex.codex.overrides import nested, overrides
from ask_codex.codex.permissions import Permissions, access_named, rules_of
from ask_codex.codex.profiles import BUILT_IN
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, merged, table, text_at
from ask_codex.model.sandbox import SANDBOXES
from ask_codex.system.helper import Helper

_ENTRY = re.compile(r'<entry access="(\w+)"[^>]*><\w+>([^<]*)</\w+></entry>')
_NOTHING_ELSE = ("--disable=plugins", "--disable=hooks", "--disable=apps")
# Codex runs `git status` as it starts a session, and with that the repository's filters.
_NO_REPOSITORY = {"GIT_DIR": "/dev/null"}


def of(
    binary: Binary, cwd: Path, extra: ExtraArgs, required: Json, allowed: Mapping[str, object], servers: list[McpServer]
) -> Requirements:
    def resolved(*flags: str) -> Permissions:
        return _as_told_to_the_model(binary, cwd, [*extra.profile_words, *extra.config_words, *flags], servers)

    if required.get("allowedPermissionProfiles") is not None:
        names = [name for name, is_allowed in allowed.items() if is_allowed]
        with ThreadPoolExecutor(4) as pool:
            default = pool.submit(resolved)
            found = list(pool.map(lambda name: resolved(*overrides({"default_permissions": name})), names))
        profiles = dict(zip(names, found, strict=True))
        modes = {"read-only", *(permissions.sandbox for permissions in found)}
        return Requirements(
            modes=[mode for mode in SANDBOXES if mode in modes],
            denied=default.result().denied,
            profiles=profiles,
            default_profile=next((name for name in names if profiles[name] == default.result()), None),
        )
    if all(allowed.get(name) for name in BUILT_IN):
        return Requirements()
    # A denial rules full access out, so there can be none while all of the built-in profiles are allowed.
    modes = {"read-only", *(mode for name, mode in BUILT_IN.items() if allowed.get(name))}
    denied = resolved("--sandbox=read-only").denied
    return Requirements(modes=[mode for mode in SANDBOXES if mode in modes], denied=denied)


def _as_told_to_the_model(binary: Binary, cwd: Path, flags: list[str], servers: list[McpServer]) -> Permissions:
    idle = merged(*(nested(server.place, {"enabled": False}) for server in servers if server.place[0] == "mcp_servers"))
    told = {"include_environment_context": True, "include_permissions_instructions": True}
    argv = [binary.path, *overrides(idle | told), *flags, *_NOTHING_ELSE, "debug", "prompt-input"]
    with Helper(argv, seconds=60, cwd=cwd, env=binary.environment() | _NO_REPOSITORY) as codex:
        done = codex.finish()
        # It reads AGENTS.md through a sandbox helper, which Codex 0.153.4 can leave stuck in a group of its own.
        codex.stop_session()
    try:
        items = listed(json.loads(done.out))
    except ValueError:
        items = []
    texts = [text_at(part, "text") for item in items for part in listed(table(item).get("content"))]
    # A project's AGENTS.md is in these texts too, and could hold anything, but not at the start of one.
    context = next((text for text in texts if text.startswith("<environment_context>")), "")
    instructions = next((text for text in texts if text.startswith("<permissions instructions>")), "")
    if '<permission_profile type="disabled"' in context:
        return Permissions.of_mode("danger-full-access", cwd)
    if not (entries := _ENTRY.findall(context)):
        message = "This machine has requirements for Codex, and Codex does not say what they allow."
        raise Problem("config", message, "Check that `codex debug prompt-input` works here.")
    rules = rules_of((unescape(place), access_named(word)) for word, place in entries)
    return Permissions(rules=rules, network="Network access is restricted" not in instructions).simplified()
