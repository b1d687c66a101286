"""Recognising a refusal by the sandbox in a command's output, and whether it stood in the way of the task."""

import os
import re
import sys
from dataclasses import dataclass

from ask_codex.codex.permissions import GUARDED_NAMES
from ask_codex.model.text import one_line
from ask_codex.system import paths

_PHRASES = ("Read-only file system", "read-only file system") + ("Operation not permitted",) * (
    sys.platform == "darwin"
)
_WORDS = "|".join(_PHRASES)
_QUOTED = r"""['‘"`]([^'’"`]+)['’"`]"""
_PATH_FORMS = (
    rf"(?:{_WORDS})(?::|, \w+) {_QUOTED}",  # Python, Node
    rf"{_QUOTED}: (?:{_WORDS})",  # coreutils, git
    rf"line \d+: (?!cannot create temp)(.+): (?:{_WORDS})",  # bash
    rf"(?:{_WORDS}): (\S+)$",  # zsh
    rf"(?<!temp file for )(?<!\S)(?!(?i:error|fatal|warning):)(\S+): (?:{_WORDS})",
)
_INCIDENTAL = re.compile(
    r"(^|/)(\.git|\.?te?mp|\.[\w-]*cache|__pycache__|\.coverage[^/]*|\.tox|\.hypothesis|\.venv|node_modules|target)(/|$)"
    r"|(^|/)tmp\.[^/]*$|\.(pyc|tsbuildinfo)$"
)
_WRITE = re.compile(r"""(?:(?<![\d&<=-])>>? *|\b(?:touch|mkdir|rm|tee) +(?:-\S+ +)*)["']?([\w./~-]+)""")
MAX_LINES = 20


@dataclass(frozen=True)
class Refusal:
    text: str
    path: str | None = None
    patch: bool = False

    def hinders(self, cwd: str, *, writable: bool) -> bool:
        """A patch, or a write to the workspace's own files: not a cache, a temporary file or a commit."""
        if self.patch or self.path is None:
            return self.patch
        path = os.path.normpath(os.path.join(cwd, os.path.expanduser(self.path)))
        relative = os.path.relpath(path, cwd)
        if not paths.inside(path, cwd) or _INCIDENTAL.search(relative):
            return False
        # In a writable workspace, any other relative path was relative to some other folder.
        return not writable or os.path.isabs(self.path) or relative.split("/")[0] in GUARDED_NAMES


def refusal_lines(output: str) -> list[str]:
    """The first lines that have a refusal's words. A script may have printed them inside JSON."""
    lines: list[str] = []
    for phrase in _PHRASES:
        position = output.find(phrase)
        while position >= 0 and len(lines) < MAX_LINES:
            before = _unescaped(output[max(0, position - 500) : position]).rpartition("\n")[2]
            after = _unescaped(output[position : position + 500]).partition("\n")[0]
            lines.append((before.rpartition('"output":"')[2] + after).strip())
            position = output.find(phrase, position + len(phrase))
    return lines


def _unescaped(text: str) -> str:
    return text.replace("\\r", "").replace("\\n", "\n").replace('\\"', '"')


def refusals_in(command: str, lines: list[str], *, failed: bool) -> list[Refusal]:
    """The words count when the command failed or names the path itself, not when it prints them from a log."""
    if not lines or re.search(_WORDS, command):
        return []
    found = []
    for line in lines:
        path = next((match[1] for form in _PATH_FORMS if (match := re.search(form, line))), None)
        if failed or (path and _names(command, path)):
            found.append(Refusal(f"`{one_line(command, 100)}`: {one_line(line, 200)}", path))
    return found


def _names(command: str, path: str) -> bool:
    home = os.path.expanduser("~")
    command = re.sub(r"\$\{?HOME\}?|(?<!\w)~(?=/)", lambda _: home, command)
    return bool(re.search(rf"(?<![\w./-])(\./)?{re.escape(path.removeprefix('./'))}(?![\w./-])", command))


def written_path(command: str) -> str | None:
    """The file that a command plainly sets out to write."""
    return next((path for path in _WRITE.findall(command[:2000]) if not path.startswith("/dev/")), None)
