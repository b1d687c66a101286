"""What a run leaves for its session's next one to know."""

from ask_codex.codex.outcome import TurnOutcome
from ask_codex.model.result import Result, total
from ask_codex.plan.plan import Plan
from ask_codex.run.conclude import tokens, touched
from ask_codex.run.evidence import Changes
from ask_codex.store.formats import SessionNote


def at_start(plan: Plan) -> SessionNote:
    """This stands if the run's owner is killed, so whatever the run does counts as unproven."""
    grant = plan.spec.grant
    earlier = plan.continued
    return SessionNote(
        format=1,
        cwd=str(plan.origin),
        sandbox=grant.sandbox,
        model=plan.spec.model or plan.spec.settings.model,
        effort=plan.spec.effort,
        follows_config=plan.follows_config,
        network=grant.network and grant.sandbox != "danger-full-access",
        folders=[str(folder) for folder in plan.folders],
        worktree=plan.worktree,
        check=plan.named_check,
        max_tokens=plan.named_max_tokens,
        is_unproven=plan.proof is not None,
        touched=touched(plan, Changes()),
        briefing=plan.briefing,
        usage=earlier.usage if earlier else None,
        uncounted=earlier.uncounted if earlier else None,
    )


def at_end(plan: Plan, turn: TurnOutcome, changes: Changes, result: Result) -> SessionNote:
    note = at_start(plan)
    needed_proof = plan.proof is not None and bool(
        plan.proof.is_due or result.check or (changes.files and result.is_error)
    )
    is_unproven = needed_proof and not result.has_passed
    return note.but(
        model=(turn.in_force and turn.in_force.model) or note.model,
        is_unproven=is_unproven,
        touched=touched(plan, changes) if is_unproven else [],
        rollout_name=turn.session_file.name if turn.session_file else "",
        rollout_bytes=turn.session_bytes,
        usage=tokens(plan, turn)[1],
        uncounted=total(note.uncounted, turn.uncounted),
    )
