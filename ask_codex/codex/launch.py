"""Starting `codex exec`, with the files that its flags name."""

import json
import os
from dataclasses import replace
from pathlib import Path

from ask_codex.codex import command, reaper
from ask_codex.codex.binary import INSTALL
from ask_codex.codex.spec import TurnSpec
from ask_codex.model.errors import Problem
from ask_codex.system import disk, paths
from ask_codex.system.child import Child, new_marker
from ask_codex.system.stop import Placeholders


def start(spec: TurnSpec) -> Child:
    for folder in (spec.cwd, *map(Path, spec.grant.folders)):
        if paths.real(folder) != folder:
            raise Problem("sandbox", f"{folder} has become a link since it was allowed.", "Pass the real folder.")
    marker = new_marker(spec.run_id)
    try:
        schema_file = None
        if spec.schema:
            schema_file = disk.private_folder(spec.scratch) / "schema.json"
            disk.replace_file(schema_file, json.dumps(spec.schema).encode())
        images = tuple(_without_comma(image, spec.scratch, number) for number, image in enumerate(spec.images))
        return Child(
            command.argv(replace(spec, images=images), schema_file, reaper.config(spec, marker)),
            cwd=spec.cwd,
            env=spec.binary.environment() | dict(spec.git_guard),
            marker=marker,
            placeholders=placeholders(spec),
            scratch=spec.scratch,
            sandboxed=spec.grant.sandbox != "danger-full-access",
        )
    except OSError as error:
        if error.filename == spec.binary.path:
            raise Problem("codex_missing", f"{error.filename} cannot start: {error.strerror}.", INSTALL) from None
        fix = "Check that the workspace exists, and that the disk has room."
        raise Problem("crash", f"Codex could not be started: {error}", fix) from None


def placeholders(spec: TurnSpec) -> Placeholders:
    registry = f"{os.environ.get('TMPDIR') or '/tmp'}/codex-bwrap-synthetic-mount-targets-{os.geteuid()}"
    return Placeholders(spec.placeholders, f"{registry}/lock", "--sandbox-policy-cwd")


def _without_comma(image: Path, scratch: Path, number: int) -> Path:
    """Codex splits an image's path at each comma."""
    if "," not in str(image):
        return image
    link = disk.private_folder(scratch) / f"{number}-{image.name.replace(',', '_')}"
    if not link.is_symlink():
        link.symlink_to(image)
    return link
