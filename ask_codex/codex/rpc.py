"""Short questions to `codex app-server`."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ask_codex import __version__
from ask_codex.codex.binary import Binary
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.loose import listed, table, text_at
from ask_codex.model.text import one_line
from ask_codex.system.helper import Helper

# Several Codexes that start at once in a new home clash as they set up its database, and all but one give up.
DATABASE_CLASH = "failed to initialize sqlite state runtime"
_TRIES = 4
_SECONDS = 60


class Declined(Problem):
    """Codex is there, and answered with an error."""


class AppServer:
    def __init__(self, helper: Helper) -> None:
        self._helper = helper

    def ask(self, method: str, params: Json | None = None) -> Json:
        self._helper.tell(json.dumps({"id": method, "method": method, "params": params}).encode())
        fix = "Check Codex's config.toml and CODEX_EXTRA_ARGS, and that `codex` starts."
        while line := self._helper.hear():
            if line.startswith(b"{") and (message := json.loads(line)).get("id") == method:
                if "result" in message:
                    return table(message, "result")
                reason = one_line(without_values(text_at(message.get("error"), "message")), 300)
                raise Declined("config", f"Codex could not answer {method}: {reason}", fix)
        said = without_values(self._helper.finish().err.decode(errors="replace"))
        reason = one_line(said[max(0, said.rfind("Error:")) :], 300) or "it gave no answer"
        raise Problem("config", f"Codex could not answer {method}: {reason}", fix)

    def each(self, method: str, params: Json) -> Iterator[Json]:
        """The entries of a list that comes in pages."""
        cursor = None
        while True:
            page = self.ask(method, params | {"cursor": cursor})
            yield from map(table, listed(page.get("data")))
            if not (cursor := page.get("nextCursor")):
                return


@contextmanager
def connect(binary: Binary, *, cwd: Path = Path("/"), flags: Sequence[str] = ()) -> Iterator[AppServer]:
    hello = {"clientInfo": {"name": "ask-codex", "version": __version__}, "capabilities": {"experimentalApi": True}}
    for tries_left in reversed(range(_TRIES)):
        with Helper([binary.path, *flags, "app-server"], seconds=_SECONDS, cwd=cwd, env=binary.environment()) as helper:
            server = AppServer(helper)
            try:
                server.ask("initialize", hello)
            except Problem as problem:
                if tries_left and DATABASE_CLASH in problem.message:
                    continue
                raise
            yield server
            helper.finish()
            return


def ask(binary: Binary, method: str, params: Json, *, cwd: Path = Path("/"), flags: Sequence[str] = ()) -> Json:
    with connect(binary, cwd=cwd, flags=flags) as server:
        return server.ask(method, params)


def without_values(complaint: str) -> str:
    """Codex quotes the line or the value that it cannot read, and either may be a secret."""
    unquoted = re.sub(r"(?m)^[ \d]*\|.*$", "", complaint.partition("Stack backtrace:")[0])
    return re.sub(r'(string|variant|value:?) (".*"|`.*?`)', r"\1 (not shown)", unquoted)
