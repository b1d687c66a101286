"""`ask-codex serve`."""

import argparse

import anyio

from ask_codex.server.app import serve


def define_serve(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  claude mcp add --scope user ask-codex -- ask-codex serve"
    parser.set_defaults(handler=_serve)


def _serve(_: argparse.Namespace) -> int:
    try:
        anyio.run(serve)
    except* BrokenPipeError:
        # The client left without reading its last answer.
        pass
    return 0
