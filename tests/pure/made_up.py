"""Plans and turns for the tests that start no process."""

import json
from dataclasses import replace
from pathlib import Path

from ask_codex.codex import events
from ask_codex.codex.account import Account
from ask_codex.codex.binary import Binary
from ask_codex.codex.capabilities import Capabilities
from ask_codex.codex.configuration import CodexSettings
from ask_codex.codex.permissions import Permissions
from ask_codex.codex.spec import New, TurnSpec
from ask_codex.model.result import ChangedFile
from ask_codex.model.settings import Settings
from ask_codex.plan.access import Bounds
from ask_codex.plan.plan import Plan
from ask_codex.plan.protected import Protected
from ask_codex.run.evidence import Changes, FileChange
from ask_codex.system.platform import LINUX

CWD = Path("/project")
SESSION = "01a2d764-389b-7e72-af2b-d33d803f137e"


def bounds(codex=None, **fields):
    settings = codex or CodexSettings()
    protected = Protected("/me/state", "/me/.codex", ("/me/config/settings.json",))
    return replace(Bounds("danger-full-access", settings, None, protected, Path("/me/state/runs")), **fields)


def plan(sandbox="workspace-write", start=None, **fields):
    limits = fields.pop("bounds", bounds())
    grant = Permissions.of_mode(sandbox, CWD)
    spec = TurnSpec(
        Binary("codex", ""), Capabilities(), limits.codex, "run", CWD, CWD, grant, start or New(), "task", 10
    )
    return Plan(spec, Settings(), limits, "task", CWD, **fields)


def ran(command, exit_code=0, output="", at=10.5):
    """A command that took a second, and ended at this time."""
    return [events.CommandEnded("", command, exit_code, output, str(CWD), (at - 1, at))]


def called(name, given, output):
    return [events.CallMade("1", name, given, 1), events.CallAnswered("1", output, 2)]


def hidden(command, output):
    """A command that only the model's own call shows."""
    return called("exec_command", json.dumps({"cmd": command}), output)


def refused_patch(path):
    return called("apply_patch", f"*** Add File: {path}\n+x", "patch rejected: writing outside of the project")


def turn(*steps, answer="done", sandbox="workspace-write", platform=LINUX, **fields):
    account = Account(str(CWD), platform)
    account.streamed(events.SessionStarted(SESSION), 0)
    account.recorded(events.InForce(permissions=Permissions.of_mode(sandbox, CWD)))
    for event in (event for step in steps for event in step):
        account.streamed(event, 0)
        account.recorded(event)
    account.streamed(events.Message(answer, None), 0)
    return replace(account.outcome(), **fields)


def changed(at, kind="update", name="a.py"):
    return Changes((FileChange(ChangedFile(path=name, kind=kind), f"{CWD}/{name}", at),))
