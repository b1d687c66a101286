"""What the installed Codex offers: its version, features and models."""

import hashlib
import os
import re
import threading
import time
from contextlib import ExitStack, suppress

from pydantic import ValidationError

from ask_codex.codex.binary import INSTALL, Binary
from ask_codex.model.base import Model
from ask_codex.model.errors import Problem
from ask_codex.model.text import numbers
from ask_codex.system import disk, paths
from ask_codex.system.helper import Helper

OLDEST = (0, 153, 0)
UPGRADE = "Upgrade it: `npm install -g @openai/codex@latest`, or the way that you installed it."
# A wrapper script stays the same when the Codex behind it is upgraded.
_FRESH_SECONDS = 3600
_PROBE_SECONDS = 15


class Level(Model):
    effort: str


class Offer(Model):
    slug: str
    priority: int = 1000
    visibility: str = "list"
    supported_reasoning_levels: list[Level] = []

    @property
    def efforts(self) -> list[str]:
        return [level.effort for level in self.supported_reasoning_levels]


class Catalog(Model):
    version: str = ""
    features: list[str] = []
    exec_words: list[str] = []  # the flags and subcommands of `codex exec`
    models: list[Offer] = []
    read_at: float = 0

    @property
    def listed(self) -> list[Offer]:
        return sorted((offer for offer in self.models if offer.visibility == "list"), key=lambda offer: offer.priority)

    def offer(self, slug: str | None) -> Offer | None:
        """The entry for a model; with None, for the one that Codex picks by itself."""
        if slug is None:
            return next(iter(self.listed), None)
        return next((offer for offer in self.models if offer.slug.lower() == slug.lower()), None)

    def resolve(self, name: str, aliases: dict[str, str]) -> str | None:
        """The model to pass for an alias or id; None passes none."""
        name = next((target for alias, target in aliases.items() if alias.lower() == name.lower()), name)
        word = name.lower()
        if word == "default":
            return None
        slugs = [offer.slug for offer in self.listed]
        if word == "mini":
            matches = [slug for slug in slugs if _family(slug) in ("luna", "mini")]
        elif word in ("full", "gpt"):
            matches = slugs
        else:
            matches = sorted((slug for slug in slugs if _family(slug) == word), key=numbers, reverse=True)
        if matches:
            return matches[0]
        return exact.slug if (exact := self.offer(name)) else name

    @property
    def trusts_by_itself(self) -> bool:
        """Before it had --trust, Codex trusted every project in which it was allowed to write."""
        return bool(self.exec_words) and "--trust" not in self.exec_words

    def require_recent(self) -> None:
        # A build from source calls itself 0.0.0.
        if any(version := numbers(self.version)[:3]) and version < OLDEST:
            oldest = ".".join(map(str, OLDEST))
            raise Problem("codex_old", f"Codex {self.version} is too old; ask-codex needs {oldest} or later.", UPGRADE)


def _family(slug: str) -> str | None:
    word = slug.rpartition("-")[2]
    return word if word.isalpha() else None


_known: dict[str, Catalog] = {}
_probing = threading.Lock()


def load(binary: Binary) -> Catalog:
    """Asking Codex takes about 50 ms, so the answer is kept for as long as the program's file is unchanged."""
    status = os.stat(binary.path)
    identity = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {binary.path}"
    cache = paths.state_dir() / "cache" / hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
    with _probing:
        if identity not in _known:
            with suppress(OSError, ValidationError):
                _known[identity] = Catalog.model_validate_json(cache.read_bytes())
        if identity in _known and 0 <= time.time() - _known[identity].read_at < _FRESH_SECONDS:
            return _known[identity]
        catalog = _probe(binary)
        if catalog.models and catalog.features:
            _known[identity] = catalog
            with suppress(OSError):
                disk.private_folder(cache.parent)
                disk.replace_file(cache, catalog.model_dump_json().encode())
        return catalog


def _probe(binary: Binary) -> Catalog:
    questions = (["--version"], ["features", "list"], ["debug", "models", "--bundled"], ["exec", "--help"])
    env = binary.environment()
    try:
        with ExitStack() as stack:
            helpers = [
                stack.enter_context(Helper([binary.path, *words], seconds=_PROBE_SECONDS, env=env))
                for words in questions
            ]
            version, features, models, usage = (helper.finish().out.decode(errors="replace") for helper in helpers)
    except OSError as error:
        raise Problem("codex_missing", f"{binary.path} cannot be started: {error.strerror}.", INSTALL) from None
    catalog = Catalog(read_at=time.time())
    if found := re.match(r"codex\S* (\d+\.\d+\S*)", version):
        catalog.version = found[1]
    catalog.features = re.findall(r"(?m)^([\w.]+) +(?!removed)\w.* (?:true|false)$", features)
    catalog.exec_words = sorted(set(re.findall(r"(?m)--[a-z-]+|(?<=^  )[a-z]+", usage)))
    with suppress(ValidationError):
        catalog.models = Catalog.model_validate_json(models).models
    return catalog
