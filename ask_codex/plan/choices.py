"""The model, effort and persona of a run. The order is the call, persona, stage, session and defaults."""

from dataclasses import replace
from pathlib import Path

from ask_codex.codex import personas
from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.personas import Persona
from ask_codex.codex.spec import Review, TurnSpec
from ask_codex.model.arguments import Ask
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, narrows, wider
from ask_codex.model.settings import Settings, StageChoice
from ask_codex.model.text import one_line, some
from ask_codex.plan.continuation import Continued
from ask_codex.system import paths

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


def persona(name: str | None, cwd: Path, sandbox: Sandbox | None, codex: CodexSettings) -> tuple[Persona, list[str]]:
    """The named persona, or an empty one. A project's own may not widen the sandbox that would hold without it."""
    if name is None:
        return Persona(developer_instructions=""), []
    file = personas.find(name, personas.files(cwd, codex.roles))
    found = personas.read(file, is_declared=str(file) in codex.roles.values())
    warnings = [f"{file}: ask-codex does not use {some(found.ignored_keys)}."] if found.ignored_keys else []
    if found.sandbox_mode and not personas.is_users_own(file):
        if wider(found.sandbox_mode, sandbox or "workspace-write"):
            warnings.append(f"{file}: {found.sandbox_mode} is ignored, since a project may only narrow the sandbox.")
        if not narrows(found.sandbox_mode, sandbox):
            found = found.but(sandbox_mode=None)
    is_trusted = personas.is_users_own(file) or any(paths.inside(file, home) for home in codex.homes)
    if found.web_search == "live" and not is_trusted:
        warnings.append(f"{file}: live web search is ignored, since Codex does not trust this project.")
        found = found.but(web_search=None)
    return found, warnings


def with_model(
    spec: TurnSpec, ask: Ask, role: Persona, continued: Continued | None, settings: Settings
) -> tuple[TurnSpec, list[str]]:
    stage = "review" if isinstance(spec.start, Review) else ask.stage
    staged = (stage and settings.stages.get(stage)) or StageChoice()
    named = ask.model or role.model or staged.model
    chosen = ask.reasoning_effort or role.model_reasoning_effort or staged.reasoning_effort
    model = continued.model if continued else None
    is_settled = model is not None
    if not is_settled:
        named = named or settings.default_model
        chosen = chosen or settings.default_reasoning
    if named:
        model = spec.settings.catalog.resolve(named, settings.model_aliases)
    if isinstance(spec.start, Review):
        model = model or spec.settings.review_model
    offer = spec.settings.catalog.offer(model or spec.settings.model)
    # The API of a model outside the catalog may reject any effort, so it gets none that nobody chose for it.
    if continued and is_settled:
        fallback = continued.effort if offer or model == continued.model else None
    else:
        fallback = spec.settings.effort or ("medium" if offer and offer.efforts else None)
    effort = chosen or fallback
    if not effort or not offer or not offer.efforts or effort in offer.efforts:
        return replace(spec, model=model, effort=effort), []

    # An effort that the model lacks is refused if it was chosen, and lowered if it was merely inherited.
    lack = f"{offer.slug} has no reasoning effort {one_line(effort, 40)}"
    if chosen and effort != "minimal":
        raise Problem("input", f"{lack}.", f"Use one of: {', '.join(offer.efforts)}.")
    lower = _EFFORTS[: _EFFORTS.index(effort)] if effort in _EFFORTS else _EFFORTS
    nearest = next((offered for offered in reversed(offer.efforts) if offered in lower), offer.efforts[0])
    return replace(spec, model=model, effort=nearest), [f"{lack}, so {nearest} is used."]
