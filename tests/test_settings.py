import codecs
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types

from ask_codex.codex import binary
from ask_codex.model.errors import Problem
from ask_codex.plan import config
from tests.world import CODEX

EXAMPLE = Path(__file__).parent.parent / "config.example.json"


def values(world, **options):
    return {key: entry["value"] for key, entry in world.json("config", **options)["settings"].items()}


def catalog(world):
    models = json.loads(world.run([CODEX, "debug", "models", "--bundled"]).stdout)["models"]
    listed = sorted((model for model in models if model["visibility"] == "list"), key=lambda model: model["priority"])
    return {model["slug"]: [level["effort"] for level in model["supported_reasoning_levels"]] for model in listed}


def test_the_example_file_is_the_defaults():
    assert json.loads(EXAMPLE.read_text()) == config.Settings().model_dump(mode="json")


async def test_later_layers_win_and_files_are_read_on_each_call(world, model, connect):
    layers = [".pi/agent/ask-codex.json", ".config/ask-codex/config.json"]
    files = [*(world.home / name for name in layers), ".pi/ask-codex.json", ".ask-codex.json", "sub/.ask-codex.json"]
    (world.repo / "sub").mkdir()
    async with connect() as agent:
        for number, file in enumerate(files):
            world.write(file, json.dumps({"defaultModel": f"m{number}", "modelAliases": {f"a{number}": f"t{number}"}}))
            await agent.ask("hi", cwd="sub")
            assert model.requests[-1]["model"] == f"m{number}"
        assert (await agent.ask("hi", cwd="sub", model="A0"))["model"] == "t0"
        shown = await agent.call("CodexSettings")
    assert shown["settings"]["defaultModel"] == {"value": "m3", "source": str(world.repo / ".ask-codex.json")}
    assert shown["models"] == catalog(world)


async def test_aliases_and_efforts_follow_the_installed_catalog(world, model, connect):
    offers = catalog(world)
    luna, sol = ([slug for slug in offers if slug.endswith(family)] for family in ("luna", "sol"))
    strongest = next(slug for slug in offers if "ultra" in offers[slug])
    first = next(iter(offers))
    async with connect() as agent:
        for alias, slug in {"mini": luna[0], "FULL": first, "gpt": first, "sol": sol[0], "-my/own": "-my/own"}.items():
            assert (await agent.ask("hi", model=alias))["model"] == model.requests[-1]["model"] == slug
        await agent.ask("hi", model=strongest, reasoningEffort="max")
        assert model.requests[-1]["reasoning"]["effort"] == "max"
        assert (await agent.ask("hi", model=strongest, reasoningEffort="ultra"))["status"] == "completed"
        assert '"effort":"ultra"' in world.rollout((await agent.call("CodexRun"))["runs"][0]["sessionId"]).read_text()
        lowest = await agent.ask("hi", model="mini", reasoningEffort="minimal")
        assert model.requests[-1]["reasoning"]["effort"] == lowest["reasoningEffort"] == offers[luna[0]][0]
        assert "minimal" in lowest["warnings"][0]
        count = len(model.requests)
        refused = await agent.ask("hi", model="mini", reasoningEffort="ultra")
    assert refused["error"]["fix"] == f"Use one of: {', '.join(offers[luna[0]])}."
    assert len(model.requests) == count


def test_codexs_own_model_and_effort_hold_unless_ours_are_set(world, model):
    slug = list(catalog(world))[-1]
    # An inline table over several lines is TOML 1.1, which Codex reads and tomllib does not.
    world.configure_codex(
        f'model = "{slug}"\nmodel_reasoning_effort = "high"\nnotice = {{\n hide_full_access_warning = true,\n}}'
    )
    assert world.json("run", "hi")["model"] == slug
    assert model.requests[-1]["reasoning"]["effort"] == "high"
    world.configure(defaultReasoning="low")
    world.cli("run", "hi")
    assert model.requests[-1]["reasoning"]["effort"] == "low"


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + b'{\r\n"defaultSandbox": "read-only",\r\n"maxConcurrent": 2\r\n}\r\n',
        '{"defaultSandbox": "read-only", "maxConcurrent": 2}'.encode("utf-16"),
        b'{" DefaultSandbox ": " Read-Only ", "max_concurrent": " 2 ", "hooks": true, "waitSeconds": ""}',
        '{"defaultSandbox": "read-only", "maxConcurrent": 2.0, "defaultModel": "ｄｅｆａｕｌｔ."}'.encode(),
    ],
)
def test_a_file_as_people_save_it_means_the_same(world, content):
    world.write(world.settings_file, content)
    assert values(world) == json.loads(EXAMPLE.read_text()) | {"defaultSandbox": "read-only", "maxConcurrent": 2}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{\n"defaultSandbox": "read-only"\n"hooks": "on"}', "line 3"),
        ('{"defaultSandbox": "readonly"}', "defaultSandbox cannot be 'readonly'"),
        ('{"maxSandbox": "read-only", "maxsandbox": "danger-full-access"}', "twice"),
        ('{"waitSeconds": NaN}', "finite"),
        ("[]", "one JSON object"),
        (b'{\n"defaultModel": "caf\xe9"}', "line 2: the text is not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_stops_the_call(world, model, content, words):
    world.write(world.settings_file, content)
    error = world.json("run", "hi")["error"]
    assert error["kind"] == "config"
    assert str(world.settings_file) in error["message"] and words in error["message"]
    assert model.requests == []


def test_a_project_file_that_is_a_pipe_does_not_hang_the_call(world):
    os.mkfifo(world.repo / ".ask-codex.json")
    assert "not a regular file" in world.json("run", "hi")["error"]["message"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["off", "read-only"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(
    st.binary() | st.dictionaries(st.sampled_from(config.Settings.names()), JSON).map(lambda d: json.dumps(d).encode())
)
def test_any_project_file_gives_an_error_or_leaves_the_users_limits(tmp_path, content):
    (tmp_path / ".ask-codex.json").write_bytes(content)
    try:
        settings = config.load(tmp_path).settings
    except Problem as problem:
        assert ".ask-codex.json" in problem.message
    else:
        assert settings.default_sandbox != "danger-full-access"
        assert (settings.default_network, settings.hooks, settings.trusted_hooks) == (None, "on", {})


def test_unknown_keys_and_keys_that_are_not_a_projects_are_warnings(world):
    world.configure(defaultSandbx="read-only")
    world.write(".ask-codex.json", '{"defaultNetwork": true, "defaultSandbox": "danger-full-access"}')
    result = world.json("run", "hi")
    assert (result["status"], result["sandbox"]) == ("completed", "workspace-write")
    for warning, words in zip(result["warnings"], ("nearest: defaultSandbox", "defaultNetwork", "narrow"), strict=True):
        assert words in warning


def test_extra_args_reach_every_run_but_cannot_set_what_a_call_sets(world, model):
    world.env["CODEX_EXTRA_ARGS"] = """--json -c 'developer_instructions="two words"' -c model_verbosity=high"""
    session = world.json("run", "hi")["sessionId"]
    assert "two words" in str(model.requests[-1])
    world.cli("run", "hi", "--session-id", session)
    assert model.requests[-1]["text"]["verbosity"] == "high"
    for words, advice in {
        "-s danger-full-access": "defaultSandbox",
        "--yolo": "defaultSandbox",
        "-csandbox_mode=x": "defaultSandbox",
        "--config=sandbox_workspace_write.network_access=true": "defaultNetwork",
        "--model=x": "defaultModel",
        "-C /": "cwd",
        "-p missing": "name",
        "'": "quoting",
        "--no-such-flag": "CODEX_EXTRA_ARGS",
    }.items():
        world.env["CODEX_EXTRA_ARGS"] = words
        error = world.json("run", "hi")["error"]
        assert error["kind"] == "config" and advice in error["fix"], words


def test_codex_is_found_where_a_desktop_apps_path_does_not_look(world):
    del world.env["CODEX_BIN"]

    def found():
        assert world.json("run", "hi")["status"] == "completed"
        return world.json("doctor")["checks"][0]["message"]

    (world.home / "Applications/ChatGPT.app/Contents/Resources").mkdir(parents=True)
    (world.home / "Applications/ChatGPT.app/Contents/Resources/codex").symlink_to(CODEX)
    assert "ChatGPT.app" in found()
    for version in ("v9.0.0", "v22.1.0"):
        package = world.home / f".nvm/versions/node/{version}/lib/node_modules/@openai/codex"
        launcher = world.write(package / "bin/codex.js", "#!/usr/bin/env no-such-node\n", 0o755)
        (package.parents[3] / "bin").mkdir()
        (package.parents[3] / "bin/codex").symlink_to(launcher)
        (package / "vendor").mkdir()
        (package / f"vendor/{os.uname().machine}-unknown-linux-musl").symlink_to(Path(CODEX).parent.parent)
    assert "v22.1.0/lib/node_modules/@openai/codex/vendor" in found()
    (world.home / ".local/bin").mkdir()
    (world.home / ".local/bin/codex").symlink_to(CODEX)
    assert ".local/bin/codex" in found()


def test_the_pypi_binary_is_the_last_resort(monkeypatch):
    monkeypatch.delenv("CODEX_BIN", raising=False)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert binary.find().path.endswith("codex_cli_bin/bin/codex")
    monkeypatch.setitem(sys.modules, "codex_cli_bin", None)
    with pytest.raises(Problem) as raised:
        binary.find()
    assert raised.value.kind == "codex_missing" and "npm install -g @openai/codex" in raised.value.fix


def test_a_missing_or_old_codex_gets_advice(world):
    world.env["CODEX_BIN"] = "/nowhere/codex"
    assert world.json("run", "hi")["error"]["kind"] == "codex_missing"
    world.wrap_codex("echo codex-cli 0.46.0")
    error = world.json("run", "hi")["error"]
    assert error["kind"] == "codex_old" and "Upgrade" in error["fix"]


def test_set_writes_to_the_last_file_that_defines_the_key_and_may_set_it(world):
    kept = world.write(world.outside / "dotfiles.json", '{"mine": 1, "default_model": "a"}', 0o640)
    world.settings_file.parent.mkdir(parents=True)
    world.settings_file.symlink_to(kept)
    project = world.write(".pi/ask-codex.json", '{"defaultReasoning": "low", "defaultSandbox": "read-only"}')
    for key, value in (("defaultmodel", "5"), ("defaultReasoning", "High"), ("maxConcurrent", "3")):
        assert world.cli("config", "set", key, value).returncode == 0
    assert "but here the value in" in world.cli("config", "set", "defaultSandbox", "danger-full-access").stdout
    expected = {"mine": 1, "defaultModel": "5", "maxConcurrent": 3, "defaultSandbox": "danger-full-access"}
    assert json.loads(kept.read_text()) == expected
    assert json.loads(project.read_text()) == {"defaultReasoning": "high", "defaultSandbox": "read-only"}
    assert kept.stat().st_mode & 0o777 == 0o640
    assert world.cli("config", "set", "maxConcurrent", "none").returncode == 2
    assert "Did you mean defaultModel?" in world.cli("config", "set", "model", "x").stderr
    assert json.loads(kept.read_text()) == expected


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_picker_is_a_form_and_only_its_answer_changes_a_setting(world, connect, mode):
    answers, forms = [], []

    async def person(context, params):
        forms.append(params.requested_schema["properties"])
        return answers.pop()

    async with connect(mode=mode, elicitation_callback=person) as agent:
        prompt = await agent.client.get_prompt("codex")
        assert "CodexSettings" in prompt.messages[0].content.text
        assert (await agent.call("CodexSettings", edit=True, defaultSandbox="danger-full-access")).is_error
        answers.append(types.ElicitResult(action="decline", content={"defaultModel": "mini"}))
        await agent.call("CodexSettings", edit=True)
        answers.append(
            types.ElicitResult(action="accept", content={"defaultModel": "mini", "defaultReasoning": "ultra"})
        )
        assert (await agent.call("CodexSettings", edit=True)).is_error
        assert not world.settings_file.exists()
        chosen = {"defaultModel": "mini", "defaultReasoning": "auto", "defaultSandbox": "read-only", "hooks": "off"}
        answers.append(types.ElicitResult(action="accept", content=chosen))
        reply = await agent.call("CodexSettings", edit=True)
    assert json.loads(world.settings_file.read_text()) == {"defaultModel": "mini", "defaultSandbox": "read-only"}
    assert reply["settings"]["defaultModel"]["value"] == "mini"
    assert set(catalog(world)) < set(forms[0]["defaultModel"]["enum"])
    async with connect(mode=mode) as agent:
        assert "ask-codex config" in (await agent.call("CodexSettings", edit=True)).text
