"""`ask-codex usage`."""

import argparse
import re
import sys
import time
from datetime import datetime

from ask_codex import api
from ask_codex.cli.output import add_json_flag, print_json, print_table, wants_json
from ask_codex.model.errors import Problem
from ask_codex.model.result import Limit
from ask_codex.model.text import age, one_line
from ask_codex.wording import receipt

_UNIT_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}
_COLUMNS = {
    "RUNS": "runs",
    "INPUT": "inputTokens",
    "CACHED": "cachedInputTokens",
    "OUTPUT": "outputTokens",
    "SPENT": "tokens",
}


def define_usage(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "SPENT is uncached input plus output.\n\nexamples:\n  ask-codex usage\n  ask-codex usage --since 7d --json"
    )
    parser.add_argument(
        "--since", metavar="WHEN", help="a date such as 2027-01-31, today, or an age such as 12h, 7d or 2w"
    )
    add_json_flag(parser)
    parser.set_defaults(handler=_usage)


def _moment(given: str) -> float:
    text = given.strip().lower()
    if span := re.fullmatch(r"(\d{1,6}) ?([hdw])", text):
        return time.time() - int(span[1]) * _UNIT_SECONDS[span[2]]
    try:
        return datetime.fromisoformat(time.strftime("%Y-%m-%d") if text == "today" else text.upper()).timestamp()
    except (ValueError, OverflowError):
        fix = "Pass a date such as 2027-01-31, today, or an age such as 7d."
        raise Problem("input", f"--since cannot be {one_line(given, 60)}.", fix) from None


def _usage(options: argparse.Namespace) -> int:
    report = api.usage(_moment(options.since) if options.since else 0)
    if wants_json(options):
        print_json(report)
        return 0
    if report["days"]:
        rows = [*report["days"], {"day": "total", "model": "", **report["total"]}]
        cells = [(row["day"], row["model"], *(f"{row[key]:,}" for key in _COLUMNS.values())) for row in rows]
        print_table(("DAY", "MODEL", *_COLUMNS), cells)
    else:
        print("No run has used any tokens in that time.", file=sys.stderr)
    if quota := report.get("quota"):
        used = receipt.quota_used({name: Limit.model_validate(limit) for name, limit in quota.items()})
        print(f"\nquota used, as of {age(report['quotaSeenAt'])}: {one_line(used, 400)}")
    return 0
