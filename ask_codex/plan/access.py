"""The one place that decides what a run may touch. The server runs outside every sandbox, and must not be a way out.

A default above a ceiling is lowered, with a warning. An explicit request above it is refused.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from ask_codex.codex import conveyance
from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.conveyance import Conveyance
from ask_codex.codex.permissions import Access, Permissions, special_places
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import SANDBOXES, Sandbox, wider
from ask_codex.model.text import some
from ask_codex.plan.protected import Protected
from ask_codex.store.formats import Record
from ask_codex.system import paths

T = TypeVar("T")


@dataclass(frozen=True)
class Wish(Generic[T]):
    value: T
    explicit: bool = False


@dataclass(frozen=True)
class Wishes:
    cwd: Path
    sandbox: Wish[Sandbox | None] = field(default=Wish(None))  # None leaves it to Codex's own config
    network: Wish[bool | None] = field(default=Wish(None))  # likewise
    folders: tuple[Wish[Path], ...] = ()
    reads: tuple[Path, ...] = ()
    web_search: Wish[str | None] = field(default=Wish(None))
    worktree: tuple[Path, Path] | None = None  # the real workspace's root, and the copy that stands in for it


@dataclass(frozen=True)
class Bounds:
    max_sandbox: Sandbox
    codex: CodexSettings
    caller: Permissions | None
    protected: Protected
    records: Path
    rules_allow: bool = False  # some exec rule of the user's may allow a command
    rules_forbid: bool = False

    def obstacle_to_mode(self, sandbox: Sandbox) -> tuple[Sandbox, str] | None:
        """The widest mode that can be had in place of one that is above a ceiling, and whose ceiling that is."""
        ceilings = [(self.max_sandbox, f"maxSandbox is {self.max_sandbox}")]
        if self.caller:
            ceilings.append((self.caller.sandbox, f"the calling Codex is itself {self.caller.sandbox}"))
        passed = [ceiling for ceiling in ceilings if wider(sandbox, ceiling[0])]
        lowest = min(passed, key=lambda ceiling: SANDBOXES.index(ceiling[0]), default=None)
        wanted = lowest[0] if lowest else sandbox
        allowed = [mode for mode in self.codex.requirements.modes if not wider(mode, wanted)]
        if wanted not in allowed:
            return allowed[-1], f"this machine's requirements for Codex do not allow {wanted}"
        return lowest

    def obstacle_to_folder(self, folder: Path) -> str | None:
        if self.caller and not self.caller.may_write(folder):
            return f"the calling Codex cannot write to {folder} itself"
        if place := self.protected.exposed_by(folder):
            return f"writing to {folder} would reach {place}, which controls later runs"
        return None


@dataclass(frozen=True)
class Decision:
    grant: Permissions
    conveyance: Conveyance
    cwd: Path  # in the worktree, if there is one
    folders: tuple[Path, ...]  # the wished ones that were granted, in the real workspace
    web_search: str | None
    ignores_rules: bool
    follows_config: bool  # it writes only where Codex's config says, and a follow-up must not get more
    warnings: tuple[str, ...]


def decide(wishes: Wishes, bounds: Bounds) -> Decision:
    return _Deciding(wishes, bounds).decide()


def require_could_have_started(caller: Permissions | None, record: Record) -> None:
    """A calling Codex may steer only such a run."""
    if caller is None:
        return
    result = record.result
    own_folder = f"{record.worktree.origin}/{record.worktree.subfolder}" if record.worktree else result.cwd or "/"
    writes = record.writes
    if writes is None:
        # A record of format 1 does not say.
        writes = [] if result.sandbox == "read-only" else [own_folder]
    is_wider = wider(result.sandbox or "danger-full-access", caller.sandbox) or (result.network and not caller.network)
    if (
        is_wider
        or caller.denies(paths.real(own_folder))
        or not all(caller.may_write(paths.real(one)) for one in writes)
    ):
        message = f"Run {result.run_id} has more access than the calling Codex, which could not have started it."
        raise Problem("sandbox", message, "Leave that run to whoever started it.")


def moved(path: str | Path, worktree: tuple[Path, Path] | None) -> Path:
    """Where a path of the real workspace lies in the worktree."""
    if worktree and paths.inside(path, worktree[0]):
        return worktree[1] / Path(path).relative_to(worktree[0])
    return Path(path)


class _Deciding:
    def __init__(self, wishes: Wishes, bounds: Bounds) -> None:
        self._wishes = wishes
        self._bounds = bounds
        self._warnings: list[str] = []

    def _withhold(self, wish: Wish[T], what: str, why: str, instead: str, fix: str) -> None:
        if wish.explicit:
            raise Problem("sandbox", f"{what} is not allowed: {why}.", fix)
        self._warnings.append(f"{instead}: {why}.")

    def decide(self) -> Decision:
        wishes = self._wishes
        self._check_reads(self._configured([wishes.cwd], asked_to_write=False))
        sandbox = self._mode()
        folders = self._folders(sandbox)
        grant = self._grant(sandbox, folders)
        follows_config = grant.sandbox == "workspace-write" and not grant.may_write(wishes.cwd)
        grant = self._in_worktree(grant.but(network=self._network(grant)))

        # A command that an exec rule allows runs outside the sandbox, unless some path is denied. Rules that only
        # allow can be left out. Those that also forbid must stay, and then our own records serve as that path.
        can_escape = self._bounds.rules_allow and sandbox != "danger-full-access" and not grant.denied
        if can_escape and self._bounds.rules_forbid:
            grant = grant.with_rules({str(self._bounds.records): "deny"})
        way, grant = self._conveyed(grant, folders)
        return Decision(
            grant=grant,
            conveyance=way,
            cwd=moved(wishes.cwd, wishes.worktree),
            folders=tuple(folders),
            web_search=self._web_search(),
            ignores_rules=can_escape and not self._bounds.rules_forbid,
            follows_config=follows_config,
            warnings=tuple(self._warnings),
        )

    def _configured(self, roots: list[Path], *, asked_to_write: bool) -> Permissions:
        """What Codex's config allows. A project's own files can only narrow it."""
        codex = self._bounds.codex
        own = codex.own.permissions(roots, asked_to_write=asked_to_write)
        found = own.narrowed_to(codex.effective.permissions(roots, asked_to_write=asked_to_write))
        required = codex.requirements
        if required.profiles and required.default_profile and not asked_to_write:
            default = required.profiles[required.default_profile].with_rules(
                dict.fromkeys(map(str, roots[1:]), "write")
            )
            is_writing = found.sandbox != "read-only" and default.sandbox != "danger-full-access"
            found = default if is_writing else found.narrowed_to(default)
        elif required.profiles:
            found = found.with_rules({place: "write" for place in special_places().values() if place != "/"})
        return found.with_rules(dict.fromkeys(required.denied, "deny"))

    def _check_reads(self, configured: Permissions) -> None:
        wishes = self._wishes
        caller = self._bounds.caller
        for path in (wishes.cwd, *wishes.reads, *(wish.value for wish in wishes.folders if wish.explicit)):
            if configured.denies(path) or (caller and caller.denies(path)):
                raise Problem("sandbox", f"Codex's permission profile denies {path}.", "Use a path that it allows.")

    def _mode(self) -> Sandbox:
        wish = self._wishes.sandbox
        sandbox = wish.value or self._default_mode()
        if ceiling := self._bounds.obstacle_to_mode(sandbox):
            lower, why = ceiling
            self._withhold(wish, f"Sandbox {sandbox}", why, f"The sandbox is {lower}", f"Set `sandbox` to {lower}.")
            sandbox = lower
        if sandbox == "workspace-write" and (reason := self._bounds.obstacle_to_folder(self._wishes.cwd)):
            fix = "Pass a project's own folder as `cwd`, or set `sandbox` to read-only."
            self._withhold(wish, "Sandbox workspace-write", reason, "The sandbox is read-only", fix)
            sandbox = "read-only"
        return sandbox

    def _default_mode(self) -> Sandbox:
        codex = self._bounds.codex
        cwd = self._wishes.cwd
        configured = self._configured([cwd], asked_to_write=False)
        narrow = (profile for profile in (codex.own, codex.effective) if not profile.permissions([cwd]).may_write(cwd))
        source = next((profile.source for profile in narrow), "this machine's requirements for Codex")
        if configured.sandbox == "read-only":
            self._warnings.append(f"The sandbox is read-only, as set by {source}.")
            return "read-only"
        is_full_access_barred = codex.requirements.denied or "danger-full-access" not in codex.requirements.modes
        if is_full_access_barred and codex.effective.base == "danger-full-access":
            # Plain Codex falls back that far, where it runs at all.
            why = f"{codex.effective.source} sets full access, which this machine's requirements for Codex forbid"
            self._warnings.append(f"The sandbox is read-only: {why}.")
            return "read-only"
        if codex.is_distrusted and codex.own.source is None:
            self._warnings.append("The sandbox is read-only: Codex's config marks this project as untrusted.")
            return "read-only"
        if not configured.may_write(cwd):
            self._warnings.append(f"Only {some(configured.writable, 5)} can be written, as set by {source}.")
        return "workspace-write"

    def _folders(self, sandbox: Sandbox) -> list[Path]:
        granted: list[Path] = []
        for wish in self._wishes.folders:
            if sandbox == "read-only" and wish.explicit:
                fix = "Leave `addDirs` out, or set `sandbox` to workspace-write."
                raise Problem("sandbox", "A read-only run cannot write to added folders.", fix)
            if sandbox == "workspace-write" and (reason := self._bounds.obstacle_to_folder(wish.value)):
                instead = f"{wish.value} is not writable"
                self._withhold(wish, "An added folder", reason, instead, "Leave it out of `addDirs`.")
            elif sandbox != "read-only" and wish.value not in (self._wishes.cwd, *granted):
                granted.append(wish.value)
        return granted

    def _grant(self, sandbox: Sandbox, folders: list[Path]) -> Permissions:
        bounds = self._bounds
        cwd = self._wishes.cwd
        asked_to_write = self._wishes.sandbox.value is not None and sandbox != "read-only"
        grant = self._configured([cwd, *folders], asked_to_write=asked_to_write)
        if sandbox == "danger-full-access":
            grant = Permissions.of_mode(sandbox, cwd).with_rules(dict.fromkeys(grant.denied, "deny"))
        elif sandbox == "read-only":
            grant = grant.without_writes()
        else:
            grant = self._with_safe_writes(grant, folders)
        if bounds.caller:
            grant = grant.narrowed_to(bounds.caller).but(network=grant.network)
        return grant.simplified()

    def _with_safe_writes(self, configured: Permissions, folders: list[Path]) -> Permissions:
        cwd = self._wishes.cwd
        # Named outright, since the wider folder that makes one writable may be withheld below.
        wanted = [*folders, *([cwd] if configured.may_write(cwd) else [])]
        grant = configured.with_rules({str(folder): "write" for folder in wanted if not configured.denies(folder)})
        for place in grant.writable:
            if reason := self._bounds.obstacle_to_folder(Path(place)):
                grant = grant.with_rules({place: "read"})
                if place in configured.folders:
                    self._warnings.append(f"{place} is not writable: {reason}.")
        # A stand-by store lies in the temporary folder.
        store = self._bounds.records.parent
        return grant.with_rules({str(store): "read"}) if grant.may_write(store) else grant

    def _is_caller_offline(self) -> bool:
        return self._bounds.caller is not None and not self._bounds.caller.network

    def _network(self, grant: Permissions) -> bool:
        wish = self._wishes.network
        if grant.sandbox == "danger-full-access":
            if wish == Wish(False, explicit=True):
                self._warnings.append("The network is on: danger-full-access always has it.")
            return True
        only_when_writing = grant.sandbox == "read-only" and not self._bounds.codex.own.network.get("enabled")
        wanted = (grant.network and not only_when_writing) if wish.value is None else wish.value
        if wanted and self._is_caller_offline():
            why = "the calling Codex has no network itself"
            self._withhold(wish, "The network", why, "The network is off", "Leave `network` out.")
            return False
        return wanted

    def _web_search(self) -> str | None:
        wish = self._wishes.web_search
        if wish.value == "live" and self._is_caller_offline():
            why = "the calling Codex has no network itself"
            self._withhold(wish, "Live search", why, "Live search is off", "Leave `webSearch` out.")
            return None
        return wish.value

    def _in_worktree(self, grant: Permissions) -> Permissions:
        """The copy gets the real workspace's rules. The real one keeps its denials, and loses its writes."""
        worktree = self._wishes.worktree
        if worktree is None:
            return grant
        origin, tree = worktree
        inside = {place: access for place, access in grant.rules.items() if paths.inside(place, origin)}
        rules: dict[str, Access] = {str(moved(place, worktree)): access for place, access in inside.items()}
        if grant.sandbox != "danger-full-access":
            rules |= {place: "read" for place, access in inside.items() if access == "write"}
            if grant.access(origin) != "deny":
                rules = {str(origin): "read", str(tree): "read", **rules}
        return grant.with_rules(rules).simplified()

    def _conveyed(self, grant: Permissions, folders: list[Path]) -> tuple[Conveyance, Permissions]:
        """An administrator may allow only certain profiles. Then the best that is not wider than the grant is taken."""
        wishes = self._wishes
        cwd = moved(wishes.cwd, wishes.worktree)
        added = tuple(moved(folder, wishes.worktree) for folder in folders)
        ways = conveyance.ways(grant, cwd, added, wishes.cwd, self._bounds.codex)
        why = "no permission profile that this machine allows has it"
        for way, gets in ways:
            if gets.excess_over(grant):
                continue
            if grant.network and not gets.network:
                self._withhold(wishes.network, "The network", why, "The network is off", "Leave `network` out.")
            if wider(grant.sandbox, gets.sandbox) or (grant.may_write(cwd) and not gets.may_write(cwd)):
                fix = "Leave `sandbox` out."
                self._withhold(wishes.sandbox, f"Writing to {cwd}", why, f"{cwd} is not writable", fix)
            for wish in wishes.folders:
                if wish.value in folders and not gets.may_write(moved(wish.value, wishes.worktree)):
                    instead = f"{wish.value} is not writable"
                    self._withhold(wish, "An added folder", why, instead, "Leave it out of `addDirs`.")
            return way, gets
        excess = ways[-1][1].excess_over(grant) if ways else "anything"
        message = f"Each permission profile that this machine allows gives more than this run may have: {excess}."
        raise Problem(
            "sandbox", message, "Ask for what that profile gives, or have the administrator allow a narrower one."
        )
