"""What differs between Linux and macOS. It is data, so that tests can run either platform's logic on the other."""

import sys
from dataclasses import dataclass

from ask_codex.system.stop import ProcessTable


@dataclass(frozen=True)
class Platform:
    processes: ProcessTable
    can_adopt_orphans: bool
    sandbox_contains_processes: bool  # a sandboxed command's children end with it
    # How the system words a refused write, where it uses the same words for other refusals too.
    ambiguous_refusal: str | None
    sandbox_program: str
    sandbox_remedy: str


LINUX = Platform(
    processes=ProcessTable(),
    can_adopt_orphans=True,
    sandbox_contains_processes=True,
    ambiguous_refusal=None,
    sandbox_program="bwrap",
    sandbox_remedy="Allow unprivileged user namespaces on this machine (on Ubuntu, install the bubblewrap package).",
)
MACOS = Platform(
    processes=ProcessTable(ps="/bin/ps", environment_flags="-axEww"),
    can_adopt_orphans=False,
    sandbox_contains_processes=False,
    ambiguous_refusal="operation not permitted",
    sandbox_program="sandbox-exec",
    sandbox_remedy="macOS cannot start one sandbox inside another, so start ask-codex outside your client's sandbox.",
)

current = MACOS if sys.platform == "darwin" else LINUX
