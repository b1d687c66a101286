"""The examples in the docs run, and the reference tables are whole."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest

from ask_codex.model import arguments
from ask_codex.model.errors import ErrorKind
from ask_codex.model.result import Result
from ask_codex.plan import config
from ask_codex.setup.demo.standin import code, say, shell
from tests.test_jobs import PIXEL
from tests.world import ASK_CODEX

PROJECT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text() for path in (PROJECT / "README.md", *PROJECT.glob("docs/*.md"))}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page])


def lines(page, language, start=""):
    return [line for block in blocks(page, language) for line in block.splitlines() if line.startswith(start)]


@pytest.fixture
def project(world):
    """All that the examples mention."""
    world.git("checkout", "-qb", "feature")
    schema = json.dumps({"properties": {"count": {"type": "integer"}}})
    (persona,) = blocks("settings.md", "toml")
    world.write("Makefile", "test:\n\ttest -e question.md\n")
    world.commit(
        {"screenshot.png": PIXEL, "question.md": "Why?", "count.json": schema, ".codex/agents/critic.toml": persona}
    )
    (world.root / "shared").mkdir()
    world.env["PATH"] += f":{Path(ASK_CODEX).parent}"
    world.model.on("Count the TODOs", say('{"count": 3}'))
    world.model.on("Port the parser", shell("echo ported > parser.py"), say("Ported."))
    return world


def with_ids(example, ids):
    return example.replace("SESSION", ids.get("sessionId", "")).replace("RUN", ids.get("runId", ""))


async def test_the_tool_examples_run(project, connect):
    ids = {}
    async with connect() as agent:
        for example in lines("tools.md", "js"):
            tool, given = with_ids(example, ids).split(" ", 1)
            reply = await agent.call(tool, **json.loads(given))
            assert not reply.is_error, (example, reply.text)
            ids |= reply
    assert ids["output"] == {"count": 3} and project.read("parser.py") == "ported\n"


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if lines(page, "sh", "ask-codex")])
def test_the_shell_examples_run(project, page):
    ids = {}
    for example in lines(page, "sh", "ask-codex"):
        done = project.run(["sh", "-c", with_ids(example, ids)])
        assert done.returncode == 0, (example, done.stdout, done.stderr)
        ids |= dict(re.findall(r"(sessionId|runId): (\S+)", done.stderr))


def test_the_readmes_registration_works(project):
    project.configure_codex(tables=blocks("README.md", "toml")[0] + "required = true")
    project.model.on("delegate", code("text(await tools.mcp__ask_codex__CodexRun({}))"))
    calls = [event["item"] for event in project.codex("delegate") if event.get("item", {}).get("result")]
    assert calls[0]["result"]["structured_content"] == {"runs": []}


def test_the_readmes_output_is_the_demos(world):
    shown = world.cli("demo").stdout.replace("   │ ", "")
    printed = iter(re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|\b0[0-9a-z]{12}\b", "…", shown).splitlines())
    # Each line of the README's is among the demo's, in the same order.
    assert [line for line in lines("README.md", "text") if line.strip() not in map(str.strip, printed)] == []


def test_the_reference_names_everything():
    tools = (
        arguments.Ask,
        arguments.ReviewRequest,
        arguments.RunQuery,
        arguments.SessionQuery,
        arguments.SettingsQuery,
    )
    for page, names in (
        ("tools.md", [name for tool in tools for name in tool.names()]),
        ("tools.md", [field.alias for field in Result.model_fields.values()]),
        ("settings.md", config.Settings.names()),
        ("troubleshooting.md", get_args(ErrorKind)),
    ):
        assert [name for name in names if f"`{name}`" not in PAGES[page]] == []


def test_links_and_source_paths_lead_somewhere():
    for page, text in PAGES.items():
        folder = PROJECT if page == "README.md" else PROJECT / "docs"
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            headings = re.findall(r"(?m)^#+ (.*)", (folder / (target or page)).read_text())
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
    for name in re.findall(r"`([\w/]+\.py)`", PAGES["architecture.md"]):
        assert (PROJECT / "ask_codex" / name).exists(), name


def test_codex_itself_accepts_the_persona_example(project):
    project.configure_codex(tables=project.trust())
    assert "warnings" not in project.json("run", "hi", "--agent", "critic")
