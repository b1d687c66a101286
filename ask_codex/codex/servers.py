"""The MCP servers that Codex would start. They run outside the sandbox, and so does every tool of theirs."""

import json
from pathlib import Path

from ask_codex.codex import plugins
from ask_codex.codex.binary import Binary
from ask_codex.codex.configuration import McpServer
from ask_codex.codex.entries import starts_us
from ask_codex.codex.extra_args import ExtraArgs
from ask_codex.codex.overrides import nested
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, merged, table, text_at
from ask_codex.system.helper import capture

_DEFAULT_MODE = "default_tools_approval_mode"
# With any other mode, Codex calls a tool that writes unasked, unless the tool calls itself destructive.
_DELIBERATE_MODES = ("approve", "prompt", "writes")


def of(binary: Binary, cwd: Path, extra: ExtraArgs, own: Json, effective: Json) -> list[McpServer]:
    configured = list(table(effective, "mcp_servers"))
    places = [["mcp_servers", name] for name in configured]
    places += [["apps", name] for name in dict.fromkeys(["_default", *table(effective, "apps")])]
    named = table(effective, "plugins")
    # Codex does not say which plugin brings which server, and ignores a setting for one that a plugin lacks.
    listed_names = [name for name in _all_names(binary, cwd, extra) if name not in configured] if named else []
    brought = {plugin: list(listed_names) for plugin in named}
    for plugin, versions in plugins.cached().items():
        brought.setdefault(plugin, []).extend(name for version in versions for name in plugins.server_names(version))
    places += [
        ["plugins", plugin, "mcp_servers", name] for plugin in brought for name in dict.fromkeys(brought[plugin])
    ]
    found = (_server(place, table(own, *place), table(effective, *place), own) for place in places)
    return [server.but(is_accounts=server.place[0] == "plugins" and server.place[1] not in named) for server in found]


def _all_names(binary: Binary, cwd: Path, extra: ExtraArgs) -> list[str]:
    argv = [binary.path, *extra.profile_words, *extra.config_words, "mcp", "list", "--json"]
    try:
        return [
            text_at(one, "name")
            for one in listed(json.loads(capture(argv, seconds=30, cwd=cwd, env=binary.environment()).out))
        ]
    except ValueError:
        raise Problem("config", "Codex cannot list its MCP servers.", "Check that `codex mcp list` works.") from None


def _server(place: list[str], own: Json, effective: Json, whole: Json) -> McpServer:
    def is_deliberate(users: object, in_force: object) -> bool:
        """A project's file may tighten a mode, but only the user approves."""
        return in_force in _DELIBERATE_MODES and (in_force != "approve" or users == "approve")

    inherited = table(whole, "apps", "_default").get(_DEFAULT_MODE) if place[0] == "apps" else None
    modes = {name: text_at(tool, "approval_mode") for name, tool in table(effective, "tools").items()}
    is_local = place[0] == "mcp_servers" and effective.get("environment_id", "local") == "local"
    seconds = effective.get("tool_timeout_sec")
    return McpServer(
        place=place,
        command=text_at(effective, "command") if is_local or starts_us(effective) else None,
        is_ours=starts_us(effective),
        seconds=seconds if isinstance(seconds, int | float) else None,
        is_approved=is_deliberate(own.get(_DEFAULT_MODE, inherited), effective.get(_DEFAULT_MODE, inherited)),
        unapproved_tools=[
            name
            for name, mode in modes.items()
            if mode and not is_deliberate(text_at(table(own, "tools", name), "approval_mode"), mode)
        ],
    )


def restrictions(servers: list[McpServer], *, read_only: bool) -> Json:
    """The config that keeps a run from starting ask-codex again, and a read-only run from tools that may write."""
    parts = []
    for server in servers:
        if server.is_ours:
            # The command is repeated because Codex rejects an entry without one, should it not load that file.
            parts.append(nested(server.place, {"enabled": False, "command": server.command}))
        elif read_only:
            if server.is_accounts:
                # A table for a plugin would turn it on. The account's own choice replaces this one.
                parts.append(nested(server.place[:2], {"enabled": False}))
            parts += [] if server.is_approved else [nested(server.place, {_DEFAULT_MODE: "writes"})]
            parts += [
                nested([*server.place, "tools", tool], {"approval_mode": "writes"}) for tool in server.unapproved_tools
            ]
    return merged(*parts)
