"""The three sandbox modes, from the narrowest to the widest."""

from typing import Literal, get_args

Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
SANDBOXES: tuple[Sandbox, ...] = get_args(Sandbox)


def wider(sandbox: Sandbox, than: Sandbox) -> bool:
    return SANDBOXES.index(sandbox) > SANDBOXES.index(than)


def narrows(sandbox: Sandbox, current: Sandbox | None) -> bool:
    """Whether a mode can give nothing new. With no current one Codex's config decides, and may allow very little."""
    return not wider(sandbox, current or "read-only")
