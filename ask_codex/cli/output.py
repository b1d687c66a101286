"""What the CLI prints. Answers go to stdout; progress and the rest of a result go to stderr."""

import argparse
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import TextIO

from ask_codex.model.result import Result
from ask_codex.model.text import harmless, one_line
from ask_codex.wording import receipt

_COLOURS = {"bad": "1;31", "odd": "33", "good": "32", "dim": "2", "strong": "1", "removed": "31", "place": "36"}
_DIFF_LINE = re.compile(
    r'(?m)^(?:(?P<strong>diff --git .*|(?:---|\+\+\+) (?:"?[ab]/|/dev/null).*)'
    r"|(?P<place>@@.*)|(?P<good>\+.*)|(?P<removed>-.*))"
)
_LABEL_STYLES = {"refused": "odd", "warning": "odd", "fix": "strong"}
_EXIT_STATUS = {"completed": 0, "running": 0, "timeout": 124, "cancelled": 130}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def paint(style: str, text: str, stream: TextIO | None = None) -> str:
    coloured = is_terminal(stream or sys.stderr) and not os.environ.get("NO_COLOR")
    return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if coloured else text


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the structured result")


def wants_json(options: argparse.Namespace) -> bool:
    return "json" in options


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_content(text: str, end: str = "\n") -> None:
    """Exact for a pipe or a file; a terminal gets no escape from it."""
    print(harmless(text) if sys.stdout.isatty() else text, end=end, flush=True)


def print_diff(lines: str) -> None:
    def painted(line: re.Match[str]) -> str:
        return paint(line.lastgroup or "dim", line[0], sys.stdout)

    print(_DIFF_LINE.sub(painted, harmless(lines)) if sys.stdout.isatty() else lines, end="", flush=True)


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[one_line(str(cell)) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        line = line if len(line) <= room else line[: max(room, sum(widths[:-1]) + 2 * len(widths) + 20) - 1] + "…"
        print(line if number else paint("strong", line, sys.stdout))


def show_result(result: Result, *, as_json: bool) -> int:
    """Print a result, and return the exit status that goes with it."""
    result = receipt.for_door(result, "cli")
    if as_json:
        print_json(result.wire())
    else:
        if result.has_passed:
            print(paint("good", harmless(receipt.proof(result))), file=sys.stderr)
        for label, text in receipt.problems(result):
            print(f"{paint(_LABEL_STYLES.get(label, 'bad'), label)}: {harmless(text)}", file=sys.stderr)
        if result.check and not result.has_passed:
            print(harmless(receipt.proof(result)), file=sys.stderr)
        if body := receipt.body(result):
            print_content(body, end="" if body.endswith("\n") else "\n")
        for line in receipt.footer(result):
            print(paint("dim", harmless(line)), file=sys.stderr)
    bad_input = (
        result.error and result.run_id is None and result.error.kind in ("input", "session", "schema", "sandbox")
    )
    return 2 if bad_input else _EXIT_STATUS.get(result.status, 1)
