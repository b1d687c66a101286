"""A machine in trouble gives the answer or a clear error, never a hang or a traceback."""

import json
import os
import shlex
import shutil

import pytest

from ask_codex.setup.demo.standin import say, shell
from tests.wire import Wire
from tests.world import ASK_CODEX, until


def with_mounts(world, mounts, *words):
    """Run the CLI in a mount namespace of its own."""
    script = f"{mounts} && exec {shlex.join([ASK_CODEX, *words, '--json'])}"
    done = world.run(["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script])
    assert "Traceback" not in done.stderr and done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.linux
@pytest.mark.parametrize("room", ["0", "4k", "12k", "24k", "40k"])
def test_a_full_disk_under_the_store_costs_only_a_warning(world, model, room):
    world.store.mkdir(parents=True)
    model.on("edit", shell("echo 1 >> a.txt; seq 50000"), say("done"))
    fill = f"fallocate -l {64 - int(room.rstrip('k'))}k {world.store}/filler"
    result = with_mounts(world, f"mount -t tmpfs -o size=64k none {world.store} && {fill}", "run", "edit")
    assert (result["status"], result["answer"]) == ("completed", "done")
    assert "No space left" in str(result["warnings"])
    assert [file["path"] for file in result["changedFiles"]] == ["a.txt"]


@pytest.mark.linux
def test_a_read_only_home(world):
    read_only = f"mount --bind {world.home} {world.home} && mount -o remount,bind,ro {world.home}"
    failed = with_mounts(world, read_only, "run", "hi")
    assert failed["status"] == "failed" and str(world.codex_home) in failed["error"]["message"]
    assert with_mounts(world, read_only, "config", "show")["settings"]
    world.env["CODEX_HOME"] = str(shutil.copytree(world.codex_home, world.root / "codex"))
    result = with_mounts(world, read_only, "run", "hi")
    assert result["answer"] == "ok" and "Read-only file system" in result["warnings"][0]


@pytest.mark.parametrize("worktree", [False, True])
def test_a_workspace_deleted_mid_run(world, model, worktree):
    model.on("slow", shell(f"touch begun; until [ -e {world.outside}/go ]; do sleep .05; done"), say("done"))
    with Wire(world) as wire:
        call = wire.start("AskCodex", prompt="slow", worktree=worktree)
        until(lambda: world.find("begun"))
        shutil.rmtree(world.repo)
        (world.outside / "go").touch()
        result = call.result(60)["structuredContent"]
        assert (result["status"], result["answer"]) == ("completed", "done")
        for tool, arguments in (("AskCodex", {"prompt": "hi"}), ("CodexRun", {}), ("CodexSettings", {})):
            assert wire.call(tool, **arguments)["error"]["kind"] == "input"
        assert wire.call("CodexRun", runId=result["runId"], action="apply")["status"] == "failed"
        assert wire.call("AskCodex", prompt="hi", cwd=str(world.outside))["status"] == "completed"
    assert (world.root / "server-errors").read_text() == ""


@pytest.mark.parametrize("damage", [b"", b"\0\xff junk\n" * 1000, None], ids=["emptied", "junk", "cut"])
def test_a_damaged_rollout(world, damage):
    session = world.json("run", "hi", "--sandbox", "read-only")["sessionId"]
    until(lambda: not world.working())
    path = world.rollout(session)
    path.write_bytes(path.read_bytes()[:-700] if damage is None else damage)
    result = world.json("run", "again", "--session-id", session)
    assert result["sandbox"] == "read-only" and result["sessionId"] == session
    past = world.json("sessions", session)
    if damage is None:
        assert result["answer"] == "ok" and [turn["prompt"] for turn in past["turns"]] == ["hi", "again"]
    else:
        assert (result["error"]["kind"], past["error"]["kind"]) == ("session", "session")
        assert "damaged" in past["error"]["message"]


def test_a_damaged_state_database_or_index(world, model):
    world.write(world.codex_home / "state_5.sqlite", "junk" * 1000)
    assert world.json("run", "hi")["answer"] == "ok"
    world.write(".git/index", "junk")
    model.on("edit", shell("echo 1 >> a.txt"), say("done"))
    assert [file["path"] for file in world.json("run", "edit")["changedFiles"]] == ["a.txt"]


def test_without_git_only_worktrees_and_reviews_are_refused(world):
    world.env["PATH"] = str(world.outside)
    assert world.json("run", "hi")["status"] == "completed"
    for words in (["run", "hi", "--worktree"], ["review"]):
        assert world.json(*words)["error"]["message"] == "git is not installed."


@pytest.mark.linux
def test_a_second_mount_of_a_protected_folder_is_protected_too(world):
    alias = f"mount --bind {world.home} {world.outside}"
    for folder in (world.outside, world.outside / ".codex"):
        assert with_mounts(world, alias, "run", "hi", "--add-dir", str(folder))["error"]["kind"] == "sandbox"


@pytest.mark.linux
def test_a_worktree_that_cannot_be_made_names_the_file_and_the_cause(world):
    world.store.mkdir(parents=True)
    world.write("large", bytes(4 << 20))
    full = with_mounts(world, f"mount -t tmpfs -o size=1m none {world.store}", "run", "hi", "--worktree")["error"]
    assert f"No space left on device ({world.repo}/large)" in full["message"]
    world.write("private", "x").chmod(0)
    done = world.run(["unshare", "--user", "--map-user=1000", ASK_CODEX, "run", "hi", "--worktree"])
    assert f"Permission denied ({world.repo}/private)" in done.stderr
    assert len(world.git("worktree", "list").splitlines()) == 1 and not list(world.store.glob("worktrees/*/*"))


@pytest.mark.linux
def test_a_full_disk_under_the_workspace_leaves_it_as_it_was(world, model):
    model.on("edit", shell("echo 4 >> a.txt; head -c 2000000 /dev/zero > large"), say("done"))
    run = world.json("run", "edit", "--worktree")["runId"]
    shutil.copytree(world.repo, world.outside / "copy")
    script = (
        f"mount -t tmpfs -o size=1m none {world.repo} && cp -a {world.outside}/copy/. {world.repo} && cd {world.repo}"
    )
    done = world.run(["unshare", "-Urm", "sh", "-c", f"{script}; {ASK_CODEX} apply {run}; git status --porcelain"])
    assert "No space left" in done.stderr and done.stdout == ""
    assert world.json("apply", run)["worktree"] == "applied"


@pytest.mark.linux
def test_a_repository_whose_path_is_not_utf_8_gets_a_clear_error(world):
    odd = world.outside / os.fsdecode(b"caf\xe9")
    world.git("clone", "-q", ".", str(odd))
    with Wire(world, cwd=odd) as wire:
        for tool, arguments in (("AskCodex", {"prompt": "hi"}), ("CodexRun", {}), ("CodexSessions", {})):
            assert "caf\\xe9 is not UTF-8" in wire.call(tool, **arguments)["error"]["message"]


def test_a_worktree_that_was_left_half_made_is_cleaned_up(world):
    world.commit({f"many/{number}": "" for number in range(5000)})
    with Wire(world) as wire:
        wire.start("AskCodex", prompt="hi", worktree=True)
        until(lambda: list(world.store.glob("worktrees/*/*/tree/repo/many")))
        wire.process.kill()
    assert world.json("runs")["runs"][0]["status"] == "failed"
    assert not list(world.store.glob("worktrees/*/*")) and len(world.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(("failures", "status"), [(2, "completed"), (99, "failed")])
def test_a_codex_whose_sandbox_helpers_collide_as_it_starts_is_started_again(world, model, failures, status):
    """The real Codex does this only now and then, where a restricted path does not exist."""
    said = "Error: thread/start failed: fs sandbox helper failed with status 1: bwrap: Can't find source path docs"
    tally = world.write(world.outside / "tally", "")
    fail = f'[ $(wc -l <{tally}) -ge {failures} ] || {{ echo >>{tally}; echo "{said}" >&2; exit 1; }}'
    world.wrap_codex(f'case " $* " in *" --json "*) {fail} ;; esac\nexec $CODEX "$@"')
    result = world.json("run", "hi")
    assert (result["status"], len(model.requests)) == (status, int(status == "completed"))
    assert status == "completed" or "Can't find source path" in result["error"]["message"]


def test_so_is_one_that_clashed_with_another_over_a_new_homes_database(world):
    said = "Error: failed to initialize sqlite state runtime under its home"
    once = f'if mkdir {world.outside}/clashed 2>/dev/null; then echo "{said}" >&2; exit 1; fi'
    world.wrap_codex(f'case " $* " in *" app-server "*) {once} ;; esac\nexec $CODEX "$@"')
    assert world.json("run", "hi")["status"] == "completed" and (world.outside / "clashed").exists()
