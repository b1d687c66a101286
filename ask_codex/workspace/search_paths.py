"""The variables that make commands in a worktree load its code, and not the real workspace's."""

import ast
import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ask_codex.model.loose import table, text_at
from ask_codex.system import disk, paths
from ask_codex.workspace import node_packages
from ask_codex.workspace.worktree import Worktree

VARIABLES = (
    *("PATH", "VIRTUAL_ENV", "PYTHONPATH", "MYPYPATH", "UV_PROJECT_ENVIRONMENT", "UV_PROJECT", "NODE_PATH"),
    *("RUBYLIB", "BUNDLE_GEMFILE", "PERL5LIB", "CLASSPATH", "GOWORK", "CARGO_TARGET_DIR"),
)
# Where tools keep a project's environment outside the project.
_OTHER_PREFIXES = (
    *("~/.local", "/usr/local", "~/.virtualenvs/*", "~/.local/share/virtualenvs/*", "~/.pyenv/versions/*"),
    *("~/.cache/pypoetry/virtualenvs/*", "~/Library/Caches/pypoetry/virtualenvs/*", "~/*conda*/envs/*"),
    *("~/.conda/envs/*", "~/miniforge*/envs/*", "~/.local/share/hatch/env/virtual/*/*/*"),
)


def redirected(
    worktree: Worktree, dependencies: Sequence[str], can_read_home: bool
) -> tuple[dict[str, str], list[str]]:
    """The variables to set, and a warning for each way to the real workspace's code that they cannot close."""
    variables = {}
    for name in VARIABLES:
        entries = os.environ.get(name, "").split(os.pathsep)
        if (moved := [_moved(entry, worktree, must_exist=name == "PATH") for entry in entries]) != entries:
            variables[name] = os.pathsep.join(moved)
    mirrored = [str(paths.real(worktree.origin / name)) for name in dependencies]
    outside = _site_folders([prefix for prefix in _prefixes() if prefix not in mirrored])
    folders, doubts = _editables(outside, worktree)
    if folders:
        rest = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [rest, *dict.fromkeys(folders)]))
    doubts += _installed_copies([*_site_folders(mirrored), *outside], worktree.origin)
    if any(os.path.exists(f"{folder}/pyvenv.cfg") for folder in mirrored):
        # uv would find the project in a new place, and try to install it again, through a cache that it cannot write.
        variables |= {"UV_NO_SYNC": "1", "UV_NO_CACHE": "1"}
    if any(name.endswith("node_modules/") for name in dependencies):
        if can_read_home:
            variables["NODE_OPTIONS"] = f"{os.environ.get('NODE_OPTIONS', '')} --require {_preload(worktree)}".strip()
        else:
            doubts.append("A package in node_modules that loads workspace code by name may get the real workspace's.")
    return variables, doubts


def _moved(entry: str, worktree: Worktree, *, must_exist: bool = False) -> str:
    if not os.path.isabs(entry):
        return entry
    for spelling in (os.path.normpath(entry), paths.real(entry)):
        if paths.inside(spelling, worktree.origin):
            copy = worktree.tree / Path(spelling).relative_to(worktree.origin)
            return entry if must_exist and not copy.exists() else str(copy)
    return entry


def _preload(worktree: Worktree) -> str:
    script = worktree.home / "redirect.cjs"
    disk.replace_file(script, node_packages.redirect_script(worktree.origin, worktree.tree).encode())
    return json.dumps(str(script), ensure_ascii=False)


def _prefixes() -> list[str]:
    named = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")]
    on_path = [os.path.dirname(folder) for folder in os.get_exec_path() if os.path.exists(f"{folder}/python3")]
    usual = [found for pattern in _OTHER_PREFIXES for found in glob.glob(os.path.expanduser(pattern))]
    return list(dict.fromkeys(str(paths.real(one)) for one in (*named, *on_path, *usual) if one))


def _site_folders(prefixes: Sequence[str]) -> list[Path]:
    return [found for prefix in prefixes for found in Path(prefix).glob("lib/py*/*-packages")]


def _editables(site_folders: Sequence[Path], worktree: Worktree) -> tuple[list[str], list[str]]:
    """For environments that are not mirrored: the worktree's folders that must come before theirs, and warnings."""
    folders = []
    doubts = []
    for file in (folder / name for folder in site_folders for name in disk.names_in(folder) if _may_be_editable(name)):
        with suppress(OSError, ValueError, SyntaxError):
            text = file.read_text(errors="replace")
            if not re.search(rf"{re.escape(str(worktree.origin))}(?![\w.-])", text):
                continue
            places = list(_places_in(text))
            folders += [copy for place in places if place and (copy := _moved(place, worktree)) != place]
            if not places or None in places:
                doubts.append(f"{file} makes Python import the real workspace's code, and not the worktree's.")
    return folders, doubts


def _may_be_editable(name: str) -> bool:
    return name.endswith(".pth") or (name.endswith(".py") and "editable" in name)


def _places_in(text: str) -> Iterator[str | None]:
    """The folders that a .pth file or setuptools' finder puts on the import path. None where no folder will do."""
    if mapping := re.search(r"(?m)^MAPPING\b[^=]*= (\{.*\})$", text):
        for module, path in ast.literal_eval(mapping[1]).items():
            yield os.path.dirname(path) if os.path.basename(path) == module else None
    else:
        yield from (line.strip() for line in text.splitlines() if line.startswith("/"))


def _installed_copies(site_folders: Sequence[Path], origin: Path) -> list[str]:
    doubts = []
    for record in (found for folder in site_folders for found in folder.glob("*.dist-info/direct_url.json")):
        with suppress(OSError, ValueError):
            source = table(json.loads(record.read_bytes()))
            is_copy = "dir_info" in source and not table(source, "dir_info").get("editable")
            if is_copy and paths.inside(unquote(text_at(source, "url").removeprefix("file://")), origin):
                name = record.parent.name.partition("-")[0]
                doubts.append(
                    f"{name} is installed as a copy in {record.parent.parent}, so tests may import that copy and not "
                    "the worktree's code. Install it as editable."
                )
    return doubts
