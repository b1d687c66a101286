"""A run as the store has it: its result, or a page of one of its parts."""

import codecs
import json
import os
from contextlib import suppress

from ask_codex.model.base import Json
from ask_codex.model.result import ChangedFile, Part, Result
from ask_codex.model.text import encodable
from ask_codex.store.records import FILES, Run


def result_of(run: Run) -> Result:
    result = run.load().result
    with suppress(OSError):
        result = result.but(answer=(run.folder / FILES["answer"]).read_bytes().decode(errors="replace"))
    # Only an owner that lived to the end measures the duration.
    if result.error and result.error.kind == "crash" and result.duration_seconds is None:
        with suppress(OSError):
            return _recovered_from_log(run, result)
    return result


def _recovered_from_log(run: Run, result: Result) -> Result:
    from ask_codex.codex.account import replay
    from ask_codex.run.evidence import Changes, notable_commands
    from ask_codex.system import platform

    cwd = result.cwd or "/"
    with open(run.folder / FILES["log"], "rb") as log:
        turn = replay(log, cwd, platform.current)
    commands = notable_commands(turn, Changes())
    result = result.but(answer=turn.answer, commands=commands, other_commands=len(turn.executions) - len(commands))
    if turn.executions and result.sandbox != "read-only":
        result = result.with_warnings("Only Codex's patches are listed; its commands may have changed other files.")
    names = {encodable(os.path.relpath(path, cwd)): kind for path, kind in turn.patched.items()}
    return result.with_files([ChangedFile(path=name, kind=kind, by_patch=True) for name, kind in names.items()])


def page(run: Run, part: Part, offset: int, size: int, unstored: Result | None = None) -> Json:
    """Offsets count bytes. A page ends on a whole character; the last has no nextOffset."""
    running = unstored is None and run.load().result.status == "running"
    if part != "result" and os.path.exists(run.folder / FILES[part]):
        with open(run.folder / FILES[part], "rb") as file:
            file.seek(offset)
            chunk = file.read(size + 1)
    else:
        result = unstored or result_of(run)
        texts = {"answer": result.answer, "result": json.dumps(result.but(answer="").wire(), ensure_ascii=False)}
        chunk = texts.get(part, "").encode()[offset : offset + size + 1]
    more = len(chunk) > size or running
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    answer: Json = {"content": decoder.decode(chunk[:size], final=not more)}
    if more:
        answer["nextOffset"] = offset + len(chunk[:size]) - len(decoder.getstate()[0])
    return answer | ({"status": "running"} if running else {})
