"""The plugins in Codex's cache. An account can turn one on that no config names, and then Codex does not list it."""

from pathlib import Path

from ask_codex.codex.home import codex_home
from ask_codex.model.base import Json
from ask_codex.model.loose import table
from ask_codex.system import disk


def cached() -> dict[str, list[Path]]:
    """Each one's name, with the folders of its versions."""
    cache = codex_home() / "plugins/cache"
    return {
        f"{name}@{market}": [cache / market / name / version for version in disk.names_in(cache / market / name)]
        for market in sorted(disk.names_in(cache))
        for name in sorted(disk.names_in(cache / market))
    }


def _manifests(version: Path) -> list[Json]:
    files = (*version.glob(".*-plugin/plugin.json"), version / "plugin.json")
    return [table(disk.read_json(file)) for file in files]


def has_hooks(version: Path) -> bool:
    return any(version.glob("hooks*")) or any("hooks" in manifest for manifest in _manifests(version))


def server_names(version: Path) -> list[str]:
    """A manifest holds its servers itself, or names the file that does."""
    declared = [manifest.get("mcpServers") for manifest in _manifests(version)]
    files = (".mcp.json", "mcp.json", *(name for name in declared if isinstance(name, str)))
    filed = (disk.read_json(version / name) for name in files)
    return [name for one in (*declared, *filed) for name in table(one, "mcpServers") or table(one)]
