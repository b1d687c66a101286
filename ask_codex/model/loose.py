"""Reading other programs' JSON and TOML, whose shape cannot be relied on."""

from typing import Any


def table(values: Any, *keys: str) -> dict[str, Any]:
    """The table at a key path; an empty one where there is anything else."""
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, and tables are merged key by key."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(table(result, key), value) if isinstance(value, dict) else value
    return result


def text_at(values: Any, key: str) -> str:
    value = table(values).get(key)
    return value if isinstance(value, str) else ""


def number_at(values: Any, key: str) -> int | None:
    value = table(values).get(key)
    return value if type(value) is int and abs(value) < 1 << 63 else None


def without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if value is not None}
    return {key: without_nulls(value) if isinstance(value, dict) else value for key, value in kept.items()}
