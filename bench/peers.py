"""ask-codex beside the other wrappers, all on one Codex from npm."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

from ask_codex.codex import binary
from ask_codex.setup.demo.standin import patch, say
from bench.measure import floor, kilobytes, quiet, race, table, timed
from tests.wire import Wire
from tests.world import ASK_CODEX, World, until

CACHE = Path(__file__).parent.parent / ".cache/bench"
NPM_BIN = CACHE / "node_modules/.bin"
# Each server's command and tool.
SERVERS = {
    "ask-codex": ([ASK_CODEX, "serve"], "AskCodex"),
    "codex-mcp-server": ([NPM_BIN / "codex-mcp-server"], "codex"),
    "codex-mcp-swarm": ([CACHE / "venv/bin/codex-mcp-swarm"], "codex"),
    "codex-cli-mcp-slim": ([CACHE / "venv/bin/codex-cli-mcp-slim"], "codex"),
}
# Named, since one peer's own default is a model that has no patch tool in this Codex.
MODEL = "gpt-6.2-sol"
EDIT = patch("*** Update File: a.txt\n@@\n-two\n+2")
EMPTY_SERVER = """
import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
async def tools(*_): return types.ListToolsResult(tools=[])
async def main():
    server = Server("empty", on_list_tools=tools)
    async with stdio_server() as streams: await server.run(*streams, server.create_initialization_options())
anyio.run(main)
"""


def install():
    """Returns the native Codex, and prints the versions."""
    if not (CACHE / "venv/bin/codex-cli-mcp-slim").exists():
        subprocess.run(
            ["npm", "install", "--silent", "--prefix", CACHE, "@openai/codex", "codex-mcp-server"], check=True
        )
        subprocess.run([sys.executable, "-m", "venv", CACHE / "venv"], check=True)
        subprocess.run([CACHE / "venv/bin/pip", "install", "-q", "codex-mcp-swarm", "codex-cli-mcp-slim"], check=True)
    versions = [
        f"Python {sys.version.split()[0]}",
        f"node {subprocess.getoutput('node --version')}",
        f"{os.cpu_count()} cores",
    ]
    for name in ("@openai/codex", "codex-mcp-server"):
        versions.append(f"{name} {json.loads((CACHE / 'node_modules' / name / 'package.json').read_text())['version']}")
    versions += [path.stem for path in sorted(CACHE.glob("venv/lib/*/site-packages/codex*.dist-info"))]
    print(", ".join(versions))
    return binary.native(str(NPM_BIN / "codex"), "npm").path


def new_world():
    world = World(record=False)
    del world.env["CODEX_BIN"]
    world.env["PATH"] = f"{NPM_BIN}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    world.model.on("question", say("The answer."))
    world.model.on("edit", EDIT, say("The answer."))
    return world


def start(wire, name, prompt):
    return wire.start(SERVERS[name][1], prompt=prompt, sandbox="workspace-write", model=MODEL)


def call(wire, name, prompt):
    reply = start(wire, name, prompt).result(120)
    assert "The answer." in json.dumps(reply), (name, reply)
    assert prompt != "edit" or "2" in wire.world.read("a.txt"), f"{name} made no edit"
    return reply


def delays(codex, rounds):
    rows = []
    for title, prompt, mcp, count in (
        ("A question", "question", False, rounds),
        ("A one-file edit", "edit", False, rounds),
        ("A question, with an MCP server in Codex's config", "question", True, max(3, rounds // 8)),
    ):
        with new_world() as world:
            world.configure_codex(tables=world.idle_mcp_server() * mcp)
            wires = {name: Wire(world, argv) for name, (argv, _) in SERVERS.items()}
            contestants = {name: partial(call, wire, name, prompt) for name, wire in wires.items()}
            contestants["floor"] = partial(floor, world, codex, prompt, "-s", "workspace-write", "-m", MODEL)
            contestants["cli"] = partial(world.cli, "run", prompt, "--model", MODEL)
            contestants["pydantic"] = partial(world.run, [sys.executable, "-c", "from pydantic import BaseModel"])
            times = race(world, contestants, count, partial(world.git, "checkout", "a.txt"))
            for wire in wires.values():
                wire.__exit__()
        added = {name: times[name] - times["floor"] for name in (*SERVERS, "cli")}
        basis = times if mcp else added
        ratio = basis["ask-codex"] / min(basis[name] for name in list(SERVERS)[1:])
        cells = [f"{milliseconds:+,.0f}" for milliseconds in added.values()]
        cells[-1] += f" ({added['cli'] / times['pydantic']:.1f}x)"
        rows.append([title, times["floor"], *cells, f"{ratio:.2f} of {'the call' if mcp else 'the delay'}"])
    heading = ["ms", "Floor", *SERVERS, "`ask-codex run`, and to importing pydantic", "Ours to the best peer's"]
    table("Delay added to the bare Codex", heading, rows)


def conversation(rounds):
    """Each call begins the moment that the one before it has returned."""
    rows = []
    follow_ups = {
        "ask-codex": lambda wire, first: wire.start(
            "AskCodex", prompt="question", sessionId=first["structuredContent"]["sessionId"]
        ),
        # The others have waited for Codex to exit, so a follow-up costs them what a call does, and a call stands in.
        **{name: lambda wire, _, name=name: start(wire, name, "question") for name in list(SERVERS)[1:]},
    }
    for mcp in (False, True):
        with new_world() as world:
            world.configure_codex(tables=(world.idle_mcp_server() + "required = true\n") * mcp)
            wires = {name: Wire(world, argv) for name, (argv, _) in SERVERS.items()}

            def second_call(name, wires=wires):
                first = call(wires[name], name, "question")
                began = time.perf_counter()
                assert "The answer." in json.dumps(follow_ups[name](wires[name], first).result(120))
                return time.perf_counter() - began

            times = race(
                world, {name: partial(second_call, name) for name in wires}, max(3, rounds // (8 if mcp else 3))
            )
            for wire in wires.values():
                wire.__exit__()
        ours, *theirs = times.values()
        rows.append(["With an MCP server" if mcp else "With none", ours, *theirs, f"{ours / min(theirs):.2f}"])
    table("The next call, at once", ["ms", *SERVERS, "Ours to the best peer's"], rows)


def memory():
    row = []
    for name, (argv, _) in SERVERS.items():
        with new_world() as world, Wire(world, argv) as wire:
            call(wire, name, "question")
            quiet(world)
            arrived, release = threading.Barrier(9), threading.Event()

            def held(_, arrived=arrived, release=release):
                arrived.wait(60)
                release.wait(60)
                return say("The answer.")

            world.model.on("held", held)
            calls = [start(wire, name, "held") for _ in range(8)]
            arrived.wait(60)
            row.append(sum(kilobytes(pid, "smaps_rollup", "Pss") for pid in world.processes()) / 1024)
            release.set()
            until(lambda calls=calls: all(pending.done() for pending in calls), 60)
    table("Memory of the whole process tree, with 8 calls in flight", ["PSS", *SERVERS], [["MB", *row]])


def start_up(rounds):
    with new_world() as world:

        def to_tool_list(argv):
            wires = []
            seconds = timed(lambda: wires.append(Wire(world, argv)))
            wires[0].__exit__()
            return seconds

        commands = {name: argv for name, (argv, _) in SERVERS.items()}
        commands["An empty server on our SDK"] = [sys.executable, "-c", EMPTY_SERVER]
        times = race(world, {name: partial(to_tool_list, argv) for name, argv in commands.items()}, rounds // 2)
        table("Server start to `tools/list`", ["", *times], [["ms", *times.values()]])

        world.cli("run", "question")
        importing = partial(world.run, [sys.executable, "-c", "from pydantic import BaseModel"])
        light = {f"`{word}`": partial(world.cli, word) for word in ("--help", "runs", "config", "sessions", "doctor")}
        times = race(world, {"Importing pydantic's BaseModel": importing} | light, rounds // 2)
        ratios = [f"{milliseconds / next(iter(times.values())):.1f}" for milliseconds in times.values()]
        table("Light commands", ["", *times], [["ms", *times.values()], ["ratio", *ratios]])


def sizes():
    with new_world() as world, Wire(world) as wire:
        reply = call(wire, "ask-codex", "edit")
        parts = (reply["content"][0]["text"], json.dumps(reply["structuredContent"], separators=(",", ":")))
        row = [len(part.encode()) - len("The answer.") for part in parts]
        row.append(len(json.dumps({"tools": wire.tools}, separators=(",", ":"))))
    table("The caller's context", ["", "An edit's text", "Its structure", "`tools/list`"], [["bytes", *row]])
