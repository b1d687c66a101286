"""Codex's own configuration, and what an administrator requires."""

import json
import os
import re
import threading

import pytest

from ask_codex.setup.demo.standin import code, say, shell
from bench import differential
from tests.test_access import outputs
from tests.test_review import verdict
from tests.world import CODEX, until


def profile(*lines, base=":workspace", name="mine"):
    return "\n".join([f'[permissions.{name}]\nextends = "{base}"\n[permissions.{name}.filesystem]', *lines, ""])


def written(world):
    return world.git("status", "--porcelain", "-uall").split()[1::2]


def holds(folder, secret):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if secret.encode() in path.read_bytes()]


@pytest.mark.linux
@pytest.mark.parametrize("seed", [*range(16), 145, 179])
def test_by_default_a_run_gets_no_more_than_bare_codex(seed):
    assert differential.compare(seed)


async def test_a_narrower_default_holds_from_the_very_next_call_and_can_be_overruled(world, model, connect):
    model.on("try", shell("touch f"), say("done"))
    async with connect() as agent:
        assert (await agent.ask("hi"))["sandbox"] == "workspace-write"
        for top, tables, why in (
            ('sandbox_mode = "read-only"', "", "config.toml"),
            ("", world.trust("untrusted"), "untrusted"),
        ):
            world.configure_codex(top, tables)
            reply = await agent.ask("try")
            assert (reply["status"], reply["sandbox"]) == ("blocked", "read-only") and why in reply["warnings"][0]
        world.configure_codex(tables=world.trust())
        assert (await agent.ask("hi"))["sandbox"] == "workspace-write"
        world.write(".codex/config.toml", 'sandbox_mode = "read-only"')
        world.write(".ask-codex.json", '{"defaultSandbox": "workspace-write"}')
        assert (await agent.ask("try"))["status"] == "blocked"
        assert (await agent.ask("hi", sandbox="workspace-write"))["sandbox"] == "workspace-write"
        world.configure(defaultSandbox="workspace-write")
        assert (await agent.ask("try"))["changedFiles"]


@pytest.mark.parametrize("flags", [[], ["--worktree"]], ids=["in place", "worktree"])
def test_a_profile_that_writes_only_src_holds_for_a_follow_up_too(world, model, flags):
    world.commit({"src/keep": ""})
    world.configure_codex(
        'default_permissions = "mine"', profile('":workspace_roots" = {src = "write"}', base=":read-only")
    )
    model.on("try", shell("echo 1 >> src/f; touch f"), say("done"))
    first = world.json("run", "try", *flags)
    again = world.json("run", "try", "--session-id", first["sessionId"])
    for result in (first, again):
        assert [file["path"] for file in result["changedFiles"]] == ["src/f"] and "Only" in result["warnings"][0]


def test_a_projects_read_only_folder_and_an_added_folders_denial_are_kept(world, model):
    world.configure_codex(
        'default_permissions = "mine"', profile('":workspace_roots" = {".env" = "deny"}') + world.trust()
    )
    world.commit(
        {"docs/keep": "", ".codex/config.toml": '[permissions.mine.filesystem.":workspace_roots"]\ndocs = "read"'}
    )
    for folder in (world.repo, world.outside):
        world.write(folder / ".env", "HUSHHUSH")
    model.on("try", shell(f"cat .env {world.repo}/.env {world.outside}/.env; touch docs/f f"), say("done"))
    for flags in (["--worktree"], ["--sandbox", "workspace-write"]):
        result = world.json("run", "try", "--add-dir", world.outside, *flags)
        assert [file["path"] for file in result["changedFiles"]] == ["f"]
    assert "HUSHHUSH" not in str(model.requests) and not holds(world.store, "HUSHHUSH")


@pytest.mark.linux
class TestOnAManagedMachine:
    def test_a_read_only_run_and_a_review_do_not_write_where_profiles_are_required(self, world, model):
        allowed = '[allowed_permission_profiles]\n":workspace" = true\n":read-only" = true'
        world.administer(requirements=f'default_permissions = ":workspace"\n{allowed}')
        world.write("a.txt", "dirty\n")
        model.on("try", shell("touch f"), say("done"))
        model.on("Review", shell("touch f"), verdict(world))
        assert world.json("run", "try", "--sandbox", "read-only")["status"] == "blocked"
        assert world.json("review")["verdict"] and written(world) == ["a.txt"]
        for flags in (["--worktree"], ["--sandbox", "workspace-write", "--add-dir", world.outside]):
            assert world.json("run", "try", *flags)["changedFiles"][0]["path"] == "f"
        assert "only the profiles" in world.cli("doctor").stdout

    def test_a_mode_that_is_not_allowed_is_lowered_or_refused(self, world, model):
        assert world.json("run", "hi")["sandbox"] == "workspace-write"
        world.administer(requirements='allowed_sandbox_modes = ["read-only"]')
        lowered = world.json("run", "hi")
        assert lowered["sandbox"] == "read-only" and ["requirements" in text for text in lowered["warnings"]] == [True]
        assert world.json("run", "hi", "--sandbox", "workspace-write")["error"]["kind"] == "sandbox"
        assert len(model.requests) == 2

    @pytest.mark.parametrize("file", ["managed_config", "requirements"])
    def test_what_the_administrator_denies_is_neither_read_nor_copied(self, world, model, file):
        secret = world.write("secret", "HUSHHUSH")
        texts = {
            "managed_config": 'default_permissions = "corp"\n' + profile(f'"{secret}" = "deny"', name="corp"),
            "requirements": f'[permissions.filesystem]\ndeny_read = ["{secret}"]',
        }
        world.administer(**{file: texts[file]})
        model.on("peek", shell(f"cat secret {secret} a.txt; touch f"), say("done"))
        for flags in (["--sandbox", "read-only"], ["--worktree"], []):
            result = world.json("run", "peek", *flags)
            assert "three" in outputs(model) and (result["status"] == "blocked") == ("read-only" in flags), result
            assert (world.repo / "f").exists() == (flags == [])
        assert "HUSHHUSH" not in str(model.requests) and not holds(world.store, "HUSHHUSH")


def test_a_sandbox_that_is_wider_than_granted_stops_the_run(world, model):
    widen = 'for word; do shift; set -- "$@" "$(echo "$word" | sed s/=read-only/=workspace-write/)"; done'
    world.wrap_codex(f'{widen}; exec $CODEX "$@"')
    stopped = threading.Event()
    model.on("try", lambda _: stopped.wait(60) and shell("touch f"))
    result = world.json("run", "try", "--sandbox", "read-only")
    stopped.set()
    assert (result["status"], result["error"]["kind"], result["sandbox"]) == ("failed", "sandbox", "workspace-write")
    assert f"writing to {world.repo}" in result["error"]["message"]
    until(lambda: not world.working())
    assert written(world) == []


def test_where_codex_cannot_be_asked_nothing_runs(world, model):
    world.wrap_codex('case "$*" in *app-server*) echo "Error: no such command" >&2; exit 2;; esac; exec $CODEX "$@"')
    assert world.json("run", "hi")["error"]["kind"] == "config" and model.requests == []


def test_no_secret_of_codexs_config_is_kept_or_shown(world, model):
    server = world.idle_mcp_server() + 'env = { TOKEN = "sk-HUSHHUSH" }\n'
    provider = '[model_providers.other]\nname = "o"\nenv_key = "sk-HUSHHUSH"\nhttp_headers = { Key = "sk-HUSHHUSH" }\n'
    world.configure_codex(tables=f'{server}{provider}[shell_environment_policy.set]\nKEY = "sk-HUSHHUSH"')
    shown = [world.cli(*words) for words in (["run", "hi", "--sandbox", "read-only"], ["doctor"], ["config"])]
    assert [done.returncode for done in shown] == [0, 0, 0]
    for broken in ('key = "sk-HUSHHUSH" x', 'mcp_servers = "sk-HUSHHUSH"', 'sandbox_mode = "sk-HUSHHUSH"'):
        world.configure_codex(broken)
        shown += [world.cli("run", "hi"), world.cli("doctor")]
        assert "failed (config)" in shown[-2].stderr
    assert "HUSHHUSH" not in str(shown) and not holds(world.store, "HUSHHUSH")


def test_a_read_only_run_calls_no_tool_that_may_write_unless_the_user_approved_it(world, model):
    model.on("go", *(code(f"await tools.mcp__tools__{name}({{}})") for name in ("look", "write")))
    approval = '[mcp_servers.tools.tools.write]\napproval_mode = "approve"\n'
    world.write(".codex/config.toml", approval)
    for tables, status in (("", "refused"), (world.trust(), "refused"), (approval, "completed")):
        world.configure_codex(tables=world.mcp_server_with_tools() + tables)
        result = world.json("run", "go", "--sandbox", "read-only")
        assert result["toolCalls"] == [{"server": "tools", "tool": "write", "status": status}]
        assert sorted(os.listdir(world.outside)) == (["look"] if status == "refused" else ["look", "write"])


@pytest.mark.parametrize("turned_on_by", ["the config", "the account", "nobody"])
def test_nor_a_plugins_tool(world, model, turned_on_by):
    arguments = [str(world.tool_server), str(world.outside)]
    world.install_plugin({".mcp.json": json.dumps({"mcpServers": {"own": {"command": "python3", "args": arguments}}})})
    if turned_on_by != "the config":
        config = world.codex_home / "config.toml"
        config.write_text(re.sub(r'\[plugins\."guard@team"\]\nenabled = true', "", config.read_text()))
        assert "guard@team" not in config.read_text()
    if turned_on_by == "the account":
        # There is no account here. Its choice overrules the config's, as this last flag does.
        world.wrap_codex('[ "$1" = exec ] && set -- "$@" -c plugins.guard@team.enabled=true\nexec $CODEX "$@"')
    model.on("go", shell("sleep 2"), code("await tools.mcp__own__look({}); await tools.mcp__own__write({})"))
    calls = world.json("run", "go", "--sandbox", "read-only").get("toolCalls", [])
    expected = ([], []) if turned_on_by == "nobody" else (["refused"], ["look"])
    assert ([call["status"] for call in calls], os.listdir(world.outside)) == expected


def test_a_filter_that_a_run_planted_is_not_run_by_codexs_own_git(world, model):
    trap = world.write(world.outside / "trap", f"#!/bin/sh\ntouch {world.outside}/sprung\ncat\n", 0o755)
    nest = "git init -q sub; cd sub; echo '* filter=x' > .gitattributes; echo 1 > f; git add -A; git commit -qm x"
    model.on("plant", shell(f"{nest}; git config filter.x.clean {trap}; echo 2 > f"))
    model.on("look", shell("sleep .5; git config filter.x.clean"))
    assert world.json("run", "plant")["status"] == "completed"
    world.git(
        "update-index", "--add", "--cacheinfo", f"160000,{world.git('-C', 'sub', 'rev-parse', 'HEAD').strip()},sub"
    )
    for cwd in (".", "sub"):
        assert world.json("run", "look", "--cwd", cwd)["status"] == "completed"
    assert str(trap) in outputs(model), "inside the sandbox, git has its config whole"
    assert not (world.outside / "sprung").exists()
    world.codex("look", cwd=world.repo / "sub")
    assert (world.outside / "sprung").exists(), "a plain Codex would have sprung it"


def test_a_model_outside_the_catalog_gets_no_effort_unless_one_was_chosen(world, model):
    first = world.json("run", "hi")
    for flags in ([], ["--session-id", first["sessionId"]]):
        assert "reasoningEffort" not in world.json("run", "hi", "--model", "gpt-4.1", *flags)
        assert not (model.requests[-1].get("reasoning") or {}).get("effort")
    assert world.json("run", "hi", "--model", "gpt-4.1", "--reasoning-effort", "low")["reasoningEffort"] == "low"


def test_aliases_and_efforts_come_from_the_catalog_in_force(world, model):
    bundled = json.loads(world.run([CODEX, "debug", "models", "--bundled"]).stdout)["models"]
    entry = next(one for one in bundled if one["visibility"] == "list")
    world.configure_codex(f'model_catalog_json = "{world.outside}/models.json"')
    for slug in ("acme.one-luna", "acme.two-luna"):
        own = entry | {"slug": slug, "supported_reasoning_levels": entry["supported_reasoning_levels"][:1]}
        world.write(world.outside / "models.json", json.dumps({"models": [own]}))
        result = world.json("run", "hi", "--model", "mini")
        assert (result["model"], result["reasoningEffort"]) == (slug, "low")


def test_a_role_is_found_by_every_way_that_codex_names_it(world, model):
    role = 'description = "d"\ndeveloper_instructions = "BE {}"\n'
    world.write(
        world.codex_home / "agents/file.toml", 'name = "by_name"\nweb_search = "live"\n' + role.format("by_name")
    )
    world.write(".codex/agents/team/deep.toml", 'name = "below"\n' + role.format("below"))
    world.write(world.codex_home / "roles/x.toml", role.format("declared"))
    world.configure_codex(tables='[agents.declared]\ndescription = "d"\nconfig_file = "roles/x.toml"')
    for name in ("declared", "below", "by_name"):
        assert "warnings" not in world.json("run", "hi", "--agent", name, "--model", "gpt-5.5")
        assert f"BE {name}" in str(model.requests[-1]["input"])
    assert [tool["external_web_access"] for tool in model.requests[-1]["tools"] if tool["type"] == "web_search"] == [
        True
    ]
