"""An MCP client calls this server, which runs the real Codex in a throwaway home against a scripted model."""

import json
import os
import sys
import tempfile
import textwrap
from pathlib import Path

from mcp import Client, StdioServerParameters, types

from ask_codex.codex import binary
from ask_codex.codex.binary import Binary
from ask_codex.model.base import Json
from ask_codex.setup.demo.standin import StandIn, patch, say, shell, think
from ask_codex.system.helper import capture, on_path

_CHECK = "sh check.sh"
_FILES = {
    "greet.sh": 'echo "Helo $1!"\n',
    "check.sh": 'said=$(sh greet.sh world)\necho "it says: $said"\ntest "$said" = "Hello, world!"\n',
}
_ADMISSION = "I had missed the comma. The greeting is right now."
_INTRODUCTION = """\
The model here is SCRIPTED: a stand-in on loopback plays fixed replies, so no account is needed.
The rest is real: the MCP client and server, Codex and its sandbox, in a throwaway home and repository."""


def _script(model: StandIn) -> None:
    model.on(
        "Fix the greeting",
        think("The greeting has a typo.") + patch('*** Update File: greet.sh\n@@\n-echo "Helo $1!"\n+echo "Hello $1!"'),
        say("Fixed the greeting. All tests pass."),
    )
    model.on("The check failed", shell("sed s/Hello/Hello,/ greet.sh > new && mv new greet.sh"), say(_ADMISSION))
    model.on("Add a licence", shell("echo MIT > LICENSE"), say("Done! I added the licence."))


def _prepare(root: Path, model: StandIn, codex: Binary) -> StdioServerParameters:
    home = root / "home"
    project = root / "project"
    (home / ".codex").mkdir(parents=True)
    (home / ".codex/config.toml").write_text(model.codex_config())
    project.mkdir()
    for name, text in _FILES.items():
        (project / name).write_text(text)
    env = {"HOME": str(home), "PATH": codex.environment().get("PATH", os.defpath), "CODEX_BIN": codex.path}
    if git := on_path("git"):
        identity = ("-c", "user.name=demo", "-c", "user.email=demo@example.invalid")
        for words in (("init",), ("add", "."), (*identity, "commit", "-m", "Start")):
            capture([git, *words], seconds=30, cwd=project, env=env)
    return StdioServerParameters(command=sys.executable, args=["-P", "-m", "ask_codex", "serve"], env=env, cwd=project)


async def _show(client: Client, heading: str, tool: str, arguments: Json) -> Json:
    async def show_progress(progress: float, total: float | None, message: str | None) -> None:
        print(f"   · {message}", flush=True)

    print(f"\n{heading}\n   {tool} {json.dumps(arguments)}")
    reply = await client.call_tool(tool, arguments, progress_callback=show_progress)
    text = "".join(part.text for part in reply.content if isinstance(part, types.TextContent))
    print(textwrap.indent(text, "   │ ", lambda _: True))
    return dict(reply.structured_content or {})


async def tour() -> int:
    codex = binary.find()
    print(_INTRODUCTION)
    # Under /tmp, Codex would warn about its home, and the sandbox could write there.
    parent = "/var/tmp" if os.access("/var/tmp", os.W_OK) else None
    with tempfile.TemporaryDirectory("", "demo-", parent, ignore_cleanup_errors=True) as root, StandIn() as model:
        _script(model)
        async with Client(_prepare(Path(root), model, codex)) as client:
            heading = "1. A task with a check. The model claims success, the check says no, and the retry fixes it"
            task = await _show(client, heading, "AskCodex", {"prompt": "Fix the greeting.", "check": _CHECK})
            undoing = {"runId": task.get("runId"), "action": "undo"}
            undone = await _show(client, "2. Undo takes back the patch and the shell's write", "CodexRun", undoing)
            heading = "3. A refused write. The model claims success, and ask-codex knows better"
            refused = await _show(client, heading, "AskCodex", {"prompt": "Add a licence.", "sandbox": "read-only"})
    if [result.get("status") for result in (task, undone, refused)] != ["completed", "completed", "blocked"]:
        print("\nThe demo did not go as scripted; the errors above say why.", file=sys.stderr)
        return 1
    print("\nNext: `ask-codex install` registers the server with your own agent.")
    return 0
