"""The command to register: one that works from a desktop app's PATH, and after a package cache is cleaned."""

import importlib.metadata
import importlib.util
import json
import os
import sys
import sysconfig
from pathlib import Path

from ask_codex import __version__
from ask_codex.codex.binary import in_usual_places
from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line
from ask_codex.system.helper import capture, on_path


def _runs_from_a_cache() -> bool:
    """uvx and `pipx run` keep their environments below a folder that is tagged as a cache."""
    return any((parent / "CACHEDIR.TAG").exists() for parent in Path(sys.prefix).parents[:4])


def _requirement() -> str:
    """This very copy of ask-codex, as an installer names it."""
    name = "ask-codex[codex]" if importlib.util.find_spec("codex_cli_bin") else "ask-codex"
    origin = json.loads(importlib.metadata.distribution("ask-codex").read_text("direct_url.json") or "{}")
    if version := origin.get("vcs_info"):
        return f"{name} @ {version['vcs']}+{origin['url']}@{version['commit_id']}"
    return f"{name} @ {origin['url']}" if origin else f"{name}=={__version__}"


def lasting_command(*, may_install: bool) -> list[str]:
    if not _runs_from_a_cache():
        script = Path(sysconfig.get_path("scripts"), "ask-codex")
        return [str(script), "serve"] if script.exists() else [sys.executable, "-P", "-m", "ask_codex", "serve"]
    fix = f"Install it for good with `pipx install '{_requirement()}'`, then run `ask-codex install`."
    uv = os.environ.get("UV") or on_path("uv") or in_usual_places("uv")
    if uv is None:
        raise Problem("config", "ask-codex runs from a package cache, which may be cleaned.", fix)
    if may_install:
        print("Running from a package cache; installing ask-codex for good with `uv tool install`.", file=sys.stderr)
        done = capture([uv, "tool", "install", "--compile-bytecode", _requirement()], seconds=900)
        if done.code:
            raise Problem("config", f"uv failed: {one_line(done.err.decode(errors='replace')[-400:], 400)}", fix)
    tools = os.fsdecode(capture([uv, "tool", "dir", "--color=never"], seconds=30).out).strip()
    return [f"{tools}/ask-codex/bin/ask-codex", "serve"]
