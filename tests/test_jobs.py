"""Stages, personas, images, search and structured output."""

import base64
import codecs
import json

import pytest
from pydantic import BaseModel

from ask_codex.setup.demo.standin import say, shell, user_text

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


def developer_text(request):
    return str([item.get("content") for item in request["input"] if item.get("role") == "developer"])


async def test_the_stage_chooses_the_sandbox(world, model, connect):
    world.configure(defaultSandbox="read-only")
    model.on("write", shell("echo 1 >> a.txt"), say("done"))
    async with connect() as agent:
        for stage in ("propose", "update", "apply", "verify"):
            assert (await agent.ask("write", stage=stage))["changedFiles"]
        assert (await agent.ask("write", stage="apply", sandbox="read-only"))["status"] == "blocked"
    world.configure(defaultSandbox="danger-full-access")
    assert world.json("run", "write", "--stage", "review")["status"] == "blocked"


async def test_a_persona_adds_to_the_users_instructions_and_works_on_a_follow_up(world, model, connect):
    world.configure_codex('developer_instructions = "USER RULES"')
    text = "Say \"arr\" \\ '''\n[x] = 你 \x7f"
    settings = 'model = "mini"\nmodel_reasoning_effort = "High"\nsandbox_mode = "read-only"'
    world.write(".codex/agents/pirate.toml", f"developer_instructions = {json.dumps(text)}\n{settings}")
    world.write(world.codex_home / "agents/pirate.toml", 'developer_instructions = "SHADOWED"')
    world.write(world.codex_home / "agents/poet.toml", codecs.BOM_UTF8 + b'developer_instructions = "RHYME"\r\n')
    async with connect() as agent:
        first = await agent.ask("hi", agent="Pirate")
        assert repr(f"USER RULES\n\n{text}")[1:-1] in developer_text(model.requests[-1])
        assert (first["sandbox"], model.requests[-1]["reasoning"]["effort"]) == ("read-only", "high")
        assert "luna" in model.requests[-1]["model"] and user_text(model.requests[-1]) == "hi"
        await agent.ask("again", agent="poet", sessionId=first["sessionId"])
        assert "RHYME" in user_text(model.requests[-1]) and "USER RULES" in developer_text(model.requests[-1])
        assert (await agent.ask("hi", agent="pirate", reasoningEffort="low"))["reasoningEffort"] == "low"
        assert (await agent.ask("hi", agent="../config"))["error"]["fix"] == "Use one of: pirate, poet."
        assert list((await agent.call("CodexSettings"))["personas"]) == ["pirate", "poet"]


def test_only_the_users_own_persona_may_widen(world):
    wide = 'developer_instructions = "x"\nsandbox_mode = "danger-full-access"'
    world.write(".codex/agents/cloned.toml", wide)
    world.write(world.codex_home / "agents/own.toml", wide)
    cloned = world.json("run", "hi", "--agent", "cloned")
    assert cloned["sandbox"] == "workspace-write" and "cloned.toml" in cloned["warnings"][0]
    assert world.json("run", "hi", "--agent", "own")["sandbox"] == "danger-full-access"
    world.configure(maxSandbox="workspace-write")
    assert world.json("run", "hi", "--agent", "own")["sandbox"] == "workspace-write"


@pytest.mark.parametrize(
    ("content", "words"), [("a = \n", "line 1"), ('name = "x"', "developer_instructions is missing")]
)
def test_a_broken_persona_is_named(world, content, words):
    world.write(".codex/agents/bad.toml", content)
    message = world.json("run", "hi", "--agent", "bad")["error"]["message"]
    assert "bad.toml" in message and words in message


def test_a_personas_mistyped_key_is_a_warning(world):
    world.write(".codex/agents/x.toml", 'name = "x"\ndeveloper_instructions = "x"\nsandbox = "read-only"')
    assert any("does not use sandbox" in warning for warning in world.json("run", "hi", "--agent", "x")["warnings"])


def test_images_of_any_name_reach_the_model_on_a_follow_up_too(world, model):
    flags = [f"--image={world.write(name, PIXEL).name}" for name in ("a, b.png", "-i 你.png", "plain")]
    session = world.json("run", "look", *flags)["sessionId"]
    assert str(model.requests[-1]["input"][-1]).count("data:image/png") == 3
    world.cli("run", "again", flags[0], "--session-id", session)
    assert str(model.requests[-1]["input"][-1]).count("data:image/png") == 1
    world.write("huge.png", PIXEL + bytes(20 << 20))
    assert "20 MB" in world.json("run", "look", "--image", "huge.png")["error"]["message"]


def test_web_search_is_live_only_when_asked(world, model):
    def live(*flags):
        world.cli("run", "hi", "--model", "gpt-5.5", *flags)
        return [tool["external_web_access"] for tool in model.requests[-1]["tools"] if tool["type"] == "web_search"]

    assert live("--web-search") == [True]
    assert True not in live() + live("--no-web-search")


class Issue(BaseModel):
    line: int
    note: str | None = None


class Report(BaseModel):
    title: str
    score: float = 0
    issues: list[Issue]


async def test_an_ordinary_schema_goes_out_strict_and_the_output_fits_the_callers(world, model, connect):
    schema = Report.model_json_schema()
    model.on("good", say('{"title": "t", "score": null, "issues": [{"line": 1, "note": null}]}'))
    for cue in ("wrong", "does not fit"):
        model.on(cue, say('{"title": 5, "score": null, "issues": []}'))
    async with connect() as agent:
        good = await agent.ask("good", outputSchema=schema)
        sent = model.requests[-1]["text"]["format"]
        wrong, prose = [
            await agent.ask(cue, outputSchema=schema, sessionId=good["sessionId"]) for cue in ("wrong", "hi")
        ]
        refused = await agent.ask("hi", outputSchema={"properties": {"a": {"$ref": "http://127.0.0.1:1/a.json"}}})
    assert good["output"] == {"title": "t", "issues": [{"line": 1, "note": None}]}
    assert good.text.startswith(json.dumps(good["output"]))
    assert sent["strict"] and sent["schema"]["required"] == ["title", "score", "issues"]
    assert sent["schema"]["$defs"]["Issue"]["additionalProperties"] is False
    assert (wrong["error"]["kind"], prose["error"]["kind"], prose["answer"]) == ("schema", "schema", "ok")
    assert "$.title" in wrong["error"]["message"] and '"title": 5' in wrong["answer"]
    assert "never fetched" in refused["error"]["message"] and len(model.requests) == 5
    assert not world.find("schema.json")


def test_the_cli_takes_a_schema_file_and_prints_the_value(world, model):
    world.write("list.json", codecs.BOM_UTF8 + b'{"type": "array", "items": {"type": "integer"}}\r\n')
    model.on("count", say('{"value": [1, 2]}'))
    assert world.cli("run", "count", "--output-schema", "list.json").stdout == "[1, 2]\n"
