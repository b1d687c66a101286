"""Turning Codex's complaints into one plain sentence, a kind and a fix."""

import json
import re
from contextlib import suppress

from ask_codex.codex.catalog import UPGRADE, Catalog
from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line

SANDBOX_REMEDIES = (
    "Allow unprivileged user namespaces on this machine (on Ubuntu, install the bubblewrap package). Or, only if the "
    "machine is itself a sandbox such as a container, use sandbox danger-full-access."
)
_UNREACHABLE = r"error sending request|connection (failed|refused|reset)|stream disconnected|dns error|timed out"


def _plain(message: str) -> str:
    """The sentence inside an API's JSON body, without the request's address and ids."""
    start = message.find("{")
    if start >= 0:
        with suppress(ValueError, RecursionError):
            body = json.JSONDecoder().raw_decode(message, start)[0]
            while isinstance(body, dict):
                body = body.get("error") or body.get("message") or body.get("detail") or "no reason given"
            message = message[:start] + str(body)
    return one_line(re.sub(r", (url|cf-ray|request id): .*", "", message), 300).rstrip(".") + "."


def of_turn(message: str, catalog: Catalog) -> Problem:
    reason = _plain(message)

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, message, re.IGNORECASE))

    if says(r"status:? 40[13]|unauthorized|refresh token|log ?in again|missing environment variable"):
        fix = "Run `codex login`, or check the API key and that your MCP client passes it on (`ask-codex doctor`)."
        return Problem("auth", f"Codex is not signed in, or its credentials were rejected: {reason}", fix)
    if says(r"status:? 429|rate.?limit|usage limit|quota"):
        return Problem("rate_limit", f"A rate or usage limit was reached: {reason}", "Wait, or use a smaller model.")
    if says(r"invalid.{0,12}schema"):
        return Problem("schema", f"The API rejected the schema: {reason}", "Simplify outputSchema.")
    if says(r"reasoning.summar"):
        fix = 'Set model_reasoning_summary = "none" in Codex\'s config.toml.'
        return Problem("config", f"The API refuses reasoning summaries: {reason}", fix)
    if says(r"context window|context_length"):
        return Problem("input", f"The task is too large for the model: {reason}", "Start a new, smaller session.")
    if says(r"\bmodel") and says(r"not supported|unsupported|not.found|not exist|unknown|invalid|access|capacity"):
        choices = ", ".join(offer.slug for offer in catalog.listed) or "those that your provider offers"
        return Problem("model", f"The API rejected the model: {reason}", f"Pass another model: {choices}.")
    if says(_UNREACHABLE):
        return Problem("network", f"The model API cannot be reached: {reason}", "Check the network and any proxy.")
    return Problem("api", f"The turn failed: {reason}", "Try again; pass the sessionId to keep what was done.")


def session_is_busy(stderr: str) -> bool:
    return "already has an active writer" in stderr


def of_exit(exit_code: int | None, stderr: str) -> Problem:
    """Why Codex ended without finishing a turn."""
    lines = [line for line in stderr.partition("Stack backtrace:")[0].splitlines() if line.strip()]
    start = next((number for number, line in enumerate(lines) if line.lower().startswith("error")), len(lines) - 1)
    reason = one_line(" ".join(lines[max(start, 0) :][:4]), 300)
    if "is archived" in stderr:
        return Problem("session", "That session is archived.", "Restore it with `codex unarchive`, or start a new one.")
    if re.search(r"no rollout found|thread/(resume|fork)", stderr):
        fix = "List sessions with CodexSessions, or leave sessionId out to start a new one."
        return Problem("session", f"Codex cannot continue that session: {reason}", fix)
    if re.search(r"unexpected argument|unrecognized subcommand|unknown feature", stderr, re.IGNORECASE):
        fix = f"Check CODEX_EXTRA_ARGS. If the flag is not from there, this Codex is too old. {UPGRADE}"
        return Problem("config", f"Codex rejected its command line: {reason}", fix)
    if re.search(r"config|profile|CODEX_HOME", reason) and exit_code == 1:
        return Problem("config", f"Codex rejected its configuration: {reason}", "Correct Codex's config.toml.")
    how = f"was killed by signal {-exit_code}" if exit_code and exit_code < 0 else f"exited with status {exit_code}"
    fix = "Pass the sessionId to continue, if there is one; else run `ask-codex doctor`."
    return Problem("crash", f"Codex {how} before the turn ended. {reason}".strip(), fix)
