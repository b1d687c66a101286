"""Keeping a slow answer, in memory and on disk, for as long as the files behind it are unchanged."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from ask_codex import __version__
from ask_codex.system import disk, paths

T = TypeVar("T", bound=BaseModel)
_MAX_IN_MEMORY = 64


def stamp_of(path: str | Path) -> str:
    """Changes with any write, since a file's change time cannot be set back."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    # Where times are whole seconds, a second write within the same one would go unseen.
    if status.st_ctime_ns % 10**9 == 0 and abs(time.time() - status.st_ctime) < 3:
        return f"too new at {time.time()}"
    return f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class _Kept(NamedTuple, Generic[T]):
    value: T
    stamps: list[str]
    at: float


class Cache(Generic[T]):
    def __init__(self, kind: type[T], seconds: float) -> None:
        self._kind = kind
        self._seconds = seconds
        self._kept: dict[str, _Kept[T]] = {}
        self._lock = threading.Lock()

    def get(
        self,
        key: str,
        stamps: Callable[[T | None], list[str]],
        compute: Callable[[], T],
        is_worth_keeping: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """`stamps` is asked before there is a value too, and a value may add to the end of that list."""
        digest = hashlib.sha256(os.fsencode(f"{__version__} {self._kind.__name__} {key}")).hexdigest()[:24]
        file = paths.state_dir() / "cache" / digest
        with self._lock:
            for in_memory in (True, False):
                kept = self._kept.get(digest) if in_memory else self._read(file)
                if kept and 0 <= time.time() - kept.at < self._seconds and kept.stamps == stamps(kept.value):
                    return self._remember(digest, kept)
            # Taken first, so that an edit made meanwhile is seen by the next call.
            before = stamps(None)
            value = compute()
            if not is_worth_keeping(value):
                return value
            kept = _Kept(value, before + stamps(value)[len(before) :], time.time())
            with suppress(OSError, ValueError):
                disk.private_folder(file.parent)
                content = [value.model_dump(mode="json", exclude_defaults=True), kept.stamps, kept.at]
                disk.replace_file(file, json.dumps(content).encode())
            return self._remember(digest, kept)

    def _remember(self, digest: str, kept: _Kept[T]) -> T:
        if len(self._kept) >= _MAX_IN_MEMORY:
            self._kept.clear()
        self._kept[digest] = kept
        return kept.value

    def _read(self, file: Path) -> _Kept[T] | None:
        with suppress(OSError, ValueError, TypeError):
            value, stamps, at = json.loads(file.read_bytes())
            return _Kept(self._kind.model_validate(value), stamps, float(at))
        return None
