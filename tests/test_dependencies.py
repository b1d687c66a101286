"""Worktrees as a place to work, with real pytest and real Node."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ask_codex.setup.demo.standin import patch, shell, tool_outputs, user_text
from tests.test_worktrees import contents, work
from tests.wire import Wire
from tests.world import until

UV = str(Path(sys.executable).with_name("uv"))
AS_JEST = """exports.read = name => {
  const fs = require('fs'), loaded = {};
  new Function('exports', fs.readFileSync(fs.realpathSync(`${__dirname}/../${name}/index.js`), 'utf8'))(loaded);
  return loaded;
};"""
BACKENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}


@pytest.fixture
def python_project(world, package_env):
    def make(folder="src/calc", backend="setuptools", venv=".venv", how=("-e", "."), ignored=True, by_pip=False):
        system = f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
        project = '[project]\nname = "calc"\nversion = "1"\n[project.scripts]\ncalc = "calc:main"\n'
        finder = '[tool.setuptools]\npackages = ["calc"]\npackage-dir = {calc = "lib/calc"}\n' * (folder == "lib/calc")
        files = {
            "pyproject.toml": system + project + finder,
            f"{folder}/__init__.py": "ANSWER = 42\ndef main():\n    print(__file__)\n",
            "tests/test_calc.py": "import calc\ndef test_it():\n    assert calc.ANSWER == 42\n",
            ".gitignore": "*.egg-info/\nbuild/\n__pycache__/\n" + f"{venv}/\n" * ignored,
        }
        world.commit(files)
        env = package_env | {"HOME": str(world.home), "UV_CACHE_DIR": str(Path(__file__).parents[1] / ".cache/uv")}
        if by_pip:
            steps = [["/usr/bin/python3", "-m", "venv", "--without-pip", venv]]
            steps += [[sys.executable, "-m", "pip", "--python", f"{venv}/bin/python", "install", "pytest", *how]]
        else:
            steps = [[UV, "venv", "--python", "/usr/bin/python3", venv]]
            steps += [[UV, "pip", "install", "--link-mode=copy", "--python", venv, "pytest", *how]]
        for step in steps:
            subprocess.run(step, cwd=world.repo, env=env, check=True, capture_output=True)
        return f"{folder}/__init__.py"

    return make


def fails_only_when_broken(world, check, breaking, *flags):
    """Returns the result of the run whose check passed."""
    good = work(world, "echo 1 > note", "--worktree", "--check", check, "--check-retries", 0, *flags)
    assert good["status"] == "completed", good
    bad = work(world, f"{breaking}; {check}", "--worktree", "--check", check, "--check-retries", 0, *flags)
    assert bad["check"]["exitCode"] == 1 and "43" in bad["check"]["tail"], bad
    assert "exited with code 1" in tool_outputs(world.model.requests[-1])[0]
    return good


@pytest.mark.parametrize(
    "project",
    [
        {"by_pip": True, "venv": "env", "ignored": False},
        {"folder": "lib/calc"},
        {"backend": "hatchling"},
        {"how": ("-e", ".", "--config-settings=editable_mode=strict")},
    ],
    ids=["pip, not ignored", "finder", "hatchling", "strict"],
)
def test_an_editable_install_imports_the_worktrees_code(world, python_project, project):
    module = python_project(**project)
    venv = project.get("venv", ".venv")
    before = contents(world.repo)
    good = fails_only_when_broken(world, f"{venv}/bin/calc && {venv}/bin/pytest -q", f"echo ANSWER = 43 >> {module}")
    assert good["cwd"] in world.cli("runs", "show", good["runId"], "check").stdout
    assert "warnings" not in good
    assert [file["path"] for file in world.json("apply", good["runId"])["changedFiles"]] == ["note"]
    assert contents(world.repo) == before | {"note": (b"1\n", 0)}


@pytest.mark.parametrize("way", ["activated", "outside", "outside finder", "PYTHONPATH"])
def test_the_callers_variables_lead_into_the_worktree(world, python_project, way):
    venv = str(world.outside / "env") if "outside" in way else ".venv"
    how = () if way == "PYTHONPATH" else ("-e", ".")
    module = python_project("lib/calc" if "finder" in way else "src/calc", venv=venv, how=how)
    world.env |= {"PATH": f"{world.repo / venv}/bin:{world.env['PATH']}", "VIRTUAL_ENV": str(world.repo / venv)}
    world.env |= {"PYTHONPATH": str(world.repo / "src")} if way == "PYTHONPATH" else {}
    # Debian's own profile resets PATH for root.
    world.write(world.home / ".profile", 'PATH="$VIRTUAL_ENV/bin:$PATH"\n')
    assert "warnings" not in fails_only_when_broken(world, "pytest -q", f"echo ANSWER = 43 >> {module}")


def test_a_start_up_file_cannot_point_the_check_at_the_real_workspace(world, python_project):
    module = python_project(how=())
    world.write(world.home / ".bashrc", f"export PYTHONPATH={world.repo}/src\n. {world.repo}/.venv/bin/activate\n")
    result = work(world, f"echo ANSWER = 43 >> {module}", "--worktree", "--check", "pytest -q", "--check-retries", 0)
    assert "43" in result["check"]["tail"]


def test_a_pass_on_an_installed_copy_of_the_project_is_not_silent(world, python_project):
    module = python_project(how=(".",))
    result = work(world, f"echo ANSWER = 43 >> {module}", "--worktree", "--check", ".venv/bin/pytest -q")
    assert any("calc is installed as a copy" in warning for warning in result["warnings"])


@pytest.fixture
def node_project(world):
    """A workspace package, and two installed ones that load it: one declares that, and one is told its name."""
    third_party = {
        "declared": ({"peerDependencies": {"calc": "*"}}, "module.exports = require('calc');"),
        "plugins": ({}, "exports.required = name => require(name); exports.imported = name => import(name);" + AS_JEST),
    }
    for name, (manifest, code) in third_party.items():
        world.write(world.outside / name / "package.json", json.dumps({"name": name, "version": "1.0.0"} | manifest))
        world.write(world.outside / name / "index.js", code)
    wanted = {name: f"file:{world.outside / name}" for name in third_party}
    world.commit(
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps({"workspaces": ["packages/*"], "dependencies": wanted}),
            "packages/calc/package.json": '{"name": "calc", "version": "1.0.0"}',
            "packages/calc/index.js": "exports.answer = 42;\n",
        }
    )
    assert world.run(["npm", "install", "--offline", "--install-links", "--no-audit"]).returncode == 0
    world.commit({})


@pytest.mark.parametrize(
    "loaded",
    [
        "require('calc')",
        "require('declared')",
        "require('plugins').required('calc')",
        "require('plugins').imported('calc')",
        "require('plugins').read('calc')",
    ],
)
def test_node_loads_the_worktrees_packages_by_every_way(world, node_project, loaded):
    script = f"Promise.resolve({loaded}).then(c => {{ console.log(c.answer); process.exit(+(c.answer != 42)) }})"
    # A declared dependency must hold without Node's options, as it must for a native bundler.
    check = f"{'NODE_OPTIONS= ' * ('declared' in loaded)}node -e {shlex.quote(script)}"
    fails_only_when_broken(world, check, "echo 'exports.answer = 43;' > packages/calc/index.js")


def test_no_turn_changes_the_originals_and_a_fork_outlives_its_parent(world, model, node_project):
    before = contents(world.repo)
    spoil = "echo 1 >> note; echo spoiled >> node_modules/plugins/index.js; mkdir -p node_modules/new"
    first = work(world, spoil)
    assert Path(first["cwd"], "node_modules/plugins").is_symlink()
    wider = work(world, spoil, "--session-id", first["sessionId"], "--sandbox", "danger-full-access")
    assert "spoiled" in Path(wider["cwd"], "node_modules/plugins/index.js").read_text()
    fork = work(world, "true", "--session-id", first["sessionId"], "--fork")
    world.json("discard", first["runId"])
    assert (
        Path(fork["cwd"], "node_modules/new").is_dir() and Path(fork["cwd"], "node_modules/plugins/index.js").exists()
    )
    assert contents(world.repo) == before

    model.on("mend", patch("*** Add File: node_modules/declared/more.js\n+1"))
    assert "never applied" in world.json("run", "mend", "--worktree")["warnings"][0]


@pytest.mark.parametrize("form", ["{}\n{}\n", "\ufeff{} \r\n{}\r\n"])
def test_ignored_instructions_and_included_files_come_along(world, model, form):
    world.commit({".gitignore": "AGENTS.override.md\n.env*\nlocal/\n.agents/\n"})
    world.commit({".worktreeinclude": form.format(".env", "local/*.json")})
    for name in ("AGENTS.override.md", ".env", ".env.prod", "local/a.json", "local/b.log", ".agents/skills/x"):
        world.write(name, f"text of {name}\n")
    result = work(world, "echo NEW=1 >> .env")
    assert "text of AGENTS.override.md" in json.dumps(model.requests[0])
    assert set(contents(world.repo)) - set(contents(result["cwd"])) == {".env.prod", "local/b.log"}
    assert result["changedFiles"] == [{"path": ".env", "kind": "update", "ignored": True}]
    assert "text of" not in world.cli("runs", "show", result["runId"], "diff").stdout
    world.json("apply", result["runId"])
    assert world.read(".env") == "text of .env\nNEW=1\n"


@pytest.mark.parametrize("tool", ["lfs", "crypt"])
def test_git_status_works_under_a_filter(world, model, tool):
    world.git(*(("lfs", "install", "--local") if tool == "lfs" else ("crypt", "init")))
    name = {"lfs": "lfs", "crypt": "git-crypt"}[tool]
    world.commit({".gitattributes": f"*.bin filter={name} diff={name}\n", "a b.bin": "plain\n", "dirty.bin": "1\n"})
    world.write("dirty.bin", "longer\n")
    work(world, "git status --porcelain; cat 'a b.bin'")
    assert tool_outputs(model.requests[-1])[0].endswith("Output:\n M dirty.bin\nplain\n")


@pytest.mark.parametrize("by", ["shell", "patch"])
def test_a_write_to_the_real_workspace_is_blocked_with_a_fix_that_works(world, model, by):
    stray = shell(f"echo x > {world.repo}/new") if by == "shell" else patch(f"*** Add File: {world.repo}/new\n+x")
    prompt = f"Make {world.repo}/new"
    model.on("Make", stray)
    model.on("in your own copy", shell("echo x > new"))
    result = world.json("run", prompt, "--worktree")
    assert result["status"] == "blocked" and user_text(model.requests[0]) == prompt
    assert f"{result['cwd']}, a copy of {world.repo}" in json.dumps(model.requests[0])
    again = world.json(*shlex.split(result["error"]["fix"].partition("ask-codex ")[2]))
    assert f"{again['cwd']}, a copy of" in user_text(model.requests[-1])
    assert again["status"] == "completed" and not (world.repo / "new").exists()


def test_with_full_access_a_write_to_the_real_workspace_is_told_and_can_be_undone(world, model):
    def users_edit(_):
        world.write("b.txt", "the user's\n")
        return patch(f"*** Update File: {world.repo}/a.txt\n@@\n-one\n+1")

    model.on("stray", users_edit)
    result = world.json("run", "stray", "--worktree", "--sandbox", "danger-full-access")
    assert result["warnings"] == ["Files changed in the real workspace while Codex had full access to it: a.txt."]
    world.json("undo", result["runId"])
    assert world.git("status", "--porcelain") == " M b.txt\n"


def test_a_link_to_the_real_environment_is_not_applied(world):
    world.commit({".gitignore": ".venv/\ntarget/\n"})
    world.write(".venv/pyvenv.cfg", "")
    world.write("target/built", "")
    result = work(world, f"rm -r .venv; ln -s {world.repo}/.venv {world.repo}/target .; echo 1 > note")
    assert [file["path"] for file in world.json("apply", result["runId"])["changedFiles"]] == ["note"]


def test_links_that_a_run_planted_lead_no_denied_file_into_a_worktree(world, node_project):
    secret = world.write(world.root / "secret/key", "hush").parent
    world.configure_codex(
        'default_permissions = "p"', f'[permissions.p]\nextends = ":workspace"\nfilesystem = {{"{secret}" = "deny"}}'
    )
    (world.repo / "packages/calc/node_modules").symlink_to(world.outside / "plugins")
    first = work(world, f"ln -s {world.repo}/node_modules/../../secret node_modules/leak; echo 1 > note")
    work(world, "true", "--session-id", first["sessionId"], "--sandbox", "danger-full-access")
    assert world.find("key") == [secret / "key"] and not Path(first["cwd"], "packages/calc/node_modules").exists()


def test_a_run_can_be_cancelled_while_its_worktree_is_copied(world, model):
    for number in range(12_000):
        world.write(f"many/{number // 100}/{number}", "")
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="hi", worktree=True)
        until(lambda: list(world.store.glob("worktrees/*/*/tree/repo/many")))
        wire.cancel(call)
        result = wire.call("CodexRun", runId=wire.call("CodexRun")["runs"][0]["runId"])
        until(lambda: not list(world.store.glob("worktrees/*/*")), 60)
    assert result["status"] == "cancelled" and "worktree" not in result and not model.requests
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_a_follow_up_without_a_worktree_is_refused_until_the_work_is_applied(world):
    first = work(world, "echo 1 > note")
    refused = work(world, "echo 2 >> note", "--session-id", first["sessionId"], "--no-worktree")
    assert refused["error"]["kind"] == "input"
    world.json(*shlex.split(refused["error"]["fix"].partition("ask-codex ")[2]))
    again = work(world, "echo 2 >> note", "--session-id", first["sessionId"], "--no-worktree")
    assert "worktree" not in again and world.read("note") == "1\n2\n"


def test_a_review_in_a_worktree_can_be_followed_up(world):
    first = work(world, "echo 1 > note")
    review = world.json("review", "--cwd", first["cwd"])
    world.model.on("Why?")
    again = world.json("run", "Why?", "--session-id", review["sessionId"])
    assert again["status"] == "completed" and again["cwd"] == first["cwd"]
