"""What a sandbox mode or a permission profile in Codex's configuration allows."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ask_codex.codex.permissions import Access, Permissions, access_named, rules_of
from ask_codex.model.base import Frozen, Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, merged, table
from ask_codex.model.sandbox import Sandbox
from ask_codex.system import paths

BUILT_IN: dict[str, Sandbox] = {
    ":read-only": "read-only",
    ":workspace": "workspace-write",
    ":danger-full-access": "danger-full-access",
}
_ROOTS = (":workspace_roots", ":project_roots")
_TEMP = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
WORKSPACE_WRITES: Json = {":workspace_roots": {".": "write"}, ":slash_tmp": "write", ":tmpdir": "write"}


class Profile(Frozen):
    """A mode or a named profile, flattened along its `extends` chain."""

    name: str | None = None  # None for a sandbox mode
    base: Sandbox | None = "workspace-write"  # None where it lists even what may be read
    source: str | None = None  # the file that chose it; None where nobody has
    filesystem: Json = {}
    roots: list[str] = []
    network: Json = {}
    network_when_writing: bool = False  # as a sandbox mode has it

    def permissions(self, folders: Sequence[Path], *, asked_to_write: bool = False) -> Permissions:
        """What it allows in these workspace folders. A call that asks to write gets `:workspace` as its base."""
        roots = [*map(str, folders), *self.roots]
        is_writing = asked_to_write or self.base not in (None, "read-only")
        filesystem = self.filesystem
        if is_writing:
            filesystem = merged(WORKSPACE_WRITES, filesystem)
        entries: list[tuple[str, Access]] = [(":root", "read")] if self.base else []
        entries += _entries(filesystem, roots)
        if asked_to_write:
            entries += [(str(folder), "write") for folder in folders]
        network = self.network.get("enabled") is True or (is_writing and self.network_when_writing)
        return Permissions(rules=rules_of(entries), network=network).simplified()


def _entries(filesystem: Json, roots: list[str]) -> Iterator[tuple[str, Access]]:
    for key, value in filesystem.items():
        if not isinstance(value, str | dict):
            continue
        for base in roots if key in _ROOTS else [key]:
            for name, word in value.items() if isinstance(value, dict) else [(".", value)]:
                place = base if name == "." else os.path.join(os.path.expanduser(base), name)
                # A run can plant a link in its workspace, which must not pass a write on to where it points.
                is_link = key in _ROOTS and name != "." and paths.real(place) != paths.real(base) / name
                if not (is_link and word == "write"):
                    yield place, access_named(word)


def of_mode(config: Json, sandbox: Sandbox, source: str | None) -> Profile:
    options = table(config, "sandbox_workspace_write")
    return Profile(
        base=sandbox,
        source=source,
        filesystem={place: "read" for place, switch in _TEMP.items() if options.get(switch)},
        roots=[root for root in listed(options.get("writable_roots")) if str(root).startswith(("/", "~"))],
        network_when_writing=options.get("network_access") is True,
    )


def named(definitions: Json, name: str, source: str | None) -> Profile:
    chain: list[Json] = []
    parent: object = name
    while isinstance(parent, str) and parent not in BUILT_IN:
        if parent not in definitions or len(chain) > len(definitions):
            message = f"Codex's permission profile {parent} is not defined, or extends itself."
            raise Problem("config", message, f"Correct it in {source or 'its config.toml'}.")
        chain.insert(0, table(definitions, parent))
        parent = chain[0].get("extends")
    flat = merged(*chain)
    return Profile(
        name=name,
        base=BUILT_IN.get(str(parent)),
        source=source,
        filesystem=table(flat, "filesystem"),
        roots=[root for root, is_on in table(flat, "workspace_roots").items() if is_on and root.startswith(("/", "~"))],
        network=table(flat, "network"),
    )
