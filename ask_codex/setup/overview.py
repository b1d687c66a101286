"""The settings as they stand, and the choices of the /codex picker. Both doors show these."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.codex import binary, catalog, inquiry, personas
from ask_codex.codex.configuration import CodexSettings
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import SANDBOXES, wider
from ask_codex.model.text import encodable
from ask_codex.plan import config

AUTOMATIC = "auto"


def status(cwd: Path) -> Json:
    loaded = config.load(cwd)
    found: Json = {
        "settings": {
            key: {"value": value, "source": encodable(str(loaded.sources.get(key, "default")))}
            for key, value in loaded.settings.model_dump(mode="json").items()
        }
    }
    theirs = CodexSettings()
    try:
        theirs = inquiry.load(binary.find(), cwd)
        offers = theirs.catalog
        found["models"] = {offer.slug: offer.efforts for offer in offers.listed}
        aliases = ("mini", "full", *loaded.settings.model_aliases)
        found["aliases"] = {alias: offers.resolve(alias, loaded.settings.model_aliases) for alias in aliases}
    except Problem as problem:
        loaded.warnings.append(f"{problem.message} {problem.fix}")
    found["personas"] = {
        encodable(name): encodable(str(file)) for name, file in personas.files(cwd, theirs.roles).items()
    }
    found["warnings"] = [*map(encodable, loaded.warnings)]
    return {key: value for key, value in found.items() if value}


def _shown(value: object) -> str:
    if value in (None, {}):
        return "unset"
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe(found: Json) -> str:
    lines = [f"warning: {warning}" for warning in found.get("warnings", [])]
    lines += [f"saved: {line}" for line in found.get("saved", [])]
    if "note" in found:
        lines.append(found["note"])
    for key, entry in found["settings"].items():
        lines.append(f"{key:<22} {_shown(entry['value']):<20} {entry['source']}")
    for heading in ("models", "aliases", "personas"):
        if rows := found.get(heading):
            lines += ["", f"{heading}:"]
            lines += [f"  {name:<20} {' '.join(v) if isinstance(v, list) else v}" for name, v in rows.items()]
    return "\n".join(lines)


@dataclass(frozen=True)
class Question:
    key: str
    title: str
    choices: list[str]
    current: str


def _offers(cwd: Path) -> catalog.Catalog:
    """Settings can be chosen before Codex is installed."""
    with suppress(Problem):
        return inquiry.load(binary.find(), cwd).catalog
    return catalog.Catalog()


def questions(cwd: Path) -> list[Question]:
    settings = config.load(cwd).settings
    offers = _offers(cwd)
    models = ["default", "mini", "full", *settings.model_aliases, *(offer.slug for offer in offers.listed)]
    efforts = [AUTOMATIC, "low", "medium", "high", *(effort for offer in offers.listed for effort in offer.efforts)]
    sandboxes = [*(sandbox for sandbox in SANDBOXES if not wider(sandbox, settings.max_sandbox)), AUTOMATIC]
    rows = (
        ("defaultModel", "Model", models, settings.default_model),
        ("defaultReasoning", "Reasoning effort", efforts, settings.default_reasoning or AUTOMATIC),
        ("defaultSandbox", "Sandbox", sandboxes, settings.default_sandbox or AUTOMATIC),
    )
    return [Question(key, title, list(dict.fromkeys([*choices, now])), now) for key, title, choices, now in rows]


def save_answers(answers: Json, cwd: Path) -> list[str]:
    """Store what the person changed, and say where it went."""
    asked = questions(cwd)
    chosen = {question.key: answers.get(question.key) or question.current for question in asked}
    for question in asked:
        if chosen[question.key] not in question.choices:
            raise Problem(
                "input", f"That is no choice for {question.key}.", f"Pick from {', '.join(question.choices)}."
            )
    changed = [question.key for question in asked if chosen[question.key] != question.current]
    offers = _offers(cwd)
    effort = chosen["defaultReasoning"]
    model = offers.resolve(chosen["defaultModel"], config.load(cwd).settings.model_aliases)
    if changed and model and (offer := offers.offer(model)) and effort not in (AUTOMATIC, "minimal", *offer.efforts):
        raise Problem("input", f"{model} has no reasoning effort {effort}.", f"Pick from {', '.join(offer.efforts)}.")
    return [set_value(key, None if chosen[key] == AUTOMATIC else chosen[key], cwd) for key in changed]


def set_value(key: str, value: object, cwd: Path) -> str:
    key, file = config.save(key, value, cwd)
    line = f"{key} {'unset' if value is None else f'= {value}'} in {file}"
    holder = config.load(cwd).sources.get(key, file)
    return encodable(line if holder == file else f"{line}, but here the value in {holder} holds")
