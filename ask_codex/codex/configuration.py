"""What Codex's own config files say, as far as it bears on a run."""

import functools
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from ask_codex.codex import extra_args, rpc
from ask_codex.codex.binary import Binary
from ask_codex.codex.home import codex_home
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, merged, table
from ask_codex.system import disk, paths, project

SYSTEM = Path("/etc/codex")


@functools.lru_cache(maxsize=32)
def _parse(content: bytes) -> Json:
    return tomllib.loads(content.decode("utf-8-sig"))


def read_toml(path: Path) -> Json:
    try:
        return _parse(disk.read_config(path) or b"")
    except UnicodeDecodeError:
        raise Problem("config", f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Problem("config", f"{path} is not valid TOML: {error}.", "Correct the file.") from None


@dataclass(frozen=True)
class Profile:
    """A permission profile, flattened along its `extends` chain."""

    reads_everything: bool
    filesystem: Json
    network: Json

    @property
    def is_plain(self) -> bool:
        return self.reads_everything and not self.filesystem and set(self.network) <= {"enabled"}


@dataclass(frozen=True)
class CodexSettings:
    user: Json  # only this may widen a run
    effective: Json  # with a trusted project's files
    project_folders: list[Path]
    trusted: bool
    extra_args: list[str]

    def text(self, key: str) -> str | None:
        value = self.effective.get(key)
        return value if isinstance(value, str) and value else None

    @property
    def model(self) -> str | None:
        return self.text("model")

    @property
    def review_model(self) -> str | None:
        return self.text("review_model")

    @property
    def effort(self) -> str | None:
        return self.text("model_reasoning_effort")

    @property
    def instructions(self) -> str | None:
        return self.text("developer_instructions")

    @functools.cached_property
    def profile(self) -> Profile:
        """The user's profile, with the denials that a trusted project adds."""
        own, layered = _profile(self.user), _profile(self.effective)
        return Profile(own.reads_everything, merged(own.filesystem, _denials(layered.filesystem)), own.network)

    def network(self, *, writing: bool) -> bool:
        if "default_permissions" in self.user:
            return self.profile.network.get("enabled") is True
        return writing and table(self.user, "sandbox_workspace_write").get("network_access") is True

    def writable_folders(self) -> list[Path]:
        if "default_permissions" in self.user:
            roots = [path for path, access in self.profile.filesystem.items() if access == "write"]
        else:
            roots = listed(table(self.user, "sandbox_workspace_write").get("writable_roots"))
        return [paths.real(path) for path in roots if isinstance(path, str) and path.startswith(("/", "~"))]

    def allows_temp(self, special: str) -> bool:
        key = "exclude_slash_tmp" if special == ":slash_tmp" else "exclude_tmpdir_env_var"
        excluded = any(table(layer, "sandbox_workspace_write").get(key) for layer in (self.user, self.effective))
        return not excluded and self.profile.filesystem.get(special, "write") == "write"

    def denied(self, cwd: Path) -> list[str]:
        """The absolute paths and globs that may not even be read."""
        found = []
        for key, access in _denials(self.profile.filesystem).items():
            base = str(cwd) if key in (":workspace_roots", ":project_roots") else key
            if base.startswith(("/", "~")):
                found += [str(paths.real(f"{base}/{name}")) for name in (access if isinstance(access, dict) else ["."])]
        return found

    def own_servers(self) -> dict[str, str]:
        """The command of each MCP entry that starts ask-codex, under whatever name."""
        entries = {name: table(entry) for name, entry in table(self.effective, "mcp_servers").items()}
        ours = {name: entry.get("command") for name, entry in entries.items() if starts_us(entry)}
        return {name: str(command) for name, command in ours.items() if command and re.fullmatch(r"[\w-]+", name)}

    def untrusted_homes(self) -> list[Path]:
        """The project's own Codex folders that would take effect, were it trusted."""
        homes = (folder / ".codex" for folder in self.project_folders if not self.trusted)
        return [
            home for home in homes if any(os.path.lexists(home / n) for n in ("config.toml", "hooks.json", "rules"))
        ]

    def rules(self) -> bytes:
        """The text of the exec-policy rules that Codex would load."""
        homes = [SYSTEM, codex_home(), *(folder / ".codex" for folder in self.project_folders if self.trusted)]
        files = (file for home in homes if (home / "rules").is_dir() for file in (home / "rules").glob("*.rules"))
        return b"".join(disk.read_config(file) or b"" for file in files).strip()


def command_of(entry: Json) -> list[str]:
    """The words of a client's MCP entry. Some clients keep them in one list."""
    command = entry.get("command")
    return [str(word) for word in (*(listed(command) or [command]), *listed(entry.get("args"))) if word]


def starts_us(entry: Json) -> bool:
    """Whether a client's MCP entry runs ask-codex. A folder of that name, as an argument, does not."""
    words = command_of(entry)
    named = (word for word in words if re.search(r"(^|[/\s])ask[-_]codex(\[\w+\])?(@[^/\s]*|==\S*)?(\s|$)", word))
    return any(not (os.path.isabs(word) and os.path.isdir(word)) for word in named)


def _denials(filesystem: Json) -> Json:
    kept = {key: _denials(value) if isinstance(value, dict) else value for key, value in filesystem.items()}
    return {
        key: value for key, value in kept.items() if value in ("deny", "none") or (isinstance(value, dict) and value)
    }


def _profile(config: Json) -> Profile:
    chain: list[Json] = []
    name = config.get("default_permissions", ":workspace")
    while isinstance(name, str) and not name.startswith(":"):
        link = table(config, "permissions", name)
        if name not in table(config, "permissions") or any(link is earlier for earlier in chain):
            message = f"Codex's permission profile {name} is not defined, or extends itself."
            raise Problem("config", message, "Correct default_permissions in Codex's config.toml.")
        chain.insert(0, link)
        name = link.get("extends")
    flat = merged(*chain)
    return Profile(name is not None, table(flat, "filesystem"), table(flat, "network"))


def load(binary: Binary, cwd: Path) -> CodexSettings:
    def read(path: Path) -> Json:
        try:
            return read_toml(path)
        except Problem as problem:
            return _as_codex_reads_it(binary, path, cwd, problem)

    extra = extra_args.read()
    home = codex_home()
    files = [SYSTEM / "config.toml", home / "config.toml"]
    if extra.profile:
        files.append(home / f"{extra.profile}.config.toml")
        if not files[-1].exists():
            message = f"CODEX_EXTRA_ARGS names the profile {extra.profile}, but {files[-1]} does not exist."
            raise Problem("config", message, "Correct the name; Codex would ignore it silently.")
    layers = [read(file) for file in files]
    folders = [folder for folder in project.folders_down_to(cwd) if folder / ".codex" != home]
    user = merged(*layers, *extra.overrides)
    places = [*reversed(folders), project.main_checkout(cwd)]
    levels = (table(user, "projects", str(place)).get("trust_level") for place in places)
    trusted = next(filter(None, levels), None) == "trusted"
    local = [read(folder / ".codex/config.toml") for folder in folders if trusted]
    effective = merged(*layers, *local, *extra.overrides) if any(local) else user
    return CodexSettings(user, effective, folders, trusted, extra.words)


def _as_codex_reads_it(binary: Binary, path: Path, cwd: Path, problem: Problem) -> Json:
    """Codex reads TOML 1.1, such as inline tables over several lines, and tomllib does not."""
    try:
        answer = rpc.ask(binary, "config/read", {"includeLayers": True, "cwd": str(cwd)})
    except Problem:
        raise problem from None
    for layer in answer.get("layers") or []:
        origin = table(layer, "name")
        if origin.get("file") == str(path) or origin.get("dotCodexFolder") == str(path.parent):
            return table(layer, "config")
    raise problem
