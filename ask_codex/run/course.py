"""What a run's turns and checks have come to, and what Codex is asked next. All of it is pure."""

import json
from dataclasses import dataclass, field, replace

from ask_codex.codex.outcome import CheckOutcome, TurnOutcome
from ask_codex.model.base import Json
from ask_codex.model.text import ending_of

_SHOWN_TO_CODEX_CHARS = 8000


@dataclass(frozen=True)
class Course:
    turn: TurnOutcome = field(default_factory=TurnOutcome)  # all of them as one
    checks: tuple[CheckOutcome, ...] = ()
    is_hindered: bool = False  # the sandbox kept Codex from its task, so the check was not run
    has_stalled: bool = False  # a retry changed nothing

    def with_turn(self, turn: TurnOutcome) -> "Course":
        return replace(self, turn=self.turn.then(turn))

    def with_check(self, check: CheckOutcome) -> "Course":
        return replace(self, checks=(*self.checks, check))


def after_failure(command: str, check: CheckOutcome) -> str:
    return (
        f"The check failed with exit code {check.exit_code}. Fix the cause without weakening a test, and give your "
        f"whole answer again.\n<check>\n{command}\n</check>\n"
        f"<end-of-output>\n{ending_of(check.ending, _SHOWN_TO_CODEX_CHARS)}\n</end-of-output>"
    )


def after_misfit(complaint: str, schema: Json) -> str:
    return (
        f"{complaint} Give the same answer as one JSON value that fits this JSON Schema, with nothing around it.\n"
        + json.dumps(schema, ensure_ascii=False)
    )
