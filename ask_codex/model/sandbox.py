"""The three sandbox modes, from the narrowest to the widest."""

from typing import Literal, get_args

Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
SANDBOXES: tuple[Sandbox, ...] = get_args(Sandbox)


def wider(sandbox: Sandbox, than: Sandbox) -> bool:
    return SANDBOXES.index(sandbox) > SANDBOXES.index(than)
