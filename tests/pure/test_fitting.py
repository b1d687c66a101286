from hypothesis import given
from hypothesis import strategies as st

from ask_codex.model.result import ChangedFile, Command, Finding, Result
from ask_codex.wording.fitting import compact, fitted
from ask_codex.wording.receipt import as_text

COUNTS = st.sampled_from([0, 1, 20, 100])


@given(st.text(max_size=9), COUNTS, COUNTS, COUNTS, COUNTS, COUNTS, st.integers(1000, 20_000))
def test_any_result_fits_and_says_what_it_left_out(text, answer, files, commands, findings, rows, limit):
    whole = Result(
        status="completed",
        run_id="0myee8w6q4s9m",
        answer=text * answer * 50,
        output=[text] * rows * 20 or None,
        changed_files=[ChangedFile(path=f"{text * 9}{number}", kind="add") for number in range(files)],
        commands=[Command(command=str(number), tail=text * 60) for number in range(commands)],
        findings=[Finding(title=str(number), body=text * 80) for number in range(findings)],
    )
    shown = fitted(whole, limit)
    assert max(len(as_text(shown)), len(compact(shown.wire()))) <= limit
    assert len(shown.changed_files) + shown.other_changed_files == files
    assert shown.commands == whole.commands[shown.other_commands :]
    assert shown.findings == whole.findings[: len(shown.findings)] and shown.output in (None, whole.output)
    assert bool(shown.omitted) == (shown.but(answer="", omitted=None) != whole.but(answer=""))
    assert whole.answer.startswith(shown.answer.partition("\n[Cut; read")[0])
