"""Reading and replacing small files, and locking them."""

import fcntl
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ask_codex.model.errors import Problem
from ask_codex.system.paths import real, state_dir

MAX_CONFIG_BYTES = 4 << 20


def read_config(path: Path) -> bytes | None:
    """A settings file's bytes, or None where there is none. A stranger's may be a link to a pipe or a device."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_CONFIG_BYTES:
            return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Problem("config", f"{path} cannot be read: {error.strerror}.", "Make it readable.") from None
    raise Problem("config", f"{path} is not a regular file of at most 4 MB.", "Replace or remove it.")


def replace_file(path: str | Path, content: bytes, mode: int = 0o600) -> None:
    """Write so that a reader, or a crash, meets the old content or the new and nothing between."""
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
        os.replace(draft, path)
    except OSError:
        Path(draft).unlink(missing_ok=True)
        raise


def rewrite_config(path: Path, text: str) -> None:
    """Replace a file of the user's, keeping its mode, and the link if it is one."""
    target = real(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, text.encode(), stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600)
    except OSError as error:
        raise Problem("config", f"{path} cannot be written: {error.strerror}.", "Make it writable.") from None


def is_locked(path: str | Path) -> bool:
    """Whether some process holds this file's lock."""
    try:
        with open(path, "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def private_folder(folder: Path) -> Path:
    """Make a folder, and any missing parent, for its owner alone."""
    if not os.path.isdir(folder):
        private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
    return folder


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


@contextmanager
def locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, how)
        yield
    finally:
        os.close(fd)


def scratch_parent() -> Path | None:
    """Where a temporary folder is out of every sandbox's reach; None, the system's place, if that is unwritable."""
    folder = state_dir() / "scratch"
    with suppress(OSError):
        private_folder(folder)
    return folder if os.access(folder, os.W_OK) else None


def write_json(path: Path, value: object) -> None:
    """By the standard library, which unlike pydantic keeps a file name that is not UTF-8."""
    replace_file(path, json.dumps(value, separators=(",", ":")).encode())


def read_json(path: Path) -> Any:
    """None where the file is missing or damaged."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None
