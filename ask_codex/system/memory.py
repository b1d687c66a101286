"""Keeping a long-lived process small."""

import gc
from contextlib import suppress

_M_ARENA_MAX = -8
_PYTHONS_OWN_THRESHOLD = 700


def settle() -> None:
    """For a server that has finished its imports, and has yet to start its worker threads."""
    import ctypes

    gc.freeze()
    gc.set_threshold(_PYTHONS_OWN_THRESHOLD)
    # glibc would give each thread a heap of its own, and each heap keeps what was freed in it. Others lack this call.
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
