"""A run's id, which also tells when the run began."""

import os
import re
import time

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_RUN_ID = re.compile(r"[0-9a-z]{13}")


def _base36(number: int, width: int) -> str:
    return "".join(_DIGITS[number // 36**place % 36] for place in reversed(range(width)))


def new_run_id() -> str:
    """Nine digits of time in milliseconds, so that ids sort by age, and four of chance."""
    return _base36(time.time_ns() // 10**6, 9) + _base36(int.from_bytes(os.urandom(4)), 4)


def created_at(run_id: str) -> float:
    return int(run_id[:9], 36) / 1000


def is_run_id(name: str) -> bool:
    return bool(_RUN_ID.fullmatch(name))
