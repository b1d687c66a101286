"""An MCP client's entry for a server, as Codex and the other clients write it."""

import os
import re

from ask_codex.model.base import Json
from ask_codex.model.loose import listed


def command_of(entry: Json) -> list[str]:
    """The words of a client's MCP entry. Some clients keep them in one list."""
    command = entry.get("command")
    return [str(word) for word in (*(listed(command) or [command]), *listed(entry.get("args"))) if word]


def starts_us(entry: Json) -> bool:
    """Whether a client's MCP entry runs ask-codex. A folder of that name, as an argument, does not."""
    words = command_of(entry)
    named = (word for word in words if re.search(r"(^|[/\s])ask[-_]codex(\[\w+\])?(@[^/\s]*|==\S*)?(\s|$)", word))
    return any(not (os.path.isabs(word) and os.path.isdir(word)) for word in named)
