"""From a request and the settings to a plan. All that can be refused before Codex starts is refused here."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ask_codex import access, config, continuation, paths
from ask_codex.access import Wish
from ask_codex.arguments import MAX_PROMPT_CHARS, Ask, Review
from ask_codex.codex import binary, catalog, personas
from ask_codex.codex import settings as codex_settings
from ask_codex.codex.command import MAX_ARGUMENT_BYTES, Invocation
from ask_codex.config import Settings
from ask_codex.continuation import Continued
from ask_codex.contract import Model, Sandbox, wider
from ask_codex.errors import Problem
from ask_codex.grant import Permissions
from ask_codex.runs import worktrees
from ask_codex.runs.store import Store, WorktreeRef
from ask_codex.text import one_line
from ask_codex.workspace import review

if TYPE_CHECKING:
    from ask_codex.codex.schema import OutputSchema

DETACHED_MINUTES = 120
MAX_IMAGE_BYTES = 20 << 20
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")


class Job(Model):
    """A request as it is stored, and as a detached run receives it."""

    ask: Ask | None = None
    review: Review | None = None
    caller: Permissions | None = None


class NothingToReview(Exception):
    pass


@dataclass
class Plan:
    codex: Invocation
    settings: Settings
    title: str
    prompt: bytes
    origin: Path  # the cwd in the real workspace, also for a worktree run
    minutes: float
    warnings: list[str]
    folders: list[Path] = field(default_factory=list)  # the call's own addDirs, as far as granted
    continued: Continued | None = None
    worktree: WorktreeRef | None = None
    denied: list[str] = field(default_factory=list)  # what no worktree or diff of ours may hold a copy of
    schema: "OutputSchema | None" = None

    @property
    def resumed_id(self) -> str | None:
        return self.continued.session_id if self.continued and self.codex.subcommand[0] == "resume" else None

    @property
    def is_review(self) -> bool:
        return self.codex.subcommand == ["review"]


def plan(job: Job, store: Store, run_id: str) -> Plan:
    ask = job.ask or _as_task(job.review or Review())
    _check_prompt(ask.prompt)
    if ask.fork and not ask.session_id:
        raise Problem("input", "fork needs a session to branch from.", "Pass a sessionId too, or leave fork out.")
    continued = continuation.recall(ask.session_id) if ask.session_id else None
    origin, worktree = _place(ask, continued, store, run_id)
    loaded = config.load(origin)
    settings, warnings = loaded.settings, loaded.warnings + (continued.warnings if continued else [])
    program = binary.find()
    offers = catalog.load(program)
    offers.require_recent()
    theirs = codex_settings.load(program, origin)
    persona_file = personas.find(ask.agent, origin) if ask.agent else None
    persona = personas.read(persona_file) if persona_file else personas.Persona(developer_instructions="")

    sandbox = continued.sandbox if continued else settings.default_sandbox
    if persona_file and persona.sandbox_mode:
        if wider(persona.sandbox_mode, sandbox) and not personas.is_users_own(persona_file):
            warnings.append(f"{persona_file}: {persona.sandbox_mode} is ignored, since a project may only narrow.")
        else:
            sandbox = persona.sandbox_mode
    images = [_image(name, origin) for name in ask.images or ()]
    wishes = _wishes(ask, origin, Wish(sandbox), settings, continued, images)
    grant, lowered = access.decide(wishes, settings.max_sandbox, theirs, job.caller, store.runs)

    codex = Invocation(program, offers, theirs, origin, grant, images=images, web_search=ask.web_search)
    codex.hooks, codex.trusted_hooks = settings.hooks == "on", settings.trusted_hooks
    last_model = continued.model if continued else None
    named = ask.model or persona.model or (None if last_model else settings.default_model)
    codex.model = offers.resolve(named, settings.model_aliases) if named else last_model
    if job.review:
        codex.subcommand, codex.model = ["review"], codex.model or theirs.text("review_model")
    elif continued:
        codex.subcommand = ["fork" if ask.fork else "resume", continued.session_id]
    chosen = (
        ask.reasoning_effort or persona.model_reasoning_effort or (None if last_model else settings.default_reasoning)
    )
    inherited = continued.effort if continued and last_model else theirs.text("model_reasoning_effort") or "medium"
    codex.effort = _effort(codex, Wish(chosen or inherited, explicit=bool(chosen)), warnings)
    if offers.trusts_by_itself and grant.sandbox != "read-only" and (homes := theirs.untrusted_homes()):
        codex.distrusted = [*theirs.project_folders, paths.main_checkout(origin)]
        warnings.append(
            f"This Codex would trust {homes[0]} unasked, so the project runs as untrusted, without its AGENTS.md. "
            "Trust it in `codex`, or upgrade Codex."
        )
    denied = [*theirs.denied(origin), *(job.caller.denied if job.caller else ())]
    if worktree:
        _move_into(worktree, codex)

    default_minutes = max(settings.default_timeout_minutes, DETACHED_MINUTES if ask.detach else 0)
    return Plan(
        codex=codex,
        settings=settings,
        title=one_line(ask.prompt, 80),
        prompt=_with_persona(ask.prompt, persona.developer_instructions.strip(), codex).encode(),
        origin=origin,
        minutes=ask.timeout_minutes or default_minutes,
        warnings=warnings + lowered,
        folders=[wish.value for wish in wishes.folders if wish.value in grant.folders],
        continued=continued,
        worktree=worktree,
        denied=denied,
        schema=_schema(ask),
    )


def _as_task(request: Review) -> Ask:
    cwd = paths.existing_folder(request.cwd)
    target = review.instructions(cwd, request.base, request.commit)
    if target is None:
        raise NothingToReview
    prompt = f"{target}\n\nFocus on this:\n{request.focus}" if request.focus else target
    shared = request.model_dump(include={"model", "reasoning_effort", "timeout_minutes"})
    return Ask(prompt=prompt, cwd=str(cwd), sandbox="read-only", network=False, **shared)


def _check_prompt(prompt: str) -> None:
    if not prompt.strip() or len(prompt) > MAX_PROMPT_CHARS:
        state = f"has {len(prompt):,} characters" if prompt.strip() else "is empty"
        fix = "Give the task in that space; name large files instead of pasting them."
        raise Problem("input", f"The prompt {state}; Codex takes 1 to {MAX_PROMPT_CHARS:,}.", fix)
    try:
        prompt.encode()
    except UnicodeEncodeError:
        raise Problem("input", "The prompt is not valid Unicode text.", "Send it as UTF-8.") from None


def _place(ask: Ask, continued: Continued | None, store: Store, run_id: str) -> tuple[Path, WorktreeRef | None]:
    """The folder in the real workspace, and the worktree that stands in for it."""
    earlier = continued.worktree if continued else None
    given = ask.cwd or (continued.cwd if continued else None)
    if earlier and given and paths.inside(paths.real(given), tree := worktrees.at(earlier).tree):
        given = os.path.join(earlier.origin, os.path.relpath(paths.real(given), tree))
    origin = paths.existing_folder(given)
    if not earlier and not ask.worktree:
        return origin, None
    root = paths.repository_root(origin)
    if root is None:
        raise Problem("input", f"A worktree needs git, and {origin} is not in a repository.", "Leave worktree out.")
    same = earlier and earlier.origin == str(root) and not ask.fork
    home = earlier.home if earlier and same else str(store.worktrees_of(root) / run_id)
    return origin, WorktreeRef(home=home, origin=str(root), subfolder=os.path.relpath(origin, root))


def _move_into(reference: WorktreeRef, codex: Invocation) -> None:
    """Shift the run to the worktree, and with it the rules about paths in the real workspace."""
    tree, grant = worktrees.at(reference).tree, codex.grant

    def shifted(path: str | Path) -> Path:
        return tree / os.path.relpath(path, reference.origin) if paths.inside(path, reference.origin) else Path(path)

    grant.limits |= {str(shifted(path)): rule for path, rule in grant.limits.items() if rule == "read"}
    codex.distrusted += [shifted(folder) for folder in codex.distrusted]
    grant.folders = [shifted(folder) for folder in grant.folders]
    codex.cwd = shifted(codex.cwd)
    # The real workspace may itself lie in a writable place, such as the temporary folder.
    if any(paths.inside(reference.origin, folder) for folder in grant.writable()):
        grant.limits[reference.origin] = "read"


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
        folders = [Wish(paths.real(name)) for name in (continued.folders if continued else ()) if os.path.isdir(name)]
    network: Wish[bool | None] = Wish(continued.network if continued else settings.default_network)
    return access.Wishes(
        cwd=origin,
        sandbox=Wish(asked, explicit=True) if asked else default,
        network=network if ask.network is None else Wish(ask.network, explicit=True),
        folders=folders,
        reads=images,
        web_search=bool(ask.web_search),
    )


def _effort(codex: Invocation, wish: Wish[str | None], warnings: list[str]) -> str | None:
    offer = codex.catalog.offer(codex.model or codex.settings.text("model"))
    if not wish.value or not offer or not offer.efforts or wish.value in offer.efforts:
        return wish.value
    if wish.explicit and wish.value != "minimal":
        message = f"{offer.slug} has no reasoning effort {one_line(wish.value, 40)}."
        raise Problem("input", message, f"Use one of: {', '.join(offer.efforts)}.")
    at_most = _EFFORTS[: _EFFORTS.index(wish.value)] if wish.value in _EFFORTS else _EFFORTS
    nearest = next((effort for effort in reversed(offer.efforts) if effort in at_most), offer.efforts[0])
    warnings.append(f"{offer.slug} has no reasoning effort {one_line(wish.value, 40)}, so {nearest} is used.")
    return nearest


def _image(name: str, origin: Path) -> Path:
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


def _with_persona(prompt: str, instructions: str, codex: Invocation) -> str:
    """Codex ignores new developer instructions in a continued session, so there they go before the prompt."""
    if not instructions:
        return prompt
    combined = "\n\n".join(filter(None, [codex.settings.text("developer_instructions"), instructions]))
    if not codex.subcommand and len(combined.encode()) * 2 < MAX_ARGUMENT_BYTES:
        codex.instructions = combined
        return prompt
    prompt = f"<persona>\nFrom now on, work by these instructions.\n\n{instructions}\n</persona>\n\n{prompt}"
    _check_prompt(prompt)
    return prompt


def _schema(ask: Ask) -> "OutputSchema | None":
    if ask.output_schema is None:
        return None
    from ask_codex.codex.schema import OutputSchema

    return OutputSchema(ask.output_schema)
