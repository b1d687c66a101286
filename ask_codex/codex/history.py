"""The past turns of one session, from files of any Codex since 0.47."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from ask_codex.codex import binary, events, rollout, rpc, sessions, transcript
from ask_codex.codex.answer import Answer
from ask_codex.codex.events import Event
from ask_codex.codex.ledger import Ledger
from ask_codex.codex.stream import unwrap
from ask_codex.model.base import Frozen, Json
from ask_codex.model.loose import listed, number_at, table, text_at
from ask_codex.model.result import Command, Usage, total
from ask_codex.model.text import one_line
from ask_codex.system import platform

_MAX_COMMANDS = 20
_MAX_FILES = 100


class PastTurn(Frozen):
    prompt: str = ""
    answer: str = ""
    model: str | None = None
    sandbox: str | None = None
    commands: list[Command] = []
    other_commands: int = 0
    usage: Usage | None = None


class _OpenTurn:
    def __init__(self, settings: events.InForce, thread_total: Usage | None) -> None:
        self.settings = settings
        self.thread_total = thread_total
        self.prompt: str | None = None
        self.is_marked = False  # it began with a record that says so, which old files lack
        self._used: events.InForce | None = None
        self._answer = Answer()
        self._ledger = Ledger("/", platform.current)
        self._ledger.has_items = False
        self._recorded: Usage | None = None
        self._metered: Usage | None = None

    def take(self, event: Event) -> None:
        # Some versions record the next turn's settings before its prompt, so those at the model's first step count.
        if isinstance(event, events.Message | events.CallMade):
            self._used = self._used or self.settings
        match event:
            case events.TurnBegan():
                self.is_marked = True
            case events.InForce():
                self.settings = event
            case events.Prompted():
                self.prompt = self.prompt or event.text
            case events.Message():
                self._answer.add(event.text, event.phase)
            case events.CommandEnded() | events.CallMade() | events.CallAnswered():
                self._ledger.has_items |= isinstance(event, events.CommandEnded)
                self._ledger.recorded(event)
            case events.TokensUsed():
                self._recorded = total(self._recorded, event.usage)
            # Old files have only the running total, which they repeat, and which may start again after a resume.
            case events.Metered() if event.thread_total and event.thread_total != self.thread_total:
                self._metered = total(self._metered, event.last_request)
                self.thread_total = event.thread_total

    def close(self) -> PastTurn:
        executions = sorted(self._ledger.entries().executions, key=lambda execution: execution.started)
        shown = executions[-_MAX_COMMANDS:]
        used = self._used or self.settings
        return PastTurn(
            prompt=one_line(self.prompt or "", 300),
            answer=one_line(self._answer.text, 600),
            model=used.model,
            sandbox=used.permissions.sandbox if used.permissions else None,
            commands=[Command(command=execution.command, exit_code=execution.exit_code) for execution in shown],
            other_commands=len(executions) - len(shown),
            usage=self._recorded or self._metered,
        )


def turns_in(happened: Iterable[Event | None]) -> Iterator[_OpenTurn]:
    turn = _OpenTurn(events.InForce(), None)
    for event in filter(None, happened):
        is_old_beginning = isinstance(event, events.Prompted) and not turn.is_marked
        if (isinstance(event, events.TurnBegan) or is_old_beginning) and (turn.is_marked or turn.prompt is not None):
            yield turn
            turn = _OpenTurn(turn.settings, turn.thread_total)
        turn.take(event)
    if turn.is_marked or turn.prompt is not None:
        yield turn


def _files(live: Path) -> list[tuple[Path, float]] | None:
    """The session's files with the bytes of each that count, oldest first. None where one is compressed or gone."""
    files = [(live, float("inf"))]
    while len(files) < _MAX_FILES and (meta := rollout.meta(files[0][0])):
        base = table(meta, "history_base")
        # Only a file that goes on after an edited message has two ids in its name. A fork's base is another session.
        if "_" not in files[0][0].name or not base:
            return files
        earlier_id = text_at(base, "thread_id")
        if not rollout.UUID.fullmatch(earlier_id) or not (earlier := rollout.find(earlier_id)):
            break
        files.insert(0, (earlier, number_at(base, "end_byte_offset") or 0))
    return None


def _from_files(files: list[tuple[Path, float]]) -> Iterator[Event | None]:
    for path, end in files:
        yield from (transcript.decode(line) for line, offset in rollout.lines(path) if offset <= end)


def _from_codex(thread: Json) -> Iterator[Event]:
    for turn in listed(thread.get("turns")):
        yield events.TurnBegan(text_at(turn, "id"))
        for item in map(table, listed(table(turn).get("items"))):
            match item.get("type"):
                case "userMessage":
                    yield events.Prompted(transcript.text_of(item.get("content")))
                case "agentMessage":
                    yield events.Message(text_at(item, "text"), text_at(item, "phase") or None)
                case "commandExecution":
                    yield events.CommandEnded("", unwrap(text_at(item, "command")), number_at(item, "exitCode"), "")


def read_session(given: str, limit: int) -> Json:
    session_id = rollout.session_id_of(given)
    live = sessions.live_file(session_id)
    if live is None:
        raise rollout.unknown_session(f"Codex has no session {session_id}.")
    if files := _files(live):
        happened = _from_files(files)
        meta = rollout.meta(files[0][0])
        facts = {"cwd": meta.get("cwd"), "forkedFrom": meta.get("forked_from_id")}
    else:
        thread = _thread(session_id)
        happened = _from_codex(thread)
        facts = {"cwd": thread.get("cwd"), "forkedFrom": thread.get("forkedFromId")}
    last = deque(enumerate(turns_in(happened)), maxlen=limit)
    turns = [turn.close() for _, turn in last]
    earlier = last[0][0] if last else 0
    if turns and not earlier and not turns[0].usage and (reviewer := rollout.find_child(session_id)):
        counts = (turn.close().usage for turn in turns_in(_from_files([(reviewer, float("inf"))])))
        turns[0] = turns[0].but(usage=total(*counts))
    heading = {"sessionId": session_id, **facts, "earlierTurns": earlier}
    return {key: value for key, value in heading.items() if value} | {"turns": [turn.wire() for turn in turns]}


def _thread(session_id: str) -> Json:
    try:
        return table(rpc.ask(binary.find(), "thread/read", {"threadId": session_id, "includeTurns": True}), "thread")
    except rpc.Declined as declined:
        raise rollout.unknown_session(f"The file of session {session_id} is damaged. {declined.message}") from None
