"""Seeded property tests of whatever reads other programs' output, or writes their input."""

import json
import shlex
import tomllib
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ask_codex.codex import history, overrides, reviews, rollout, sessions, stream, transcript
from ask_codex.codex.account import Account
from ask_codex.codex.stream import unwrap
from ask_codex.model.text import ending_of, one_line
from ask_codex.run.progress import line_for
from ask_codex.setup.install import jsonc
from ask_codex.system.platform import LINUX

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


def has_controls(text):
    return any(ord(c) < 32 or 127 <= ord(c) < 160 for c in text)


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
    account = Account("/project", LINUX)
    for event in filter(None, map(stream.decode, lines)):
        account.streamed(event, 0)
        assert not has_controls(line_for(event, Path("/project")) or "")
    assert (account.outcome().answer, account.ending) == (answer, None)
    account.streamed(stream.decode(encoded({"type": "turn.completed", "usage": data.draw(JSON)})), 0)
    assert type(account.ending).__name__ == "TurnCompleted"


KINDS = "token_count item_completed function_call function_call_output custom_tool_call custom_tool_call_output"
PAYLOADS = typed(f"{KINDS} task_started") | typed(
    "item_completed",
    st.fixed_dictionaries({"item": typed("AgentMessage UserMessage CommandExecution FileChange McpToolCall")}),
)
RECORDS = st.builds(
    lambda kind, payload: {"type": kind, "payload": payload},
    st.sampled_from(["event_msg", "response_item", "novel"]),
    PAYLOADS,
)


@given(st.lists(NOISE | RECORDS.map(encoded)), st.integers(0, 600_000), st.integers(1, 9999), st.data())
def test_the_rollout_reader_finds_the_last_turn_among_anything(tmp_path, noise, padding, tokens, data):
    def record(kind, **payload):
        return encoded({"type": kind, "payload": payload})

    decoy = record("event_msg", type="turn_context_quoted", text='{"type":"turn_context"}' + "x" * padding)
    turn = [
        record("turn_context", model="last"),
        record("token_usage_record", usage={"input_tokens": tokens}),
    ]
    earlier = record("event_msg", type="task_started") + b"\n" + record("turn_context", model="first") + b"\n"
    rest = data.draw(st.permutations([*noise, decoy, *turn]))
    path = tmp_path / "rollout.jsonl"
    path.write_bytes(earlier + b"\n".join([*rest, b'{"type":"turn_context","payload":{"cut']))
    assert sessions.last_in_force(path).model == sessions.last_in_force(path, len(earlier)).model == "last"
    assert sessions.last_in_force(path, path.stat().st_size) is None
    happened = [transcript.decode(line) for line, _ in rollout.lines(path)]
    turns = [turn.close() for turn in history.turns_in(happened)]
    assert [turn.usage.input_tokens for turn in turns if turn.usage] == [tokens]
    account = Account("/project", LINUX)
    for event in filter(None, happened):
        account.recorded(event)
    assert (account.outcome().in_force.model, account.outcome().usage.input_tokens) == ("last", tokens)


@given(st.lists(JSON), st.data())
def test_a_sound_finding_is_read_among_broken_ones(junk, data):
    sound = {"title": "Grave", "body": "Why.", "priority": -1, "code_location": {"absolute_file_path": "/project/a"}}
    found = reviews.read({"findings": data.draw(st.permutations([*junk, sound]))}, Path("/project")).findings
    assert (found[0].title, found[0].path) == ("Grave", "a")


@given(st.text(), st.integers(20, 200))
def test_an_outputs_ending_is_short_and_keeps_its_last_line(text, limit):
    ending = ending_of(f"{text}\nworking\r\x1b[31m1 failed\x1b[0m\r\n\n", limit)
    assert len(ending) <= limit and ending.split("\n")[-1] == "1 failed"
    assert not has_controls(ending.replace("\n", "").replace("\t", ""))


@given(st.text())
def test_a_wrapped_command_is_unwrapped_exactly(script):
    assert unwrap(shlex.join(["/bin/bash", "-lc", script])) == script


@given(st.recursive(st.text() | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_text_stays_text_in_toml(value):
    assert tomllib.loads(f"key={overrides.toml(value)}") == {"key": value}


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


@given(OBJECTS, st.none() | OBJECTS, OBJECTS, st.sampled_from([None, 1, "\t"]), st.sampled_from(["{", "{ // kept\n"]))
def test_a_member_is_added_to_any_commented_file(rest, servers, value, indent, opening):
    settings = rest | ({} if servers is None else {"servers": servers})
    text = opening + json.dumps(settings, indent=indent)[1:]
    changed = jsonc.put(text, ["servers", "ask-codex"], value)
    assert jsonc.loads(changed) == settings | {"servers": (servers or {}) | {"ask-codex": value}}
    assert changed.startswith(opening)
