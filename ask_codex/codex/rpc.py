"""Short questions to `codex app-server`."""

import json
from collections.abc import Sequence
from pathlib import Path

from ask_codex import __version__
from ask_codex.codex.binary import Binary
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line
from ask_codex.system.helper import Helper


def ask(binary: Binary, method: str, params: Json, *, cwd: Path = Path("/"), flags: Sequence[str] = ()) -> Json:
    hello = {"clientInfo": {"name": "ask-codex", "version": __version__}}
    with Helper([binary.path, *flags, "app-server"], seconds=15, cwd=cwd, env=binary.environment()) as server:
        _call(server, "initialize", hello)
        answer = _call(server, method, params)
        server.finish()
        return answer


def _call(server: Helper, method: str, params: Json) -> Json:
    server.tell(json.dumps({"id": method, "method": method, "params": params}).encode())
    while line := server.hear():
        if line.startswith(b"{") and (message := json.loads(line)).get("id") == method:
            if "result" in message:
                return dict(message["result"])
            reason = str(message.get("error", {}).get("message"))
            break
    else:
        reason = server.finish().err.decode(errors="replace") or "it gave no answer"
    raise Problem("config", f"Codex could not answer {method}: {one_line(reason, 300)}", "Check Codex's config.toml.")
