"""Putting a plan together."""

import os
from pathlib import Path

from ask_codex.codex import binary, catalog
from ask_codex.codex import settings as codex_settings
from ask_codex.codex.command import Invocation
from ask_codex.model.arguments import Ask, Review
from ask_codex.model.errors import Problem
from ask_codex.model.sandbox import Sandbox, wider
from ask_codex.model.settings import Settings
from ask_codex.model.text import one_line
from ask_codex.plan import access, choices, config, continuation, inputs, place
from ask_codex.plan.access import Wish
from ask_codex.plan.continuation import Continued
from ask_codex.plan.plan import Job, Plan
from ask_codex.store.records import Store
from ask_codex.system import paths, project

DETACHED_MINUTES = 120


def plan(job: Job, store: Store, run_id: str) -> Plan:
    ask = job.ask or inputs.review_as_task(job.review or Review())
    inputs.check_prompt(ask.prompt)
    if ask.fork and not ask.session_id:
        raise Problem("input", "fork needs a session to branch from.", "Pass a sessionId too, or leave fork out.")
    continued = continuation.recall(ask.session_id) if ask.session_id else None
    origin, worktree = place.choose(ask, continued, store, run_id)
    images = [inputs.image(name, origin) for name in ask.images or ()]

    loaded = config.load(origin)
    settings, warnings = loaded.settings, loaded.warnings + (continued.warnings if continued else [])
    program = binary.find()
    offers = catalog.load(program)
    offers.require_recent()
    theirs = codex_settings.load(program, origin)

    sandbox = continued.sandbox if continued else settings.default_sandbox
    persona = choices.persona(ask.agent, origin, sandbox, warnings)
    wishes = _wishes(ask, origin, Wish(persona.sandbox_mode or sandbox), settings, continued, images)
    grant = access.decide(wishes, settings.max_sandbox, theirs, job.caller, store.runs, warnings)
    folders = [wish.value for wish in wishes.folders if wish.value in grant.folders]

    codex = Invocation(program, offers, theirs, origin, grant, images=images, web_search=ask.web_search)
    codex.hooks, codex.trusted_hooks = settings.hooks == "on", settings.trusted_hooks
    if job.review:
        codex.subcommand = ["review"]
    elif continued:
        codex.subcommand = ["fork" if ask.fork else "resume", continued.session_id]
    choices.set_model(codex, ask, persona, continued, settings, warnings)
    _keep_project_untrusted(codex, warnings)

    reach = project.workspace_of(origin) if grant.sandbox == "danger-full-access" else origin
    made = Plan(
        codex=codex,
        settings=settings,
        title=one_line(ask.prompt, 80),
        prompt=choices.with_persona(ask.prompt, persona.developer_instructions.strip(), codex).encode(),
        origin=origin,
        minutes=ask.timeout_minutes or max(settings.default_timeout_minutes, DETACHED_MINUTES if ask.detach else 0),
        warnings=warnings,
        folders=folders,
        watched=[] if grant.sandbox == "read-only" else [reach, *folders],
        continued=continued,
        worktree=worktree,
        schema=inputs.schema(ask),
    )
    if worktree:
        place.move_into(worktree, made)
    return made


def _keep_project_untrusted(codex: Invocation, warnings: list[str]) -> None:
    """A trusted project's config starts programs outside the sandbox."""
    if not codex.catalog.trusts_by_itself or codex.grant.sandbox == "read-only":
        return
    if homes := codex.settings.untrusted_homes():
        codex.distrusted = [*codex.settings.project_folders, project.main_checkout(codex.cwd)]
        warnings.append(
            f"This Codex would trust {homes[0]} unasked, so the project runs as untrusted, without its AGENTS.md. "
            "Trust it in `codex`, or upgrade Codex."
        )


def _wishes(
    ask: Ask, origin: Path, default: Wish[Sandbox], settings: Settings, continued: Continued | None, images: list[Path]
) -> access.Wishes:
    staged: Sandbox | None = ask.stage and ("read-only" if ask.stage == "review" else "workspace-write")
    if staged and ask.sandbox and wider(ask.sandbox, staged):
        message = f"Stage {ask.stage} means {staged}, and sandbox {ask.sandbox} is wider."
        raise Problem("input", message, "Pass only one of them.")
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
