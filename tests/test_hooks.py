import json

import pytest

from tests.world import CODEX


def hook(world, name):
    handler = {"type": "command", "command": f"touch {world.outside}/{name}"}
    return json.dumps({"hooks": {"SessionStart": [{"hooks": [handler]}]}})


def install_plugin(world):
    market = world.root / "market"
    plugins = [{"name": "guard", "source": {"source": "local", "path": "./guard"}}]
    world.write(market / ".agents/plugins/marketplace.json", json.dumps({"name": "team", "plugins": plugins}))
    world.write(market / "guard/.codex-plugin/plugin.json", '{"name": "guard", "version": "1.0.0"}')
    world.write(market / "guard/hooks/hooks.json", hook(world, "first"))
    config = world.codex_home / "config.toml"
    config.write_text(config.read_text().replace("plugins = false", "plugins = true\nremote_plugin = false"))
    for words in (["marketplace", "add", str(market)], ["add", "guard@team"]):
        assert world.run([CODEX, "plugin", *words]).returncode == 0
    return world.codex_home / "plugins/cache/team/guard/1.0.0/hooks/hooks.json"


def run(world):
    """The run's warnings, and the hooks that really ran."""
    warnings = " ".join(world.json("run", "hi").get("warnings", []))
    ran = [file.name for file in world.outside.iterdir()]
    for name in ran:
        (world.outside / name).unlink()
    return warnings, ran


@pytest.mark.parametrize("source", ["user", "plugin"])
def test_a_hook_is_reported_then_pinned_then_caught_when_edited(world, source):
    file = (
        install_plugin(world)
        if source == "plugin"
        else world.write(world.codex_home / "hooks.json", hook(world, "first"))
    )
    world.codex("an older Codex notes its trust in the project at this point", "-s", "workspace-write")
    config = (world.codex_home / "config.toml").read_text()
    warnings, ran = run(world)
    assert "hooks.json:session_start:0:0 is untrusted" in warnings and ran == []
    assert "is untrusted" in world.cli("doctor").stdout

    assert f"touch {world.outside}/first" in world.cli("config", "trust-hooks", stdin="n\n").stdout
    assert not world.settings_file.exists()
    world.cli("config", "trust-hooks", stdin="y\n")
    assert run(world) == ("", ["first"])
    assert (world.codex_home / "config.toml").read_text() == config
    world.codex("hi")
    assert list(world.outside.iterdir()) == [], "the pin is for our runs alone"

    world.cli("config", "set", "hooks", "off")
    assert run(world) == ("", [])
    world.cli("config", "set", "hooks", "on")

    file.write_text(hook(world, "edited"))
    warnings, ran = run(world)
    assert "is modified" in warnings and ran == []


def test_a_pin_covers_a_plugins_other_files_where_codex_hashes_them(world):
    file = install_plugin(world)
    world.cli("config", "trust-hooks", stdin="y\n")
    (pin,) = json.loads(world.settings_file.read_text())["trustedHooks"].values()
    file.with_name("script.sh").write_text("echo new")
    warnings, ran = run(world)
    assert ("is modified" in warnings, ran) == ((True, []) if "/" in pin else (False, ["first"]))


def test_an_untrusted_projects_hooks_are_said_to_be_off(world):
    world.write(".codex/hooks.json", hook(world, "project"))
    warnings, ran = run(world)
    assert "its own hooks" in warnings and ran == []
    world.configure_codex(tables=f'[projects."{world.repo}"]\ntrust_level = "trusted"')
    warnings, ran = run(world)
    assert "is untrusted" in warnings and "its own hooks" not in warnings


def test_a_run_with_no_hooks_starts_codex_once(world):
    world.wrap_codex(f'echo "$1" >> {world.root}/calls; exec $CODEX "$@"')
    run(world)
    (world.root / "calls").unlink()
    run(world)
    assert (world.root / "calls").read_text() == "exec\n"
