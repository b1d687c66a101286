"""Checking what is sent to the model: the prompt, images, a review's target and the output schema."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ask_codex.model.arguments import MAX_PROMPT_CHARS, Ask, ReviewRequest
from ask_codex.model.errors import Call, Problem
from ask_codex.plan.plan import NothingToReview
from ask_codex.store import kept, records
from ask_codex.system import paths
from ask_codex.workspace import review_target

if TYPE_CHECKING:
    from ask_codex.codex.schema import OutputSchema

MAX_IMAGE_BYTES = 20 << 20


def review_as_task(request: ReviewRequest) -> Ask:
    if request.run_id:
        cwd, target = _target_of_run(request, request.run_id)
    else:
        cwd = paths.existing_folder(request.cwd)
        target = review_target.instructions(cwd, request.base, request.commit)
    if target is None:
        raise NothingToReview
    prompt = f"{target}\n\nFocus on this:\n{request.focus}" if request.focus else target
    shared = request.model_dump(include={"model", "reasoning_effort", "timeout_minutes"})
    return Ask(prompt=prompt, cwd=str(cwd), sandbox="read-only", network=False, **shared)


def _target_of_run(request: ReviewRequest, run_id: str) -> tuple[Path, str | None]:
    if request.base or request.commit:
        raise Problem("input", "`runId` cannot go with `base` or `commit`.", "Pass only one of them.")
    run = records.find(run_id)
    if run.alive:
        raise Problem(
            "busy", f"Run {run.id} is still working.", "Wait for it with", Call("CodexRun", {"runId": run.id})
        )
    kept.refresh_diff(run)
    record = run.load()
    cwd = record.result.cwd
    if record.worktree and record.result.worktree != "kept":
        cwd = f"{record.worktree.origin}/{record.worktree.subfolder}"
    file = run.folder / records.FILES["diff"]
    if not file.exists():
        return paths.existing_folder(cwd), None
    with open(file, encoding="utf-8", errors="replace") as diff:
        return paths.existing_folder(cwd), review_target.of_diff(diff.read(review_target.MAX_QUOTED_CHARS), file)


def check_prompt(prompt: str) -> None:
    if not prompt.strip() or len(prompt) > MAX_PROMPT_CHARS:
        state = f"has {len(prompt):,} characters" if prompt.strip() else "is empty"
        fix = "Give the task in that space; name large files instead of pasting them."
        raise Problem("input", f"The prompt {state}; Codex takes 1 to {MAX_PROMPT_CHARS:,}.", fix)
    try:
        prompt.encode()
    except UnicodeEncodeError:
        raise Problem("input", "The prompt is not valid Unicode text.", "Send it as UTF-8.") from None


def image(name: str, origin: Path) -> Path:
    path = paths.real(origin / os.path.expanduser(name))
    # Codex would go on without a word about an image that it cannot read.
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise Problem("input", f"The image {path} does not exist or cannot be read.", "Correct its path.")
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise Problem("input", f"The image {path} is over the limit of {MAX_IMAGE_BYTES >> 20} MB.", "Shrink it.")
    with open(path, "rb") as file:
        if not file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")):
            raise Problem("input", f"{path} is not a PNG, JPEG, GIF or WebP image.", "Convert it to one of those.")
    return path


def schema(ask: Ask) -> "OutputSchema | None":
    if ask.output_schema is None:
        return None
    # Only here, since the validator takes 40 ms to import.
    from ask_codex.codex.schema import OutputSchema

    return OutputSchema(ask.output_schema)
