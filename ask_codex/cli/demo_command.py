"""`ask-codex demo`."""

import argparse

import anyio

from ask_codex.setup.demo.tour import tour


def define_demo(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  ask-codex demo"
    parser.set_defaults(handler=lambda _: anyio.run(tour))
