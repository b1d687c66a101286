"""Checking the set-up. Each finding that is not fine has a fix beside it, and none holds a secret."""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

from ask_codex.codex import binary, capabilities, health, hooks, inquiry, personas
from ask_codex.codex.binary import Binary
from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.entries import command_of, starts_us
from ask_codex.model.base import Model
from ask_codex.model.errors import Problem
from ask_codex.model.loose import table
from ask_codex.model.sandbox import SANDBOXES
from ask_codex.model.settings import Settings
from ask_codex.model.text import encodable, some
from ask_codex.plan import config
from ask_codex.setup.install.clients import NAME
from ask_codex.setup.install.known import CLIENTS
from ask_codex.system import paths
from ask_codex.system.helper import on_path

Severity = Literal["ok", "note", "warning", "fault"]
Findings = Iterator[tuple[Severity, str, str]]  # with the message and the fix


class Diagnosis(Model):
    name: str
    status: Severity
    message: str
    fix: str = ""


def examine(cwd: Path) -> list[Diagnosis]:
    steps: list[tuple[str, Callable[[], Findings]]] = [("codex", _codex)]
    theirs = CodexSettings()
    try:
        program = binary.find()
        theirs = inquiry.load(program, cwd)
        steps += [
            ("capabilities", partial(_capabilities, program, theirs)),
            ("sign-in", partial(_sign_in, program, theirs)),
            ("sandbox", partial(_sandbox, program)),
            ("requirements", partial(_requirements, theirs)),
            ("hooks", partial(_hooks, program, theirs, cwd)),
        ]
    except Problem as problem:
        if problem.kind != "codex_missing":
            steps.append(("codex config", partial(_failed, problem)))
    steps += [("git", _git), ("store", _store)]
    steps += [("settings", partial(_settings_file, file, cwd)) for file in config.files(cwd) if os.path.lexists(file)]
    roles = dict.fromkeys(personas.files(cwd, theirs.roles).values())
    steps += [("persona", partial(_persona, file, str(file) in theirs.roles.values())) for file in roles]
    steps += [(f"client {name}", partial(_registration, name)) for name in CLIENTS]
    for model in (Diagnosis, capabilities.Capabilities, Settings, personas.Persona, hooks.Hook):
        model.model_rebuild()
    with ThreadPoolExecutor(8) as pool:
        return [check for checks in pool.map(lambda step: _run(*step), steps) for check in checks]


def _run(name: str, step: Callable[[], Findings]) -> list[Diagnosis]:
    found: list[tuple[Severity, str, str]] = []
    try:
        found.extend(step())
    except Problem as problem:
        found.extend(_failed(problem))
    except OSError as error:
        found.append(("fault", f"{error}.", "Check that file."))
    return [
        Diagnosis(name=name, status=status, message=encodable(text), fix=encodable(fix)) for status, text, fix in found
    ]


def _failed(problem: Problem) -> Findings:
    yield "fault", problem.message, problem.fix


def _codex() -> Findings:
    program = binary.find()
    offers = capabilities.load(program)
    offers.require_recent()
    if offers.version:
        yield "ok", f"{offers.version} at {program.path} (from {program.origin})", ""
    else:
        yield "fault", f"{program.path} does not say which Codex it is.", binary.INSTALL


def _capabilities(program: Binary, theirs: CodexSettings) -> Findings:
    offers = capabilities.load(program)
    usage = offers.exec_words
    has = {
        "follow-ups": "resume" in usage,
        "fork": "fork" in usage,
        "review": "review" in usage,
        "structured output": "--output-schema" in usage,
        "images": "--image" in usage,
        "hooks": "hooks" in offers.features,
        "model catalog": bool(theirs.catalog.models),
    }
    if any(has.values()):
        yield "ok", ", ".join(name for name in has if has[name]), ""
    if not all(has.values()):
        yield "warning", f"This Codex lacks: {', '.join(name for name in has if not has[name])}.", capabilities.UPGRADE


def _sign_in(program: Binary, theirs: CodexSettings) -> Findings:
    yield "ok", health.sign_in(program, theirs.provider), ""


def _sandbox(program: Binary) -> Findings:
    health.require_sandbox(program)
    yield "ok", "it starts", ""


def _requirements(theirs: CodexSettings) -> Findings:
    required = theirs.requirements
    limits = [f"only {', '.join(required.modes)}"] if required.modes != list(SANDBOXES) else []
    if required.profiles is not None:
        limits.append(f"only the profiles {', '.join(required.profiles)}")
    if theirs.pinned:
        limits.append(f"always the profile {theirs.pinned.name}")
    if required.denied:
        limits.append(f"no reading of {some(required.denied)}")
    if limits:
        yield "note", f"an administrator allows {'; '.join(limits)}", "Runs keep to that."
    else:
        yield "ok", "none that bear on the sandbox", ""


def _hooks(program: Binary, theirs: CodexSettings, cwd: Path) -> Findings:
    settings = config.own_or_default()
    if settings.hooks == "off":
        yield "note", "turned off by the hooks setting", "`ask-codex config set hooks on` turns them on."
    elif hooks.may_exist(theirs, settings.trusted_hooks) and (
        skipped := hooks.warnings(program, theirs, cwd, settings.trusted_hooks)
    ):
        yield from (("warning", warning, "Trust it, or remove it.") for warning in skipped)
    else:
        yield "ok", "none would be skipped", ""


def _git() -> Findings:
    if found := on_path("git"):
        yield "ok", found, ""
    else:
        yield "warning", "git was not found, so there are no diffs, worktrees or reviews.", "Install git."


def _store() -> Findings:
    root = paths.state_dir()
    nearest = next(folder for folder in (root, *root.parents) if os.path.exists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        yield "ok", str(root), ""
    else:
        yield "warning", f"Runs cannot be stored in {root}.", "Set XDG_STATE_HOME to a writable folder."


def _settings_file(file: Path, cwd: Path) -> Findings:
    warnings = config.check(file, cwd)
    yield from (("warning", warning, "Correct or remove that key.") for warning in warnings)
    if not warnings:
        yield "ok", str(file), ""


def _persona(file: Path, is_declared: bool) -> Findings:
    if ignored := personas.read(file, is_declared=is_declared).ignored_keys:
        yield "warning", f"{file}: ask-codex does not use {some(ignored)}.", "Check the spelling, or remove it."
    else:
        yield "ok", str(file), ""


def _registration(name: str) -> Findings:
    client = CLIENTS[name]
    fix = f"Run `ask-codex install {name}`."
    ours = [table(entry) for key, entry in client.entries().items() if key == NAME or starts_us(table(entry))]
    if not ours and client.is_installed():
        yield "note", f"not registered with {client.title}", fix
    for entry in ours:
        command = command_of(entry)
        if not command or not shutil.which(command[0]):
            yield "fault", f"{client.file()} starts {''.join(command[:1])}, which does not exist.", fix
        elif not os.path.isabs(command[0]):
            yield "warning", f"{client.file()} starts {command[0]}, which a desktop app's PATH may lack.", fix
        elif lacking := [
            key for key, value in client.wanted(command, entry).items() if value and entry.get(key) != value
        ]:
            yield "warning", f"The entry in {client.file()} lacks {', '.join(lacking)}.", fix
        else:
            yield "ok", f"registered in {client.file()}", ""
