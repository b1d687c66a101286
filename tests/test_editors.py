"""Editors, which start a server outside the project, keep settings with comments, and cut calls short."""

import json
import tomllib

import pytest
from mcp import types

from ask_codex.model.caller import Caller
from ask_codex.server import limits
from ask_codex.setup.demo.standin import shell
from ask_codex.setup.install import jsonc
from tests.wire import Wire
from tests.world import ASK_CODEX

pytestmark = pytest.mark.filterwarnings("ignore:.*roots.*")
EDITORS = [
    ("cursor", ".cursor/mcp.json", "mcpServers"),
    ("vscode", ".config/Code/User/mcp.json", "servers"),
    ("copilot", ".copilot/mcp-config.json", "mcpServers"),
    ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
    ("zed", ".config/zed/settings.json", "context_servers"),
]


@pytest.mark.linux
@pytest.mark.parametrize(("editor", "name", "section"), EDITORS)
def test_install_keeps_comments_and_other_entries_and_remove_restores_the_file(world, editor, name, section):
    servers = '{ // mine\r\n    "other": {"command": "x"}, /* end */\r\n  }'
    before = f'\ufeff// top\r\n{{\r\n  "{section}": {servers},\r\n}}\r\n'
    file = world.write(world.home / name, before)
    printed = json.loads(world.cli("install", editor, "--print").stdout)[section]["ask-codex"]
    assert file.read_bytes() == before.encode() and printed["command"] == ASK_CODEX

    assert f"registered in {file}" in world.cli("install").stdout
    after = file.read_bytes().decode()
    assert jsonc.loads(after) == {section: {"other": {"command": "x"}, "ask-codex": printed}}
    assert "\n" not in after.replace("\r\n", "") and "already registered" in world.cli("install", editor).stdout
    assert {check["name"]: check["status"] for check in world.json("doctor")["checks"]}[f"client {editor}"] == "ok"
    world.cli("install", editor, "--remove")
    assert file.read_bytes() == before.encode()


@pytest.mark.parametrize(
    "content", [None, "", "// only a comment", '// top\r{"a": 1}\r', "{}", '{"theme": "dark" // why\n}']
)
def test_install_makes_the_file_or_the_section(world, content):
    file = world.home / ".config/zed/settings.json"
    if content is not None:
        world.write(file, content)
    assert world.cli("install", "zed").returncode == 0
    settings = jsonc.loads(file.read_text())
    assert settings.pop("context_servers")["ask-codex"]["args"] == ["serve"] and settings == jsonc.loads(content or "")


@pytest.mark.parametrize("content", ["[]", '{"context_servers": []}', '{"a": ', "{}".encode("utf-16")])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(world, content):
    file = world.write(world.home / ".config/zed/settings.json", content)
    before, done = file.read_bytes(), world.cli("install", "zed")
    assert done.returncode == 1 and str(file) in done.stderr and file.read_bytes() == before


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_server_that_starts_at_home_works_in_the_clients_root(world, model, connect, mode):
    project = world.write(world.root / "my project/sub/file", "").parents[1]

    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=one.as_uri()) for one in (world.root / "gone", project)])

    model.on("make", shell("echo 1 > made"))
    async with connect(cwd=world.home, list_roots_callback=roots, mode=mode) as agent:
        reply = await agent.ask("make")
        assert (reply["status"], reply["cwd"]) == ("completed", str(project)) and "warnings" not in reply
        assert (await agent.call("CodexRun"))["runs"][0]["runId"] == reply["runId"]
        assert (await agent.call("CodexSessions"))["sessions"][0]["sessionId"] == reply["sessionId"]
        assert (await agent.ask("hi", cwd="sub"))["cwd"] == str(project / "sub")
    async with connect(list_roots_callback=roots, mode=mode) as agent:
        assert (await agent.ask("hi"))["cwd"] == str(world.repo)


async def test_with_no_roots_the_warning_and_the_fix_say_to_pass_cwd(world, model, connect):
    model.on("make", shell("echo 1 > made"))
    async with connect(cwd=world.home) as agent:
        reply = await agent.ask("make")
    assert reply["status"] == "blocked" and "`cwd`" in reply["warnings"][0] and "`cwd`" in reply["error"]["fix"]


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("Zed", 45), ("claude-ai", 45), ("cursor-vscode", 285), ("Visual Studio Code", None), ("a-script", None)],
)
def test_each_known_client_waits_less_than_its_limit(name, seconds):
    assert limits.patience(Caller(name), None) == seconds


def test_the_client_with_the_shortest_limit_gets_a_handle(world, model):
    model.on("hold", shell("sleep 300", 300_000))
    with Wire(world, name="github-copilot-developer") as wire:
        assert wire.call("AskCodex", prompt="hold")["step"] == "running: sleep 300"


def test_install_names_the_variables_that_a_delegated_codex_needs(world):
    world.env["AWS_ENDPOINT_URL"] = "mine"
    entry = tomllib.loads(world.cli("install", "codex", "--print").stdout)["mcp_servers"]["ask-codex"]
    wanted = "HTTP_PROXY http_proxy all_proxy SSL_CERT_DIR AWS_PROFILE AWS_ENDPOINT_URL CODEX_ACCESS_TOKEN"
    assert set(wanted.split()) <= set(entry["env_vars"])
