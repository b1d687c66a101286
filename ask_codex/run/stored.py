"""A run as the store has it: its result, or a page of one of its parts."""

import codecs
import json
from contextlib import suppress
from pathlib import Path

from ask_codex.model.base import Json
from ask_codex.model.result import Part, Result
from ask_codex.store.formats import Record
from ask_codex.store.records import FILES, Run, stores
from ask_codex.system.disk import names_in, read_json


def recover() -> None:
    """Take up what killed processes left. Where there is nothing, this costs two looks at a folder."""
    for store in stores():
        if names_in(store.journals):
            from ask_codex.workspace import transaction

            transaction.recover(store.journals)
        for run in (Run(store, name) for name in names_in(store.watching)):
            if not run.alive:
                from ask_codex.run import recovery

                recovery.finish(run)


def so_far(run: Run, record: Record) -> Result:
    from ask_codex.run import glance

    return glance.so_far(run, record)


def current(run: Run) -> Record:
    """Its record, which for a running run tells how far it has come."""
    record = run.load()
    if record.result.status != "running":
        return record
    result = so_far(run, record)
    # It may have ended meanwhile, and taken its snapshots away.
    return record.but(result=result) if (record := run.load()).result.status == "running" else record


def result_of(run: Run) -> Result:
    result = current(run).result
    if result.status == "running":
        return result
    if result.is_orphan:
        result = _without_owner(run)
    with suppress(OSError):
        result = result.but(answer=(run.folder / FILES["answer"]).read_bytes().decode(errors="replace"))
    places = [run.folder, *([run.store.work_of(place)] if (place := run.load().worktree) else [])]
    return result.but(undone=any((read_json(folder / "changes.json") or {}).get("undone") for folder in places))


def _without_owner(run: Run) -> Result:
    from ask_codex.run import recovery
    from ask_codex.run.observer import Observer

    recovery.finish(run)
    result = run.load().result
    if not result.is_orphan:
        return result
    # It took no snapshot, so only its log can tell.
    turn = recovery.logged_turn(run, result)
    result = recovery.with_logged(
        result, turn, Observer(run, Path(result.cwd or "/"), None).patches_alone(turn.patched)
    )
    if turn.executions and result.sandbox != "read-only":
        return result.with_warnings("Only Codex's patches are listed; its commands may have changed other files.")
    return result


def page(run: Run, part: Part, offset: int, size: int, unstored: Result | None = None) -> Json:
    """Offsets count bytes. A page ends on a whole character; the last has no nextOffset."""
    running = unstored is None and run.load().result.status == "running"
    source = run.folder / FILES.get(part, "")
    if part == "diff" and running:
        from ask_codex.run import glance

        source = glance.live_diff(run, renew=offset == 0)
    elif part == "diff" and offset == 0 and unstored is None:
        from ask_codex.store import kept

        kept.refresh_diff(run)
    try:
        with open(source, "rb") as file:
            file.seek(offset)
            chunk = file.read(size + 1)
    except (FileNotFoundError, IsADirectoryError):
        result = unstored or (result_of(run) if part in ("answer", "result") else Result(status="running"))
        texts = {
            "answer": "" if running else result.answer,
            "result": json.dumps(result.but(answer="").wire(), ensure_ascii=False),
        }
        chunk = texts.get(part, "").encode()[offset : offset + size + 1]
    more = len(chunk) > size or running
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    answer: Json = {"content": decoder.decode(chunk[:size], final=not more)}
    if more:
        answer["nextOffset"] = offset + len(chunk[:size]) - len(decoder.getstate()[0])
    return answer | ({"status": "running"} if running else {})
