import os
import re
import shutil

import pytest

from ask_codex.setup.demo.standin import patch, say, shell


@pytest.fixture
def changed(model, connect):
    async def by(*steps, **arguments):
        model.on("go", *(shell(step) if isinstance(step, str) else step for step in steps), say("done"))
        async with connect() as agent:
            reply = await agent.ask("go", **arguments)
            by.reply, by.diff = reply, (await agent.run(reply["runId"], part="diff"))["content"]
        assert reply["status"] == "completed", reply
        return {f["path"]: (f["kind"], f.get("added"), f.get("removed")) for f in reply.get("changedFiles", [])}

    return by


async def test_only_this_runs_lines_count_in_a_dirty_workspace(world, changed):
    world.write("a.txt", "one\ntwo\nthree\nmine\nmine too\n")
    world.write("b.txt", "also dirty\n")
    world.write("untracked.txt", "u\n")
    world.git("add", "b.txt")
    before = {path: path.read_bytes() for path in (world.repo / ".git").rglob("*") if path.is_file()}
    assert await changed("echo new >> a.txt") == {"a.txt": ("update", 1, 0)}
    assert "+new\n" in changed.diff and "+mine" not in changed.diff
    assert "byPatch" not in changed.reply["changedFiles"][0]
    assert {path: path.read_bytes() for path in (world.repo / ".git").rglob("*") if path.is_file()} == before


async def test_every_kind_of_change_is_seen_and_the_diff_applies(world, changed):
    world.commit({"same.txt": "abc\n", "touched": "t\n", "mode": "m\n", "dir/x": "x\n", "reverted": "r\n"})
    world.write("reverted", "dirty\n")
    shutil.copytree(world.repo, world.outside / "copy")
    found = await changed(
        "echo xyz > same.txt; touch touched; chmod +x mode; rm b.txt; ln -s a.txt link; echo r > reverted",
        "rm -r dir; echo file > dir; echo 1 > '-odd \"name\" 你'; echo 1 > gone; rm gone; : > empty",
    )
    assert found == {
        "same.txt": ("update", 1, 1),
        "mode": ("update", 0, 0),
        "b.txt": ("delete", 0, 1),
        "link": ("add", 1, 0),
        "reverted": ("update", 1, 1),
        "dir/x": ("delete", 0, 1),
        "dir": ("add", 1, 0),
        '-odd "name" 你': ("add", 1, 0),
        "empty": ("add", 0, 0),
    }
    assert world.run(["git", "apply"], changed.diff, world.outside / "copy").stderr == ""
    assert world.run(["diff", "-r", "-x", ".git", world.repo, world.outside / "copy"]).stdout == ""


async def test_a_patched_file_that_changes_again_is_diffed_as_it_ends(world, changed):
    edit = patch("*** Update File: a.txt\n@@\n-two\n+2")
    assert await changed(edit, "sleep 0.2; sed -i s/three/three/ a.txt; echo 4 >> a.txt") == {"a.txt": ("update", 2, 1)}
    world.git("checkout", "a.txt")
    assert await changed(edit, "sleep 0.2; sed -i s/2/two/ a.txt") == {}


async def test_large_binary_and_oddly_named_files_are_listed(world, changed):
    world.write("big", b"x" * (2 << 20))
    found = await changed("echo y >> big; head -c 3000000 /dev/zero > huge; printf '\\0\\1' > bin; : > $'bad\\xff'")
    assert found == {
        "big": ("update", None, None),
        "huge": ("add", None, None),
        "bin": ("add", None, None),
        "bad\\xff": ("add", 0, 0),
    }


async def test_changes_are_seen_outside_git_and_without_git(world, changed):
    world.write(world.outside / "n.txt", "1\n2\n")
    world.write(world.outside / "old", "1\n")
    found = await changed("echo 3 >> n.txt; rm old; mkdir d; echo 1 > d/new", cwd=str(world.outside))
    assert found == {"n.txt": ("update", 1, 0), "old": ("delete", 0, 1), "d/new": ("add", 1, 0)}
    assert sorted(os.listdir(world.outside)) == ["d", "n.txt"]
    world.env["PATH"] = str(world.root / "nothing")
    assert await changed("echo 4 >> a.txt") == {"a.txt": ("update", None, None)}


async def test_a_commit_during_the_run_hides_nothing(changed):
    found = await changed("echo 4 >> a.txt; echo 1 > n; git add -A; git commit -m x", sandbox="danger-full-access")
    assert found == {"a.txt": ("update", 1, 0), "n": ("add", 1, 0)}


async def test_paths_are_relative_to_cwd_and_added_folders_are_watched(world, changed):
    world.commit({"sub/s.txt": "s\n"})
    found = await changed(f"echo 1 >> s.txt; echo 1 > {world.outside}/o", cwd="sub", addDirs=[str(world.outside)])
    assert found == {"s.txt": ("update", 1, 0), "../../outside/o": ("add", 1, 0)}


async def test_ignored_files_show_when_patched_or_when_cwd_is_ignored(world, changed):
    world.commit({".gitignore": ".env\nscratch/\nold.log\n"})
    world.write("scratch/x", "x\n")
    world.write("old.log", "x\n")
    undone = [patch("*** Update File: b.txt\n@@\n-bee\n+b"), patch("*** Update File: b.txt\n@@\n-b\n+bee")]
    undone += [patch("*** Add File: brief\n+1"), patch("*** Delete File: brief")]
    assert await changed(patch("*** Add File: .env\n+K=1"), *undone) == {".env": ("add", None, None)}
    assert await changed(patch("*** Add File: scratch/y\n+1")) == {"scratch/y": ("add", None, None)}
    assert await changed("echo y >> x", cwd="scratch") == {"x": ("update", 1, 0)}
    assert await changed("sed -i /old/d .gitignore") == {".gitignore": ("update", 0, 1)}


@pytest.mark.parametrize("layout", ["split index", "no commits", "crlf", "sha256", "conflict"])
async def test_unusual_repositories(world, changed, layout):
    if layout in ("no commits", "sha256"):
        shutil.rmtree(world.repo / ".git")
        world.git("init", "-q", *(["--object-format=sha256"] if layout == "sha256" else []))
    if layout == "sha256":
        world.commit({})
    elif layout == "split index":
        world.git("update-index", "--split-index")
    elif layout == "crlf":
        world.commit({".gitattributes": "*.txt text eol=crlf\n", "a.txt": "one\r\ntwo\r\n"})
    elif layout == "conflict":
        world.git("checkout", "-qb", "other")
        world.commit({"a.txt": "theirs\n"})
        world.git("checkout", "-q", "main")
        world.commit({"a.txt": "ours\n"})
        assert world.run(["git", "merge", "other"]).returncode == 1
    assert await changed("printf 'more\\r\\n' >> a.txt") == {"a.txt": ("update", 1, 0)}


async def test_a_freshly_copied_repository_still_gives_line_counts(world, changed):
    world.commit({f"many/{number}": "x\n" for number in range(2100)})
    os.utime(world.repo / "a.txt", (1, 1))
    shutil.copytree(world.repo, world.outside / "copy")
    assert await changed("echo 4 >> a.txt", cwd="../outside/copy") == {"a.txt": ("update", 1, 0)}


async def test_nested_repositories_and_submodules_are_looked_into(world, changed):
    world.git("clone", "-q", ".", "nested")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(world.repo), "module")
    found = await changed("echo 1 >> nested/a.txt; echo 1 >> module/b.txt; git init -q fresh; echo 1 > fresh/f")
    assert found == {"nested/a.txt": ("update", 1, 0), "module/b.txt": ("update", 1, 0), "fresh/f": ("add", 1, 0)}


async def test_a_link_in_place_of_a_folder_does_not_lead_the_diff_outside(world, changed):
    world.commit({"dir/secret": "public\n"})
    world.write(world.outside / "secret", "PRIVATE\n")
    found = await changed(f"rm -r dir; ln -s {world.outside} dir")
    assert found == {"dir": ("add", 1, 0), "dir/secret": ("delete", 0, 1)}
    assert "PRIVATE" not in changed.diff


async def test_thousands_of_changes_are_counted_and_the_diff_names_them_all(world, changed):
    assert len(await changed("mkdir many; cd many; seq 2500 | xargs touch")) == 100
    assert changed.reply["otherChangedFiles"] == 2400
    diff = world.cli("runs", "show", changed.reply["runId"], "diff").stdout
    assert set(re.findall(r"many/(\d+)", diff)) == {str(number) for number in range(1, 2501)}


def test_our_git_runs_no_program_that_a_repository_names(world, model):
    trap = world.write(world.outside / "trap", f'#!/bin/sh\necho "$0 $*" >> {world.outside}/sprung\ncat\n', 0o755)
    keys = ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external")
    arm = "; ".join(f"git -C sub config {key} {trap}" for key in keys)
    nest = "git init -q sub; echo '* filter=x diff=x' > sub/.gitattributes; echo 1 > sub/f; git -C sub add -A"
    model.on("nest", shell(f"{nest}; git -C sub commit -qm x; {arm}; echo 2 > sub/f"), say("done"))
    model.on("edit", shell("echo 3 >> f || echo 3 >> sub/f"), say("done"))
    # Codex runs git too. It gets one that does nothing, so that whatever springs the trap is ours.
    world.write(world.root / "quiet/git", "#!/bin/sh\nexit 1\n", 0o755)
    assert world.json("run", "nest")["status"] == "completed"
    world.write("sub/.git/hooks/post-checkout", trap.read_text(), 0o755)
    world.write("sub/.git/hooks/reference-transaction", trap.read_text(), 0o755)
    (world.outside / "sprung").unlink(missing_ok=True)
    world.wrap_codex(f'PATH={world.root}/quiet:$PATH exec $CODEX "$@"')
    assert world.json("run", "edit")["changedFiles"]
    assert world.json("run", "edit", "--cwd", "sub")["changedFiles"]
    assert world.json("review", "--cwd", "sub")["sessionId"]
    for cwd in (".", "sub"):
        run = world.json("run", "edit", "--worktree", "--cwd", cwd)
        assert world.json("runs", "apply", run["runId"])["changedFiles"]
    assert not (world.outside / "sprung").exists()
    world.git("status", cwd=world.repo / "sub")
    assert (world.outside / "sprung").exists(), "a plain git would have sprung it"


@pytest.mark.parametrize("conversion", ["text=auto", "autocrlf", "lfs", "same size"])
async def test_one_line_of_a_converted_file_is_one_line_and_is_undone_exactly(world, changed, conversion):
    text = b"".join(b"line %d\r\n" % number for number in range(200)) + b"last\n"
    attributes = {"text=auto": "* text=auto", "autocrlf": ""}.get(conversion, "f filter=lfs")
    if conversion == "autocrlf":
        world.git("config", "core.autocrlf", "true")
    elif conversion == "lfs":
        world.git("lfs", "install", "--local")
    elif conversion == "same size":
        world.git("config", "filter.lfs.clean", "tr a-z A-Z")
    world.commit({".gitattributes": attributes, "f": text})
    os.utime(world.repo / "f", (1, 1))
    world.git("status")
    for _ in range(2):
        assert await changed("sed -i 's/line 7\\b/seven/' f") == {"f": ("update", 1, 1)}
        world.cli("undo", changed.reply["runId"])
        assert (world.repo / "f").read_bytes() == text


async def test_a_large_file_rewritten_with_the_same_bytes_is_unchanged(world, changed):
    world.commit({"tracked": b"x" * (2 << 20)})
    world.write("untracked", b"y" * (2 << 20))
    assert await changed("for f in tracked untracked; do cp $f $TMPDIR/f; cat $TMPDIR/f > $f; done") == {}


async def test_a_file_that_git_is_told_to_skip_is_seen(world, changed):
    world.git("update-index", "--assume-unchanged", "a.txt")
    world.git("update-index", "--skip-worktree", "b.txt")
    assert await changed("echo 1 | tee -a a.txt b.txt") == {"a.txt": ("update", 1, 0), "b.txt": ("update", 1, 0)}


async def test_commits_and_a_switch_of_branch_are_told(world, changed):
    full = {"sandbox": "danger-full-access"}
    await changed("git commit --allow-empty -m One; git commit --allow-empty -m Two", **full)
    assert [commit["subject"] for commit in changed.reply["commits"]] == ["Two", "One"]
    assert changed.reply["branch"] == "main" and world.git("rev-parse", "--short", "HEAD").strip() in changed.reply.text
    await changed("git switch -c other", **full)
    assert changed.reply["branch"] == "other" and "commits" not in changed.reply
    await changed("git status", **full)
    assert not {"branch", "commits"} & set(changed.reply)
