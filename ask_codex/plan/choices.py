"""The model, effort and persona of a run. The call beats the persona, which beats the session and the settings."""

from dataclasses import replace
from pathlib import Path

from ask_codex.codex import personas
from ask_codex.codex.personas import Persona
from ask_codex.codex.spec import MAX_INSTRUCTION_BYTES, New, Review, TurnSpec
from ask_codex.model.arguments import Ask
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, wider
from ask_codex.model.settings import Settings
from ask_codex.model.text import one_line, some
from ask_codex.plan.continuation import Continued
from ask_codex.plan.inputs import check_prompt

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


def persona(name: str | None, cwd: Path, sandbox: Sandbox) -> tuple[Persona, list[str]]:
    """The named persona, or an empty one. A project's own may not widen the sandbox that would hold without it."""
    if name is None:
        return Persona(developer_instructions=""), []
    file = personas.find(name, cwd)
    found = personas.read(file)
    warnings = [f"{file}: ask-codex does not use {some(found.ignored_keys)}."] if found.ignored_keys else []
    if found.sandbox_mode and wider(found.sandbox_mode, sandbox) and not personas.is_users_own(file):
        warnings.append(f"{file}: {found.sandbox_mode} is ignored, since a project may only narrow the sandbox.")
        found = found.but(sandbox_mode=None)
    return found, warnings


def with_model(
    spec: TurnSpec, ask: Ask, role: Persona, continued: Continued | None, settings: Settings
) -> tuple[TurnSpec, list[str]]:
    named = ask.model or role.model
    chosen = ask.reasoning_effort or role.model_reasoning_effort
    model = continued.model if continued else None
    if continued and model:
        fallback = continued.effort
    else:
        named = named or settings.default_model
        chosen = chosen or settings.default_reasoning
        fallback = spec.settings.effort or "medium"
    if named:
        model = spec.catalog.resolve(named, settings.model_aliases)
    if isinstance(spec.start, Review):
        model = model or spec.settings.review_model
    effort = chosen or fallback
    offer = spec.catalog.offer(model or spec.settings.model)
    if not effort or not offer or not offer.efforts or effort in offer.efforts:
        return replace(spec, model=model, effort=effort), []

    # An effort that the model lacks is refused if it was chosen, and lowered if it was merely inherited.
    lack = f"{offer.slug} has no reasoning effort {one_line(effort, 40)}"
    if chosen and effort != "minimal":
        raise Problem("input", f"{lack}.", f"Use one of: {', '.join(offer.efforts)}.")
    lower = _EFFORTS[: _EFFORTS.index(effort)] if effort in _EFFORTS else _EFFORTS
    nearest = next((offered for offered in reversed(offer.efforts) if offered in lower), offer.efforts[0])
    return replace(spec, model=model, effort=nearest), [f"{lack}, so {nearest} is used."]


def with_instructions(spec: TurnSpec, instructions: str) -> TurnSpec:
    """Codex ignores new developer instructions in a continued session, so there they go before the prompt."""
    if not instructions:
        return spec
    combined = "\n\n".join(filter(None, [spec.settings.instructions, instructions]))
    if isinstance(spec.start, New) and len(combined.encode()) < MAX_INSTRUCTION_BYTES:
        return replace(spec, start=New(combined))
    prompt = f"<persona>\nFrom now on, work by these instructions.\n\n{instructions}\n</persona>\n\n{spec.prompt}"
    check_prompt(prompt)
    return replace(spec, prompt=prompt)
