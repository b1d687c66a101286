"""Sparing a follow-up the 2 s for which Codex holds a session once it has an MCP server.

At its end Codex signals each server's process group and waits for the group to empty, but never reaps its own dead
child, which stays in that group. So each server is started by a parent that leaves the group and reaps it. Codex then
waits only for as long as the server takes to clean up. Disabling `mcp_connection_sharing` would give a server no such
time.
"""

import os
import shlex
from contextlib import suppress

from ask_codex.codex.overrides import nested
from ask_codex.codex.spec import TurnSpec
from ask_codex.model.base import Json
from ask_codex.model.loose import merged
from ask_codex.system import disk, installation
from ask_codex.system.stop import MARKER

# Python ignores SIGPIPE and SIGXFSZ, which a server must not inherit. `posix` is `os` without its 4 ms of imports.
_PARENT = """import _signal, posix, sys
server = posix.posix_spawnp(sys.argv[1], sys.argv[1:], posix.environ, setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ))
posix.closerange(0, 3)
posix.setpgid(0, posix.getpgid(posix.getppid()))
posix._exit(posix.waitstatus_to_exitcode(posix.waitpid(server, 0)[1]))"""


def config(spec: TurnSpec, marker: str) -> Json:
    """Only each command is replaced. A server's arguments and variables may be secrets, and stay in Codex's hands."""
    # A Codex without that feature does not wait. An administrator's list of servers may know them by their commands.
    if "mcp_connection_sharing" not in spec.capabilities.features or spec.settings.requirements.exist:
        return {}
    parts = []
    for number, server in enumerate(spec.settings.servers):
        if server.command and not server.is_ours:
            words = shlex.join([installation.PYTHON, "-I", "-S", "-c", _PARENT, server.command])
            script = spec.scratch / f"server-{number}"
            with suppress(OSError):
                disk.private_folder(spec.scratch)
                disk.replace_file(script, f'#!/bin/sh\n{MARKER}={marker} exec {words} "$@"\n'.encode(), 0o700)
            if os.access(script, os.X_OK):
                parts.append(nested(server.place, {"command": str(script)}))
    return merged(*parts)
