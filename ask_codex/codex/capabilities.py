"""What the installed Codex offers: its version, features and flags."""

import re
from contextlib import ExitStack

from ask_codex.codex.binary import INSTALL, Binary
from ask_codex.model.base import Frozen
from ask_codex.model.errors import Problem
from ask_codex.model.text import numbers
from ask_codex.system.cache import Cache, stamp_of
from ask_codex.system.helper import Helper

OLDEST = (0, 153, 0)
UPGRADE = "Upgrade it: `npm install -g @openai/codex@latest`, or the way that you installed it."
# A wrapper script stays the same when the Codex behind it is upgraded.
_FRESH_SECONDS = 3600
_PROBE_SECONDS = 15


class Capabilities(Frozen):
    version: str = ""
    features: list[str] = []
    exec_words: list[str] = []  # the flags and subcommands of `codex exec`

    def is_before(self, version: tuple[int, ...]) -> bool:
        # A build from source calls itself 0.0.0.
        return any(own := numbers(self.version)[:3]) and own < version

    def require_recent(self) -> None:
        if self.is_before(OLDEST):
            oldest = ".".join(map(str, OLDEST))
            raise Problem("codex_old", f"Codex {self.version} is too old; ask-codex needs {oldest} or later.", UPGRADE)


_cache = Cache(Capabilities, _FRESH_SECONDS)


def load(binary: Binary) -> Capabilities:
    """Asking Codex takes about 50 ms, so the answer is kept for as long as the program's file is unchanged."""
    return _cache.get(binary.path, lambda _: [stamp_of(binary.path)], lambda: _probe(binary), _is_whole)


def _is_whole(found: Capabilities) -> bool:
    """Codex lists no features while its config is broken."""
    return bool(found.features)


def _probe(binary: Binary) -> Capabilities:
    questions = (["--version"], ["features", "list"], ["exec", "--help"])
    env = binary.environment()
    try:
        with ExitStack() as stack:
            helpers = [
                stack.enter_context(Helper([binary.path, *words], seconds=_PROBE_SECONDS, env=env))
                for words in questions
            ]
            version, features, usage = (helper.finish().out.decode(errors="replace") for helper in helpers)
    except OSError as error:
        raise Problem("codex_missing", f"{binary.path} cannot be started: {error.strerror}.", INSTALL) from None
    found = re.match(r"codex\S* (\d+\.\d+\S*)", version)
    return Capabilities(
        version=found[1] if found else "",
        features=re.findall(r"(?m)^([\w.]+) +(?!removed)\w.* (?:true|false)$", features),
        exec_words=sorted(set(re.findall(r"(?m)--[a-z-]+|(?<=^  )[a-z]+", usage))),
    )
