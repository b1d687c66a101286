"""What a turn may touch. One type serves for what is configured, granted, recorded, or held by a calling Codex."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, Self

from ask_codex.model.base import Frozen
from ask_codex.model.sandbox import Sandbox
from ask_codex.system import paths
from ask_codex.system.identity import covers, is_denied, is_pattern

Access = Literal["deny", "read", "write"]
_RANK: dict[Access, int] = {"deny": 0, "read": 1, "write": 2}
# Codex keeps these read-only in each writable folder, and stands an empty folder in for one that is missing.
GUARDED_NAMES = (".git", ".codex", ".agents", ".aws")


def special_places() -> dict[str, str]:
    """Codex's names for places, with the path that each stands for."""
    places = {":root": "/", ":slash_tmp": str(paths.real("/tmp"))}
    temp = os.environ.get("TMPDIR", "")
    return places | ({":tmpdir": str(paths.real(temp))} if os.path.isabs(temp) else {})


def access_named(word: object) -> Access:
    return next((access for access in _RANK if access == word), "deny")


def rules_of(entries: Iterable[tuple[str, Access]]) -> dict[str, Access]:
    """Of several entries for one place, Codex lets a denial win, and then a write."""
    rules: dict[str, Access] = {}
    specials = special_places()
    for place, access in entries:
        if place == ":tmpdir" and place not in specials:
            continue
        key = specials.get(place) or (place if place.startswith(":") else str(paths.real(place)))
        if rules.get(key) != "deny" and (access != "read" or key not in rules):
            rules[key] = access
    return rules


class Permissions(Frozen):
    """The most specific rule holds, and what no rule covers is denied.

    A key is a real path, a pattern that denies, or a name of Codex's that has no one path, such as `:minimal`.
    """

    rules: dict[str, Access]
    network: bool = False

    @classmethod
    def of_mode(cls, sandbox: Sandbox, folder: Path) -> Self:
        if sandbox == "danger-full-access":
            return cls(rules={"/": "write"}, network=True)
        return cls(rules={"/": "read"} if sandbox == "read-only" else {"/": "read", str(folder): "write"})

    @property
    def sandbox(self) -> Sandbox:
        if self.rules.get("/") == "write":
            return "danger-full-access"
        return "workspace-write" if self.writable else "read-only"

    @property
    def writable(self) -> list[str]:
        return [place for place, access in self.rules.items() if access == "write"]

    @property
    def folders(self) -> list[str]:
        """The writable places, but for the temporary folders and the whole disk."""
        return [place for place in self.writable if place not in special_places().values()]

    @property
    def denied(self) -> list[str]:
        return [place for place, access in self.rules.items() if access == "deny" and place != "/"]

    def placeholders(self) -> list[str]:
        """Where the sandbox will make an empty folder or file, to mount over a restricted path that does not exist."""
        restricted = [f"{folder}/{name}" for folder in self.folders for name in GUARDED_NAMES]
        for place in (
            Path(place) for place, access in self.rules.items() if access != "write" and not is_pattern(place)
        ):
            missing = [one for one in (place, *place.parents) if not os.path.lexists(one)]
            if place.is_absolute() and missing and self.may_write(missing[-1].parent):
                restricted.append(str(missing[-1]))
        return [path for path in dict.fromkeys(restricted) if not os.path.lexists(path)]

    def access(self, path: str | Path) -> Access:
        path = str(path)
        if path.startswith(":"):
            return self.rules.get(path, "deny" if self.rules.get("/", "deny") == "deny" else "read")
        matching = [place for place in self.rules if not place.startswith(":") and covers(place, path)]
        if not matching or any(self.rules[place] == "deny" and is_pattern(place) for place in matching):
            return "deny"
        nearest = max(matching, key=len)
        is_guarded = nearest != "/" and any(covers(f"{nearest}/{name}", path) for name in GUARDED_NAMES)
        return "read" if is_guarded and self.rules[nearest] == "write" else self.rules[nearest]

    def denies(self, path: str | Path) -> bool:
        """Whether a rule says so. A profile that lists what may be read can also just leave a path out."""
        return self.access(path) == "deny" and is_denied(path, self.denied)

    def may_write(self, path: str | Path) -> bool:
        return self.access(path) == "write"

    def with_rules(self, rules: Mapping[str, Access]) -> Self:
        return self.but(rules={**self.rules, **rules})

    def without_writes(self) -> Self:
        return self.with_rules(dict.fromkeys(self.writable, "read")).simplified()

    def narrowed_to(self, other: "Permissions") -> Self:
        """What both allow."""
        places = dict.fromkeys([*self.rules, *other.rules])
        rules = {place: min(self.access(place), other.access(place), key=_RANK.__getitem__) for place in places}
        return self.but(rules=rules, network=self.network and other.network).simplified()

    def simplified(self) -> Self:
        """Without the `read` rules that change nothing."""
        kept = self
        for place in [place for place, access in self.rules.items() if access == "read"]:
            rest = kept.but(rules={key: access for key, access in kept.rules.items() if key != place})
            kept = rest if rest.access(place) == "read" else kept
        return kept

    def excess_over(self, other: "Permissions") -> str | None:
        """In words, something that this allows and the other does not."""
        if self.network and not other.network:
            return "the network"
        for place in (*self.rules, *other.rules):
            if _RANK[self.access(place)] > _RANK[other.access(place)]:
                return f"writing to {place}" if self.may_write(place) else f"reading {place}"
        return None
