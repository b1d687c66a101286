"""How a grant is put to Codex. Which way works depends on what an administrator has fixed."""

from dataclasses import dataclass, field
from pathlib import Path

from ask_codex.codex import profiles
from ask_codex.codex.configuration import CodexSettings, Pinned
from ask_codex.codex.permissions import Permissions, special_places
from ask_codex.model.base import Json
from ask_codex.model.loose import merged
from ask_codex.system import paths


@dataclass(frozen=True)
class ByMode:
    """`--sandbox`, which knows no denials. A plain `codex resume` can take such a session up."""


@dataclass(frozen=True)
class ByOwnProfile:
    definition: Json


@dataclass(frozen=True)
class ByRequiredProfile:
    name: str
    amendment: Json = field(default_factory=dict)
    added: tuple[Path, ...] = ()


Conveyance = ByMode | ByOwnProfile | ByRequiredProfile


def ways(
    grant: Permissions, cwd: Path, added: tuple[Path, ...], asked_in: Path, codex: CodexSettings
) -> list[tuple[Conveyance, Permissions]]:
    """Each way that is open, the best first, with what a turn would really get by it."""
    required = codex.requirements
    if required.profiles is not None:
        return _allowed_profiles(grant, cwd, added, asked_in, codex)
    if _fits_a_mode(grant, cwd, codex):
        return [(ByMode(), grant)]
    if codex.pinned is None:
        return [(ByOwnProfile(_definition(grant, codex)), grant)]
    way, gets = _amended(codex.pinned, grant, cwd, codex)
    return [(way, gets.with_rules(dict.fromkeys(required.denied, "deny")))]


def _fits_a_mode(grant: Permissions, cwd: Path, codex: CodexSettings) -> bool:
    # Codex adds the administrator's denials to any mode.
    limits = [place for place, access in grant.rules.items() if access != "write" and place != "/"]
    if "/" not in grant.rules or set(limits) - set(codex.requirements.denied):
        return False
    if grant.sandbox == "danger-full-access":
        return True
    if set(codex.own.network) - {"enabled"}:
        return False
    if grant.sandbox == "read-only":
        return not grant.network
    return grant.may_write(cwd) and not codex.has_managed_options


def _definition(grant: Permissions, codex: CodexSettings) -> Json:
    """Every rule is spelled out: `:workspace` would revive the folders that a resumed session once had."""
    names = {path: name for name, path in special_places().items()}
    filesystem: Json = {names.get(place, place): access for place, access in grant.rules.items()}
    filesystem |= {key: value for key, value in codex.effective.filesystem.items() if isinstance(value, int)}
    return {"filesystem": filesystem, "network": codex.own.network | {"enabled": grant.network}}


def _amended(pinned: Pinned, grant: Permissions, cwd: Path, codex: CodexSettings) -> tuple[Conveyance, Permissions]:
    profile = profiles.named(pinned.definitions, pinned.name, None)
    if pinned.name in profiles.BUILT_IN:
        is_full = profile.base == "danger-full-access"
        gets = Permissions.of_mode("danger-full-access", cwd) if is_full else profile.permissions([cwd])
        return ByRequiredProfile(pinned.name), gets
    inherited = merged(profiles.WORKSPACE_WRITES if profile.base == "workspace-write" else {}, profile.filesystem)
    amendment = merged({"filesystem": _without_writes(inherited)}, _definition(grant, codex))
    definitions = merged(pinned.definitions, {pinned.name: amendment}, pinned.managed_definitions)
    return ByRequiredProfile(pinned.name, amendment), profiles.named(definitions, pinned.name, None).permissions([cwd])


def _without_writes(rules: object) -> object:
    if isinstance(rules, dict):
        return {place: _without_writes(inner) for place, inner in rules.items()}
    return "read" if rules == "write" else rules


def _allowed_profiles(
    grant: Permissions, cwd: Path, added: tuple[Path, ...], asked_in: Path, codex: CodexSettings
) -> list[tuple[Conveyance, Permissions]]:
    found: list[tuple[Conveyance, Permissions]] = []
    for name, offered in (codex.requirements.profiles or {}).items():
        # A profile's rules for the workspace hold in whichever folders are the turn's workspace.
        relative = {p: rule for p, rule in offered.rules.items() if paths.inside(p, asked_in) and p != "/"}
        relative = {place: rule for place, rule in relative.items() if not _is_absolute(place, codex)}
        rules = {place: rule for place, rule in offered.rules.items() if place not in relative}
        for root in (cwd, *added):
            rules |= {f"{root}{place.removeprefix(str(asked_in))}": rule for place, rule in relative.items()}
        found.append((ByRequiredProfile(name, added=added), offered.but(rules=rules)))

    def merit(way: tuple[Conveyance, Permissions]) -> tuple[bool, ...]:
        gets = way[1]
        return gets.sandbox == grant.sandbox, gets.may_write(cwd), gets.network, bool(gets.writable)

    return sorted(found, key=merit, reverse=True)


def _is_absolute(place: str, codex: CodexSettings) -> bool:
    """A denial that every allowed profile has is taken to be the administrator's, for that very path."""
    offered = codex.requirements.profiles or {}
    return all(permissions.rules.get(place) == "deny" for permissions in offered.values())
