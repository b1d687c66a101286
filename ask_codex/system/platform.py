"""What differs between Linux and macOS. It is data, so that tests can run either platform's logic on the other."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.system.stop import ProcessTable

_APPARMOR_REMEDY = (
    "AppArmor keeps bubblewrap from using user namespaces, as it does on Ubuntu 24.04. Give it its profile: "
    "`sudo apt install bubblewrap apparmor-profiles && sudo cp "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)


@dataclass(frozen=True)
class Platform:
    processes: ProcessTable
    can_adopt_orphans: bool
    sandbox_contains_processes: bool  # a sandboxed command's children end with it
    # How the system words a refused write, where it uses the same words for other refusals too.
    ambiguous_refusal: str | None
    sandbox_program: str
    sandbox_remedy: str
    apparmor_switch: str | None = None
    app_settings: str | None = None  # where desktop apps keep theirs, below the home folder, if not in XDG's place

    def remedy_for(self, complaint: str) -> str:
        """What to do about a sandbox that cannot start."""
        is_restricted = False
        with suppress(OSError):
            is_restricted = bool(self.apparmor_switch) and Path(str(self.apparmor_switch)).read_text().strip() == "1"
        if is_restricted or "RTM_NEWADDR" in complaint or "uid map: Permission denied" in complaint:
            return _APPARMOR_REMEDY
        return self.sandbox_remedy


LINUX = Platform(
    processes=ProcessTable(),
    can_adopt_orphans=True,
    sandbox_contains_processes=True,
    ambiguous_refusal=None,
    sandbox_program="bwrap",
    sandbox_remedy="Allow unprivileged user namespaces on this machine.",
    apparmor_switch="/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
)
MACOS = Platform(
    processes=ProcessTable(ps="/bin/ps", environment_flags="-axEww"),
    can_adopt_orphans=False,
    sandbox_contains_processes=False,
    ambiguous_refusal="operation not permitted",
    sandbox_program="sandbox-exec",
    sandbox_remedy="macOS cannot start one sandbox inside another, so start ask-codex outside your client's sandbox.",
    app_settings="Library/Application Support",
)

current = MACOS if sys.platform == "darwin" else LINUX
