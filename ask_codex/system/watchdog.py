"""A shell that outlives us and cleans up if we die, even by SIGKILL.

It keeps the last line that we wrote to its pipe, and acts on it when the pipe closes.
"""

import json
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from ask_codex.system import installation, stop

_SCRIPT = 'duties=$(tail -n 1); [ -z "$duties" ] || printf %s "$duties" | exec "$0" -I -S -c "$STOP_SOURCE"'
# Read now, since the package may be gone by the time that it is needed.
_SOURCE = Path(stop.__file__).read_text(encoding="utf-8")
_lock = threading.Lock()
_children: dict[int, tuple[stop.Family, stop.Placeholders, str, bool]] = {}
_folders: set[str] = set()
_shell: subprocess.Popen[bytes] | None = None


def guard(family: stop.Family, placeholders: stop.Placeholders, scratch: Path, *, may_finish: bool = False) -> None:
    _children[family.leader] = (family, placeholders, str(scratch), may_finish)
    _publish()


def release(pid: int) -> None:
    _children.pop(pid, None)
    _publish()


def remove_at_exit(folder: str) -> None:
    _folders.add(folder)
    _publish()


def _publish() -> None:
    global _shell
    with _lock, suppress(BrokenPipeError):
        if _shell is None or _shell.poll() is not None:
            _shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, installation.PYTHON],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={
                    **os.environ,
                    "PATH": os.defpath + os.pathsep + os.environ.get("PATH", ""),
                    "STOP_SOURCE": _SOURCE,
                },
                start_new_session=True,
            )
        duties = {"children": list(_children.values()), "folders": list(_folders)}
        assert _shell.stdin
        _shell.stdin.write((json.dumps(duties) if any(duties.values()) else "").encode() + b"\n")
        _shell.stdin.flush()
