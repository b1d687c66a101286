"""From a plan and what happened to the result. All of it is pure, and the verdict never rests on an exit code alone."""

import json

from ask_codex.codex.events import InForce
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.codex.refusals import Refusal
from ask_codex.model.errors import Problem, go_on
from ask_codex.model.result import Result, Usage, total
from ask_codex.model.text import encodable, some
from ask_codex.plan.plan import Plan
from ask_codex.run import evidence
from ask_codex.run.blockage import blockage
from ask_codex.run.evidence import MAX_LISTED, Changes
from ask_codex.store.records import SessionNote

# After any other kind of failure, the same session would only fail again.
_RESUMABLE = ("timeout", "cancelled", "api", "crash", "rate_limit", "network", "auth")


def opening(plan: Plan) -> Result:
    """What is known before Codex starts."""
    spec = plan.spec
    return Result(
        status="running",
        run_id=spec.run_id,
        session_id=plan.resumed_id,
        model=spec.model or spec.settings.model,
        reasoning_effort=spec.effort,
        sandbox=spec.grant.sandbox,
        network=spec.grant.network,
        cwd=encodable(str(spec.cwd)),
    ).with_warnings(*plan.warnings)


def nothing_to_review(run_id: str | None) -> Result:
    return Result(status="completed", run_id=run_id, verdict="no changes", answer="There are no changes to review.")


def conclude(plan: Plan, turn: TurnOutcome, changes: Changes) -> Result:
    result = _receipt(plan, turn, changes)
    if turn.problem:
        can_go_on = turn.problem.kind in _RESUMABLE
        return result.failed(turn.problem.resumable(result.session_id) if can_go_on else turn.problem)
    has_sandbox = plan.spec.grant.sandbox != "danger-full-access"
    if turn.sandbox_fault and has_sandbox and not any(one.exit_code == 0 for one in turn.executions):
        # A reviewer that could read nothing has judged nothing.
        return result.but(verdict=None, findings=[]).failed(turn.sandbox_fault, "blocked")
    has_changed = bool(changes.commits) or any(evidence.is_by_codex(change, turn) for change in changes.files)
    if not has_changed and not plan.is_review and (problem := blockage(plan, turn, _refusals(plan, turn))):
        return result.failed(problem, "blocked")
    if not result.answer and not has_changed:
        message = "Codex ended its turn with no answer and no changed file."
        return result.failed(_with_question(Problem("no_answer", message, ""), result, "Give your answer."))
    result = result.but(status="completed")
    return _with_output(result, plan, turn)


def _with_question(problem: Problem, result: Result, prompt: str, **arguments: object) -> Problem:
    if result.session_id is None:
        return problem.resumable(None)
    fix = f"{problem.fix} Ask again with".strip()
    return Problem(problem.kind, problem.message, fix, go_on(result.session_id, prompt, **arguments))


def _with_output(result: Result, plan: Plan, turn: TurnOutcome) -> Result:
    if plan.schema is None:
        return result
    try:
        output = plan.schema.read(turn.last_answer)
    except Problem as problem:
        return result.failed(problem)
    return result.but(output=output, answer=json.dumps(output, ensure_ascii=False))


def _refusals(plan: Plan, turn: TurnOutcome) -> list[Refusal]:
    """Where there is no sandbox, a read-only file system is the machine's own."""
    has_sandbox = plan.spec.grant.sandbox != "danger-full-access" or bool(plan.spec.grant.denied)
    return [refusal for refusal in turn.refusals if has_sandbox or refusal.kind != "write"]


def _receipt(plan: Plan, turn: TurnOutcome, changes: Changes) -> Result:
    before = opening(plan)
    commands = evidence.notable_commands(turn, changes)
    usage, session_usage = _tokens(plan, turn)
    result = _as_recorded(before, turn.in_force).but(
        session_id=turn.session_id or before.session_id,
        answer=turn.answer,
        refused=list(dict.fromkeys(refusal.text for refusal in _refusals(plan, turn)))[:MAX_LISTED],
        commands=commands,
        other_commands=len(turn.executions) - len(commands),
        tool_calls=list(turn.tool_calls[-MAX_LISTED:]),
        sub_agents=len(turn.sub_agents),
        usage=usage,
        session_usage=session_usage,
        quota=dict(turn.quota),
    )
    if judgement := turn.judgement:
        answer = judgement.explanation or result.answer
        result = result.but(verdict=judgement.verdict, findings=list(judgement.findings), answer=answer)
    inherited = plan.continued.warnings if plan.continued and turn.session_id else ()
    result = evidence.with_changes(result.with_warnings(*_cut_off(turn), *inherited), turn, changes)
    return result.with_warnings(*turn.warnings)


def _as_recorded(result: Result, in_force: InForce | None) -> Result:
    if in_force is None:
        return result
    result = result.but(model=in_force.model or result.model, reasoning_effort=in_force.effort)
    allowed = in_force.permissions
    return result.but(sandbox=allowed.sandbox, network=allowed.network) if allowed else result


def _cut_off(turn: TurnOutcome) -> list[str]:
    if not turn.cut_off or turn.problem:
        return []
    who = f"sub-agent {turn.cut_off[0]} had" if len(turn.cut_off) == 1 else f"sub-agents {some(turn.cut_off)} had"
    return [f"Codex answered before its {who} finished. That work was cut off, and may be half done."]


def _tokens(plan: Plan, turn: TurnOutcome) -> tuple[Usage | None, Usage | None]:
    """This run's tokens, and the session's."""
    earlier = plan.continued
    own_total = None if plan.is_review else turn.session_total
    if earlier is None:
        return total(turn.usage or own_total, turn.uncounted), total(own_total, turn.uncounted)
    if own_total is None:
        return turn.uncounted, total(earlier.usage, turn.uncounted)
    so_far = own_total.plus(earlier.uncounted)
    # With no session file to read, only the stream's count is known, and that is the whole session's.
    own = turn.usage or (so_far.plus(earlier.usage, -1) if earlier.usage else None)
    return total(own, turn.uncounted), so_far.plus(turn.uncounted)


def session_note(plan: Plan, turn: TurnOutcome) -> SessionNote:
    """What a follow-up needs to know."""
    grant = plan.spec.grant
    return SessionNote(
        format=1,
        cwd=str(plan.origin),
        sandbox=grant.sandbox,
        model=(turn.in_force and turn.in_force.model) or plan.spec.model or plan.spec.settings.model,
        effort=plan.spec.effort,
        follows_config=plan.follows_config,
        network=grant.network and grant.sandbox != "danger-full-access",
        folders=[str(folder) for folder in plan.folders],
        worktree=plan.worktree,
        rollout_name=turn.session_file,
        rollout_bytes=turn.session_bytes,
        usage=_tokens(plan, turn)[1],
        uncounted=total(plan.continued.uncounted if plan.continued else None, turn.uncounted),
    )
