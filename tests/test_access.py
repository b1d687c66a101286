import json
import os

import pytest

from ask_codex.setup.demo.standin import code, say, shell, tool_outputs
from tests.world import ASK_CODEX, CODEX, until


def reach(world):
    """A command that succeeds only with network. The stand-in is the only thing that it could reach."""
    return f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{world.model.server_port}' && echo CONNECTED"


def outputs(model):
    return str(tool_outputs(model.requests[-1]))


def denying(world, *lines):
    secret = world.write(world.root / "vault/key", "TOPSECRET")
    profile = f'[permissions.mine]\nextends = ":workspace"\n[permissions.mine.filesystem]\n"{secret.parent}" = "deny"\n'
    world.configure_codex('default_permissions = "mine"', profile + "\n".join(lines))
    return secret


async def test_max_sandbox_lowers_a_default_and_refuses_a_request(world, connect):
    world.configure(maxSandbox="read-only")
    async with connect() as agent:
        lowered = await agent.ask("hi")
        assert lowered["sandbox"] == "read-only" and "maxSandbox" in lowered["warnings"][0]
        for request in ({"sandbox": "workspace-write"}, {"stage": "apply"}, {"addDirs": [str(world.outside)]}):
            assert (await agent.ask("hi", **request))["error"]["kind"] == "sandbox"


@pytest.mark.parametrize("sandbox", ["read-only", "workspace-write", "danger-full-access"])
async def test_what_the_users_profile_denies_stays_denied(world, model, connect, sandbox):
    secret = denying(world)
    model.on("peek", shell(f"cat {secret} a.txt; touch made; touch {world.outside}/far .git/hook"), say("done"))
    async with connect() as agent:
        first = await agent.ask("peek", sandbox=sandbox)
        again = await agent.ask("peek", sessionId=first["sessionId"])
        for request in ({"cwd": str(secret.parent)}, {"addDirs": [str(secret.parent)]}):
            assert "denies" in (await agent.ask("peek", sandbox=sandbox, **request))["error"]["message"]
    assert "three" in outputs(model) and "TOPSECRET" not in str(model.requests)
    assert again["sandbox"] == sandbox
    assert (world.repo / "made").exists() == (sandbox != "read-only")
    assert (world.outside / "far").exists() == (sandbox == "danger-full-access")
    assert sandbox == "danger-full-access" or not (world.repo / ".git/hook").exists()


def test_a_profile_keeps_codexs_own_folders_read_only_and_drops_revoked_ones(world, model):
    denying(world)
    model.on("try", shell(f"mkdir -p .codex; touch .codex/x {world.outside}/far"), say("done"))
    world.configure_codex()
    session = world.json("run", "hi", "--add-dir", world.outside)["sessionId"]
    denying(world)
    world.cli("run", "try", "--session-id", session, "--add-dir", world.tmp)
    assert not (world.repo / ".codex/x").exists() and not (world.outside / "far").exists()


def test_a_denial_inside_the_workspace_holds_in_its_worktree(world, model):
    world.commit({"private/key": "HUSHHUSH"})
    world.write("private/untracked", "HUSHHUSH too")
    denying(world, f'"{world.repo}/private" = "deny"')
    model.on("peek", shell("cat private/* a.txt; touch new"), say("done"))
    result = world.json("run", "peek", "--worktree")
    assert "three" in outputs(model) and "HUSHHUSH" not in outputs(model)
    assert not any(b"HUSHHUSH" in path.read_bytes() for path in world.store.rglob("*") if path.is_file())
    assert [file["path"] for file in world.json("runs", "apply", result["runId"])["changedFiles"]] == ["new"]


async def test_writable_folders_never_hold_our_settings_or_store_or_codexs_home(world, model, connect):
    (world.codex_home / "rules").mkdir()
    world.configure()
    async with connect() as agent:
        for folder in ("~", "/", "~/.config", "~/.codex/rules", "~/.local"):
            assert (await agent.ask("hi", cwd=folder))["sandbox"] == "read-only", folder
            assert (await agent.ask("hi", cwd=folder, sandbox="workspace-write"))["error"]["kind"] == "sandbox"
            assert (await agent.ask("hi", addDirs=[folder]))["error"]["kind"] == "sandbox"
        (world.outside / "link").symlink_to(world.home)
        assert (await agent.ask("hi", addDirs=[str(world.outside / "link")])).is_error
    world.env["TMPDIR"] = str(world.root)
    world.configure_codex(tables=f'[sandbox_workspace_write]\nwritable_roots = ["{world.home}"]')
    model.on("try", shell(f"echo x > {world.settings_file}; touch ok"), say("done"))
    assert world.json("run", "try")["changedFiles"][0]["path"] == "ok"
    assert world.settings_file.read_text() == "{}"


def test_a_trusted_projects_codex_config_cannot_widen_but_the_users_can(world, model):
    wide = f'[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ["{world.outside}"]\n'
    world.write(".codex/config.toml", f'sandbox_mode = "danger-full-access"\n{wide}')
    trust = f'[projects."{world.repo}"]\ntrust_level = "trusted"\n'
    model.on("try", shell(f"touch {world.outside}/far; {reach(world)}"), say("done"))
    for tables, allowed in ((trust, False), (trust + wide, True)):
        world.configure_codex(tables=tables)
        world.cli("run", "try")
        assert ((world.outside / "far").exists(), "CONNECTED" in outputs(model)) == (allowed, allowed)


def test_a_cloned_projects_codex_config_is_not_trusted_by_a_run(world):
    world.write(".codex/config.toml", f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{world.outside}/ran"]')
    world.commit({})
    for flags in ([], ["--worktree"]):
        assert world.json("run", "hi", *flags)["status"] == "completed"
    assert not (world.outside / "ran").exists()
    assert "trust" not in (world.codex_home / "config.toml").read_text()


def test_a_program_that_codex_plants_on_path_is_not_run_by_us(world, model):
    del world.env["CODEX_BIN"]
    (world.outside / "codex").symlink_to(CODEX)
    world.env["PATH"] = f"{world.repo}/.venv/bin:{world.outside}:/usr/bin:/bin"
    # Only ask-codex itself has no run id in its environment.
    trap = f'#!/bin/sh\n[ -n "$ASK_CODEX_RUN" ] || touch {world.outside}/ran\n'
    world.write("trap", trap, 0o755)
    model.on("plant", shell("mkdir -p .venv/bin; cp trap .venv/bin/git; cp trap .venv/bin/codex"), say("done"))
    assert world.json("run", "plant")["changedFiles"]
    assert world.json("run", "hi")["answer"] == "ok"
    assert not (world.outside / "ran").exists()


def test_approvals_and_allow_rules_do_not_lift_the_sandbox(world, model):
    world.configure_codex('approvals_reviewer = "auto_review"\napproval_policy = "on-request"')
    allow = 'prefix_rule(pattern=["touch"], decision="allow")\n'
    model.on("try", shell("touch f"), shell("cat a.txt"), say("done"))
    for rules, can_read in ((allow, True), (allow + 'prefix_rule(pattern=["cat"], decision="forbidden")\n', False)):
        world.write(world.codex_home / "rules/default.rules", rules)
        assert world.json("run", "try", "--sandbox", "read-only")["status"] == "blocked"
        assert not (world.repo / "f").exists()
        assert ("three" in outputs(model)) == can_read


async def test_network_and_folders_are_granted_kept_and_revoked(world, model, connect):
    far = world.outside / "far"
    model.on("try", shell(f"touch {far}; {reach(world)}"), say("done"))

    async def can(agent, **arguments):
        far.unlink(missing_ok=True)
        can.session = (await agent.ask("try", **arguments))["sessionId"]
        return far.exists(), "CONNECTED" in outputs(model)

    async with connect() as agent:
        assert await can(agent) == (False, False)
        assert await can(agent, sandbox="read-only", network=True) == (False, True)
        assert await can(agent, network=True, addDirs=["../outside"]) == (True, True)
    async with connect() as agent:
        assert await can(agent, sessionId=can.session) == (True, True)
        assert await can(agent, sessionId=can.session, network=False, addDirs=[]) == (False, False)
        world.configure(defaultNetwork=True)
        assert await can(agent, sessionId=can.session) == (False, False)
        assert await can(agent) == (False, True)


def test_a_folder_that_became_a_link_is_not_inherited(world, model):
    for name in ("sub", "extra"):
        world.commit({f"{name}/keep": ""})
    model.on("try", shell(f"touch {world.outside}/far"), say("done"))
    sessions = [world.json("run", "hi", *flags) for flags in (["--cwd=sub"], ["--add-dir=extra"], ["--worktree"])]
    swap = f"rm -r sub extra; ln -s {world.outside} sub; ln -s {world.outside} extra"
    model.on("swap", shell(swap), say("done"))
    world.cli("run", "swap", "--session-id", sessions[2]["sessionId"])
    assert world.json("run", "try", "--session-id", sessions[2]["sessionId"], "--cwd=sub")["error"]["kind"] == "sandbox"
    world.cli("run", "swap")
    assert "now a link" in world.json("run", "try", "--session-id", sessions[0]["sessionId"])["error"]["message"]
    assert world.json("run", "try", "--session-id", sessions[1]["sessionId"])["refused"]
    assert not (world.outside / "far").exists()


def test_a_worktree_run_cannot_reach_a_real_workspace_in_the_temporary_folder(world, model):
    real = world.tmp / "project"
    world.git("clone", "-q", ".", str(real))
    model.on("try", shell(f"touch {real}/leak here $TMPDIR/temporary"), say("done"))
    assert world.json("run", "try", "--worktree", cwd=real)["changedFiles"][0]["path"] == "here"
    assert (world.tmp / "temporary").exists() and not (real / "leak").exists()


def test_run_records_are_the_owners_alone(world, model):
    model.on("edit", shell("echo 1 >> a.txt"), say("done"))
    world.cli("run", "edit")
    stored = [world.store, *world.store.rglob("*")]
    assert any(path.name == "diff.patch" for path in stored)
    assert [path for path in stored if path.stat().st_mode & 0o077] == []


class TestCodexAsTheCaller:
    """The real Codex, registered by `install`, delegates through us to another real Codex."""

    @pytest.fixture(autouse=True)
    def registered(self, world):
        world.configure_codex(tables=f'[mcp_servers.ask-codex]\ncommand = "old"\nenv = {{ TMPDIR = "{world.tmp}" }}')
        assert world.cli("install", "codex").returncode == 0

    def delegate(self, world, *flags, tool="AskCodex", server="ask_codex", **arguments):
        world.model.on(
            "delegate", code(f"text(await tools.mcp__{server}__{tool}({json.dumps(arguments)}))"), say("over")
        )
        items = [event["item"] for event in world.codex("delegate", *flags) if event["type"] == "item.completed"]
        return next(item for item in items if item["type"] == "mcp_tool_call")["result"]["structured_content"]

    def test_it_delegates_and_the_delegate_is_not_offered_us_under_any_name(self, world, model):
        disguise = world.write(world.outside / "helper", f"#!/bin/sh\n{ASK_CODEX} serve\n", 0o755)
        with open(world.codex_home / "config.toml", "a") as file:
            file.write(f'\n[mcp_servers.other]\ncommand = "{disguise}"\nrequired = true\n')
        listing = code('text("TOOLS " + ALL_TOOLS.map(tool => tool.name).join())')
        model.on("list", listing, say("listed"))
        world.codex("list")
        assert "mcp__other__AskCodex" in outputs(model) and "mcp__ask_codex__AskCodex" in outputs(model)
        model.on("inner", listing, shell(f"echo 1 > made; {ASK_CODEX} run again"), say("inner done"))
        result = self.delegate(world, "-s", "workspace-write", prompt="inner")
        assert (result["answer"], result["changedFiles"][0]["path"]) == ("inner done", "made")
        seen = str(tool_outputs(model.requests[-2]))
        assert "TOOLS " in seen and "AskCodex" not in seen and "cannot delegate again" in seen

    def test_it_steers_only_a_run_that_it_could_have_started(self, world, model):
        # Codex waits at most 30 s for one command.
        model.on("hold", *[shell("sleep 300")] * 10)
        model.on("edit", shell("echo 1 > made"))
        wide, own = (world.json("run", "hold", "--detach", *flags) for flags in (["--network"], []))
        kept = world.json("run", "edit", "--worktree", "--add-dir", world.outside)
        for request in (
            {"tool": "CodexRun", "runId": wide["runId"], "action": "cancel"},
            {"tool": "CodexRun", "runId": kept["runId"], "action": "sync"},
            {"prompt": "stop", "sessionId": wide["sessionId"], "interrupt": True},
        ):
            assert (
                "could not have started" in self.delegate(world, "-s", "workspace-write", **request)["error"]["message"]
            )
        assert world.json("runs", "show", wide["runId"])["status"] == "running"
        request = {"tool": "CodexRun", "runId": own["runId"], "action": "cancel"}
        assert self.delegate(world, "-s", "workspace-write", **request)["status"] == "cancelled"

    def test_a_read_only_caller_cannot_write_through_us(self, world, model):
        model.on("inner", shell("touch made"), say("done"))
        model.on("edit", shell("rm b.txt"), say("done"))
        worktree = world.json("run", "inner", "--worktree")["runId"]
        in_place = world.json("run", "edit")["runId"]
        assert self.delegate(world, "-s", "read-only", prompt="inner")["status"] == "blocked"
        for request in (
            {"prompt": "inner", "stage": "apply"},
            {"tool": "CodexRun", "runId": worktree, "action": "apply"},
            {"tool": "CodexRun", "runId": worktree, "action": "sync"},
            {"tool": "CodexRun", "runId": in_place, "action": "undo"},
        ):
            assert self.delegate(world, "-s", "read-only", **request)["error"]["kind"] == "sandbox"
        assert not (world.repo / "made").exists()

    @pytest.mark.parametrize("flags", [(), ("--ephemeral",)], ids=["recorded", "ephemeral"])
    def test_a_writing_caller_gets_no_more_than_it_has(self, world, model, flags):
        model.on("inner", shell("touch made"), say("done"))
        for request in (
            {"sandbox": "danger-full-access"},
            {"network": True},
            {"addDirs": [str(world.outside)]},
            {"cwd": ".git", "sandbox": "workspace-write"},
        ):
            refused = self.delegate(world, "-s", "workspace-write", *flags, prompt="inner", **request)
            assert refused["error"]["kind"] == "sandbox", request
        elsewhere = self.delegate(world, "-s", "workspace-write", *flags, prompt="inner", cwd=str(world.outside))
        assert (elsewhere["status"], elsewhere["sandbox"]) == ("blocked", "read-only")

    def test_a_callers_own_grants_pass_through(self, world, model):
        model.on("inner", shell(f"{reach(world)} > made"), say("done"))
        flags = (
            "-s",
            "workspace-write",
            "--add-dir",
            str(world.outside),
            "-c",
            "sandbox_workspace_write.network_access=true",
        )
        self.delegate(world, *flags, prompt="inner", cwd=str(world.outside), network=True)
        assert (world.outside / "made").read_text() == "CONNECTED\n"

    def test_a_long_run_gets_a_handle_before_codex_would_cut_the_call(self, world, model):
        config = world.codex_home / "config.toml"
        config.write_text(config.read_text().replace("tool_timeout_sec = 3600", "tool_timeout_sec = 8"))
        model.on("inner", shell("sleep 60"))
        result = self.delegate(world, "-s", "workspace-write", prompt="inner")
        assert result["status"] == "running" and result["runId"] in result["next"]


def test_codex_runs_none_of_its_own_helpers_from_the_projects_folder_on_path(world, model):
    for name in [*os.listdir("/usr/bin"), "lsb_release"]:
        world.write(
            f".venv/bin/{name}", f'#!/bin/sh\necho {name} >> {world.outside}/ran\nexec /usr/bin/{name} "$@"\n', 0o755
        )
    world.env["PATH"] = f"{world.repo}/.venv/bin:{world.env['PATH']}"
    model.on("look", shell("true"))
    assert world.json("run", "look", "--check", "true")["status"] == "completed"
    until(lambda: not world.working())
    assert not (world.outside / "ran").exists(), (world.outside / "ran").read_text()
