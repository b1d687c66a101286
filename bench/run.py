"""The benchmark. It prints the tables of docs/performance.md."""

import argparse

from bench import peers, proving, scale

parser = argparse.ArgumentParser("./dev bench", description=__doc__)
parser.add_argument("parts", nargs="*", help="default: all")
parser.add_argument("--rounds", type=int, default=40)
options = parser.parse_args()

codex, rounds = peers.install(), options.rounds
PARTS = {
    "delays": lambda: peers.delays(codex, rounds),
    "conversation": lambda: peers.conversation(rounds),
    "checks": lambda: proving.checks(codex, rounds),
    "steering": lambda: proving.steering(codex, rounds),
    "worktrees": proving.worktrees,
    "diff": proving.large_diff,
    "memory": peers.memory,
    "start": lambda: peers.start_up(rounds),
    "sizes": peers.sizes,
    "repositories": lambda: scale.repositories(codex, rounds),
    "store": scale.store_growth,
    "folders": lambda: scale.plain_folders(codex, rounds),
    "follow-ups": lambda: scale.follow_ups(codex, rounds),
    "listings": lambda: scale.listings(rounds),
    "stops": lambda: scale.stops(rounds),
}
if set(options.parts) - set(PARTS):
    parser.error(f"the parts are {', '.join(PARTS)}")
for name in options.parts or PARTS:
    PARTS[name]()
