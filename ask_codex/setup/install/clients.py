"""Reading and writing a client's registration. `known` lists the clients."""

import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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
from ask_codex.system import disk
from ask_codex.system.helper import capture, on_path

NAME = "ask-codex"


def key_variables() -> list[str]:
    """The names of the variables that hold Codex's credentials and certificates."""
    names = [*CREDENTIALS, *CERTIFICATES]
    with suppress(Problem):
        names += inquiry.load(binary.find(), Path("/")).key_variables
    return list(dict.fromkeys(names))


class Client(ABC):
    title: str

    @abstractmethod
    def is_installed(self) -> bool: ...

    @abstractmethod
    def file(self) -> Path: ...

    @abstractmethod
    def skills(self) -> Path | None: ...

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

    def is_installed(self) -> bool:
        with suppress(Problem):
            return bool(binary.find())
        return False

    def file(self) -> Path:
        return codex_home() / "config.toml"

    def skills(self) -> Path:
        return codex_home() / "skills"

    def entries(self) -> Json:
        return inquiry.users_servers(binary.find()) if self.is_installed() and self.file().exists() else {}

    def wanted(self, command: list[str], existing: Json) -> Json:
        # Without `required`, a slow start misses the first turn; without the approval, `codex exec` refuses the call.
        needs = {"tool_timeout_sec": 3600, "required": True, "default_tools_approval_mode": "approve"}
        variables = listed(existing.get("env_vars"))
        needed = (*key_variables(), *SETTINGS, *sorted(name for name in os.environ if name.startswith("AWS_")))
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
    section: str
    needs: Callable[[list[str]], Json]
    home: Callable[[], Path] | None = None  # where it looks for skills
    add: Callable[[list[str]], list[str]] | None = None  # its own command for that, if it has one
    drop: tuple[str, ...] = ()

    def is_installed(self) -> bool:
        """An editor need not be on PATH, but it makes its settings folder when it first starts."""
        return bool(self.program()) or (self.add is None and any(file.parent.is_dir() for file in self.candidates()))

    def program(self) -> str | None:
        own_places = os.pathsep.join(str(Path.home() / place) for place in (".claude/local", ".opencode/bin"))
        name = self.executable
        return on_path(name) or binary.in_usual_places(name) or shutil.which(name, path=own_places)

    def file(self) -> Path:
        candidates = self.candidates()
        existing = [file for file in candidates if file.exists()]
        existing = existing or [file for file in candidates if file.parent.is_dir()] or candidates
        holding = (file for file in existing if len(existing) > 1 and NAME in table(self._read(file)[1], self.section))
        return next(holding, existing[0])

    def skills(self) -> Path | None:
        return self.home() / "skills" if self.home else None

    def _read(self, file: Path) -> tuple[str, Json]:
        try:
            text = file.read_bytes().decode()
            settings = jsonc.loads(text)
        except FileNotFoundError:
            return "", {}
        except UnicodeDecodeError:
            raise Problem("config", f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
        except OSError as error:
            raise Problem("config", f"{file} cannot be read: {error.strerror}.", "Make it readable.") from None
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else "it is too deep or too large"
            raise Problem("config", f"{file} cannot be read as JSON: {reason}.", "Correct that file first.") from None
        if not isinstance(settings, dict) or not isinstance(settings.get(self.section, {}), dict):
            message = f"{file} must hold one JSON object, and so must its {self.section}."
            raise Problem("config", message, "Correct that file first.")
        return text, settings

    def entries(self) -> Json:
        return table(self._read(self.file())[1], self.section)

    def wanted(self, command: list[str], existing: Json) -> Json:
        needs = self.needs(command)
        return merged(needs, existing, {key: needs[key] for key in ("command", "args") if key in needs})

    def snippet(self, command: list[str]) -> str:
        return json.dumps({self.section: {NAME: self.needs(command)}}, indent=2)

    def _write(self, command: list[str], entry: Json | None) -> None:
        # A client's own command would drop what the user added to an entry, and cannot set all that ours needs.
        if entry and self.add and NAME not in self.entries():
            self._by_its_command(self.add(command), is_wanted=True)
        elif not entry and self.drop and self.program():
            self._by_its_command(self.drop, is_wanted=False)
        file = self.file()
        if entry:
            mended = self.wanted(command, table(self.entries(), NAME))
            if mended != self.entries().get(NAME):
                disk.rewrite_config(file, jsonc.put(self._read(file)[0], [self.section, NAME], mended))
        elif NAME in self.entries():
            disk.rewrite_config(file, jsonc.replace(self._read(file)[0], [self.section, NAME], None))

    def _by_its_command(self, words: Sequence[str], *, is_wanted: bool) -> None:
        program = self.program()
        file = self.file()
        if program is None:
            fix = f"Install it, or add the entry that `ask-codex install {self.executable} --print` shows."
            raise Problem("config", f"The {self.executable} command was not found.", fix)
        env = os.environ | {"PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(program)])}
        done = capture([program, "mcp", *words], seconds=120, env=env)
        if (NAME in self.entries()) != is_wanted:
            said = one_line((done.err or done.out).decode(errors="replace"), 300)
            fix = f"Upgrade {self.title}, or edit {file} by hand (see --print)."
            raise Problem("config", f"`{self.executable} mcp` did not change the entry: {said}", fix)
