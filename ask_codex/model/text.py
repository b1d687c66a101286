"""Making other people's text safe and short enough to show."""

import re
import time
from collections.abc import Sequence
from datetime import datetime

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def harmless(text: str) -> str:
    """The text without anything that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 160) -> str:
    line = harmless(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def some(names: Sequence[str], limit: int = 10) -> str:
    rest = len(names) - limit
    return ", ".join(one_line(name) for name in names[:limit]) + (f" and {rest} more" if rest > 0 else "")


def encodable(path: str) -> str:
    """A file name need not be UTF-8, but JSON must be."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def numbers(text: str) -> tuple[int, ...]:
    """The numbers in a name, by which versions sort."""
    return tuple(map(int, re.findall(r"\d+", text)))


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def age(stamp: str) -> str:
    seconds = time.time() - datetime.fromisoformat(stamp).timestamp()
    units = ((86_400, "d"), (3600, "h"), (60, "min"))
    return next((f"{seconds // size:.0f} {unit} ago" for size, unit in units if seconds >= size), "just now")


def shown_command(command: str, limit: int = 160) -> str:
    """A command on one line, with a mark where it had a line break."""
    lines = command.strip()[: limit * 8].replace("\\\n", " ").split("\n")
    return one_line(" ⏎ ".join(line for line in lines if line.strip()), limit)


def ending_of(output: str, limit: int) -> str:
    """The last whole lines of a program's output that fit, without colours or overwritten progress bars."""
    text = _ESCAPES.sub("", output[-limit * 8 :]).replace("\r\n", "\n")
    lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n")]
    text = harmless("\n".join(line for line in lines if line))
    if len(text) <= limit:
        return text
    return text[-limit - 1 :].partition("\n")[2] or "…" + text[1 - limit :]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
