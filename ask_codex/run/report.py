"""From what Codex streamed and stored to the result. The verdict comes from the turn, never the exit code alone."""

import json
import os

from ask_codex.codex import failures, history, rollout
from ask_codex.codex.events import Stream
from ask_codex.codex.history import TurnRecord
from ask_codex.codex.ledger import MAX_LISTED, Ledger
from ask_codex.model.errors import Problem
from ask_codex.model.result import Result, Status
from ask_codex.model.text import encodable
from ask_codex.plan.plan import Plan
from ask_codex.store.records import SessionNote
from ask_codex.system import project


def opening(plan: Plan, run_id: str) -> Result:
    """What is known before Codex starts."""
    codex = plan.codex
    return Result(
        status="running",
        run_id=run_id,
        session_id=plan.resumed_id,
        model=codex.model or codex.settings.text("model"),
        reasoning_effort=codex.effort,
        sandbox=codex.grant.sandbox,
        cwd=encodable(str(codex.cwd)),
        warnings=[encodable(warning) for warning in plan.warnings],
    )


def nothing_to_review(run_id: str | None) -> Result:
    return Result(status="completed", run_id=run_id, verdict="no changes", answer="There are no changes to review.")


def note(plan: Plan, result: Result, rollout_bytes: int) -> SessionNote:
    grant, earlier = plan.codex.grant, plan.continued
    return SessionNote(
        format=1,
        cwd=str(plan.origin),
        sandbox=grant.sandbox,
        model=result.model,
        effort=result.reasoning_effort,
        network=grant.network and grant.sandbox != "danger-full-access",
        folders=[*map(str, plan.folders)],
        worktree=plan.worktree,
        rollout_bytes=rollout_bytes,
        usage=result.session_usage,
        uncounted=result.usage if plan.is_review else earlier.uncounted if earlier else None,
    )


def read_rollout(plan: Plan, stream: Stream, offset: int) -> tuple[TurnRecord | None, int]:
    """The turn as Codex stored it, and the rollout's size."""
    path = rollout.find(stream.session_id) if stream.session_id else None
    if path is None or stream.session_id is None:
        return None, 0
    size = rollout.size(path)
    turn = history.read_turn(path, offset, stream.ledger)
    if plan.is_review and (child := rollout.find_child(stream.session_id)):
        review, turn = turn.review, history.read_turn(child, 0, stream.ledger)
        turn.review = review
    return turn, size


def fill(result: Result, plan: Plan, stream: Stream, turn: TurnRecord | None) -> None:
    ledger = stream.ledger
    # Before 0.177, only the rollout tells commentary from the final answer.
    if turn and turn.answer.has_phases and not stream.answer.has_phases and not plan.is_review:
        stream.answer = turn.answer
    result.answer = stream.answer.text
    result.commands, result.other_commands = ledger.summary()
    if result.sandbox == "danger-full-access" and not plan.codex.grant.denied:
        ledger.refusals.clear()
    result.refused = [refusal.text for refusal in ledger.refusals[:MAX_LISTED]]
    result.warnings += [f"Codex: {notice}" for notice in stream.notices]
    if stream.completed and not (turn and turn.context):
        result.warnings.append("Codex's session file cannot be read, so some refusals and token counts may be missing.")
    turn = turn or TurnRecord()
    if isinstance(model := turn.context.get("model"), str):
        result.model = model
    result.quota = turn.quota
    _count_tokens(result, plan, stream, turn)
    if plan.is_review and turn.review:
        result.findings = history.findings(turn.review, project.workspace_of(plan.origin))
        result.verdict = str(turn.review.get("overall_correctness") or "") or None
        result.answer = str(turn.review.get("overall_explanation") or result.answer)


def _count_tokens(result: Result, plan: Plan, stream: Stream, turn: TurnRecord) -> None:
    earlier = plan.continued
    total = turn.session_usage or (None if plan.is_review else stream.session_usage)
    if earlier:
        result.session_usage = total.plus(earlier.uncounted) if total else earlier.usage
    else:
        result.session_usage = total
    # The stream's count is the whole session's.
    if turn.usage or not earlier:
        result.usage = turn.usage or total
    elif total and result.session_usage and earlier.usage:
        result.usage = result.session_usage.plus(earlier.usage, -1)


def judge(
    result: Result, plan: Plan, stream: Stream, stopped: tuple[Status, str] | None, exit_code: int | None, stderr: str
) -> None:
    if stream.failure is not None:
        result.fail(failures.of_turn(stream.failure, plan.codex.catalog))
    elif stream.completed:
        _judge_finished(result, plan, stream)
    elif stopped:
        result.fail(interruption(*stopped), stopped[0])
    else:
        problem = failures.of_exit(exit_code, stderr)
        result.fail(problem)
        if problem.kind == "session" and plan.continued:
            result.warnings = [warning for warning in result.warnings if warning not in plan.continued.warnings]


def interruption(status: Status, why: str) -> Problem:
    return Problem("timeout" if status == "timeout" else "cancelled", why, "Start it again.")


def _judge_finished(result: Result, plan: Plan, stream: Stream) -> None:
    if blockage := _blockage(result, plan, stream.ledger):
        result.fail(blockage, "blocked")
    elif not result.answer and not result.changed_files:
        fix = "Ask again with the sessionId, saying what answer you need."
        result.fail(Problem("no_answer", "Codex ended its turn with no answer and no changed file.", fix))
    else:
        result.status = "completed"
        if plan.schema:
            try:
                result.output = plan.schema.read(stream.answer.last)
                result.answer = json.dumps(result.output, ensure_ascii=False)
            except Problem as problem:
                result.fail(problem)


def _blockage(result: Result, plan: Plan, ledger: Ledger) -> Problem | None:
    if ledger.sandbox_fault and not ledger.succeeded and result.sandbox != "danger-full-access":
        message = f"Codex's sandbox could not start, so no command ran: {ledger.sandbox_fault}"
        return Problem("sandbox", message, failures.SANDBOX_REMEDIES)
    writable = result.sandbox != "read-only"
    cwd = os.fspath(plan.codex.cwd)
    if plan.is_review or result.changed_files or not any(r.hinders(cwd, writable=writable) for r in ledger.refusals):
        return None
    remedy = "the folder in addDirs" if writable else "sandbox workspace-write"
    message = "The sandbox refused Codex's writes and no file changed, whatever the answer says."
    return Problem("sandbox", message, f"If it should write there, continue the session with {remedy}.")
