"""`install` and `doctor`. `./dev clients` tries the other clients' own commands, which CI does not install."""

import shutil
import tomllib
from pathlib import Path

import pytest

from ask_codex.setup.install import jsonc
from tests.wire import Wire
from tests.world import ASK_CODEX, CODEX

PROJECT = Path(__file__).parent.parent


def findings(world):
    return {check["name"]: check for check in world.json("doctor")["checks"]}


def test_install_for_codex_keeps_the_rest_is_idempotent_and_can_be_undone(world):
    provider = '[model_providers.mine]\nname = "mine"\nenv_key = "MY_KEY"\n'
    world.configure_codex("# my comment", provider + world.idle_mcp_server())
    world.env |= {"MY_KEY": "sk-secret", "OPENAI_API_KEY": "sk-secret"}
    file, skill = world.codex_home / "config.toml", world.codex_home / "skills/ask-codex/SKILL.md"
    before = file.read_text()
    printed = tomllib.loads(world.cli("install", "codex", "--print").stdout)["mcp_servers"]["ask-codex"]
    assert file.read_text() == before and findings(world)["client codex"]["status"] == "note"

    assert "Codex: registered" in world.cli("install", "codex").stdout
    after = file.read_text()
    assert tomllib.loads(after)["mcp_servers"]["ask-codex"] == printed
    assert printed["command"] == ASK_CODEX and {"MY_KEY", "CODEX_HOME"} <= set(printed["env_vars"])
    assert "# my comment" in after and "sk-secret" not in after and "sessionId" in skill.read_text()
    assert "already registered" in world.cli("install", "codex").stdout and file.read_text() == after
    assert findings(world)["client codex"]["status"] == "ok"

    world.cli("install", "codex", "--remove")
    assert file.read_text().strip() == before.strip() and not skill.exists()


@pytest.mark.parametrize(
    ("client", "name", "section", "needs"),
    [
        ("claude", ".claude.json", "mcpServers", {"command": ASK_CODEX, "alwaysLoad": True}),
        ("pi", ".pi/agent/mcp.json", "mcpServers", {"exposure": "direct"}),
        ("gemini", ".gemini/settings.json", "mcpServers", {"timeout": 600_000}),
        ("opencode", ".config/opencode/opencode.jsonc", "mcp", {"command": [ASK_CODEX, "serve"]}),
    ],
)
def test_an_outdated_entry_is_mended_in_place(world, client, name, section, needs):
    entries = '"ask-codex": {"command": "/gone", "mine": 1},\r\n// other\r\n"other": {"command": "x"},'
    file = world.write(world.home / name, f'\ufeff{{ // top\r\n"{section}": {{\r\n{entries}\r\n}}}}')
    assert findings(world)[f"client {client}"]["status"] == "fault"
    assert world.cli("install", client).returncode == 0
    entry = jsonc.loads(file.read_text())[section]["ask-codex"]
    assert entry.items() >= (needs | {"mine": 1}).items()
    assert findings(world)[f"client {client}"]["status"] == "ok"
    (skill,) = world.home.rglob("ask-codex/SKILL.md")
    skill.write_text("my own")
    assert "already registered" in world.cli("install", client).stdout
    world.cli("install", client, "--remove")
    assert jsonc.loads(file.read_text()) == {section: {"other": {"command": "x"}}}
    assert "// top" in file.read_text() and "// other" in file.read_text() and skill.read_text() == "my own"


def test_a_clients_own_command_is_used_and_its_failure_is_reported(world):
    world.write(world.home / ".local/bin/pi", f'#!/bin/sh\necho "$@" > {world.outside}/said; echo no >&2\n', 0o755)
    done = world.cli("install")
    assert (world.outside / "said").read_text() == f"mcp add ask-codex --exposure direct -- {ASK_CODEX} serve\n"
    assert done.returncode == 1 and "did not change the entry: no" in done.stderr and "Codex: registered" in done.stdout


def test_doctor_passes_a_sound_set_up_and_names_each_fault_with_a_fix(world):
    assert world.cli("doctor").returncode == 0
    sound = findings(world)
    assert world.run([CODEX, "--version"]).stdout.split()[1] in sound["codex"]["message"]
    assert "custom provider" in sound["sign-in"]["message"] and "fork" in sound["capabilities"]["message"]

    (world.codex_home / "config.toml").write_text("")
    world.write(world.settings_file, "{")
    world.write(".codex/agents/bad.toml", "=")
    assert world.cli("doctor").returncode == 1
    faults = {name: check for name, check in findings(world).items() if check["status"] == "fault"}
    assert set(faults) == {"sign-in", "settings", "persona"} and all(check["fix"] for check in faults.values())

    world.env["OPENAI_API_KEY"] = "sk-secret"
    assert findings(world)["sign-in"]["status"] == "fault" and "CODEX_API_KEY" in findings(world)["sign-in"]["fix"]

    assert world.run([CODEX, "login", "--with-api-key"], "sk-stored-secret-0123456789").returncode == 0
    assert findings(world)["sign-in"]["status"] == "ok" and "secret" not in world.cli("doctor").stdout
    world.env["CODEX_API_KEY"] = "sk-secret"
    assert "CODEX_API_KEY" in findings(world)["sign-in"]["message"] and "secret" not in world.cli("doctor").stdout
    world.env["CODEX_BIN"] = "/nowhere"
    assert "npm install" in findings(world)["codex"]["fix"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_package_installs_outside_the_checkout_and_runs_the_demo(world, source, package_env):
    """The git form runs from uvx's cache, and must register a command that outlives that cache."""
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, world.repo)
    shutil.copytree(PROJECT / "ask_codex", world.repo / "ask_codex", ignore=shutil.ignore_patterns("__pycache__"))
    world.commit({})
    bare, uv = world.env, str(Path(ASK_CODEX).with_name("uv"))
    world.env = package_env | {"HOME": str(world.home), "UV_PYTHON": str(Path(ASK_CODEX).with_name("python").resolve())}
    requirement = f"ask-codex @ git+file://{world.repo}"
    if source == "wheel":
        assert world.run([uv, "build", "--wheel", "--out-dir", world.outside]).returncode == 0
        (requirement,) = world.outside.glob("*.whl")
    world.env["CODEX_BIN"] = CODEX
    command = [uv, "tool", "run", "--from", requirement, "ask-codex"]
    demo = world.run([*command, "demo"], cwd=world.outside)
    assert demo.returncode == 0, demo.stderr
    assert all(words in demo.stdout for words in ("SCRIPTED", "editing: greet.sh", "blocked (sandbox)", "Undid"))

    installed = world.run([*command, "install", "codex"], cwd=world.outside)
    assert installed.returncode == 0, installed.stderr
    assert world.run([uv, "cache", "clean"]).returncode == 0
    entry = tomllib.loads((world.codex_home / "config.toml").read_text())["mcp_servers"]["ask-codex"]
    world.env = bare
    with Wire(world, [entry["command"], *entry["args"]], cwd=world.outside) as wire:
        assert wire.call("AskCodex", prompt="hi")["answer"] == "ok"


def test_dev_install_takes_a_machine_with_only_python_to_a_registered_server(world, package_env):
    del world.env["CODEX_BIN"], world.env["HTTPS_PROXY"]
    bare = dict(world.env)
    world.env |= package_env | {"PATH": bare["PATH"], "PIP_CACHE_DIR": str(PROJECT / ".cache/pip")}
    done = world.run([str(PROJECT / "dev"), "install", "codex"])
    assert "Codex: registered" in done.stdout, done.stderr
    world.env = bare
    entry = tomllib.loads((world.codex_home / "config.toml").read_text())["mcp_servers"]["ask-codex"]
    assert Path(entry["command"]) == (world.home / ".local/bin/ask-codex").resolve()
    with Wire(world, [entry["command"], *entry["args"]]) as wire:
        assert wire.call("AskCodex", prompt="hi")["answer"] == "ok"
