"""What Codex is told besides the caller's prompt, which is never rewritten."""

from dataclasses import replace
from pathlib import Path

from ask_codex.codex.spec import MAX_INSTRUCTION_BYTES, New, TurnSpec
from ask_codex.plan.inputs import check_prompt
from ask_codex.plan.proof import Proof


def of(proof: Proof | None, worktree: tuple[Path, Path] | None) -> str:
    parts = []
    if worktree:
        origin, tree = worktree
        parts.append(
            f"You are in {tree}, a copy of {origin}. Take any path under the original to mean the same path in the "
            "copy, and make all changes in the copy."
        )
    if proof:
        parts.append(
            "When you finish, this check is run in your folder, and must exit with 0. Never weaken a test to pass it."
            f"\n<check>\n{proof.command}\n</check>"
        )
    return "\n\n".join(parts)


def told(spec: TurnSpec, persona: str, briefing: str, earlier: str) -> TurnSpec:
    """Codex ignores new developer instructions in a continued session, so there they go around the prompt."""
    if not persona and briefing == earlier:
        return spec
    combined = "\n\n".join(filter(None, [spec.settings.instructions, persona, briefing]))
    if isinstance(spec.start, New) and len(combined.encode()) < MAX_INSTRUCTION_BYTES:
        return replace(spec, start=New(combined))
    prompt = spec.prompt
    if persona:
        prompt = f"<persona>\nFrom now on, work by these instructions.\n\n{persona}\n</persona>\n\n{prompt}"
    if briefing != earlier:
        change = "What you were told before about a copy or a check no longer holds." if earlier else ""
        prompt += "\n\n<ask-codex>\n" + " ".join(filter(None, [change, briefing])) + "\n</ask-codex>"
    check_prompt(prompt)
    return replace(spec, prompt=prompt)
