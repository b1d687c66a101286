"""The verdict and the receipt, from made-up events."""

from dataclasses import replace

import pytest

from ask_codex.codex import events, failures
from ask_codex.codex.catalog import Catalog
from ask_codex.codex.reviews import Judgement
from ask_codex.codex.spec import Resume, Review
from ask_codex.model.errors import Problem
from ask_codex.model.result import Usage
from ask_codex.plan.continuation import Continued
from ask_codex.run import conclude as concluding
from ask_codex.run import notes
from ask_codex.run.course import Course
from ask_codex.run.evidence import Changes
from ask_codex.system.platform import LINUX, MACOS
from tests.pure.made_up import SESSION, bounds, called, changed, hidden, plan, ran, refused_patch, turn


def conclude(made, happened, changes):
    return concluding.conclude(made, Course(happened), changes)


NOTHING = Changes()
PATCH = [events.Patched((("/project/a.py", "update"),), 20.5)]


@pytest.mark.parametrize(
    ("happened", "changes", "status", "kind"),
    [
        (turn(), NOTHING, "completed", None),
        (turn(answer=""), NOTHING, "failed", "no_answer"),
        (turn(PATCH, answer=""), changed(20.5), "completed", None),
        (turn(answer=""), changed(20.5), "failed", "no_answer"),
        (turn(ran("pytest", 1)), NOTHING, "completed", None),
        (turn(problem=Problem("timeout", "", "")), NOTHING, "timeout", "timeout"),
        (turn(problem=Problem("cancelled", "", "")), NOTHING, "cancelled", "cancelled"),
        (turn(PATCH, problem=Problem("api", "", "")), changed(20.5), "failed", "api"),
        (turn(refused_patch("/usr/x")), NOTHING, "blocked", "sandbox"),
        (turn(refused_patch("/usr/x"), PATCH), changed(20.5), "completed", None),
        (turn(refused_patch("/usr/x"), ran("./generate")), changed(10.25), "completed", None),
        (turn(refused_patch("/usr/x"), ran("./generate &")), changed(50.5), "completed", None),
        (turn(refused_patch("/usr/x")), changed(10.25), "blocked", "sandbox"),
        (turn(refused_patch("/usr/x"), ran("sleep 1; cat a.py")), changed(10.25), "blocked", "sandbox"),
        (turn(refused_patch("/usr/x"), ran("./generate")), changed(50.5), "blocked", "sandbox"),
        (turn(ran("ls", 1, "bwrap: No permissions")), NOTHING, "blocked", "sandbox"),
        (turn(ran("ls"), ran("bwrap x", 1, "bwrap: No permissions")), NOTHING, "completed", None),
        (turn(ran("./x", 1, "touch: '.codex/a': Read-only file system")), NOTHING, "blocked", "sandbox"),
        (turn(ran("./x", 1, "touch: 'f': Read-only file system")), NOTHING, "completed", None),
    ],
)
def test_the_verdict(happened, changes, status, kind):
    result = conclude(plan(), happened, changes)
    assert (result.status, result.error and result.error.kind) == (status, kind)


BLOCKED, LISTED, IGNORED = ("blocked", 1), ("completed", 1), ("completed", 0)


@pytest.mark.parametrize(
    ("platform", "line", "expected"),
    [
        (LINUX, "/bin/bash: line 1: my file: Read-only file system", BLOCKED),
        (LINUX, "mkdir: cannot create directory ‘src/x’: Read-only file system", BLOCKED),
        (LINUX, "OSError: [Errno 30] Read-only file system: '/project/a.py'", BLOCKED),
        (LINUX, "Error: EROFS: read-only file system, open 'out.js'", BLOCKED),
        (LINUX, "zsh:1: read-only file system: f", BLOCKED),
        (LINUX, "sh: 1: cannot create src/cache.py: Read-only file system", BLOCKED),
        (LINUX, "touch: cannot touch 'src/cache/keys.py': Read-only file system", BLOCKED),
        (LINUX, "fatal: Unable to create '/project/.git/index.lock': Read-only file system", LISTED),
        (LINUX, "OSError: [Errno 30] Read-only file system: 'a/__pycache__/b.pyc'", LISTED),
        (LINUX, "bash: line 1: cannot create temp file for here-document: Read-only file system", LISTED),
        (LINUX, "error: Read-only file system (os error 30)", LISTED),
        (LINUX, "touch: f: Operation not permitted", IGNORED),
        (MACOS, "zsh:1: operation not permitted: f", BLOCKED),
        (MACOS, "Error: EPERM: operation not permitted, open 'f'", BLOCKED),
        (MACOS, "touch: f: Operation not permitted", BLOCKED),
        (MACOS, "bash: f.txt: Operation not permitted", BLOCKED),
        (MACOS, "PermissionError: [Errno 1] Operation not permitted: 'a.py'", BLOCKED),
        (MACOS, "open out/x: operation not permitted", BLOCKED),
        (MACOS, "mkdir: /Users/me/Library/Caches/x: Operation not permitted", LISTED),
        (MACOS, "nice: setpriority: Operation not permitted", IGNORED),
        (MACOS, "ssh: connect to host example.invalid port 22: Operation not permitted", IGNORED),
        (MACOS, "zsh:1: nice(5) failed: operation not permitted", IGNORED),
        (MACOS, "dial tcp 127.0.0.1:80: connect: operation not permitted", IGNORED),
        (MACOS, "Error: listen EPERM: operation not permitted 0.0.0.0:3000", IGNORED),
        (MACOS, "zsh:1: operation not permitted: ps", IGNORED),
    ],
)
@pytest.mark.parametrize("is_reported", [True, False])
def test_each_platforms_refusals(platform, line, expected, is_reported):
    output = f"before\n{line}\nafter"
    step = ran("ps; ./work", 1, output) if is_reported else hidden("ps; ./work", f"Exit code: 1\nOutput:\n{output}")
    result = conclude(plan("read-only"), turn(step, sandbox="read-only", platform=platform), NOTHING)
    assert (result.status, len(result.refused)) == expected


def test_a_sandbox_that_cannot_start_on_macos_has_its_own_fix_and_voids_a_review():
    step = hidden("git diff", "Exit code: 71\nOutput:\nsandbox-exec: sandbox_apply: Operation not permitted")
    happened = turn(step, platform=MACOS, judgement=Judgement("patch is correct", "Fine.", ()))
    result = conclude(plan("read-only", Review()), happened, NOTHING)
    assert (result.status, result.verdict, result.refused) == ("blocked", None, [])
    assert "could not start" in result.error.message and "macOS" in result.error.fix


@pytest.mark.parametrize(
    ("steps", "changes", "expected"),
    [
        ([ran("pytest")], changed(5.5), {"exitCode": 0}),
        ([ran("pytest")], changed(20.5), {"exitCode": 0, "stale": True}),
        ([ran("sed -i s/a/b/ a.py && pytest")], changed(10.25), {"exitCode": 0}),
        ([ran("pytest && sed -i s/a/b/ a.py")], changed(10.25), {"exitCode": 0, "stale": True}),
        ([ran("rm a.py", at=5.5), ran("pytest"), ran("ls", at=30.5)], changed(30.25, "delete"), {"exitCode": 0}),
        ([ran("pytest"), ran("rm a.py", at=30.5)], changed(30.25, "delete"), {"exitCode": 0, "stale": True}),
        ([ran("pytest", 1, "a\n1 failed\n")], NOTHING, {"exitCode": 1, "tail": "a\n1 failed"}),
        ([ran("pytest | tail", 0, "1 failed\n")], NOTHING, {"masked": True, "tail": "1 failed"}),
        ([ran("./app", 2, "boom")], changed(20.5), {"exitCode": 2}),
        ([ran("rg word", 2, "bad regex")], NOTHING, {"exitCode": 2}),
        ([ran("cd x && rg word", 1, "cd: x: No such file or directory")], NOTHING, {"exitCode": 1}),
        ([ran("rg word", 1), ran("which tool", 1), ran("ls")], NOTHING, None),
    ],
)
def test_what_is_said_of_a_command(steps, changes, expected):
    result = conclude(plan(), turn(*steps), changes)
    listed = [{key: value for key, value in one.wire().items() if key != "command"} for one in result.commands]
    assert listed == ([expected] if expected else [])
    assert len(listed) + result.other_commands == len(steps)


def test_a_log_that_quotes_a_rejection_is_no_refusal():
    quoted = "Command blocked by PreToolUse hook: no. Command: x"
    script = called("exec", 'text(await tools.exec_command({cmd: "cat log"}))', f"Script completed\n{quoted}")
    assert conclude(plan(), turn(ran("cat log", 0, quoted), script), NOTHING).refused == []


@pytest.mark.parametrize(
    ("made", "path", "arguments", "words"),
    [
        (plan("read-only"), "f", {"sandbox": "workspace-write"}, "If it should"),
        (plan("read-only"), "/usr/new/f", {"sandbox": "workspace-write", "addDirs": ["/usr"]}, "If it should"),
        (plan(), "/usr/f", {"addDirs": ["/usr"]}, "If it should"),
        (plan(), ".codex/f", None, "always keeps .codex"),
        (plan(), "/f", None, "controls later runs"),
        (plan("read-only", bounds=bounds(max_sandbox="read-only")), "f", None, "maxSandbox"),
    ],
)
def test_a_blocked_runs_fix_asks_only_for_what_would_be_granted(made, path, arguments, words):
    error = conclude(made, turn(refused_patch(path)), NOTHING).error
    asked = error.call and {k: v for k, v in error.call.arguments.items() if k not in ("sessionId", "prompt")}
    assert asked == arguments and words in error.fix


def tokens(count):
    return Usage.of({"input_tokens": count})


def test_sub_agents_tokens_stay_in_the_sessions_total():
    earlier = Continued(SESSION, None, usage=tokens(150), uncounted=tokens(50))
    made = plan(start=Resume(SESSION), continued=earlier)
    happened = turn(usage=tokens(10), uncounted=tokens(5), session_total=tokens(110))
    result = conclude(made, happened, NOTHING)
    assert (result.usage, result.session_usage) == (tokens(15), tokens(165))
    assert notes.at_end(made, happened, NOTHING, result).uncounted == tokens(55)


@pytest.mark.parametrize(
    ("said", "kind", "cause"),
    [
        ("Your workspace is out of credits. Add credits to continue.", "rate_limit", "no credit left"),
        ("Quota exceeded. Check your plan and billing details.", "rate_limit", "no credit left"),
        ("unexpected status 402 Payment Required: Insufficient credits", "rate_limit", "no credit left"),
        ("You hit your spend cap set by the owner of your workspace.", "rate_limit", "spend cap is reached"),
        ("You’ve hit your usage limit. Upgrade to Pro, or purchase more credits", "rate_limit", "plan's usage limit"),
        ("To use Codex with your ChatGPT plan, upgrade to Plus.", "auth", "does not include Codex"),
        ("unexpected status 403 Forbidden: Country, region, or territory not supported", "network", "region"),
        ("unexpected status 403 Forbidden: Project does not have access to model x", "model", "rejected the model"),
        ("unexpected status 403 Forbidden: no", "auth", "forbids"),
        ("unexpected status 401 Unauthorized: no", "auth", "not signed in"),
    ],
)
def test_an_api_error_names_its_true_cause(said, kind, cause):
    problem = failures.of_turn(said, Catalog(), None)
    assert problem.kind == kind and cause in problem.message.partition(":")[0]
    assert ("codex login" in problem.fix) == ("401" in said)


def test_apparmor_is_named_where_it_is_what_stops_the_sandbox(tmp_path):
    ubuntu = replace(LINUX, apparmor_switch=str(tmp_path / "switch"))
    assert "AppArmor" not in failures.of_sandbox("bwrap: No permissions", ubuntu).fix
    assert "AppArmor" in failures.of_sandbox("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", ubuntu).fix
    (tmp_path / "switch").write_text("1\n")
    assert "bwrap-userns-restrict" in failures.of_sandbox("bwrap: No permissions", ubuntu).fix
