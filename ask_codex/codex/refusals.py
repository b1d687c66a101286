"""Recognising in a command's output that the sandbox refused a write, or could not start at all."""

import os
import re
from dataclasses import dataclass
from typing import Literal

from ask_codex.model.text import one_line
from ask_codex.shell.programs import name_of
from ask_codex.shell.reading import commands_in
from ask_codex.system.platform import Platform

MAX_LINES = 20
_READ_ONLY = "read-only file system"
_QUOTED = r"""['‘"`]([^'’"`]+)['’"`]"""
_BARE_PATH = r"(?<!temp file for )(?<!\S)(?!(?:error|fatal|warning):)(\S+): WORDS"
_PATH_FORMS = (
    rf"WORDS(?::|, (?!spawn|scandir|uv_)\w+) {_QUOTED}",  # Python, Node
    rf"{_QUOTED}: WORDS",  # coreutils, git
    r"line \d+: (?!cannot create temp)(.+): WORDS",  # bash
    r"zsh:\d+: WORDS: (.+)$",
    _BARE_PATH,
)
_FILE_TOOLS = re.compile(r"(?:touch|mkdir|rm|rmdir|cp|mv|ln|tee|sed|chmod|install): |\b(?:open|mkdir|create|remove) ")
_LOOKS_LIKE_A_FILE = re.compile(r"[^:]*(?:/|\.[A-Za-z])[^:]*")


@dataclass(frozen=True)
class Refusal:
    kind: Literal["write", "patch", "hooked patch", "command"]
    text: str
    path: str | None = None  # as the file system sees it
    folder: str | None = None  # the nearest one that exists above the path


@dataclass(frozen=True)
class Complaint:
    """A line of output that has the words of a refusal."""

    line: str
    path: str | None
    is_ambiguous: bool


def complaints_in(output: str, platform: Platform) -> tuple[Complaint, ...]:
    """The first such lines. A script may have printed them inside JSON."""
    found: list[Complaint] = []
    for words in filter(None, (_READ_ONLY, platform.ambiguous_refusal)):
        # Programs differ only in the first letter's case.
        position = output.find(words[1:])
        while position >= 0 and len(found) < MAX_LINES:
            before = _unescaped(output[max(0, position - 500) : position]).rpartition("\n")[2]
            after = _unescaped(output[position : position + 500]).partition("\n")[0]
            line = (before.rpartition('"output":"')[2] + after).strip()
            found.append(Complaint(line, _path_in(line, words), words != _READ_ONLY))
            position = output.find(words[1:], position + len(words))
    return tuple(found)


def _unescaped(text: str) -> str:
    return text.replace("\\r", "").replace("\\n", "\n").replace('\\"', '"')


def _path_in(line: str, words: str) -> str | None:
    for form in _PATH_FORMS:
        if match := re.search(form.replace("WORDS", words), line, re.IGNORECASE):
            # The ambiguous words also follow a system call's name, a port or an address.
            is_file = _FILE_TOOLS.search(line) or _LOOKS_LIKE_A_FILE.fullmatch(match[1])
            return match[1] if form != _BARE_PATH or words == _READ_ONLY or is_file else None
    return None


def is_refused_write(complaint: Complaint, command: str, *, failed: bool) -> bool:
    """The words count when the command failed or names the path itself, not when it prints them from a log."""
    if re.search(f"{_READ_ONLY}|not permitted", command, re.IGNORECASE):
        return False
    if complaint.is_ambiguous:
        programs = {name_of(simple.words) for simple in commands_in(command)}
        if complaint.path is None or os.path.basename(complaint.path) in programs:
            return False
    return failed or (complaint.path is not None and _names(command, complaint.path))


def _names(command: str, path: str) -> bool:
    home = os.path.expanduser("~")
    command = re.sub(r"\$\{?HOME\}?|(?<!\w)~(?=/)", lambda _: home, command)
    return bool(re.search(rf"(?<![\w./-])(\./)?{re.escape(path.removeprefix('./'))}(?![\w./-])", command))


def sandbox_fault_in(output: str, platform: Platform) -> str | None:
    """The sandbox program's own complaint, which comes before any output of the command."""
    pattern = rf'(?:\A|Output:\n+|"output":")({platform.sandbox_program}: (?!execvp)[^\n"\\]*)'
    fault = re.search(pattern, output[:2000])
    return one_line(fault[1], 200) if fault else None
