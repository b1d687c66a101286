"""JSON with comments and trailing commas, as clients keep their settings: reading it, and changing one member."""

import json
import re
from typing import Any

_TOKEN = re.compile(r'(?s)(?P<gap>[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)|"(?:[^"\\]|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"/]+|.')


def _tokens(text: str) -> list[re.Match[str]]:
    return [token for token in _TOKEN.finditer(text) if token["gap"] is None]


def loads(text: str) -> Any:
    words = [token[0] for token in _tokens(text)]
    kept = (
        word for word, after in zip(words, [*words[1:], ""], strict=False) if word != "," or after not in ("}", "]")
    )
    return json.loads(" ".join(kept) or "{}")


def replace(text: str, path: list[str], value: object) -> str:
    """The text with an existing member set to a value, or, with None, without it. All else stays as it is."""
    tokens = _tokens(text)
    keys: list[str | None] = []
    name = last = None
    for index, token in enumerate(tokens):
        if token[0] in ("{", "["):
            keys.append(None)
        elif token[0] == ":":
            keys[-1] = json.loads(tokens[index - 1][0])
            name = index - 1 if keys == path else name
        elif token[0] in (",", "}", "]"):
            if keys == path:
                last = index - 1
            keys[-1:] = [None] if token[0] == "," else []
    if name is None or last is None:
        raise KeyError(path)
    if value is not None:
        indent = re.sub(r"\S.*", "", text[text.rfind("\n", 0, tokens[name].start()) + 1 : tokens[name].start()])
        written = json.dumps(value, indent=2, ensure_ascii=False).replace("\n", f"\n{indent}")
        written = written.replace("\n", "\r\n") if "\r\n" in text else written
        return text[: tokens[name + 2].start()] + written + text[tokens[last].end() :]
    before, after = text[: tokens[name].start()], text[tokens[last].end() :]
    if tokens[last + 1][0] == ",":
        after = text[tokens[last].end() : tokens[last + 1].start()] + text[tokens[last + 1].end() :]
    elif tokens[name - 1][0] == ",":
        before = before[: tokens[name - 1].start()] + before[tokens[name - 1].end() :]
    if re.search(r"\n[ \t]*$", before):
        # The member had a line of its own, which goes with it.
        return before.rstrip(" \t") + re.sub(r"^[ \t]*\r?\n", "", after)
    return before + after


def put(text: str, path: list[str], value: object) -> str:
    """The text with a member set, whether or not it and the objects that hold it exist. Those must be objects."""
    if not _tokens(text):
        text += "\n{}\n" if text.strip("\ufeff \t\r\n") else "{}\n"
    found, depth = loads(text), 0
    while depth < len(path) and path[depth] in found:
        found, depth = found[path[depth]], depth + 1
    if depth == len(path):
        return replace(text, path, value)
    for key in reversed(path[depth + 1 :]):
        value = {key: value}
    # As the first member, so that no comma need go after another one's comment.
    at = _opening(text, path[:depth])
    inner = re.match(r"[^\n]*\n(?:[ \t]*\r?\n)*([ \t]+)[^\s}]", text[at:])
    indent = inner[1] if inner and found else "  " * (depth + 1)
    member = f"\n{json.dumps(path[depth])}: {json.dumps(value, indent=2, ensure_ascii=False)}".replace(
        "\n", f"\n{indent}"
    )
    remark = re.match(r"[ \t]*//[^\r\n]*", text[at:])
    at += remark.end() if remark else 0
    if found:
        member += ","
    elif not re.match(r"[ \t]*\r?\n", text[at:]):
        member += "\n" + "  " * depth
    return text[:at] + (member.replace("\n", "\r\n") if "\r\n" in text else member) + text[at:]


def _opening(text: str, path: list[str]) -> int:
    """Where the inside of an object begins. Of a key that is there twice, the last counts."""
    tokens = _tokens(text)
    keys: list[str | None] = []
    at = 0
    for index, token in enumerate(tokens):
        if token[0] in ("{", "["):
            at = token.end() if keys == path else at
            keys.append(None)
        elif token[0] == ":":
            keys[-1] = json.loads(tokens[index - 1][0])
        elif token[0] in ("}", "]"):
            keys.pop()
    return at
