import json

import pytest


def hook(world, name):
    handler = {"type": "command", "command": f"touch {world.outside}/{name}"}
    return json.dumps({"hooks": {"SessionStart": [{"hooks": [handler]}]}})


def install_plugin(world):
    return world.install_plugin({"hooks/hooks.json": hook(world, "first")}) / "hooks/hooks.json"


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
    world.configure_codex(tables=world.trust())
    run(world)
    (world.root / "calls").unlink()
    run(world)
    assert (world.root / "calls").read_text() == "exec\n"


def test_a_pinned_hook_that_is_disabled_or_gone_is_a_warning(world):
    file = world.write(world.codex_home / "hooks.json", hook(world, "first"))
    world.cli("config", "trust-hooks", stdin="y\n")
    world.configure_codex(tables=f'[hooks.state."{file}:session_start:0:0"]\nenabled = false')
    warnings, ran = run(world)
    assert "is disabled" in warnings and ran == []
    file.unlink()
    assert "is gone" in run(world)[0]
    world.configure(trustedHooks={"/another/project/.codex/hooks.json:stop:0:0": "sha256:0"})
    assert run(world) == ("", [])
