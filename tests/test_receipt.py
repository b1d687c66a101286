"""What a result says of commands, rejections and tools."""

import json

import pytest

from ask_codex.setup.demo.standin import Reply, code, patch, say, shell
from tests.test_review import verdict
from tests.test_verdict import exec_script
from tests.wire import Wire
from tests.world import until

EDIT = "*** Update File: a.txt\n@@\n-two\n+2"
TESTS = "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertTrue({})\n"


@pytest.mark.parametrize("form", [shell, exec_script], ids=["direct", "code mode"])
def test_a_command_that_codex_a_rule_or_a_hook_rejects_is_refused_with_the_reason(world, model, form):
    world.write(world.codex_home / "rules/a.rules", 'prefix_rule(pattern=["date"], decision="prompt")')
    guard = {"type": "command", "command": "if grep -q deploy; then echo not today >&2; exit 2; fi"}
    world.write(world.codex_home / "hooks.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": [guard]}]}}))
    world.cli("config", "trust-hooks", stdin="y\n")
    swallowed = code('try { await tools.exec_command({cmd: "rm -f x"}) } catch {}')
    model.on("go", *map(form, ("rm -rf build && python3 -m unittest", "date -u", "echo deploy")), swallowed, say("ok"))
    result = world.json("run", "go")
    assert [text.partition(": ")[0] for text in result["refused"]] == [
        "`rm -rf build && python3 -m unittest`",
        "`date -u`",
        "`echo deploy`",
        "`rm -f x`",
    ]
    for text, reason in zip(result["refused"], ("rm -f style", "rule asks", "not today", "rm -f style"), strict=True):
        assert reason in text
    assert result["status"] == "completed" and not {"commands", "otherCommands"} & set(result)
    model.on("go", patch("*** Add File: deploy\n+1"), say("ok"))
    assert "A hook refused" in world.json("run", "go")["error"]["message"]


async def test_a_masked_check_has_its_last_lines_and_no_exit_code(world, model, connect):
    world.commit({"test_a.py": TESTS.format(False)})
    model.on("go", shell("python3 -B -m unittest 2>&1 | tail -5"), shell("grep word a.txt"), shell("which tool"))
    async with connect() as agent:
        reply = await agent.ask("go")
    (check,) = reply["commands"]
    assert check["masked"] and "exitCode" not in check and check["tail"].endswith("FAILED (failures=1)")
    assert "(exit code masked), 2 more\n" in reply.text and "\n  FAILED (failures=1)\n" in reply.text


@pytest.mark.parametrize("edit", [patch(EDIT), shell("echo 4 >> a.txt"), shell("rm a.txt")], ids=["patch", "sh", "rm"])
def test_a_check_is_stale_only_where_files_changed_after_it(world, model, edit):
    world.commit({"test_a.py": TESTS.format(True)})
    check = shell("python3 -B -m unittest")
    for steps, stale in (([edit, check, shell("ls")], None), ([check, edit], True)):
        world.git("checkout", ".")
        model.on("go", *steps)
        assert world.json("run", "go")["commands"][0].get("stale") == stale


def test_a_command_of_two_lines_is_visibly_two(world, model):
    model.on("go", shell("echo a\nfalse"))
    assert world.json("run", "go")["commands"] == [{"command": "echo a ⏎ false", "exitCode": 1}]


async def test_tool_calls_that_may_write_or_went_wrong_are_listed_and_so_is_the_network(world, model, connect):
    world.configure_codex(tables=world.mcp_server_with_tools())
    model.on("go", *(code(f"await tools.mcp__tools__{name}({{}})") for name in ("look", "write", "broken", "destroy")))
    async with connect() as agent:
        reply = await agent.ask("go", network=True)
        assert "network" not in await agent.ask("hi")
    statuses = {"write": "completed", "broken": "failed", "destroy": "refused"}
    assert reply["toolCalls"] == [{"server": "tools", "tool": tool, "status": s} for tool, s in statuses.items()]
    assert reply["network"] and "tools.write (completed)" in reply.text and "workspace-write, network" in reply.text


def test_what_the_user_saves_meanwhile_does_not_hide_a_refused_patch(world, model):
    model.on("go", patch(f"*** Add File: {world.outside}/f\n+x"), shell(world.gate()), say("done"))
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="go")
        until(lambda: any(line.startswith("running") for line in wire.progress(call)))
        world.write("b.txt", "mine\n")
        (world.outside / "go").touch()
        result = call.result(30)["structuredContent"]
    assert (result["status"], result["changedFiles"][0]["path"]) == ("blocked", "b.txt")


def test_paths_are_compared_through_links(world, model):
    (world.outside / "alias").symlink_to(world.repo)
    (world.repo / "away").symlink_to(world.outside)
    for command, status in ((f"touch {world.outside}/alias/f", "blocked"), ("touch away/f", "completed")):
        model.on("go", shell(command))
        assert world.json("run", "go", "--sandbox", "read-only")["status"] == status
    world.commit({"real/f": "1\n"})
    (world.repo / "link").symlink_to("real")
    model.on(
        "go",
        patch("*** Update File: link/f\n@@\n-1\n+2"),
        patch("*** Update File: b.txt\n*** Move to: c\n@@\n-bee\n+b"),
    )
    files = world.json("run", "go")["changedFiles"]
    assert [(file["path"], file["byPatch"]) for file in files] == [("b.txt", True), ("c", True), ("real/f", True)]


@pytest.mark.linux
def test_a_review_whose_sandbox_could_not_start_has_no_verdict(world, model):
    world.write("a.txt", "dirty\n")
    world.without_user_namespaces()
    model.on("Review", shell("git diff"), verdict(world))
    result = world.json("review")
    assert result["status"] == "blocked" and not {"verdict", "findings"} & set(result)


def test_the_first_ended_result_of_a_polled_run_is_the_last(world, model):
    world.commit({f"many/{number}": "" for number in range(1500)})
    with Wire(world) as wire:
        run_id = wire.call("AskCodex", prompt="hi", worktree=True, waitSeconds=0)["runId"]
        while (first := wire.call("CodexRun", runId=run_id, waitSeconds=0))["status"] == "running":
            pass
        until(lambda: not world.working())
        assert first["worktree"] == "removed" and wire.call("CodexRun", runId=run_id) == first


async def test_a_large_output_and_many_findings_keep_to_the_limit_and_can_be_read_whole(world, model, connect):
    rows = [f"row number {number} of a long table" for number in range(2000)]
    model.on("table", say(json.dumps({"value": rows})))
    model.on("Review", verdict(world, more=198))
    world.write("a.txt", "dirty\n")
    async with connect() as agent:
        table = await agent.ask("table", outputSchema={"type": "array", "items": {"type": "string"}})
        review = await agent.call("CodexReview")
        wholes = []
        for reply in (table, review):
            assert len(reply.text) <= 18_000 and len(json.dumps(reply, separators=(",", ":"))) <= 18_000
            arguments, content = json.loads(reply["omitted"].partition("CodexRun ")[2]), ""
            while "offset" not in arguments or arguments["offset"]:
                page = await agent.call("CodexRun", **arguments)
                content, arguments["offset"] = content + page["content"], page.get("nextOffset")
            wholes.append(json.loads(content))
    assert wholes[0]["output"] == rows and len(wholes[1]["findings"]) == 200
    assert review["findings"][0]["priority"] == 0 and review["omitted"] in review.text


async def test_a_models_own_quota_bucket_is_not_shown_as_the_plans(model, connect):
    used = {"x-codex-primary-used-percent": "97", "x-codex-spark-primary-used-percent": "1"}
    model.on("go", Reply(say("ok").items, headers=(*used.items(), ("x-codex-spark-limit-name", "Spark"))))
    async with connect() as agent:
        reply = await agent.ask("go")
    assert reply["quota"].pop("Spark primary") == {"usedPercent": 1} and "1% of primary for Spark alone" in reply.text
    assert all(limit == {"usedPercent": 97} for limit in reply["quota"].values())


async def test_codexs_own_words_for_billing_faults_are_understood(model, connect):
    def reached(kind):
        return {"error": {"type": "usage_limit_reached"}, "headers": (("x-codex-rate-limit-reached-type", kind),)}

    async with connect() as agent:
        for fields, fix in (
            (reached("workspace_owner_credits_depleted"), "Add credit"),
            (reached("workspace_member_usage_limit_reached"), "Raise the cap"),
            ({"error": {"type": "usage_not_included"}}, "Upgrade the plan"),
        ):
            model.on("go", Reply(status=429, **fields))
            assert (await agent.ask("go"))["error"]["fix"].startswith(fix)
