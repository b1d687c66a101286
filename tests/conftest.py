import os
import sys
from contextlib import asynccontextmanager

import pytest
from hypothesis import HealthCheck, settings
from mcp import Client, StdioServerParameters

from tests.world import ASK_CODEX, World

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Reply(dict):
    """A tool's structured result, with its text and its progress beside it."""


class Agent:
    """The SDK's own client, over stdio."""

    def __init__(self, client):
        self.client = client

    async def call(self, tool, **arguments):
        lines = []

        async def note(progress, total, message):
            lines.append(message)

        answer = await self.client.call_tool(tool, arguments, 120, note)
        reply = Reply(answer.structured_content)
        reply.text, reply.progress, reply.is_error = answer.content[0].text, lines, answer.is_error
        return reply

    async def ask(self, prompt, **arguments):
        return await self.call("AskCodex", prompt=prompt, **arguments)

    async def run(self, run_id, **arguments):
        return await self.call("CodexRun", runId=run_id, **arguments)


@pytest.fixture(autouse=True)
def no_real_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CODEX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "CODEX_EXTRA_ARGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def world():
    with World() as made:
        yield made


@pytest.fixture
def model(world):
    return world.model


@pytest.fixture
def connect(world):
    @asynccontextmanager
    async def connected(cwd=None, **options):
        server = StdioServerParameters(command=ASK_CODEX, args=["serve"], env=world.env, cwd=cwd or world.repo)
        failure = None
        async with Client(server, **options) as client:
            try:
                yield Agent(client)
            except Exception as error:
                # Raised outside the client's task groups, which would bury it.
                failure = error
        if failure:
            raise failure

    return connected


@pytest.fixture
def package_env():
    """What an installer needs to reach the package index."""
    wanted = ("PATH", "SSL_", "UV_INDEX", "UV_DEFAULT_INDEX", "PIP_", "HTTP", "NO_PROXY")
    return {name: value for name, value in os.environ.items() if name.upper().startswith(wanted)}


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux's namespaces or /proc")
