"""The quick form of `./dev stress`. Its checks are the assertions in bench/stress.py."""

import pytest

from bench import stress


@pytest.mark.linux
def test_mixed_calls_with_cancels_time_outs_and_killed_servers():
    assert "'kill'" in stress.storm(calls=30, at_once=8, seed=1)


@pytest.mark.linux
def test_a_flood_that_the_client_does_not_read():
    assert stress.flood(megabytes=60).startswith("60 MB")


@pytest.mark.linux
def test_whole_pieces_of_work_under_kills_and_suspensions():
    assert "'kill'" in stress.upheaval(lanes=2, episodes=4, seed=1)
