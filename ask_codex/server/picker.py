"""The /codex picker as a form. Only the person's answer changes a setting, never a model's argument."""

from pathlib import Path

from anyio.to_thread import run_sync
from mcp import MCPError, types

from ask_codex.model.base import Json
from ask_codex.server import roots
from ask_codex.server.context import Context, is_stateless
from ask_codex.setup import overview

_MESSAGE = "Choose the defaults for tasks that are delegated to Codex."
_NO_FORMS = {"note": "This client has no forms, so nothing was changed. Run `ask-codex config` at a terminal."}


async def edit(ctx: Context, params: types.CallToolRequestParams, cwd: Path) -> Json | types.InputRequiredResult:
    offered = ctx.session.client_capabilities.elicitation if ctx.session.client_capabilities else None
    if offered is None or (offered.form is None and offered.url is not None):
        return _NO_FORMS
    fields = {
        question.key: {"type": "string", "title": question.title, "enum": question.choices, "default": question.current}
        for question in await run_sync(overview.questions, cwd)
    }
    form = {"type": "object", "properties": fields}
    if not is_stateless(ctx):
        try:
            answer: object = await ctx.session.elicit_form(_MESSAGE, form, ctx.request_id)
        except MCPError:
            return _NO_FORMS
    elif (answer := (params.input_responses or {}).get("picker")) is None:
        # The client asks the person, and then makes this call again with the answer.
        request = types.ElicitRequest(params=types.ElicitRequestFormParams(message=_MESSAGE, requested_schema=form))
        return types.InputRequiredResult(input_requests={"picker": request, **roots.question(ctx)})
    accepted = answer.content if isinstance(answer, types.ElicitResult) and answer.action == "accept" else None
    saved = await run_sync(overview.save_answers, dict(accepted or {}), cwd)
    return {"saved": saved} if saved else {"note": "Nothing was changed."}
