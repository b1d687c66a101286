"""Text that comes on stdin."""

import select
import sys

from ask_codex.model.arguments import MAX_PROMPT_CHARS
from ask_codex.model.errors import Problem

_FIRST_BYTE_SECONDS = 3
_SILENT = (
    f"Nothing came on stdin in {_FIRST_BYTE_SECONDS} s, so it was left out. End the command with - to wait for it, "
    "or with </dev/null to skip the wait."
)


def is_there() -> bool:
    return sys.stdin is not None and not sys.stdin.isatty()


def read() -> str:
    if sys.stdin is None:
        return ""
    try:
        # Past this, it is over the limit in any script.
        return sys.stdin.buffer.read(4 * MAX_PROMPT_CHARS + 8).decode("utf-8-sig")
    except UnicodeDecodeError:
        message = f"What came on stdin is not UTF-8 text of at most {MAX_PROMPT_CHARS:,} characters."
        raise Problem("input", message, "Save it as UTF-8.") from None


def after(prompt: str, *, is_awaited: bool) -> tuple[str, list[str]]:
    """The prompt with what is piped after it, and any warning. Some callers leave stdin open and never write."""
    if not is_awaited and not is_there():
        return prompt, []
    if not is_awaited and not select.select([sys.stdin], [], [], _FIRST_BYTE_SECONDS)[0]:
        return prompt, [_SILENT]
    piped = read().removesuffix("\n")
    if piped.strip():
        prompt += f"\n\n<stdin>\n{piped}\n</stdin>"
    return prompt, []
