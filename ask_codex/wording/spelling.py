"""Calls and arguments, spelled as each door takes them."""

import json
import re
import shlex
from typing import Literal

from ask_codex.model.arguments import Ask, ReviewRequest, RunQuery
from ask_codex.model.errors import Call

Door = Literal["mcp", "cli"]

_ONE_AT_A_TIME = {"images": "--image", "addDirs": "--add-dir", "paths": "--path"}
_NOT_FLAGS = ("prompt", "action", "part", "offset")


def flag_of(argument: str) -> str:
    return _ONE_AT_A_TIME.get(argument) or "--" + re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", argument)


def in_words_of(door: Door, text: str) -> str:
    """The text with each argument that it names in backticks as the door's own."""
    if door == "mcp":
        return text
    flags = {*Ask.names(), *ReviewRequest.names(), *RunQuery.names()}.difference(_NOT_FLAGS)
    return re.sub(r"`(\w+)`", lambda name: flag_of(name[1]) if name[1] in flags else name[0], text)


def spelled(door: Door, call: Call) -> str:
    if door == "mcp":
        return f"{call.tool} {json.dumps(call.arguments)}"
    arguments = dict(call.arguments)
    words = {"AskCodex": ["run"], "CodexRun": ["runs"], "CodexSessions": ["sessions"]}[call.tool]
    if "runId" in arguments:
        part = arguments.pop("part", None)
        words += [arguments.pop("action", "show" if part else "wait"), arguments.pop("runId"), *filter(None, [part])]
    prompt = arguments.pop("prompt", None)
    for name, value in arguments.items():
        if isinstance(value, bool):
            words.append(flag_of(name) if value else f"--no-{flag_of(name)[2:]}")
        else:
            words += [word for one in (value if isinstance(value, list) else [value]) for word in (flag_of(name), one)]
    return shlex.join(["ask-codex", *map(str, words), *filter(None, [prompt])])
