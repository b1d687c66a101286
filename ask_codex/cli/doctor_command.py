"""`ask-codex doctor`."""

import argparse
import sys

from ask_codex.cli.output import add_json_flag, paint, print_json, wants_json
from ask_codex.model.text import harmless
from ask_codex.setup import doctor
from ask_codex.system import paths

_STYLES = {"ok": "good", "note": "dim", "warning": "odd", "fault": "bad"}


def define_doctor(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  ask-codex doctor --json\n\nexit status: 1 if there is a fault"
    add_json_flag(parser)
    parser.set_defaults(handler=_doctor)


def _doctor(options: argparse.Namespace) -> int:
    checks = doctor.examine(paths.existing_folder(None))
    healthy = all(check.status != "fault" for check in checks)
    if wants_json(options):
        print_json({"ok": healthy, "checks": [check.wire() for check in checks]})
    else:
        for check in checks:
            label = paint(_STYLES[check.status], f"{check.status:<7}", sys.stdout)
            print(f"{label} {check.name:<15} {harmless(check.message)}")
            if check.fix:
                print(f"{'':23} fix: {harmless(check.fix)}")
    return int(not healthy)
