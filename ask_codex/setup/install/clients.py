"""Each client's registration: where it is kept, what it must hold, and the client's own way to write it."""

import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.codex import binary, inquiry, rpc
from ask_codex.codex.home import codex_home
from ask_codex.codex.overrides import toml
from ask_codex.codex.variables import CERTIFICATES, CREDENTIALS, SETTINGS
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, merged, table
from ask_codex.model.text import one_line
from ask_codex.setup.install import jsonc
from ask_codex.system import disk, paths
from ask_codex.system.helper import capture, on_path

NAME = "ask-codex"


def _key_variables() -> list[str]:
    """The names of the variables that hold Codex's credentials and certificates."""
    names = [*CREDENTIALS, *CERTIFICATES]
    with suppress(Problem):
        names += inquiry.load(binary.find(), Path("/")).key_variables
    return list(dict.fromkeys(names))


class Client(ABC):
    title: str

    @abstractmethod
    def program(self) -> str | None: ...

    @abstractmethod
    def file(self) -> Path: ...

    @abstractmethod
    def skills(self) -> Path: ...

    @abstractmethod
    def entries(self) -> Json:
        """The client's MCP servers, by name."""

    @abstractmethod
    def wanted(self, command: list[str], existing: Json) -> Json:
        """Our entry, keeping whatever the user added to it."""

    @abstractmethod
    def snippet(self, command: list[str]) -> str: ...

    @abstractmethod
    def _write(self, command: list[str], entry: Json | None) -> None: ...

    def register(self, command: list[str]) -> bool:
        existing = table(self.entries(), NAME)
        entry = self.wanted(command, existing)
        if entry != existing:
            self._write(command, entry)
        return entry != existing

    def remove(self) -> bool:
        if present := NAME in self.entries():
            self._write([], None)
        return present


class Codex(Client):
    title = "Codex"

    def program(self) -> str | None:
        with suppress(Problem):
            return binary.find().path
        return None

    def file(self) -> Path:
        return codex_home() / "config.toml"

    def skills(self) -> Path:
        return codex_home() / "skills"

    def entries(self) -> Json:
        return inquiry.users_servers(binary.find()) if self.program() and self.file().exists() else {}

    def wanted(self, command: list[str], existing: Json) -> Json:
        # Without `required`, a slow start misses the first turn; without the approval, `codex exec` refuses the call.
        needs = {"tool_timeout_sec": 3600, "required": True, "default_tools_approval_mode": "approve"}
        variables = listed(existing.get("env_vars"))
        needed = (*_key_variables(), *SETTINGS, *sorted(name for name in os.environ if name.startswith("AWS_")))
        variables = variables + [name for name in dict.fromkeys(needed) if name not in variables]
        start = {"command": command[0], "args": command[1:]}
        return start | needs | existing | start | {"env_vars": variables}

    def snippet(self, command: list[str]) -> str:
        lines = (f"{key} = {toml(value)}" for key, value in self.wanted(command, {}).items())
        return "\n".join([f"[mcp_servers.{NAME}]", *lines])

    def _write(self, command: list[str], entry: Json | None) -> None:
        codex_home().mkdir(parents=True, exist_ok=True)
        edit = {"keyPath": f"mcp_servers.{NAME}", "mergeStrategy": "upsert" if entry else "replace", "value": entry}
        rpc.ask(binary.find(), "config/value/write", edit)


@dataclass
class JsonClient(Client):
    title: str
    executable: str
    candidates: Callable[[], list[Path]]
    home: Callable[[], Path]
    section: str
    needs: Callable[[list[str]], Json]
    add: Callable[[list[str]], list[str]]
    drop: tuple[str, ...] = ()

    def program(self) -> str | None:
        own_places = os.pathsep.join(str(Path.home() / place) for place in (".claude/local", ".opencode/bin"))
        name = self.executable
        return on_path(name) or binary.in_usual_places(name) or shutil.which(name, path=own_places)

    def file(self) -> Path:
        existing = [file for file in self.candidates() if file.exists()] or self.candidates()
        holding = (file for file in existing if len(existing) > 1 and NAME in table(self._read(file)[1], self.section))
        return next(holding, existing[0])

    def skills(self) -> Path:
        return self.home() / "skills"

    def _read(self, file: Path) -> tuple[str, Json]:
        try:
            text = file.read_bytes().decode()
            return text, table(jsonc.loads(text))
        except FileNotFoundError:
            return "", {}
        except (OSError, ValueError):
            raise Problem("config", f"{file} cannot be read as JSON.", "Correct that file first.") from None

    def entries(self) -> Json:
        return table(self._read(self.file())[1], self.section)

    def wanted(self, command: list[str], existing: Json) -> Json:
        needs = self.needs(command)
        return merged(needs, existing, {key: needs[key] for key in ("command", "args") if key in needs})

    def snippet(self, command: list[str]) -> str:
        return json.dumps({self.section: {NAME: self.needs(command)}}, indent=2)

    def _write(self, command: list[str], entry: Json | None) -> None:
        program, file = self.program(), self.file()
        # A client's own command would drop what the user added to an existing entry.
        if NAME in self.entries() and (entry or not self.drop or not program):
            disk.rewrite_config(file, jsonc.replace(self._read(file)[0], [self.section, NAME], entry))
            return
        if program is None:
            fix = f"Install it, or add the entry that `ask-codex install {self.executable} --print` shows."
            raise Problem("config", f"The {self.executable} command was not found.", fix)
        env = os.environ | {"PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(program)])}
        done = capture([program, "mcp", *(self.add(command) if entry else self.drop)], seconds=120, env=env)
        if (NAME in self.entries()) != bool(entry):
            said = one_line((done.err or done.out).decode(errors="replace"), 300)
            fix = f"Upgrade {self.title}, or edit {file} by hand (see --print)."
            raise Problem("config", f"`{self.executable} mcp` did not change the entry: {said}", fix)


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _gemini_home() -> Path:
    return _folder("GEMINI_CLI_HOME", "") / ".gemini"


def _gemini_variables() -> dict[str, str]:
    """Gemini hides keys from a server unless its entry names them."""
    return {name: f"${name}" for name in _key_variables()}


CLIENTS: dict[str, Client] = {
    "codex": Codex(),
    "claude": JsonClient(
        title="Claude Code",
        executable="claude",
        candidates=lambda: [_folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"],
        home=lambda: _folder("CLAUDE_CONFIG_DIR", ".claude"),
        section="mcpServers",
        needs=lambda command: {"type": "stdio", "command": command[0], "args": command[1:]},
        add=lambda command: ["add", "--scope", "user", NAME, "--", *command],
        drop=("remove", "--scope", "user", NAME),
    ),
    "pi": JsonClient(
        title="Pi",
        executable="pi",
        candidates=lambda: [_folder("PI_CODING_AGENT_DIR", ".pi/agent") / "mcp.json"],
        home=lambda: _folder("PI_CODING_AGENT_DIR", ".pi/agent"),
        section="mcpServers",
        needs=lambda command: {"command": command[0], "args": command[1:], "exposure": "direct"},
        add=lambda command: ["add", NAME, "--exposure", "direct", "--", *command],
        drop=("remove", NAME),
    ),
    "gemini": JsonClient(
        title="Gemini CLI",
        executable="gemini",
        candidates=lambda: [_gemini_home() / "settings.json"],
        home=_gemini_home,
        section="mcpServers",
        needs=lambda command: {
            "command": command[0],
            "args": command[1:],
            "env": _gemini_variables(),
            "timeout": 600_000,
        },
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
}
