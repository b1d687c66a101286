"""Putting a plan together."""

import os
from dataclasses import replace
from pathlib import Path

from ask_codex.codex import binary, catalog, configuration
from ask_codex.codex.spec import Fork, New, Resume, Review, Start, TurnSpec
from ask_codex.model.arguments import Ask, ReviewRequest
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, wider
from ask_codex.model.settings import Settings
from ask_codex.model.text import one_line
from ask_codex.plan import access, choices, config, continuation, inputs, place, protected
from ask_codex.plan.access import Wish
from ask_codex.plan.continuation import Continued
from ask_codex.plan.plan import Job, Plan
from ask_codex.store.records import Run
from ask_codex.system import paths, project

DETACHED_MINUTES = 120


def plan(job: Job, run: Run) -> Plan:
    ask = job.ask or inputs.review_as_task(job.review or ReviewRequest())
    inputs.check_prompt(ask.prompt)
    if ask.fork and not ask.session_id:
        raise Problem("input", "A fork needs a session to branch from.", "Pass `sessionId` too, or leave `fork` out.")
    continued = continuation.recall(ask.session_id) if ask.session_id else None
    origin, worktree = place.choose(ask, continued, run.store, run.id)
    images = [inputs.image(name, origin) for name in ask.images or ()]
    schema = inputs.schema(ask)

    loaded = config.load(origin)
    settings = loaded.settings
    program = binary.find()
    offers = catalog.load(program)
    offers.require_recent()
    theirs = configuration.load(program, origin)

    sandbox = continued.sandbox if continued else settings.default_sandbox
    persona, persona_warnings = choices.persona(ask.agent, origin, sandbox)
    wishes = _wishes(ask, origin, Wish(persona.sandbox_mode or sandbox), settings, continued, images)
    bounds = access.Bounds(settings.max_sandbox, theirs, job.caller, protected.find(), run.store.runs)
    decision = access.decide(wishes, bounds)
    grant = decision.grant

    spec = TurnSpec(
        binary=program,
        catalog=offers,
        settings=theirs,
        run_id=run.id,
        scratch=run.scratch,
        cwd=origin,
        grant=grant,
        start=Review() if job.review else _start(ask, continued),
        prompt=ask.prompt,
        minutes=ask.timeout_minutes or max(settings.default_timeout_minutes, DETACHED_MINUTES if ask.detach else 0),
        images=tuple(images),
        schema=schema.strict if schema else None,
        web_search=ask.web_search,
        hooks=settings.hooks == "on",
        trusted_hooks=settings.trusted_hooks,
    )
    spec, model_warnings = choices.with_model(spec, ask, persona, continued, settings)
    spec, trust_warnings = _with_project_untrusted(spec)
    folders = tuple(wish.value for wish in wishes.folders if wish.value in grant.folders)
    reach = project.workspace_of(origin) if grant.sandbox == "danger-full-access" else origin
    made = Plan(
        spec=choices.with_instructions(spec, persona.developer_instructions.strip()),
        settings=settings,
        bounds=bounds,
        title=one_line(ask.prompt, 80),
        origin=origin,
        warnings=(*loaded.warnings, *persona_warnings, *decision.warnings, *model_warnings, *trust_warnings),
        folders=folders,
        watched=() if grant.sandbox == "read-only" else (reach, *folders),
        continued=continued,
        worktree=worktree,
        schema=schema,
    )
    return place.moved_into(worktree, made) if worktree else made


def _start(ask: Ask, continued: Continued | None) -> Start:
    if continued is None:
        return New()
    return Fork(continued.session_id) if ask.fork else Resume(continued.session_id, continued.file)


def _with_project_untrusted(spec: TurnSpec) -> tuple[TurnSpec, list[str]]:
    """A trusted project's config starts programs outside the sandbox."""
    if not spec.catalog.trusts_by_itself or spec.grant.sandbox == "read-only":
        return spec, []
    if not (homes := spec.settings.untrusted_homes()):
        return spec, []
    warning = (
        f"This Codex would trust {homes[0]} unasked, so the project runs as untrusted, without its AGENTS.md. "
        "Trust it in `codex`, or upgrade Codex."
    )
    return replace(spec, distrusted=(*spec.settings.project_folders, project.main_checkout(spec.cwd))), [warning]


def _wishes(
    ask: Ask, origin: Path, default: Wish[Sandbox], settings: Settings, continued: Continued | None, images: list[Path]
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
        kept = (Path(name) for name in (continued.folders if continued else ()) if os.path.isdir(name))
        folders = [Wish(folder) for folder in kept if paths.real(folder) == folder]
    network: Wish[bool | None] = Wish(continued.network if continued else settings.default_network)
    return access.Wishes(
        cwd=origin,
        sandbox=Wish(asked, explicit=True) if asked else default,
        network=network if ask.network is None else Wish(ask.network, explicit=True),
        folders=folders,
        reads=images,
        web_search=bool(ask.web_search),
    )
