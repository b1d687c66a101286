"""What Codex's reviewer reports."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ask_codex.model.base import Json
from ask_codex.model.loose import listed, table, text_at
from ask_codex.model.result import Finding
from ask_codex.system import paths


@dataclass(frozen=True)
class Judgement:
    verdict: str | None
    explanation: str
    findings: tuple[Finding, ...]


def read(output: Json, root: Path) -> Judgement:
    verdict = text_at(output, "overall_correctness") or None
    return Judgement(verdict, text_at(output, "overall_explanation"), tuple(_findings(output, root)))


def _findings(review: Json, root: Path) -> list[Finding]:
    """Most serious first, with paths relative to the repository."""
    found = []
    for entry in listed(review.get("findings")):
        place = table(entry, "code_location")
        lines = table(entry, "code_location", "line_range")
        path = text_at(place, "absolute_file_path")
        with suppress(ValidationError, ValueError):
            relative = os.path.relpath(paths.unaliased(root / path), root) if path else None
            located = {"path": relative, "line": lines.get("start"), "endLine": lines.get("end")}
            found.append(Finding.model_validate(table(entry) | located))
    return sorted(found, key=lambda finding: 99 if finding.priority is None else finding.priority)
