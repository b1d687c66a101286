"""Turning Codex's complaints into one plain sentence, a kind and a fix."""

import json
import re
from contextlib import suppress

from ask_codex.codex.capabilities import UPGRADE
from ask_codex.codex.catalog import Catalog
from ask_codex.codex.rollout import unknown_session
from ask_codex.codex.rpc import DATABASE_CLASH, without_values
from ask_codex.codex.spec import Fork, Resume, Start
from ask_codex.model.errors import ErrorKind, Problem
from ask_codex.model.text import one_line
from ask_codex.system.platform import Platform

_UNREACHABLE = r"error sending request|connection (failed|refused|reset)|stream disconnected|dns error|timed out"
# The first that matches holds, so the narrower causes come first.
_CAUSES: tuple[tuple[str, ErrorKind, str, str], ...] = (
    (
        r"spend(ing)?.(cap|limit)|hard.limit",
        "rate_limit",
        "The account's spend cap is reached",
        "Raise the cap, or have the workspace's owner raise it.",
    ),
    (
        r"out of credits|insufficient.(credit|quota|balance|funds)|status:? 402|plan and billing",
        "rate_limit",
        "The account has no credit left",
        "Add credit, or have the workspace's owner add it. Waiting will not help.",
    ),
    (
        r"To use Codex with your ChatGPT plan|usage.not.included",
        "auth",
        "This ChatGPT plan does not include Codex",
        "Upgrade the plan, or set CODEX_API_KEY to an API key.",
    ),
    (
        r"country|restricted region|region.{0,20}not (supported|available)",
        "network",
        "The API is not offered in the region that the request came from",
        "Connect from a supported region; check whether a proxy or VPN leads elsewhere.",
    ),
    (
        r"status:? 401|unauthorized|refresh token|(log|sign) ?in again|missing environment variable",
        "auth",
        "Codex is not signed in, or its credentials were rejected",
        "Run `codex login`, or check the API key and that your MCP client passes it on (`ask-codex doctor`).",
    ),
    (r"usage limit", "rate_limit", "The plan's usage limit is reached", "Wait until it resets, or buy more credits."),
    (r"status:? 429|rate.?limit|quota", "rate_limit", "A rate limit was reached", "Wait a little."),
    (r"invalid.{0,12}schema", "schema", "The API rejected the schema", "Simplify `outputSchema`."),
    (
        r"reasoning.summar",
        "config",
        "The API refuses reasoning summaries",
        """Set model_reasoning_summary = "none" in Codex's config.toml.""",
    ),
    (r"context window|context_length", "input", "The task is too large for the model", "Start a new, smaller session."),
)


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


def of_turn(message: str, catalog: Catalog, model: str | None) -> Problem:
    reason = _plain(message)

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, message, re.IGNORECASE))

    for pattern, kind, cause, fix in _CAUSES:
        if says(pattern):
            return Problem(kind, f"{cause}: {reason}", fix)
    if says(r"\bmodel") and says(r"not supported|unsupported|not.found|not exist|unknown|invalid|access|capacity"):
        choices = ", ".join(offer.slug for offer in catalog.listed if offer.slug != model)
        fix = f"Pass another `model`: {choices or 'one that your provider offers'}."
        return Problem("model", f"The API rejected the model: {reason}", fix)
    if says(r"status:? 403"):
        fix = "Signing in again will not help. Check the account's or key's permissions, and any proxy or VPN."
        return Problem("auth", f"The API forbids this request: {reason}", fix)
    if says(_UNREACHABLE):
        return Problem("network", f"The model API cannot be reached: {reason}", "Check the network and any proxy.")
    return Problem("api", f"The turn failed: {reason}", "")


def of_sandbox(complaint: str, platform: Platform) -> Problem:
    instead = "Or, only where all is already inside a sandbox or container, set `sandbox` to danger-full-access."
    message = f"Codex's sandbox could not start, so no command ran: {complaint}"
    return Problem("sandbox", message, f"{platform.remedy_for(complaint)} {instead}")


def of_breach(excess: str, start: Start) -> Problem:
    message = f"Codex was stopped, because its sandbox allows more than this run was granted: {excess}."
    fix = "Look for a managed configuration, or a wrapper script, that overrides Codex's flags."
    if isinstance(start, Resume):
        fix = f"The session may have kept an earlier grant, so leave `sessionId` out. If it happens again: {fix}"
    return Problem("sandbox", f"{message} Check the workspace for what it did until then.", fix)


def session_is_busy(stderr: str) -> bool:
    return "already has an active writer" in stderr


def is_false_start(stderr: str) -> bool:
    """Whether Codex lost a race as it started, which it need not lose again."""
    # It starts several sandbox helpers at once, and one can remove a placeholder that another is about to mount.
    collision = r"fs sandbox helper failed.* bwrap: Can't (find|get|bind|create|mount|open)"
    return DATABASE_CLASH in stderr or bool(re.search(collision, stderr))


def of_exit(exit_code: int | None, stderr: str, start: Start) -> Problem:
    """Why Codex ended without finishing a turn."""
    lines = [line for line in without_values(stderr).splitlines() if line.strip()]
    first = next((number for number, line in enumerate(lines) if line.lower().startswith("error")), len(lines) - 1)
    reason = one_line(" ".join(lines[max(first, 0) :][:4]), 300)
    if "is archived" in stderr and isinstance(start, Resume | Fork):
        return Problem("session", "That session is archived.", f"Restore it: codex unarchive {start.session_id}")
    if re.search(r"no rollout found|thread/(resume|fork)", stderr):
        return unknown_session(f"Codex cannot continue that session: {reason}")
    if re.search(r"unexpected argument|unrecognized subcommand|unknown feature", stderr, re.IGNORECASE):
        fix = f"Check CODEX_EXTRA_ARGS. If the flag is not from there, this Codex is too old. {UPGRADE}"
        return Problem("config", f"Codex rejected its command line: {reason}", fix)
    if "because requirements do not allow" in stderr:
        fix = "Have the administrator bring the managed configuration within the requirements."
        return Problem("sandbox", f"Codex refuses its own configuration: {reason}", fix)
    if re.search(r"config|profile|CODEX_HOME", reason) and exit_code == 1:
        return Problem("config", f"Codex rejected its configuration: {reason}", "Correct Codex's config.toml.")
    how = f"was killed by signal {-exit_code}" if exit_code and exit_code < 0 else f"exited with status {exit_code}"
    return Problem("crash", f"Codex {how} before the turn ended. {reason}".strip(), "Run `ask-codex doctor`.")
