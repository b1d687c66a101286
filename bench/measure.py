"""Timing contestants side by side."""

import random
import statistics
import subprocess
import time
from pathlib import Path

from tests.world import until

_RESIDENT = ("ask-codex serve", "tail -n 1", "codex-mcp-", "codex-cli-mcp-")


def quiet(world):
    """Wait until no Codex is left, so that one contestant's shutdown is not the next one's cost."""
    until(lambda: all(any(name in line for name in _RESIDENT) for line in world.processes().values()), 60)
    time.sleep(0.02)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def race(world, contestants, rounds, before=lambda: None):
    """Each contestant's median in milliseconds, over shuffled rounds after one to warm up.

    A contestant that returns a float has timed itself.
    """
    samples = {name: [] for name in contestants}
    order, shuffler = list(contestants), random.Random(1)
    for _ in range(rounds + 1):
        shuffler.shuffle(order)
        for name in order:
            before()
            quiet(world)
            began = time.perf_counter()
            own = contestants[name]()
            samples[name].append(own if isinstance(own, float) else time.perf_counter() - began)
    quiet(world)
    return {name: statistics.median(seconds[1:]) * 1000 for name, seconds in samples.items()}


def floor(world, codex, prompt, *flags):
    """The bare native binary, from its start to `turn.completed`."""
    began = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([codex, "exec", "--json", *flags, "-"], env=world.env, cwd=world.repo, **pipes) as process:
        process.stdin.write(prompt.encode())
        process.stdin.close()
        next(line for line in process.stdout if b'"turn.completed"' in line)
        return time.perf_counter() - began


def kilobytes(pid, file, field):
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def table(title, heading, rows):
    print(f"\n### {title}\n")
    for row in (heading, ["---"] * len(heading), *rows):
        print(
            "|", " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True
        )
