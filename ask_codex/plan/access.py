"""The one place that decides what a run may touch. The server runs outside every sandbox, and must not be a way out.

A default above a ceiling is lowered, with a warning. An explicit request above it is refused.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ask_codex.codex.home import codex_home
from ask_codex.codex.permissions import TEMP_PLACES, Grant, Permissions, temp_folder
from ask_codex.codex.settings import CodexSettings
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, wider
from ask_codex.plan import config
from ask_codex.system import paths
from ask_codex.system.paths import is_denied

T = TypeVar("T")


@dataclass(frozen=True)
class Wish(Generic[T]):
    value: T
    explicit: bool = False


@dataclass(frozen=True)
class Wishes:
    cwd: Path
    sandbox: Wish[Sandbox]
    network: Wish[bool | None]  # None leaves it to Codex's own config
    folders: list[Wish[Path]]
    reads: list[Path]
    web_search: bool


def decide(
    wishes: Wishes,
    max_sandbox: Sandbox,
    codex: CodexSettings,
    caller: Permissions | None,
    records: Path,
    warnings: list[str],
) -> Grant:
    protected = _Protected()

    def withhold(wish: Wish[T], what: str, why: str, instead: str, fix: str) -> None:
        if wish.explicit:
            raise Problem("sandbox", f"{what} is not allowed: {why}.", fix)
        warnings.append(f"{instead}: {why}.")

    def obstacle(folder: Path) -> str | None:
        if caller and not caller.may_write(folder):
            return f"the calling Codex cannot write to {folder} itself"
        if place := protected.exposed_by(folder):
            return f"writing to {folder} would reach {place}, which controls later runs"
        return None

    denied = [*codex.denied(wishes.cwd), *(caller.denied if caller else ())]
    for path in (wishes.cwd, *wishes.reads, *(wish.value for wish in wishes.folders if wish.explicit)):
        if is_denied(path, denied):
            raise Problem("sandbox", f"Codex's permission profile denies {path}.", "Use a path that it allows.")

    sandbox = wishes.sandbox.value
    ceilings = [(max_sandbox, f"maxSandbox is {max_sandbox}")]
    if caller:
        ceilings.append((caller.sandbox, f"the calling Codex is itself {caller.sandbox}"))
    for ceiling, why in ceilings:
        if wider(sandbox, ceiling):
            withhold(wishes.sandbox, f"Sandbox {sandbox}", why, f"The sandbox is {ceiling}", f"Ask for {ceiling}.")
            sandbox = ceiling
    if sandbox == "workspace-write" and (reason := obstacle(wishes.cwd)):
        fix = "Pass a project's own folder as cwd, or ask for read-only."
        withhold(wishes.sandbox, "Sandbox workspace-write", reason, "The sandbox is read-only", fix)
        sandbox = "read-only"

    grant = Grant(sandbox, records, denied=denied, limits=dict.fromkeys(caller.denied if caller else (), "deny"))
    if sandbox == "danger-full-access":
        grant.network = True
        if wishes.network == Wish(False, explicit=True):
            warnings.append("The network is on: danger-full-access always has it.")
        grant.folders = [wish.value for wish in wishes.folders]
        return grant

    offline_caller = caller is not None and caller.sandbox != "danger-full-access" and not caller.network
    no_network = "the calling Codex has no network itself"
    wanted = wishes.network.value
    grant.network = codex.network(writing=sandbox == "workspace-write") if wanted is None else wanted
    if grant.network and offline_caller:
        withhold(wishes.network, "network", no_network, "The network is off", "Leave network out.")
        grant.network = False
    if wishes.web_search and offline_caller:
        raise Problem("sandbox", f"webSearch is not allowed: {no_network}.", "Leave webSearch out.")
    if sandbox == "read-only":
        if any(wish.explicit for wish in wishes.folders):
            raise Problem("sandbox", "addDirs cannot be written by a read-only run.", "Leave addDirs out.")
        return grant

    for wish in (*wishes.folders, *map(Wish, codex.writable_folders())):
        if reason := obstacle(wish.value):
            withhold(wish, "addDirs", reason, f"{wish.value} is not writable", "Pass another folder.")
        elif wish.value not in (wishes.cwd, *grant.folders) and not is_denied(wish.value, denied):
            grant.folders.append(wish.value)
    grant.temp = [place for place in TEMP_PLACES if codex.allows_temp(place) and not obstacle(temp_folder(place))]
    writable = [wishes.cwd, *grant.writable()]
    kept_read_only = [str(records.parent), *(caller.carve_outs() if caller else ())]
    for place in kept_read_only:
        if any(paths.inside(place, folder) for folder in writable):
            grant.limits.setdefault(place, "read")
    return grant


class _Protected:
    """The settings and state that control later runs."""

    def __init__(self) -> None:
        store, codex = str(paths.state_dir()), str(codex_home())
        # Where a file is a link, both ends count.
        files = [os.path.realpath(file) for file in (*config.user_files(), Path(codex, "config.toml"))]
        links = [os.path.join(os.path.realpath(file.parent), file.name) for file in config.user_files()]
        self._places = [store, codex, *files, *links]
        # Both homes keep checkouts this deep under `worktrees`, and those are ordinary workspaces.
        self._homes = {store: 4, codex: 1}

    def exposed_by(self, folder: Path) -> str | None:
        for home, depth in self._homes.items():
            is_checkout = paths.inside(folder, f"{home}/worktrees") and str(folder)[len(home) :].count("/") > depth
            if paths.inside(folder, home) and not is_checkout:
                return home
        return next((place for place in self._places if paths.inside(place, folder)), None)
