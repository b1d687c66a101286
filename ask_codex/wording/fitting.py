"""Keeping what a model is sent within maxResultChars. The result says how to read what is left out."""

import json
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from ask_codex.model.base import Json, Model
from ask_codex.model.errors import Call
from ask_codex.model.result import Result
from ask_codex.model.text import ending_of
from ask_codex.wording.receipt import as_text
from ask_codex.wording.spelling import spelled

# Each list that may be shortened, and the field that counts what it leaves out.
_LISTS = {
    "warnings": None,
    "refused": None,
    "findings": None,
    "tool_calls": None,
    "earlier_files": None,
    "conflicts": None,
    "commits": None,
    "changed_files": "other_changed_files",
    "commands": "other_commands",
}


def compact(structure: object) -> str:
    return json.dumps(structure, ensure_ascii=False, separators=(",", ":"))


def _size(result: Result) -> int:
    return max(len(as_text(result)), len(compact(result.wire())))


def _largest(fits: Callable[[int], bool], most: int) -> int:
    """The largest number up to `most` that fits; 0 where none does."""
    return max(0, bisect_left(range(most + 1), True, key=lambda number: not fits(number)) - 1)


def fitted(result: Result, max_chars: int) -> Result:
    """Each long field gets the same share of the room, so that none crowds the others out."""
    if result.run_id is None or (len(result.answer) <= max_chars and _size(result) <= max_chars):
        return result
    rows: dict[str, list[Any]] = {name: getattr(result, name) for name in _LISTS}
    # The last commands matter most, and the first of everything else.
    rows["commands"] = rows["commands"][::-1]
    ends = {
        name: list(accumulate(len(compact(row.wire() if isinstance(row, Model) else row)) for row in listed))
        for name, listed in rows.items()
    }
    output_chars = 0 if result.output is None else len(compact(result.output))

    def within(share: int) -> Result:
        fields: Json = {}
        omitted = []
        for name, counter in _LISTS.items():
            kept = bisect_left(ends[name], share + 1)
            if dropped := len(rows[name]) - kept:
                fields[name] = rows[name][:kept][::-1] if name == "commands" else rows[name][:kept]
                fields |= {counter: getattr(result, counter) + dropped} if counter else {}
                omitted.append(f"{dropped:,} of {Result.model_fields[name].alias}")
        if "changed_files" in fields:
            dropped_lines = sum(file.lines for file in result.changed_files[len(fields["changed_files"]) :])
            fields["other_changed_lines"] = result.other_changed_lines + dropped_lines
        if result.check and len(result.check.tail) > share:
            fields["check"] = result.check.but(tail=ending_of(result.check.tail, share) if share > 1 else "")
            omitted.append("some of the check's tail")
        if output_chars > share:
            fields["output"] = None
            omitted.append("output")
        if omitted:
            whole = spelled("mcp", Call("CodexRun", {"runId": result.run_id, "part": "result"}))
            fields["omitted"] = f"{', '.join(omitted)}. Read it all with {whole}"
        return result.but(answer=_cut_answer(result, share), **fields)

    return within(_largest(lambda share: _size(within(share)) <= max_chars, max_chars))


def _cut_answer(result: Result, chars: int) -> str:
    shown = result.answer[:chars]
    page = spelled("mcp", Call("CodexRun", {"runId": result.run_id, "part": "answer", "offset": len(shown.encode())}))
    cut = f"{shown}\n[Cut; read the other {len(result.answer) - len(shown):,} characters with {page}]"
    return cut if len(cut) < len(result.answer) else result.answer


def fitted_sessions(found: Json, max_chars: int) -> Json:
    """A list of sessions or of turns, without as many of the oldest as it takes."""
    rows = found.get("turns") or found.get("sessions") or []
    if len(compact(found)) <= max_chars:
        return found

    def newest(count: int) -> Json:
        dropped = len(rows) - count
        omitted = f"The {dropped:,} oldest, to keep within maxResultChars. `ask-codex sessions` prints any number."
        if "turns" in found:
            earlier = found.get("earlierTurns", 0) + dropped
            return found | {"turns": rows[dropped:], "earlierTurns": earlier, "omitted": omitted}
        return {"sessions": rows[:count], "omitted": omitted}

    return newest(_largest(lambda count: len(compact(newest(count))) <= max_chars, len(rows)))
