"""A tool's reply, as text and as structure."""

from mcp import types

from ask_codex.model.base import Json
from ask_codex.model.result import Result
from ask_codex.wording import fitting, receipt


def of_result(result: Result, max_chars: int | None) -> types.CallToolResult:
    shown = receipt.for_door(result, "mcp")
    shown = fitting.fitted(shown, max_chars) if max_chars else shown
    return of_data(shown.wire(), receipt.as_text(shown), is_error=shown.is_error)


def of_data(structure: Json, text: str | None = None, *, is_error: bool = False) -> types.CallToolResult:
    content = types.TextContent(text=text or fitting.compact(structure))
    return types.CallToolResult(content=[content], structured_content=structure, is_error=is_error)
