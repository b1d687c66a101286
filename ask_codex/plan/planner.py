"""Putting a plan together."""

import os
from dataclasses import replace
from pathlib import Path

from ask_codex.codex import binary, capabilities, exec_rules, inquiry, legacy
from ask_codex.codex.personas import Persona
from ask_codex.codex.spec import Fork, New, Resume, Review, Start, TurnSpec
from ask_codex.model.arguments import Ask, ReviewRequest
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, wider
from ask_codex.model.settings import Settings
from ask_codex.model.text import one_line
from ask_codex.plan import access, briefing, choices, config, continuation, inputs, place, proof, protected
from ask_codex.plan.access import Wish
from ask_codex.plan.continuation import Continued
from ask_codex.plan.plan import Job, Plan
from ask_codex.store import kept
from ask_codex.store.records import Run
from ask_codex.system import paths, project

DETACHED_MINUTES = 120


def plan(job: Job, run: Run) -> Plan:
    ask = job.ask or inputs.review_as_task(job.review or ReviewRequest())
    inputs.check_prompt(ask.prompt)
    if ask.fork and not ask.session_id:
        raise Problem("input", "A fork needs a session to branch from.", "Pass `sessionId` too, or leave `fork` out.")
    if ask.interrupt and (ask.fork or not ask.session_id):
        fix = "Pass its `sessionId`, without `fork`; or leave `interrupt` out."
        raise Problem("input", "`interrupt` needs the session that it stops and goes on with.", fix)
    continued = continuation.recall(ask.session_id) if ask.session_id else None
    origin, worktree = place.choose(ask, continued, run.store, run.id)
    images = [inputs.image(name, origin) for name in ask.images or ()]
    schema = inputs.schema(ask)

    loaded = config.load(origin)
    settings = loaded.settings
    program = binary.find()
    abilities = capabilities.load(program)
    abilities.require_recent()
    theirs = inquiry.load(program, origin)

    inherited = _inherited_sandbox(continued, settings)
    persona, persona_warnings = choices.persona(ask.agent, origin, inherited, theirs)
    wishes = replace(_wishes(ask, origin, persona, inherited, settings, continued), reads=tuple(images))
    if worktree:
        wishes = replace(wishes, worktree=(Path(worktree.origin), kept.at(worktree).tree))
    rules = exec_rules.kinds(theirs.exec_rules())
    bounds = access.Bounds(settings.max_sandbox, theirs, job.caller, protected.find(), run.store.runs, *rules)
    decision = access.decide(wishes, bounds)

    note = continued.note if continued else None
    max_tokens = ask.max_tokens or (note.max_tokens if note else None)
    spec = TurnSpec(
        binary=program,
        capabilities=abilities,
        settings=theirs,
        run_id=run.id,
        scratch=run.scratch,
        cwd=decision.cwd,
        grant=decision.grant,
        start=Review() if job.review else _start(ask, continued),
        prompt=ask.prompt,
        minutes=ask.timeout_minutes or max(settings.default_timeout_minutes, DETACHED_MINUTES if ask.detach else 0),
        max_tokens=max_tokens or settings.default_max_tokens,
        conveyance=decision.conveyance,
        ignores_rules=decision.ignores_rules,
        images=tuple(images),
        schema=schema.strict if schema else None,
        web_search=decision.web_search,
        hooks=settings.hooks == "on",
        trusted_hooks=settings.trusted_hooks,
    )
    spec, model_warnings = choices.with_model(spec, ask, persona, continued, settings)
    spec, trust_warnings = _with_project_untrusted(spec, origin, wishes.worktree)
    lost = []
    if not ask.cwd and not continued and project.is_no_project(origin):
        lost.append(f"ask-codex started in {origin}, outside any project. Pass the project's folder as `cwd`.")
    reach = project.workspace_of(origin) if decision.grant.sandbox == "danger-full-access" else origin
    watched = [] if decision.grant.sandbox == "read-only" else [reach, *decision.folders]
    check, check_warnings = (None, []) if job.review else proof.choose(ask, note, loaded, spec, worktree)
    news = "" if job.review else briefing.of(check, wishes.worktree)
    return Plan(
        spec=briefing.told(spec, persona.developer_instructions.strip(), news, note.briefing if note else ""),
        settings=settings,
        bounds=bounds,
        title=one_line(ask.prompt, 80),
        origin=origin,
        warnings=(
            *lost,
            *loaded.warnings,
            *persona_warnings,
            *decision.warnings,
            *model_warnings,
            *trust_warnings,
            *check_warnings,
        ),
        folders=decision.folders,
        follows_config=decision.follows_config,
        watched=tuple(access.moved(folder, wishes.worktree) for folder in watched),
        continued=continued,
        worktree=worktree,
        schema=schema,
        proof=check,
        named_check=ask.check or (note.check if note else None),
        named_max_tokens=max_tokens,
        briefing=news,
    )


def _inherited_sandbox(continued: Continued | None, settings: Settings) -> Sandbox | None:
    """The session's mode, or the user's default. None leaves it to Codex's own config."""
    if continued:
        return None if continued.follows_config else continued.sandbox
    return settings.default_sandbox


def _start(ask: Ask, continued: Continued | None) -> Start:
    if continued is None:
        return New()
    return Fork(continued.session_id) if ask.fork else Resume(continued.session_id, continued.file)


def _with_project_untrusted(
    spec: TurnSpec, origin: Path, worktree: tuple[Path, Path] | None
) -> tuple[TurnSpec, list[str]]:
    home = legacy.would_trust_unasked(spec.capabilities, spec.settings)
    if home is None or spec.grant.sandbox == "read-only":
        return spec, []
    warning = (
        f"This Codex would trust {home} unasked, so the project runs as untrusted, without its AGENTS.md. "
        "Trust it in `codex`, or upgrade Codex."
    )
    folders = legacy.folders_that_carry_trust(origin)
    return replace(spec, distrusted=(*folders, *(access.moved(folder, worktree) for folder in folders))), [warning]


def _wishes(
    ask: Ask, origin: Path, persona: Persona, inherited: Sandbox | None, settings: Settings, continued: Continued | None
) -> access.Wishes:
    staged: Sandbox | None = ask.stage and ("read-only" if ask.stage == "review" else "workspace-write")
    if staged and ask.sandbox and wider(ask.sandbox, staged):
        message = f"Stage {ask.stage} means {staged}, and sandbox {ask.sandbox} is wider."
        raise Problem("input", message, "Pass only one of `stage` and `sandbox`.")
    asked = ask.sandbox or staged
    if ask.add_dirs is not None:
        folders = [Wish(paths.existing_folder(name, "addDirs", origin), explicit=True) for name in ask.add_dirs]
    else:
        # A folder that has since become a link was never granted.
        earlier = (Path(name) for name in (continued.folders if continued else ()) if os.path.isdir(name))
        folders = [Wish(folder) for folder in earlier if paths.real(folder) == folder]
    network: Wish[bool | None] = Wish(continued.network if continued else settings.default_network)
    search: Wish[str | None] = Wish(persona.web_search)
    return access.Wishes(
        cwd=origin,
        sandbox=Wish(asked, explicit=True) if asked else Wish(persona.sandbox_mode or inherited),
        network=network if ask.network is None else Wish(ask.network, explicit=True),
        folders=tuple(folders),
        web_search=search if ask.web_search is None else Wish("live" if ask.web_search else "disabled", explicit=True),
    )
