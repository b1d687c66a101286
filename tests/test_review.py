import json

from ask_codex.setup.demo.standin import patch, say, shell, user_text


def verdict(world, more=0):
    def finding(title, priority, name, start, end):
        place = {"absolute_file_path": str(world.repo / name), "line_range": {"start": start, "end": end}}
        return {"title": title, "body": "Why.", "confidence_score": 0.9, "priority": priority, "code_location": place}

    findings = [finding("Minor", 2, "b.txt", 1, 1), finding("Grave", 0, "sub/c.txt", 2, 3)]
    findings += [finding(f"A further finding, number {n}", 3, "b.txt", 1, 1) for n in range(more)]
    overall = {
        "overall_correctness": "patch is incorrect",
        "overall_explanation": "Two bugs.",
        "overall_confidence_score": 1,
    }
    return say(json.dumps({"findings": findings, **overall}))


async def test_a_review_gives_findings_and_tokens_and_stays_read_only(world, model, connect):
    world.configure_codex('sandbox_mode = "danger-full-access"\nreview_model = "their-reviewer"')
    world.configure(defaultSandbox="danger-full-access")
    world.write("sub/c.txt", "new\n")
    model.on("uncommitted", shell("touch f"), patch("*** Add File: g\n+1"), verdict(world))
    model.on("fix", shell("touch f"), say("done"))
    async with connect() as agent:
        review = await agent.call("CodexReview", focus="locking", cwd="sub", model="mini")
        assert (
            "locking" in user_text(model.requests[0])
            and model.requests[0]["model"] == review["model"] != "their-reviewer"
        )
        follow_up = await agent.ask("fix", sessionId=review["sessionId"])
        assert "Grave" in str(model.requests[-1]["input"])
    assert (review["status"], review["verdict"], review["answer"]) == ("completed", "patch is incorrect", "Two bugs.")
    assert review["findings"] == [
        {"title": "Grave", "body": "Why.", "priority": 0, "path": "sub/c.txt", "line": 2, "endLine": 3},
        {"title": "Minor", "body": "Why.", "priority": 2, "path": "b.txt", "line": 1, "endLine": 1},
    ]
    assert "[P0] Grave (sub/c.txt:2-3)" in review.text
    assert (review["usage"]["inputTokens"], len(review["refused"])) == (3000, 2)
    assert (follow_up["status"], follow_up["sandbox"]) == ("blocked", "read-only")
    assert (follow_up["usage"]["inputTokens"], follow_up["sessionUsage"]["inputTokens"]) == (2000, 5000)
    assert world.git("status", "--porcelain", "-uall") == "?? sub/c.txt\n"


def test_a_base_or_a_commit_reaches_the_reviewer_with_the_focus(world, model):
    fork = world.git("rev-parse", "HEAD").strip()
    world.git("checkout", "-qb", "feature")
    world.commit({"a.txt": "changed\n"})
    model.on("Review", say("Looks fine to me."))
    prose = world.json("review", "--base", "main", "--focus", "naming")
    assert all(words in user_text(model.requests[-1]) for words in ("main", fork, "naming"))
    assert prose["answer"] == "Looks fine to me." and not {"findings", "verdict"} & set(prose)
    world.cli("review", "--commit", "HEAD~1", "speed")
    assert all(words in user_text(model.requests[-1]) for words in (fork, "speed"))


def test_bad_and_empty_targets_are_answered_without_the_model(world, model):
    world.commit({})
    (world.repo / "a.txt").touch()
    for flags in ([], ["--base", "main"], ["--commit", "HEAD"]):
        assert world.json("review", *flags)["verdict"] == "no changes"
    for flags in (["--base=nope"], ["--commit=--all"], ["--base=main", "--commit=HEAD"], ["--cwd", world.outside]):
        done = world.cli("review", *flags)
        assert done.returncode == 2 and "failed (input)" in done.stderr
    assert model.requests == []


def test_edits_inside_a_submodule_are_reviewed(world, model):
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(world.repo), "module")
    world.commit({})
    assert world.json("review")["verdict"] == "no changes"
    world.write("module/a.txt", "edited\n")
    assert world.json("review")["sessionId"] and "submodules too: module." in user_text(model.requests[-1])
