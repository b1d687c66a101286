"""Which changes can have been Codex's. The verdict, a default check and `undo` all rest on this."""

import json

import pytest

from ask_codex.codex import events
from ask_codex.run.evidence import is_by_codex
from tests.pure.made_up import changed, ran, turn


def asked(command, at):
    return [events.CallMade("1", "exec_command", json.dumps({"cmd": command}), at)]


def answered(at):
    return [events.CallAnswered("1", "Process exited with code 0", at)]


@pytest.mark.parametrize(
    ("steps", "at", "is_codexs"),
    [
        ([], 10.1, False),
        ([ran("make")], 10.1, True),
        ([ran("cat a.py")], 10.1, False),
        ([ran("make")], 9.1, False),
        ([ran("make")], 11.1, False),
        ([ran("make &")], 11.1, True),
        # Codex notes a command's start late.
        ([asked("make", 9), ran("make"), answered(11)], 9.1, True),
        ([asked("make", 9), ran("make"), answered(11)], 8.1, False),
        # It was stopped before it had reported the command.
        ([asked("make", 9)], 11.1, True),
        ([asked("make", 9)], 8.1, False),
    ],
)
def test_a_change_is_codexs_only_if_something_that_it_did_can_account_for_it(steps, at, is_codexs):
    assert is_by_codex(changed(at).files[0], turn(*steps)) == is_codexs
