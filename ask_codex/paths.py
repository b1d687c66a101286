"""Where things are kept, and how small files are read and replaced."""

import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

from ask_codex.errors import Problem

MAX_CONFIG_BYTES = 4 << 20


def _xdg(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else Path.home() / default


def config_home() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def user_config() -> Path:
    return config_home() / "ask-codex" / "config.json"


def pi_config() -> Path:
    return Path.home() / ".pi" / "agent" / "ask-codex.json"


def state_dir() -> Path:
    return real(_xdg("XDG_STATE_HOME", ".local/state") / "ask-codex")


def codex_home() -> Path:
    return real(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def inside(path: str | Path, folder: str | Path) -> bool:
    """Whether one absolute path is, or lies below, another. Several times faster than pathlib's answer."""
    return f"{path}/".startswith(f"{str(folder).rstrip('/')}/")


def existing_folder(given: str | Path | None, argument: str = "cwd", base: Path | None = None) -> Path:
    try:
        folder = real(os.path.join(base or "", os.path.expanduser(given or ".")))
    except FileNotFoundError:
        raise Problem("input", "The folder that ask-codex started in is gone.", "Pass an absolute cwd.") from None
    if not os.path.isdir(folder):
        what = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise Problem("input", f"{argument} {folder} {what}.", f"Pass an existing folder as {argument}.")
    return folder


def repository_root(folder: Path) -> Path | None:
    # An empty .git folder is a placeholder of Codex's sandbox, not a repository.
    for candidate in (folder, *folder.parents):
        if os.path.exists(f"{candidate}/.git/HEAD") or os.path.isfile(f"{candidate}/.git"):
            return candidate
    return None


def git_dirs(root: Path) -> tuple[Path, Path]:
    """A checkout's own git folder, and the one that it shares with its linked worktrees."""
    own = root / ".git"
    if own.is_file():
        own = real(root / os.fsdecode(read_config(own) or b"").removeprefix("gitdir:").strip())
    shared = read_config(own / "commondir")
    return own, real(own / os.fsdecode(shared).strip()) if shared else own


def main_checkout(folder: Path) -> Path:
    root = repository_root(folder)
    return git_dirs(root)[1].parent if root else folder


def workspace_of(folder: Path) -> Path:
    return repository_root(folder) or folder


def project_folders(folder: Path) -> list[Path]:
    """The folders from the repository's root down to this one."""
    root = workspace_of(folder)
    return [candidate for candidate in (*reversed(folder.parents), folder) if inside(candidate, root)]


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


def scratch_parent() -> Path | None:
    """Where a temporary folder is out of every sandbox's reach; None, the system's place, if that is unwritable."""
    folder = state_dir() / "scratch"
    with suppress(OSError):
        private_folder(folder)
    return folder if os.access(folder, os.W_OK) else None
