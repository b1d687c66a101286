"""From a plan and what happened to the result. All of it is pure, and the verdict never rests on an exit code alone."""

import json
from collections.abc import Iterator

from ask_codex.codex.events import InForce
from ask_codex.codex.outcome import TurnOutcome
from ask_codex.codex.refusals import Refusal
from ask_codex.model.errors import Problem, go_on
from ask_codex.model.result import Check, Result, Usage, total
from ask_codex.model.text import encodable, ending_of, shown_command, some
from ask_codex.plan.plan import Plan
from ask_codex.run import evidence
from ask_codex.run.blockage import blockage
from ask_codex.run.course import Course
from ask_codex.run.evidence import MAX_LISTED, Changes
from ask_codex.shell.reading import read

# After any other kind of failure, the same session would only fail again.
_RESUMABLE = ("timeout", "cancelled", "api", "crash", "rate_limit", "network", "auth", "budget")
_PASSED_TAIL_CHARS = 120
_FAILED_TAIL_CHARS = 2000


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


def under_way(plan: Plan, course: Course, shown: Result) -> Result:
    """What a running run has done, but for its files. Warnings wait for the end, when they are known to hold."""
    result = _receipt(plan, course.turn, Changes()).but(check=_last_check(plan, course, Changes()))
    return result.but(answer="", session_id=shown.session_id, worktree=shown.worktree, warnings=shown.warnings)


def nothing_to_review(run_id: str | None) -> Result:
    return Result(status="completed", run_id=run_id, verdict="no changes", answer="There are no changes to review.")


def conclude(plan: Plan, course: Course, changes: Changes) -> Result:
    turn = course.turn
    result = _receipt(plan, turn, changes).but(check=_last_check(plan, course, changes))
    if problem := turn.problem or (course.checks[-1].stop if course.checks else None):
        can_go_on = problem.kind in _RESUMABLE and problem.call is None
        return result.failed(problem.resumable(result.session_id) if can_go_on else problem)
    has_changed = bool(changes.commits) or any(evidence.is_by_codex(change, turn) for change in changes.files)
    if problem := hindrance(plan, turn, has_changed=has_changed and not course.is_hindered):
        # A reviewer that could read nothing has judged nothing.
        return result.but(verdict=None, findings=[]).failed(problem, "blocked")
    misfit = None
    if plan.schema:
        try:
            output = plan.schema.read(turn.last_answer)
            result = result.but(output=output, answer=json.dumps(output, ensure_ascii=False))
        except Problem as unfit:
            misfit = unfit
    if course.checks and course.checks[-1].exit_code != 0:
        return result.failed(_failed_check(plan, course, result))
    if not result.answer and not has_changed:
        message = "Codex ended its turn with no answer and no changed file."
        call = go_on(result.session_id, "Give your answer.") if result.session_id else None
        return result.failed(Problem("no_answer", message, "Ask again with" if call else "Start it again.", call))
    result = result.failed(misfit) if misfit else result.but(status="completed")
    return result.but(warnings=[*_doubts_of_a_pass(plan, result), *result.warnings])


def _doubts_of_a_pass(plan: Plan, result: Result) -> Iterator[str]:
    if result.check and result.check.touched:
        names = some(result.check.touched)
        yield f"The check passed after tests or their settings were changed: {names}. Read that part of the diff."
    if result.check and plan.proof and read(plan.proof.command).masked:
        yield "The check can exit with 0 although a test in it failed: a pipe, ; or || hides that. Use && instead."


def hindrance(plan: Plan, turn: TurnOutcome, *, has_changed: bool) -> Problem | None:
    """What kept a completed turn from doing its task."""
    has_sandbox = plan.spec.grant.sandbox != "danger-full-access"
    if turn.sandbox_fault and has_sandbox and not any(one.exit_code == 0 for one in turn.executions):
        return turn.sandbox_fault
    return None if has_changed or plan.is_review else blockage(plan, turn, _refusals(plan, turn))


def touched(plan: Plan, changes: Changes) -> list[str]:
    """With those from the session's earlier runs that never passed. A worktree's changes hold them anyway."""
    note = plan.continued.note if plan.continued and not plan.worktree else None
    return list(dict.fromkeys([*changes.touched, *(note.touched if note else ())]))[:MAX_LISTED]


def _last_check(plan: Plan, course: Course, changes: Changes) -> Check | None:
    if not plan.proof or not course.checks:
        return None
    last = course.checks[-1]
    return Check(
        command=shown_command(plan.proof.command),
        exit_code=last.exit_code,
        tries=len(course.checks),
        tail=ending_of(last.ending, _PASSED_TAIL_CHARS if last.exit_code == 0 else _FAILED_TAIL_CHARS),
        touched=touched(plan, changes),
    )


def _failed_check(plan: Plan, course: Course, result: Result) -> Problem:
    last = course.checks[-1]
    if last.obstacle:
        message = f"The check could not start, so the work is kept but unproven: {last.obstacle}."
        return Problem("check", message, "Follow up with this `sessionId`, and a `check` that can run there.")
    why = " Codex's last try changed no file." if course.has_stalled else ""
    message = f"The check failed, whatever the answer says.{why} The work is kept."
    if result.sandbox == "read-only" and plan.bounds.obstacle_to_mode("workspace-write"):
        return Problem("check", message, "No run may write here. Make that change yourself.")
    if result.sandbox == "read-only":
        call = go_on(str(result.session_id), "Make the check pass.", sandbox="workspace-write")
        return Problem("check", message, "It could write nothing in a read-only run. To allow that:", call)
    return Problem("check", message, "To let Codex go on:", go_on(str(result.session_id), "Make the check pass."))


def _refusals(plan: Plan, turn: TurnOutcome) -> list[Refusal]:
    """Where there is no sandbox, a read-only file system is the machine's own."""
    has_sandbox = plan.spec.grant.sandbox != "danger-full-access" or bool(plan.spec.grant.denied)
    return [refusal for refusal in turn.refusals if has_sandbox or refusal.kind != "write"]


def _receipt(plan: Plan, turn: TurnOutcome, changes: Changes) -> Result:
    before = opening(plan)
    commands = evidence.notable_commands(turn, changes)
    usage, session_usage = tokens(plan, turn)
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
        context_used_percent=turn.context_percent if (turn.context_percent or 0) > 50 else None,
        quota=dict(turn.quota),
    )
    if judgement := turn.judgement:
        answer = judgement.explanation or result.answer
        result = result.but(verdict=judgement.verdict, findings=list(judgement.findings), answer=answer)
    inherited = plan.continued.warnings if plan.continued and turn.session_id else ()
    result = evidence.with_changes(
        result.with_warnings(*_cut_off(turn), *_overspent(plan, turn), *inherited), turn, changes
    )
    return result.with_warnings(*turn.warnings)


def _as_recorded(result: Result, in_force: InForce | None) -> Result:
    if in_force is None:
        return result
    result = result.but(model=in_force.model or result.model, reasoning_effort=in_force.effort)
    allowed = in_force.permissions
    return result.but(sandbox=allowed.sandbox, network=allowed.network) if allowed else result


def _overspent(plan: Plan, turn: TurnOutcome) -> list[str]:
    cap = plan.spec.max_tokens
    if cap is None or turn.problem:
        return []
    if turn.usage is None and turn.uncounted is None:
        return ["`maxTokens` could not be enforced, since Codex recorded no tokens as it went."]
    if turn.spent_tokens > cap:
        return [f"The last reply took the run to {turn.spent_tokens:,} tokens, past `maxTokens`."]
    return []


def _cut_off(turn: TurnOutcome) -> list[str]:
    if not turn.cut_off or turn.problem:
        return []
    who = f"sub-agent {turn.cut_off[0]} had" if len(turn.cut_off) == 1 else f"sub-agents {some(turn.cut_off)} had"
    return [f"Codex answered before its {who} finished. That work was cut off, and may be half done."]


def tokens(plan: Plan, turn: TurnOutcome) -> tuple[Usage | None, Usage | None]:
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
