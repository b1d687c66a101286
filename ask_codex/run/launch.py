"""The last steps before Codex starts: the worktree, the session's lock, the files that its flags name."""

import json
import time
from dataclasses import replace
from pathlib import Path

import anyio

from ask_codex.codex import rollout
from ask_codex.codex.binary import INSTALL
from ask_codex.model.errors import Problem
from ask_codex.plan.plan import Plan
from ask_codex.run.recorder import Recorder
from ask_codex.store import worktrees
from ask_codex.store.records import Run, WorktreeRef
from ask_codex.system import disk, paths
from ask_codex.system.child import Child
from ask_codex.system.disk import locked

# Codex usually lets go of a session within 20 ms of its turn's end.
_BRIEF_SECONDS = 0.1


def enter_worktree(reference: WorktreeRef, plan: Plan, recorder: Recorder) -> list[str]:
    """Make the worktree unless it is there. Returns the ignored names that were left out of a new one."""
    worktree, left_out = worktrees.at(reference), []
    # Once announced, it is safe from apply, discard and pruning.
    with locked(disk.private_folder(worktree.home.parent)):
        recorder.ticket.announce(plan.codex.cwd, [], [])
    if not worktree.exists:
        earlier = plan.continued.worktree if plan.continued else None
        parent = worktrees.at(earlier) if earlier and earlier.origin == reference.origin else None
        left_out = worktree.create(parent if parent and parent.exists else None, plan.codex.grant.denied)
    recorder.result.worktree = "kept"
    for folder in (plan.codex.cwd, *plan.codex.grant.folders):
        if paths.inside(paths.real(folder), worktree.tree):
            folder.mkdir(parents=True, exist_ok=True)
    return left_out


async def wait_for_writer(session_id: str, minutes: float, recorder: Recorder) -> None:
    """The session's last Codex may still be shutting down, or a person may have it open."""
    began, told = time.monotonic(), False
    while rollout.has_writer(session_id):
        waited = time.monotonic() - began
        if waited > minutes * 60:
            raise Problem("session", "Another Codex keeps this session open.", "Close it there, or pass fork.")
        if waited > _BRIEF_SECONDS and not told:
            recorder.progress("queued: waiting for another Codex to close this session")
            told = True
        await anyio.sleep(0.025 if told else 0.003)


def start(plan: Plan, run: Run, placeholders: list[str]) -> Child:
    codex, schema_file = plan.codex, None
    for folder in (codex.cwd, *codex.grant.folders):
        if paths.real(folder) != folder:
            raise Problem("sandbox", f"{folder} has become a link since it was allowed.", "Pass the real folder.")
    try:
        if plan.schema:
            schema_file = disk.private_folder(run.scratch) / "schema.json"
            disk.replace_file(schema_file, json.dumps(plan.schema.strict).encode())
        images = [_without_comma(image, run.scratch, number) for number, image in enumerate(codex.images)]
        return Child(
            replace(codex, images=images).argv(run.id, schema_file),
            cwd=codex.cwd,
            env=codex.binary.environment(),
            run_id=run.id,
            placeholders=placeholders,
            scratch=run.scratch,
            sandboxed=codex.grant.sandbox != "danger-full-access",
        )
    except OSError as error:
        if error.filename == codex.binary.path:
            raise Problem("codex_missing", f"{error.filename} cannot start: {error.strerror}.", INSTALL) from None
        fix = "Check that the workspace exists, and that the disk has room."
        raise Problem("crash", f"Codex could not be started: {error}", fix) from None


def _without_comma(image: Path, scratch: Path, number: int) -> Path:
    """Codex splits an image's path at each comma."""
    if "," not in str(image):
        return image
    link = disk.private_folder(scratch) / f"{number}-{image.name.replace(',', '_')}"
    if not link.is_symlink():
        link.symlink_to(image)
    return link
