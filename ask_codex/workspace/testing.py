"""Which changes could make a check pass without the work being done: those to existing tests and their settings."""

import json
import re
import tomllib
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from ask_codex.model.loose import table
from ask_codex.workspace import files, inline_tests
from ask_codex.workspace.contents import Change, Contents, Version

_TEST = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|test[-_]?(data|fixtures)|e2e|cypress|[^/]+\.Tests?)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|[^/]*[._-](tests?|spec|cy|tst)\.\w+|[^/]*[a-z](Tests?|Spec|IT)\.\w+)$"
    r"|\.(snap|feature|bats)$"
)
# These decide which tests run, so a new one counts too.
_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|sitecustomize\.py|\.rspec"
    r"|(jest|vitest|playwright|cypress|karma|ava)\.(config|conf|setup|workspace)\.\w+|\.mocharc(\.\w+)?"
    r"|phpunit\.xml(\.dist)?|nextest\.toml|\.?mypy\.ini|\.?ruff\.toml|\.flake8|eslint\.config\.\w+|\.eslintrc(\.\w+)?)$"
)
_CHECKING_NAME = re.compile(r"(?i)test|check|verify|lint|\bci\b")
_MAX_READ_BYTES = 1 << 20


def _tools(text: str) -> object:
    tools = table(tomllib.loads(text), "tool")
    return [tools.get(name) for name in ("pytest", "coverage", "tox", "mypy", "pyright", "ruff")]


def _scripts(text: str) -> object:
    package = table(json.loads(text))
    scripts = {name: line for name, line in table(package, "scripts").items() if _CHECKING_NAME.search(name)}
    return [scripts, *(package.get(name) for name in ("jest", "mocha", "ava"))]


def _sections(text: str) -> object:
    return re.findall(r"(?m)^\[[^]\n]*(?:test|coverage|mypy|flake8).*(?:\n(?!\[).*)*", text.strip())


def _recipes(text: str) -> object:
    return re.findall(r"(?m)^[\w-]*(?:test|check|lint)[^\n:=]*:.*(?:\n[ \t].*)*", text)


def _default_check(text: str) -> object:
    return [value for key, value in table(json.loads(text)).items() if "check" in key.lower()]


# Files that also hold other settings, and the part of each that matters.
_PARTS: dict[str, Callable[[str], Any]] = {
    "pyproject.toml": _tools,
    "package.json": _scripts,
    "setup.cfg": _sections,
    **dict.fromkeys(("makefile", "gnumakefile", "justfile"), _recipes),
    **dict.fromkeys((".ask-codex.json", "ask-codex.json"), _default_check),
}


def weakens(change: Change, name: str, contents: Contents, named_by_check: Container[str]) -> bool:
    """`name` is relative to the workspace's root."""
    if files.is_cache(name):
        return False
    if _SETTINGS.search(name):
        return True
    if change.before is None or change.ignored:
        return False
    base = name.rpartition("/")[2]
    if part := _PARTS.get(base.lower()):
        try:
            return bool(part(_text(change.before, contents)) != part(_text(change.after, contents)))
        except (OSError, ValueError, RecursionError):
            return True
    if _TEST.search(name) or (change.path in named_by_check and _CHECKING_NAME.search(name)):
        return True
    # A source file may gain tests, but each one that it had must stay as it was.
    with suppress(OSError, ValueError):
        if inline_tests.may_be_in(base) and (had := inline_tests.found_in(base, _text(change.before, contents))):
            return change.after is None or not had <= inline_tests.found_in(base, _text(change.after, contents))
    return False


def _text(version: Version | None, contents: Contents) -> str:
    if version is None or version.content is None or version.size > _MAX_READ_BYTES:
        raise ValueError("it is gone, or too large to read")
    return Path(contents.file_of(version.content)).read_text("utf-8-sig")
