"""Seeded property tests of whatever reads other programs' output, or writes their input."""

import json
import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ask_codex.codex import command, history, rollout, sessions
from ask_codex.codex.events import Stream, unwrap
from ask_codex.codex.ledger import Ledger, is_check
from ask_codex.codex.refusals import refusal_lines, refusals_in
from ask_codex.model.text import one_line
from ask_codex.setup.install import jsonc

VOCABULARY = """type payload item text phase command exit_code status changes path kind usage error message thread_id
    call_id name input output arguments content sandbox_policy permission_profile file_system entries access rate_limits
    primary used_percent turn_token_usage input_tokens review_output findings code_location line_range title body
    exec exec_command apply_patch final_answer commentary workspace-write writable_roots cwd"""
WORDS = st.sampled_from(VOCABULARY.split())
LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=8) | WORDS
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner), max_leaves=12)
OBJECTS = st.dictionaries(WORDS, JSON, max_size=6)


def typed(names, rest=OBJECTS):
    return st.builds(lambda name, fields: fields | {"type": name}, st.sampled_from(names.split()), rest)


def encoded(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


ITEMS = typed("reasoning command_execution file_change web_search mcp_tool_call error novel")
NOISE = st.binary().map(lambda junk: junk.replace(b"\n", b"")) | JSON.map(encoded)
EVENTS = typed("thread.started turn.started error item.started item.completed novel", ITEMS.map(lambda i: {"item": i}))


@given(st.lists(NOISE | EVENTS.map(encoded)), st.text().filter(str.strip), st.data())
def test_noise_never_changes_the_answer_or_the_verdict(noise, answer, data):
    def message(text, phase):
        return encoded({"type": "item.completed", "item": {"type": "agent_message", "text": text, "phase": phase}})

    lines = data.draw(st.permutations([*noise, message(answer, "final_answer"), message("aside", "commentary")]))
    stream = Stream("/project")
    for progress in filter(None, map(stream.take, lines)):
        assert progress.isprintable() or not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in progress)
    assert (stream.answer.text, stream.ended) == (answer, False)
    stream.take(encoded({"type": "turn.completed", "usage": data.draw(JSON)}))
    assert stream.completed


KINDS = "token_count item_completed function_call function_call_output custom_tool_call custom_tool_call_output"
PAYLOADS = typed(f"{KINDS} task_started") | typed(
    "item_completed",
    st.fixed_dictionaries({"item": typed("AgentMessage UserMessage CommandExecution ExitedReviewMode")}),
)
RECORDS = st.builds(
    lambda kind, payload: {"type": kind, "payload": payload}, st.sampled_from(["event_msg", "novel"]), PAYLOADS
)


@given(st.lists(NOISE | RECORDS.map(encoded)), st.integers(0, 600_000), st.integers(0, 9999), OBJECTS, st.data())
def test_the_rollout_reader_finds_the_last_turn_among_anything(tmp_path, noise, padding, tokens, odd, data):
    def record(kind, **payload):
        return encoded({"type": kind, "payload": payload})

    decoy = record("event_msg", type="turn_context_quoted", text='{"type":"turn_context"}' + "x" * padding)
    turn = [
        record("turn_context", model="last"),
        record("token_usage_record", turn_token_usage={"input_tokens": tokens}),
    ]
    earlier = record("turn_context", model="first") + b"\n"
    rest = data.draw(st.permutations([*noise, decoy, *turn]))
    path = tmp_path / "rollout.jsonl"
    path.write_bytes(earlier + b"\n".join([*rest, b'{"type":"turn_context","payload":{"cut']))
    assert rollout.last_context(path) == rollout.last_context(path, len(earlier)) == {"model": "last"}
    assert rollout.last_context(path, path.stat().st_size) == {}
    found = history.read_turn(path, len(earlier), Ledger())
    assert (found.context, found.usage.input_tokens) == ({"model": "last"}, tokens)
    assert [past.usage.input_tokens for past in sessions.turns_in(path) if past.usage] == [tokens]
    assert history.permissions(odd) is None or "sandbox_policy" in odd
    assert all(finding.title is not None for finding in history.findings(odd, tmp_path))


@given(st.text())
def test_a_wrapped_command_is_unwrapped_exactly(script):
    assert unwrap(shlex.join(["/bin/bash", "-lc", script])) == script


@given(st.recursive(st.text() | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_text_stays_text_in_toml(value):
    assert tomllib.loads(f"key={command.toml(value)}") == {"key": value}


@given(st.text(), st.integers(2, 50))
def test_a_line_is_short_and_has_no_control_character(text, limit):
    line = one_line(text, limit)
    assert len(line) <= limit and not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in line)


@given(st.dictionaries(st.text(max_size=4), JSON, max_size=3), OBJECTS, st.none() | OBJECTS, st.booleans(), st.data())
def test_one_member_of_a_commented_file_changes_and_nothing_else(servers, rest, value, trailing_comma, data):
    members = data.draw(st.permutations([*servers.items(), ("ask-codex", {"x": ["}", "//"]})]))
    inner = ", // kept\n".join(f"    {json.dumps(key)}: {json.dumps(entry)}" for key, entry in members)
    text = f'\ufeff{{/* "mcp": {{ */ "rest": {json.dumps(rest)}, "mcp": {{\n{inner}{"," * trailing_comma}\n}}}}'
    changed = jsonc.replace(text, ["mcp", "ask-codex"], value)
    assert jsonc.loads(changed) == {"rest": rest, "mcp": servers | ({} if value is None else {"ask-codex": value})}
    assert changed.count("// kept") == text.count("// kept") and '/* "mcp": { */' in changed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, True) for text in ("pytest -q", "cd a && npm run test:unit", "CI=1 uv run --frozen ruff check")),
        *((text, True) for text in (".venv/bin/python -m mypy", "cargo clippy", "go test ./...", "./gradlew check")),
        *((text, False) for text in ("npm run build", "cat pytest.ini", "rg pytest", "ls tests", "pip install ruff")),
    ],
)
def test_checks_are_told_from_other_commands(text, expected):
    assert is_check(text) == expected


@pytest.mark.parametrize(
    ("line", "path", "hinders"),
    [
        ("/bin/bash: line 1: my file: Read-only file system", "my file", True),
        ("mkdir: cannot create directory ‘src/x’: Read-only file system", "src/x", True),
        ("OSError: [Errno 30] Read-only file system: '/project/a.py'", "/project/a.py", True),
        ("Error: EROFS: read-only file system, open 'out.js'", "out.js", True),
        ("zsh:1: read-only file system: f", "f", True),
        ("sh: 1: cannot create src/cache.py: Read-only file system", "src/cache.py", True),
        ("touch: cannot touch 'src/cache/keys.py': Read-only file system", "src/cache/keys.py", True),
        (
            "fatal: Unable to create '/project/.git/index.lock': Read-only file system",
            "/project/.git/index.lock",
            False,
        ),
        ("OSError: [Errno 30] Read-only file system: 'a/__pycache__/b.pyc'", "a/__pycache__/b.pyc", False),
        ("bash: line 1: cannot create temp file for here-document: Read-only file system", None, False),
        ("error: Read-only file system (os error 30)", None, False),
    ],
)
def test_the_refused_path_is_found_and_weighed(line, path, hinders):
    (refusal,) = refusals_in("run", refusal_lines(f"before\n{line}\nafter"), failed=True)
    assert (refusal.path, refusal.hinders("/project", writable=False)) == (path, hinders)
