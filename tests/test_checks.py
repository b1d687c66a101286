"""The check that ask-codex runs itself."""

import json
import shlex
import socket
from pathlib import Path

import pytest

from ask_codex.setup.demo.standin import patch, say, shell, tool_outputs, user_text
from tests.world import until

FIXED = "grep -q fixed a.txt"
RETRY = "The check failed"


async def test_a_false_claim_goes_back_to_codex_and_the_result_covers_the_whole_run(world, model, connect):
    model.on("mend", shell("echo 1 > first"), say("All done."))
    model.on(RETRY, patch("*** Update File: a.txt\n@@\n-one\n+fixed"), say("Now it is."))
    async with connect() as agent:
        reply = await agent.ask("mend it", check=f"echo the reason; {FIXED}")
        assert (await agent.run(reply["runId"], part="check"))["content"] == "the reason\n"
        assert (await agent.run(reply["runId"], action="undo"))["status"] == "completed"
    assert reply["status"] == "completed" and reply["answer"] == "Now it is."
    assert reply["check"] == {"command": f"echo the reason; {FIXED}", "exitCode": 0, "tries": 2, "tail": "the reason"}
    assert reply.text.startswith("check passed: ")
    assert [file["path"] for file in reply["changedFiles"]] == ["a.txt", "first"]
    assert reply["usage"]["inputTokens"] == 4000 and reply["usage"] == reply["sessionUsage"]
    assert user_text(model.requests[0]) == "mend it" and FIXED in json.dumps(model.requests[0])
    assert "exit code 1" in user_text(model.requests[-1]) and "\nthe reason\n" in user_text(model.requests[-1])
    assert "mend it" in json.dumps(model.requests[-1])
    assert [line for line in reply.progress if line.startswith("check ")] == ["check failed (exit 1)", "check passed"]
    assert world.git("status", "--porcelain") == "" and not world.litter()


async def test_a_passing_one_file_fix_is_a_short_result(world, model, connect):
    model.on("mend", patch("*** Update File: a.txt\n@@\n-one\n+fixed"), say("Fixed."))
    async with connect() as agent:
        reply = await agent.ask("mend it", check=f"seq 5000; {FIXED}")
    assert reply["check"]["tail"].endswith("\n5000")
    assert max(len(reply.text), len(json.dumps(reply, separators=(",", ":")))) - len("Fixed.") < 1000


def test_the_last_failure_keeps_the_work_and_its_fix_goes_on_with_the_same_check(world, model):
    model.on("", shell("echo try >> tries"), say("Done."))
    done = world.cli("run", "mend", "--check", f"seq 3000; {FIXED}", "--check-retries", 1, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["error"]["kind"]) == (1, "failed", "check")
    assert result["check"]["tries"] == 2 and world.read("tries") == "try\ntry\n"
    assert 1900 < len(result["check"]["tail"]) <= 2000

    model.on("Make the check pass", say("It passes now, I believe."))
    world.write("a.txt", "fixed\n")
    again = world.json(*shlex.split(result["error"]["fix"].partition("ask-codex ")[2]))
    assert again["status"] == "completed" and again["check"]["exitCode"] == 0
    assert "check" not in world.json("run", "Make the check pass", "--session-id", result["sessionId"])
    assert "check" in world.json("run", "edit", "--session-id", result["sessionId"])
    assert "check" not in world.json("run", "edit", "--session-id", result["sessionId"], "--check", " OFF")
    assert "no longer holds" in user_text(model.requests[-1])
    assert "check" not in world.json("run", "edit", "--session-id", result["sessionId"])


@pytest.mark.parametrize(
    ("check", "retry", "tries", "requests", "words"),
    [
        ("date +%N > report; false", say("I cannot."), 1, 2, "changed no file"),
        ("date +%N > report; false", shell("python3 -c pass"), 2, 3, "changed no file"),
        ("no-such-runner --all", say("unused"), 1, 1, "could not start"),
        ("./a.txt", say("unused"), 1, 1, "could not start"),
    ],
)
def test_it_stops_early_where_another_try_is_of_no_use(world, model, check, retry, tries, requests, words):
    model.on(RETRY, retry)
    result = world.json("run", "mend", "--check", check, "--check-retries", 10)
    assert (result["error"]["kind"], result["check"]["tries"], len(model.requests)) == ("check", tries, requests)
    assert words in result["error"]["message"]


def test_a_retry_that_mends_only_an_ignored_folder_is_checked_again(world, model):
    world.commit({".gitignore": "vendor/\n"})
    world.write("vendor/old", "")
    model.on(RETRY, shell("touch vendor/new"))
    assert world.json("run", "mend", "--check", "ls vendor/new")["status"] == "completed"


def probes(world, port):
    connects = f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}), 2)\""
    writes = {"repo": ".", "git": ".git", "added": world.outside, "home": world.home, "tmp": world.tmp}
    tests = {name: f"touch {folder}/p && rm {folder}/p" for name, folder in writes.items()}
    tests |= {"secret": f"grep -q key {world.root}/secret/key", "network": connects}
    return "; ".join(f"if ({test}) 2>/dev/null; then echo can-{name}; fi" for name, test in tests.items())


def allowed(output):
    return {line.removeprefix("can-") for line in output.splitlines() if line.startswith("can-")}


@pytest.fixture
def port(world):
    world.write(world.root / "secret/key", "key\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.mark.parametrize(
    ("flags", "denies", "expected"),
    [
        ([], False, "repo tmp secret"),
        (["--sandbox", "read-only"], False, "secret"),
        (["--network", "--add-dir", "../outside"], True, "repo tmp added network"),
        (["--sandbox", "danger-full-access"], False, "repo git added home tmp secret network"),
    ],
)
def test_it_has_exactly_the_sandbox_of_the_turn(world, model, port, flags, denies, expected):
    if denies:
        profile = f'[permissions.p]\nextends = ":workspace"\nfilesystem = {{"{world.root}/secret" = "deny"}}\n'
        world.configure_codex('default_permissions = "p"', profile)
    model.on("probe", shell(probes(world, port)))
    result = world.json("run", "probe", "--check", probes(world, port), *flags)
    own = world.cli("runs", "show", result["runId"], "check").stdout
    assert allowed(own) == allowed(tool_outputs(model.requests[-1])[0]) == set(expected.split())


def test_it_has_the_environment_of_the_models_commands(world, model):
    world.write(world.home / ".bashrc", 'echo noise; export FROM_RC=1 CHOSEN=rc PATH="$HOME/bin:$PATH"\n')
    # With no SHLVL, Debian's bash takes the model's shell for a remote one, and reads .bashrc a second time.
    world.env |= {"MY_SECRET": "s", "PLAIN": "a b'c", "SHLVL": "1"}
    world.configure_codex(tables='[shell_environment_policy]\nexclude = ["MY_*"]\nset = {CHOSEN = "it\'s mine"}\n')
    model.on("show", shell("env"))
    result = world.json("run", "show", "--check", "env")

    def variables(text):
        pairs = (line.partition("=") for line in text.splitlines() if "=" in line)
        return {name: value for name, _, value in pairs if not name.startswith(("CODEX_", "ASK_", "SHLVL", "OLDPWD"))}

    output = world.cli("runs", "show", result["runId"], "check").stdout
    ours, theirs = variables(output), variables(tool_outputs(model.requests[-1])[0])
    assert ours["CHOSEN"] == "it's mine" and "MY_SECRET" not in ours and "noise" not in output
    # Codex 0.153 lets an excluded variable through to the model, by its snapshot of the shell.
    theirs.pop("MY_SECRET", None)
    assert ours == theirs


@pytest.mark.parametrize(
    "check", ["git push", "true && /usr/bin/git push -f", "bash -lc 'env A=1 git push'", "echo $(git push)", "curl x"]
)
def test_each_command_in_it_is_held_against_the_exec_rules(world, model, check):
    rules = (
        'prefix_rule(pattern=["git", "push"], decision="forbidden")\nprefix_rule(pattern=["curl"], decision="prompt")'
    )
    world.write(world.codex_home / "rules/default.rules", rules)
    result = world.json("run", "mend", "--check", check)
    assert result["error"]["kind"] == "sandbox" and "exec rule" in result["error"]["message"] and not model.requests
    assert world.json("run", "mend", "--check", "echo git push")["check"]["exitCode"] == 0


@pytest.mark.linux
def test_and_against_an_administrators(world, model):
    rule = '{pattern = [{token = "git"}, {any_of = ["push", "tag"]}], decision = "forbidden", justification = "Nö"}'
    world.administer(requirements=f"[rules]\nprefix_rules = [{rule}]")
    result = world.json("run", "mend", "--check", "true && git tag v1")
    assert result["error"]["message"].endswith("an exec rule forbids git tag v1 (Nö).") and not model.requests
    assert world.json("run", "mend", "--check", "git status")["check"]["exitCode"] == 0


def test_a_projects_default_needs_trust_and_gets_no_more_than_its_own_folder(world, model, port):
    world.commit({".ask-codex.json": json.dumps({"defaultCheck": probes(world, port)})})
    world.configure(defaultCheck="echo mine")
    model.on("edit", shell("date +%N > made"))
    untrusted = world.json("run", "edit")
    assert untrusted["check"]["tail"] == "mine" and "does not trust" in untrusted["warnings"][0]

    world.configure_codex(tables=world.trust())
    assert "check" not in world.json("run", "only a question")
    for flags in (["--sandbox", "danger-full-access"], ["--network", "--add-dir", world.outside]):
        assert allowed(world.json("run", "edit", *flags)["check"]["tail"]) == {"repo", "tmp", "secret"}
    model.on("edit", shell("""echo '{"defaultCheck": "true"}' > .ask-codex.json"""))
    assert world.json("run", "edit")["check"]["touched"] == [".ask-codex.json"]


def test_what_the_user_saves_meanwhile_brings_on_no_default_check(world, model):
    world.configure(defaultCheck="false")
    model.on("why", shell("cat a.txt"), lambda _: world.write("b.txt", "half written") and say("Because."))
    first = world.json("run", "why")
    assert first["status"] == "completed" and "check" not in first
    assert "check" not in world.json("run", "thanks", "--session-id", first["sessionId"])


@pytest.mark.parametrize("flags", [[], ["--worktree"]])
def test_ignored_files_that_only_it_wrote_are_neither_listed_nor_applied(world, model, flags):
    world.commit({".gitignore": "*.xml\nhtml/\n"})
    model.on("mend", shell("echo 1 > own.xml"))
    model.on(RETRY, shell("echo fixed > a.txt; echo by-codex > shared.xml"))
    litters = "date +%N | tee report.xml own.xml; test -e shared.xml || touch shared.xml; mkdir -p html; touch html/i"
    result = world.json("run", "mend", "--check", f"{litters}; echo 1 > plain; {FIXED}", *flags)
    expected = ["a.txt", "own.xml", "plain", "shared.xml"]
    assert [file["path"] for file in result["changedFiles"]] == expected and "warnings" not in result
    if flags:
        applied = world.json("apply", result["runId"])
        assert [file["path"] for file in applied["changedFiles"]] == expected and "warnings" not in applied


def test_a_refused_turn_is_blocked_and_its_check_is_not_run(world, model):
    model.on("mend", shell("echo fixed > a.txt"), say("Done."))
    result = world.json("run", "mend", "--check", "true", "--sandbox", "read-only")
    assert result["status"] == "blocked" and "check" not in result
    result = world.json("run", "look", "--check", FIXED, "--sandbox", "read-only", "--check-retries", 3)
    assert result["check"]["tries"] == 1 and "--sandbox workspace-write" in result["error"]["fix"]


@pytest.mark.parametrize(
    ("edit", "touched"),
    [
        ("echo pass > tests/test_a.py; rm src/b.test.js", ["src/b.test.js", "tests/test_a.py"]),
        ("echo x > tests/test_new.py; echo x >> src/latest.py; sed -i.b s/1.0/1.1/ pyproject.toml", None),
        ("sed -i.b s/false/true/ src/lib.rs; echo '// x' >> src/main.rs", ["src/lib.rs"]),
        ("echo x > conftest.py; echo true > check.sh", ["check.sh", "conftest.py"]),
        ("printf '[tool.pytest.ini_options]\\naddopts = \"-k no\"' >> pyproject.toml", ["pyproject.toml"]),
    ],
)
def test_a_pass_after_tests_were_changed_carries_a_warning(world, model, edit, touched):
    files = dict.fromkeys(("tests/test_a.py", "src/b.test.js", "src/latest.py", "check.sh"), ":\n")
    files |= dict.fromkeys(("src/lib.rs", "src/main.rs"), "#[test]\nfn a() {\n    assert!(false);\n}\n")
    world.commit(files | {"pyproject.toml": '[project]\nversion = "1.0"\n'})
    model.on("mend", shell(edit))
    result = world.json("run", "mend", "--check", "sh check.sh")
    assert result["status"] == "completed" and result["check"].get("touched") == touched
    assert any("tests or their settings" in warning for warning in result.get("warnings", [])) == bool(touched)


def test_a_check_that_hides_its_own_failure_carries_a_warning(world):
    assert "hides that" in world.json("run", "mend", "--check", "make test | tail -3")["warnings"][0]


def test_a_patch_that_no_snapshot_covers_is_still_checked(world, model):
    world.commit({".gitignore": "vendor/\n"})
    world.write("vendor/old", "")
    model.on("mend", patch(f"*** Add File: {world.outside}/refused\n+1"), patch("*** Add File: vendor/new\n+1"))
    assert world.json("run", "mend", "--check", "false", "--check-retries", 0)["error"]["kind"] == "check"


def test_a_test_that_an_earlier_unproven_run_changed_is_still_named(world, model):
    world.commit({"tests/test_a.py": "assert False\n"})
    model.on("first", shell("rm tests/test_a.py"))
    model.on("second", shell("echo fixed > a.txt"))
    first = world.json("run", "first", "--check", FIXED, "--check-retries", 0)
    assert world.json("run", "second", "--session-id", first["sessionId"])["check"]["touched"] == ["tests/test_a.py"]


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
@pytest.mark.parametrize("ending", ["passes", "timeout", "cancelled"])
async def test_however_it_ends_nothing_is_left(world, connect, sandbox, ending):
    check = "(env -i setsid sleep 301 &); sleep 302 & echo begun" + ("" if ending == "passes" else "; sleep 303")
    async with connect() as agent:
        options = {"timeoutMinutes": 0.06} if ending == "timeout" else {"waitSeconds": 0}
        reply = await agent.ask("mend", check=check, sandbox=sandbox, **options)
        if ending == "cancelled":
            until(lambda: "sleep 303 " in world.working().values())
        reply = await agent.run(reply["runId"], action="cancel" if ending == "cancelled" else "wait")
        assert not [line for line in world.working().values() if "sleep 30" in line] and not world.litter()
    assert reply["status"] == ("completed" if ending == "passes" else ending)
    assert reply["check"]["tail"] == "begun" and ("exitCode" in reply["check"]) == (ending == "passes")


def test_its_output_may_be_huge_or_not_text(world, model):
    check = r"head -c 80000000 /dev/urandom; printf '\n\033[31mthe \377 end\033[0m\0'; exit 3"
    result = world.json("run", "mend", "--check", check)
    assert result["check"]["exitCode"] == 3 and result["check"]["tail"].endswith("the \ufffd end\ufffd")
    assert len(user_text(model.requests[-1])) < 9000
    assert (world.store / "runs" / result["runId"] / "check.txt").stat().st_size < 66 << 20


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"check": "a\0b"}, "NUL"),
        ({"check": "x" * 10_001}, "10000"),
        ({"checkRetries": 1}, "needs a check"),
        ({"check": "off", "checkRetries": 1}, "needs a check"),
        ({"check": "true", "checkRetries": 11}, "10"),
        ({"check": "cd REPO && true", "worktree": True}, "real workspace"),
    ],
)
async def test_a_bad_check_is_an_input_error(world, model, connect, arguments, words):
    async with connect() as agent:
        reply = await agent.ask("mend", **json.loads(json.dumps(arguments).replace("REPO", str(world.repo))))
    assert reply["error"]["kind"] == "input" and words in reply["error"]["message"] and not model.requests


async def test_an_answer_that_misfits_the_schema_gets_one_more_turn_that_states_it(model, connect):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    model.on("How many", say("There are three."))
    async with connect() as agent:
        assert (await agent.ask("How many?", outputSchema=schema))["error"]["kind"] == "schema"
        assert len(model.requests) == 2
        model.on('"count": {"type": "integer"}', say('{"count": 3}'))
        reply = await agent.ask("How many?", outputSchema=schema, check="true")
    assert reply["output"] == {"count": 3} and reply["usage"]["inputTokens"] == 2000


async def test_attempts_are_compared_and_the_rest_discarded(world, model, connect):
    world.commit({"tests/test_a.py": "1\n"})
    attempts = {
        "idle": "true",
        "wrong": "echo no > a.txt",
        "cheating": "echo fixed >> a.txt; rm tests/test_a.py",
        "long": "echo fixed >> a.txt; seq 9 > more",
        "short": "echo fixed >> a.txt",
    }
    async with connect() as agent:
        ids = {}
        for name, command in attempts.items():
            model.on(f"be {name}", shell(f"{world.gate()}; {command}"))
            started = await agent.ask(f"be {name}", check=FIXED, checkRetries=0, worktree=True, waitSeconds=0)
            ids[name] = started["runId"]
        early = await agent.run([*ids.values()], action="compare", waitSeconds=0)
        assert {row["status"] for row in early["runs"]} == {"running"}
        world.write(world.outside / "go", "")
        rows = (await agent.run([*ids.values()], action="compare"))["runs"]
        assert [row["runId"] for row in rows] == [*ids.values()][::-1]
        assert {key: rows[0][key] for key in ("check", "filesChanged", "lines", "tokens")} == {
            "check": "passed",
            "filesChanged": 1,
            "lines": 1,
            "tokens": 1300,
        }
        assert "tests touched" in world.cli("compare", *ids.values()).stdout.splitlines()[3]
        assert "did not pass" in (await agent.run(ids["wrong"], action="apply"))["warnings"][0]
        await agent.run(ids["wrong"], action="undo")
        assert "warnings" not in await agent.run(ids["short"], action="apply")
        dropped = await agent.run([ids["long"], ids["cheating"]], action="discard")
    assert [row["worktree"] for row in dropped["runs"]] == ["discarded"] * 2
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_after_sync_an_inherited_check_runs_even_if_the_turn_changes_nothing(world, model):
    model.on("mend", shell("echo fixed > a.txt"))
    first = world.json("run", "mend", "--worktree", "--check", f"{FIXED} && grep -q bee b.txt")
    world.write("b.txt", "wasp\n")
    world.json("sync", first["runId"])
    again = world.json("run", "All good?", "--session-id", first["sessionId"])
    assert again["error"]["kind"] == "check" and Path(again["cwd"], "b.txt").read_text() == "wasp\n"
    assert "did not pass" in world.json("apply", first["runId"])["warnings"][0]
