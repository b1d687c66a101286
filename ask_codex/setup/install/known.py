"""The clients that `install` knows: where each keeps its servers, and what our entry there must hold."""

import os
from pathlib import Path

from ask_codex.model.base import Json
from ask_codex.setup.install.clients import NAME, Client, Codex, JsonClient, key_variables
from ask_codex.system import paths, platform


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _app_settings() -> Path:
    return Path.home() / place if (place := platform.current.app_settings) else paths.config_home()


def _started_by(command: list[str]) -> Json:
    return {"command": command[0], "args": command[1:]}


def _gemini_home() -> Path:
    return _folder("GEMINI_CLI_HOME", "") / ".gemini"


def _gemini_variables() -> dict[str, str]:
    """Gemini hides keys from a server unless its entry names them."""
    return {name: f"${name}" for name in key_variables()}


CLIENTS: dict[str, Client] = {
    "codex": Codex(),
    "claude": JsonClient(
        title="Claude Code",
        executable="claude",
        candidates=lambda: [_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"],
        home=lambda: _folder("CLAUDE_CONFIG_DIR", ".claude"),
        section="mcpServers",
        # Without alwaysLoad, `claude -p` starts its first turn before a slow server has offered its tools.
        needs=lambda command: {"type": "stdio", **_started_by(command), "alwaysLoad": True},
        add=lambda command: ["add", "--scope", "user", NAME, "--", *command],
        drop=("remove", "--scope", "user", NAME),
    ),
    "pi": JsonClient(
        title="Pi",
        executable="pi",
        candidates=lambda: [_folder("PI_CODING_AGENT_DIR", ".pi/agent") / "mcp.json"],
        home=lambda: _folder("PI_CODING_AGENT_DIR", ".pi/agent"),
        section="mcpServers",
        needs=lambda command: {**_started_by(command), "exposure": "direct"},
        add=lambda command: ["add", NAME, "--exposure", "direct", "--", *command],
        drop=("remove", NAME),
    ),
    "gemini": JsonClient(
        title="Gemini CLI",
        executable="gemini",
        candidates=lambda: [_gemini_home() / "settings.json"],
        home=_gemini_home,
        section="mcpServers",
        needs=lambda command: {**_started_by(command), "env": _gemini_variables(), "timeout": 600_000},
        add=lambda command: [
            *("add", *(f"--env={name}={value}" for name, value in _gemini_variables().items())),
            *("--scope=user", "--timeout=600000", NAME, command[0], "--", *command[1:]),
        ],
        drop=("remove", "--scope", "user", NAME),
    ),
    "opencode": JsonClient(
        title="opencode",
        executable="opencode",
        candidates=lambda: [paths.config_home() / "opencode" / name for name in ("opencode.json", "opencode.jsonc")],
        home=lambda: paths.config_home() / "opencode",
        section="mcp",
        needs=lambda command: {"type": "local", "command": command},
        add=lambda command: ["add", NAME, "--", *command],
    ),
    "cursor": JsonClient(
        title="Cursor",
        executable="cursor",
        candidates=lambda: [Path.home() / ".cursor/mcp.json"],
        home=lambda: Path.home() / ".cursor",
        section="mcpServers",
        needs=_started_by,
    ),
    "vscode": JsonClient(
        title="VS Code",
        executable="code",
        candidates=lambda: [_app_settings() / name / "User/mcp.json" for name in ("Code", "Code - Insiders")],
        section="servers",
        needs=lambda command: {"type": "stdio", **_started_by(command)},
    ),
    "copilot": JsonClient(
        title="Copilot CLI",
        executable="copilot",
        candidates=lambda: [_folder("COPILOT_HOME", ".copilot") / "mcp-config.json"],
        home=lambda: _folder("COPILOT_HOME", ".copilot"),
        section="mcpServers",
        needs=lambda command: {"type": "local", **_started_by(command), "tools": ["*"], "timeout": 600_000},
    ),
    "claude-desktop": JsonClient(
        title="Claude Desktop",
        executable="claude-desktop",
        candidates=lambda: [_app_settings() / "Claude/claude_desktop_config.json"],
        section="mcpServers",
        needs=_started_by,
    ),
    "zed": JsonClient(
        title="Zed",
        executable="zed",
        candidates=lambda: [paths.config_home() / "zed/settings.json"],
        section="context_servers",
        needs=lambda command: {**_started_by(command), "timeout": 600},
    ),
}
