"""The loop of a run: a turn, its check, and another turn for as long as the check fails."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from ask_codex.codex import check as checking
from ask_codex.codex import events
from ask_codex.codex.outcome import CheckOutcome, TurnOutcome
from ask_codex.codex.spec import TurnSpec
from ask_codex.codex.turn import OnEvent, next_turn, run_turn
from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line, shown_command
from ask_codex.plan.plan import Plan
from ask_codex.plan.proof import Proof
from ask_codex.run import conclude
from ask_codex.run.course import Course, after_failure, after_misfit
from ask_codex.run.recorder import Recorder
from ask_codex.run.site import Site
from ask_codex.store.records import FILES


class Rounds:
    def __init__(self, plan: Plan, site: Site, recorder: Recorder, on_event: OnEvent, reapers: TaskGroup) -> None:
        self.course = Course()
        self.is_checking = False
        self._turn_so_far: Callable[[], TurnOutcome] | None = None
        self._plan = plan
        self._site = site
        self._recorder = recorder
        self._on_event = on_event
        self._reapers = reapers

    async def play(self, spec: TurnSpec) -> None:
        proof = self._plan.proof
        turn = await self._answer(spec)
        while proof and not turn.problem:
            has_changed = await run_sync(self._site.has_changed, turn) or bool(turn.patched)
            if conclude.hindrance(self._plan, self.course.turn, has_changed=has_changed or bool(self.course.checks)):
                self.course = replace(self.course, is_hindered=True)
                return
            if self.course.checks:
                self.course = replace(self.course, has_stalled=not has_changed)
                # A command can also mend what no snapshot covers, such as an installed package.
                if not (has_changed or turn.tool_calls or any(one.reading.may_write for one in turn.executions)):
                    return
            elif not (proof.is_due or has_changed or self._site.was_synced):
                return
            check = await self._check(proof, spec)
            is_last = self.course.has_stalled or len(self.course.checks) > proof.retries
            if check.exit_code in (0, None) or check.obstacle or is_last:
                return
            # What the check itself wrote must not count as the next turn's work.
            await run_sync(self._site.has_changed, turn)
            turn = await self._answer(self._next(spec, after_failure(proof.command, check)))

    def _next(self, spec: TurnSpec, prompt: str) -> TurnSpec:
        return self._site.guarded(next_turn(spec, self.course.turn, prompt))

    async def _answer(self, spec: TurnSpec) -> TurnOutcome:
        """One turn, and one more if its answer misfits the schema. That comes first, since any turn can edit files."""
        turn = await self._turn(spec)
        if (schema := self._plan.schema) and not turn.problem and turn.session_id:
            try:
                schema.read(turn.last_answer)
            except Problem as misfit:
                self._recorder.progress("asking again: the answer does not fit the schema")
                return turn.then(await self._turn(self._next(spec, after_misfit(misfit.message, schema.strict))))
        return turn

    async def _turn(self, spec: TurnSpec) -> TurnOutcome:
        halt = self._recorder.halt
        try:
            turn = await run_turn(spec, self._hear, halt=halt, reapers=self._reapers, before_prompt=self._site.look)
        except Problem as problem:
            turn = TurnOutcome(problem=problem)
        self.course = self.course.with_turn(turn)
        self._turn_so_far = None
        return turn

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.Launched):
            self._turn_so_far = event.so_far
        self._on_event(event)

    def so_far(self) -> Course:
        return self.course.with_turn(self._turn_so_far()) if self._turn_so_far else self.course

    async def _check(self, proof: Proof, spec: TurnSpec) -> CheckOutcome:
        recorder = self._recorder
        profile = in_force.profile if (in_force := self.course.turn.in_force) else None
        if profile and proof.is_projects:
            profile = checking.confined(profile, spec.cwd)
        recorder.progress(f"answered: {one_line(self.course.turn.answer)}")
        recorder.progress(f"checking: {shown_command(proof.command)}")
        output: Path = recorder.run.folder / FILES["check"]
        self.is_checking = True
        check = await checking.run_check(
            proof.command,
            spec,
            profile,
            moves=self._site.moves,
            output=output,
            halt=recorder.halt,
            reapers=self._reapers,
        )
        self.is_checking = False
        self._site.note_check()
        self.course = self.course.with_check(check)
        if check.exit_code is not None:
            recorder.progress(f"check failed (exit {check.exit_code})" if check.exit_code else "check passed")
        return check
