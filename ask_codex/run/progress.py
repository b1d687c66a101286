"""The line of progress that an event means."""

import os
from pathlib import Path

from ask_codex.codex import events
from ask_codex.model.text import one_line, shown_command, some
from ask_codex.shell.reading import read


def line_for(event: events.Event, cwd: Path) -> str | None:
    match event:
        case events.WaitingForSession():
            return "queued: waiting for another Codex to close this session"
        case events.SessionStarted():
            return f"session: {event.session_id}"
        case events.Thought() if event.text.strip():
            return f"thinking: {one_line(event.text.replace('**', ''))}"
        case events.Message(phase="commentary"):
            return f"note: {one_line(event.text)}"
        case events.CommandStarted():
            return f"{'verifying' if read(event.command).is_check else 'running'}: {shown_command(event.command)}"
        case events.CommandEnded():
            code = "no exit code" if event.exit_code in (None, -1) else f"exit {event.exit_code}"
            return f"command completed: {shown_command(event.command, 100)} ({code})"
        case events.Patched():
            return f"editing: {some([os.path.relpath(cwd / path, cwd) for path, _ in event.changes], 5)}"
        case events.Searched():
            return f"searched: {one_line(event.query)}"
        case events.ToolStarted():
            return f"calling: {one_line(f'{event.server}.{event.tool}')}"
        case events.Retrying():
            return f"retrying: {one_line(event.reason)}"
        case events.BySubAgent() if line := line_for(event.event, cwd):
            return f"{line} (sub-agent)"
    return None
