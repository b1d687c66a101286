"""A call, a follow-up, an error and a cancel through real MCP clients, in a network that has only loopback."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from ask_codex.setup.demo.standin import say, shell
from bench import agents
from tests.world import ASK_CODEX, World, until

CACHE = Path(__file__).parent.parent / ".cache/clients"
PACKAGES = {
    "claude": "@anthropic-ai/claude-code",
    "pi": "@earendil-works/pi-coding-agent",
    "inspector": "@modelcontextprotocol/inspector",
    "gemini": "@google/gemini-cli",
    "opencode": "opencode-ai",
}
PATH = f"{CACHE}/node/node_modules/node/bin:{CACHE}/node_modules/.bin:/usr/bin:/bin"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def install():
    if not (CACHE / "node_modules").exists():
        # Under an older Node, npm silently picks old versions.
        subprocess.run(["npm", "install", "--silent", "--prefix", CACHE / "node", "node@22"], check=True)
        env = os.environ | {"PATH": f"{PATH}:{os.environ['PATH']}"}
        subprocess.run(["npm", "install", "--silent", "--prefix", CACHE, *PACKAGES.values()], check=True, env=env)


def succeed(world, *argv):
    done = world.run(argv)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def check_tour(world, results):
    first, second, error, _, cancelled = results
    assert "First answer." in first and "made.txt" in first, first
    assert "Second answer." in second and "2000" in first and "3000" in second, second
    assert "not a Codex session id" in error, error
    assert "cancelled" in cancelled, cancelled
    until(lambda: not world.processes())


def through_agent(world, model, argv):
    succeed(world, *argv)
    check_tour(world, model.results)
    model.script = agents.sleeper
    quietly = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(argv, env=world.env, cwd=world.repo, start_new_session=True, **quietly) as client:
        until(lambda: "sleep 600 " in world.processes().values(), 60)
        # To its whole group, as a terminal sends it.
        os.killpg(client.pid, signal.SIGINT)
        until(lambda: not world.processes())
    return "call, follow-up, error, cancel, and Ctrl-C in mid-call"


def claude(world, model):
    # A server that is slow to start, as on a busy machine, must still be there for the first turn.
    file = world.home / ".claude.json"
    settings = json.loads(file.read_text())
    settings["mcpServers"]["ask-codex"] |= {"command": "sh", "args": ["-c", f"sleep 3; exec {ASK_CODEX} serve"]}
    file.write_text(json.dumps(settings))
    world.env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "none", "DISABLE_TELEMETRY": "1"}
    return through_agent(world, model, ["claude", "-p", "Ask Codex.", "--allowedTools", "mcp__ask-codex"])


def pi(world, model):
    provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "none", "models": [{"id": "m"}]}
    world.write(world.home / ".pi/agent/models.json", json.dumps({"providers": {"standin": provider}}))
    world.env["PI_OFFLINE"] = "1"
    return through_agent(world, model, ["pi", "--provider", "standin", "--model", "m", "-p", "Ask Codex."])


def inspector(world, _):
    variables = [word for name in ("CODEX_BIN", "TMPDIR") for word in ("-e", f"{name}={world.env[name]}")]
    for era in ("legacy", "modern"):
        base = ["mcp-inspector", "--cli", ASK_CODEX, "serve", *variables, "--protocol-era", era, "--method"]
        assert "AskCodex" in succeed(world, *base, "tools/list", "--strict")
        (world.repo / "made.txt").unlink(missing_ok=True)
        results = []
        while call := agents.tour(results):
            # The Inspector starts a server for each call, so the run to cancel must outlive its own.
            arguments = call[1] | ({"detach": "true"} if "waitSeconds" in call[1] else {})
            pairs = [f"{name}={value}" for name, value in arguments.items()]
            results.append(world.run([*base, "tools/call", "--tool-name", call[0], "--tool-arg", *pairs]).stdout)
        check_tour(world, results)
    return "strict schema lint, call, follow-up, error and cancel, in both protocol eras"


def gemini(world, model):
    world.write(world.home / ".gemini/trustedFolders.json", json.dumps({str(world.repo): "TRUST_FOLDER"}))
    file = world.home / ".gemini/settings.json"
    file.write_text(
        json.dumps(json.loads(file.read_text()) | {"security": {"auth": {"selectedType": "gemini-api-key"}}})
    )
    world.env |= {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_API_KEY": "none"}
    return through_agent(world, model, ["gemini", "--yolo", "--model", "gemini-2.5-flash", "-p", "Ask Codex."])


def opencode(world, model):
    options = {"baseURL": f"{model.url}/v1", "apiKey": "none"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    world.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"standin": provider}})
    world.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1", "PWD": str(world.repo)}
    return through_agent(world, model, ["opencode", "run", "--model", "standin/m", "Ask Codex."])


def try_client(name):
    with World() as world:
        world.env["PATH"] = PATH
        del world.env["HTTPS_PROXY"]
        world.model.on("first", shell("echo 1 > made.txt"), say("First answer."))
        world.model.on("second", say("Second answer."))
        world.model.on("sleep", shell("sleep 600", 300_000))
        registering = name != "inspector"
        if registering:
            assert ": registered" in succeed(world, ASK_CODEX, "install", name)
            assert "already registered" in succeed(world, ASK_CODEX, "install", name)
        shown = globals()[name](world, agents.AgentModel())
        if registering:
            assert "removed from" in succeed(world, ASK_CODEX, "install", name, "--remove")
            assert "was not in" in succeed(world, ASK_CODEX, "install", name, "--remove")
    version = json.loads((CACHE / "node_modules" / PACKAGES[name] / "package.json").read_text())["version"]
    print(f"{PACKAGES[name]} {version}: {'install, remove; ' * registering}{shown}", flush=True)


if __name__ == "__main__":
    if "OFFLINE" not in os.environ:
        install()
        isolated = [
            "unshare",
            "--user",
            "--map-root-user",
            "--net",
            sys.executable,
            "-m",
            "bench.clients",
            *sys.argv[1:],
        ]
        os.execvpe("unshare", isolated, os.environ | {"OFFLINE": "1"})
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", _IFF_UP))
    for client in sys.argv[1:] or PACKAGES:
        try_client(client)
