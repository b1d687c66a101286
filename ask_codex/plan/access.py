"""The one place that decides what a run may touch. The server runs outside every sandbox, and must not be a way out.

A default above a ceiling is lowered, with a warning. An explicit request above it is refused.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.permissions import TEMP_PLACES, Grant, Permissions, temp_folder
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import SANDBOXES, Sandbox, wider
from ask_codex.plan.protected import Protected
from ask_codex.system import paths
from ask_codex.system.identity import is_denied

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


@dataclass(frozen=True)
class Bounds:
    max_sandbox: Sandbox
    codex: CodexSettings
    caller: Permissions | None
    protected: Protected
    records: Path

    def obstacle_to_mode(self, sandbox: Sandbox) -> tuple[Sandbox, str] | None:
        """The lowest ceiling that a mode is above, and whose it is."""
        ceilings = [(self.max_sandbox, f"maxSandbox is {self.max_sandbox}")]
        if self.caller:
            ceilings.append((self.caller.sandbox, f"the calling Codex is itself {self.caller.sandbox}"))
        passed = [ceiling for ceiling in ceilings if wider(sandbox, ceiling[0])]
        return min(passed, key=lambda ceiling: SANDBOXES.index(ceiling[0]), default=None)

    def obstacle_to_folder(self, folder: Path) -> str | None:
        if self.caller and not self.caller.may_write(folder):
            return f"the calling Codex cannot write to {folder} itself"
        if place := self.protected.exposed_by(folder):
            return f"writing to {folder} would reach {place}, which controls later runs"
        return None


@dataclass(frozen=True)
class Decision:
    grant: Grant
    warnings: tuple[str, ...]


def decide(wishes: Wishes, bounds: Bounds) -> Decision:
    codex, caller = bounds.codex, bounds.caller
    warnings: list[str] = []

    def withhold(wish: Wish[T], what: str, why: str, instead: str, fix: str) -> None:
        if wish.explicit:
            raise Problem("sandbox", f"{what} is not allowed: {why}.", fix)
        warnings.append(f"{instead}: {why}.")

    callers_denials = caller.denied if caller else []
    denied = (*codex.denied(wishes.cwd), *callers_denials)
    for path in (wishes.cwd, *wishes.reads, *(wish.value for wish in wishes.folders if wish.explicit)):
        if is_denied(path, denied):
            raise Problem("sandbox", f"Codex's permission profile denies {path}.", "Use a path that it allows.")

    sandbox = wishes.sandbox.value
    if ceiling := bounds.obstacle_to_mode(sandbox):
        lower, why = ceiling
        withhold(wishes.sandbox, f"Sandbox {sandbox}", why, f"The sandbox is {lower}", f"Set `sandbox` to {lower}.")
        sandbox = lower
    if sandbox == "workspace-write" and (reason := bounds.obstacle_to_folder(wishes.cwd)):
        fix = "Pass a project's own folder as `cwd`, or set `sandbox` to read-only."
        withhold(wishes.sandbox, "Sandbox workspace-write", reason, "The sandbox is read-only", fix)
        sandbox = "read-only"

    grant = Grant(sandbox, bounds.records, denied=denied, limits=dict.fromkeys(callers_denials, "deny"))
    if sandbox == "danger-full-access":
        if wishes.network == Wish(False, explicit=True):
            warnings.append("The network is on: danger-full-access always has it.")
        grant = replace(grant, network=True, folders=tuple(wish.value for wish in wishes.folders))
        return Decision(grant, tuple(warnings))

    offline_caller = caller is not None and caller.sandbox != "danger-full-access" and not caller.network
    no_network = "the calling Codex has no network itself"
    wanted = wishes.network.value
    network = codex.network(writing=sandbox == "workspace-write") if wanted is None else wanted
    if network and offline_caller:
        withhold(wishes.network, "The network", no_network, "The network is off", "Leave `network` out.")
        network = False
    if wishes.web_search and offline_caller:
        raise Problem("sandbox", f"Live search is not allowed: {no_network}.", "Leave `webSearch` out.")
    if sandbox == "read-only":
        if any(wish.explicit for wish in wishes.folders):
            raise Problem("sandbox", "A read-only run cannot write to added folders.", "Leave `addDirs` out.")
        return Decision(replace(grant, network=network), tuple(warnings))

    folders: list[Path] = []
    for wish in (*wishes.folders, *map(Wish, codex.writable_folders())):
        if reason := bounds.obstacle_to_folder(wish.value):
            withhold(wish, "An added folder", reason, f"{wish.value} is not writable", "Leave it out of `addDirs`.")
        elif wish.value not in (wishes.cwd, *folders) and not is_denied(wish.value, denied):
            folders.append(wish.value)
    temp = [one for one in TEMP_PLACES if codex.allows_temp(one) and not bounds.obstacle_to_folder(temp_folder(one))]
    grant = replace(grant, network=network, folders=tuple(folders), temp=tuple(temp))
    writable = [wishes.cwd, *grant.writable()]
    kept_read_only = [str(bounds.records.parent), *(caller.carve_outs() if caller else ())]
    exposed = [place for place in kept_read_only if any(paths.inside(place, folder) for folder in writable)]
    return Decision(replace(grant, limits=dict.fromkeys(exposed, "read") | dict(grant.limits)), tuple(warnings))
