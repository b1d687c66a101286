"""The model, effort and persona of a run. The call beats the persona, which beats the session and the settings."""

from pathlib import Path

from ask_codex.codex import personas
from ask_codex.codex.command import MAX_ARGUMENT_BYTES, Invocation
from ask_codex.codex.personas import Persona
from ask_codex.model.arguments import Ask
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, wider
from ask_codex.model.settings import Settings
from ask_codex.model.text import one_line, some
from ask_codex.plan.continuation import Continued
from ask_codex.plan.inputs import check_prompt

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


def persona(name: str | None, cwd: Path, sandbox: Sandbox, warnings: list[str]) -> Persona:
    """The named persona, or an empty one. A project's own may not widen the sandbox that would hold without it."""
    if name is None:
        return Persona(developer_instructions="")
    file = personas.find(name, cwd)
    found = personas.read(file)
    if found.ignored_keys:
        warnings.append(f"{file}: ask-codex does not use {some(found.ignored_keys)}.")
    if found.sandbox_mode and wider(found.sandbox_mode, sandbox) and not personas.is_users_own(file):
        warnings.append(f"{file}: {found.sandbox_mode} is ignored, since a project may only narrow the sandbox.")
        found.sandbox_mode = None
    return found


def set_model(
    codex: Invocation, ask: Ask, role: Persona, continued: Continued | None, settings: Settings, warnings: list[str]
) -> None:
    named, chosen = ask.model or role.model, ask.reasoning_effort or role.model_reasoning_effort
    if continued and continued.model:
        codex.model, fallback = continued.model, continued.effort
    else:
        named, chosen = named or settings.default_model, chosen or settings.default_reasoning
        fallback = codex.settings.text("model_reasoning_effort") or "medium"
    if named:
        codex.model = codex.catalog.resolve(named, settings.model_aliases)
    if codex.subcommand == ["review"]:
        codex.model = codex.model or codex.settings.text("review_model")
    codex.effort = _offered_effort(codex, chosen or fallback, bool(chosen), warnings)


def _offered_effort(codex: Invocation, effort: str | None, chosen: bool, warnings: list[str]) -> str | None:
    """An effort that the model lacks is refused if it was chosen, and lowered if it was merely inherited."""
    offer = codex.catalog.offer(codex.model or codex.settings.text("model"))
    if not effort or not offer or not offer.efforts or effort in offer.efforts:
        return effort
    lack = f"{offer.slug} has no reasoning effort {one_line(effort, 40)}"
    if chosen and effort != "minimal":
        raise Problem("input", f"{lack}.", f"Use one of: {', '.join(offer.efforts)}.")
    lower = _EFFORTS[: _EFFORTS.index(effort)] if effort in _EFFORTS else _EFFORTS
    nearest = next((offered for offered in reversed(offer.efforts) if offered in lower), offer.efforts[0])
    warnings.append(f"{lack}, so {nearest} is used.")
    return nearest


def with_persona(prompt: str, instructions: str, codex: Invocation) -> str:
    """Codex ignores new developer instructions in a continued session, so there they go before the prompt."""
    if not instructions:
        return prompt
    combined = "\n\n".join(filter(None, [codex.settings.text("developer_instructions"), instructions]))
    if not codex.subcommand and len(combined.encode()) * 2 < MAX_ARGUMENT_BYTES:
        codex.instructions = combined
        return prompt
    prompt = f"<persona>\nFrom now on, work by these instructions.\n\n{instructions}\n</persona>\n\n{prompt}"
    check_prompt(prompt)
    return prompt
