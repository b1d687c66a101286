"""Reading stored runs: a result, a page of a part, a workspace's recent ones."""

import codecs
import heapq
from contextlib import suppress
from pathlib import Path

from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.result import ChangedFile, Part, Result
from ask_codex.model.text import timestamp
from ask_codex.store.records import FILES, Run, created_at, is_run_id, stores
from ask_codex.system import project
from ask_codex.system.disk import names_in

RECENT = 20


def result_of(run: Run) -> Result:
    result = run.load().result
    with suppress(OSError):
        result.answer = (run.folder / FILES["answer"]).read_bytes().decode(errors="replace")
    # Only an owner that lived to the end measures the duration.
    if result.error and result.error.kind == "crash" and result.duration_seconds is None:
        _recover_from_log(run, result)
    return result


def _recover_from_log(run: Run, result: Result) -> None:
    from ask_codex.codex.events import Stream

    stream = Stream(result.cwd or "/")
    with suppress(OSError), open(run.folder / FILES["log"], "rb") as log:
        for line in log:
            stream.take(line)
    stream.close()
    result.answer = stream.answer.text
    result.commands, result.other_commands = stream.ledger.summary()
    result.list_files([ChangedFile(path=name, kind=kind, by_patch=True) for name, kind in stream.patched.items()])
    if stream.ledger.total and result.sandbox != "read-only":
        result.warnings.append("Only Codex's patches are listed; its commands may have changed other files.")


def page(run: Run, part: Part, offset: int, size: int, unstored_answer: str | None = None) -> Json:
    """Offsets count bytes. A page ends on a whole character; the last has no nextOffset."""
    running = unstored_answer is None and run.load().result.status == "running"
    try:
        with open(run.folder / FILES[part], "rb") as file:
            file.seek(offset)
            chunk = file.read(size + 1)
    except OSError:
        text = (unstored_answer or result_of(run).answer) if part == "answer" else ""
        chunk = text.encode()[offset : offset + size + 1]
    more = len(chunk) > size or running
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    answer: Json = {"content": decoder.decode(chunk[:size], final=not more)}
    if more:
        answer["nextOffset"] = offset + len(chunk[:size]) - len(decoder.getstate()[0])
    return answer | ({"status": "running"} if running else {})


def recent(cwd: Path, limit: int = RECENT) -> list[Json]:
    workspace = project.workspace_of(cwd)
    known = {name: store for store in stores() for name in names_in(store.index_of(workspace))}
    return [_summary(Run(known[name], name)) for name in heapq.nlargest(limit, known) if is_run_id(name)]


def _summary(run: Run) -> Json:
    summary: Json = {"runId": run.id, "startedAt": timestamp(created_at(run.id))}
    try:
        record = run.load()
    except Problem as problem:
        return summary | {"status": "failed", "title": problem.message}
    result = record.result
    summary |= {
        "status": result.status,
        "title": record.title,
        "sessionId": result.session_id,
        "durationSeconds": result.duration_seconds,
        "filesChanged": len(result.changed_files) + result.other_changed_files,
        "worktree": result.worktree,
    }
    return {key: value for key, value in summary.items() if value}
