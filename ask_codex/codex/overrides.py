"""Codex's `-c` flags. Codex marks the flag as deprecated, so only this file spells it."""

import json

from ask_codex.model.base import Json


def overrides(config: Json) -> list[str]:
    return [word for key, value in config.items() for word in ("-c", f"{key}={toml(value)}")]


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{toml(key)}={toml(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml, value)) + "]"
    # JSON's strings are TOML's, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def nested(place: list[str], value: object) -> Json:
    """A value at a path of keys. As a table, since Codex splits a dotted key at every dot, quoted or not."""
    return {place[0]: nested(place[1:], value) if place[1:] else value}
