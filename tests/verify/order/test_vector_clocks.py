"""Packed vector clocks, against plain vectors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxgen.verify.order.vector_clocks import Clocks, stamp

TIMES = 3
# Runs of actors at one time, placed so that they fill, share and straddle the nodes of a tree.
ACTORS = np.r_[0:70, 1020:1030, 40_000:40_002]
events = st.tuples(st.integers(0, len(ACTORS) - 1), st.sampled_from([1, 1, 32, 64]), st.integers(1, TIMES))
names = st.sampled_from(["join", "gather", "teams", "common", "keep"])
operations = st.tuples(names, st.integers(0, 99), st.integers(0, 99))


@pytest.mark.parametrize("threads", [100, 1000, 50_000, 200_000])
@settings(max_examples=40)
@given(st.lists(events, min_size=1, max_size=6), st.lists(operations, max_size=12))
def test_packed_clocks_know_what_plain_vectors_do(threads, seeds, steps):
    clocks, pairs = Clocks(threads, budget=1 << 26), []
    clocks.new_actors(ACTORS[-1])
    for first, count, time in seeds:
        actors = ACTORS[first - first % count :][:count]
        stamps = stamp(actors, time)
        pairs.append((clocks.gather(stamps) if count > 1 else stamps, time * np.isin(ACTORS, actors)))
    for name, first, second in steps:
        (a, plain_a), (b, plain_b) = pairs[first % len(pairs)], pairs[second % len(pairs)]
        assert clocks.covers(a, b, 0 * a)[0] == (plain_a >= plain_b).all()
        assert clocks.ahead(a, b)[1].tolist() == stamp(ACTORS, plain_a)[plain_a > plain_b].tolist()
        if name == "keep":
            pairs = pairs[first % len(pairs) :]
            clocks.keep(clock for clock, _ in pairs)
        elif name == "common":
            c, plain_c = pairs[-1]
            pairs.append(
                (clocks.common(np.concatenate((a, b, c))), np.min([plain_a, plain_b, plain_c], axis=0))
            )
        elif name == "teams":
            both, alone = clocks.gather_teams(np.array([0, 1, 0]), np.concatenate((a, b, b)))[:, None]
            pairs += [(both, np.maximum(plain_a, plain_b)), (alone, plain_b)]
        else:
            pairs.append((getattr(clocks, name)(a, b), np.maximum(plain_a, plain_b)))
    times = np.arange(1, TIMES + 1)[:, None]
    for clock, plain in pairs:
        assert (clocks.knows(clock, stamp(ACTORS, times)) == (plain >= times)).all()
        assert [clocks.knows(clock, one)[0] for one in stamp(ACTORS[::9, None], 2)] == list(plain[::9] >= 2)
    many, plains = (
        np.concatenate(parts * (250 // len(pairs)))
        for parts in zip(*((c, p[None]) for c, p in pairs), strict=True)
    )
    assert (clocks.knows_each(many, stamp(ACTORS, 2)) == (plains >= 2)).all()


@pytest.mark.parametrize("threads", [100, 1000, 200_000])
@pytest.mark.parametrize(
    ("actors", "cut"), [(np.r_[0:96], 32), (np.r_[0:96], 40), (np.r_[16:80], 32), (np.r_[0:31, 63:96], 32)]
)
def test_a_team_learns_the_events_of_its_own_lanes_only(threads, actors, cut):
    clocks, teams = Clocks(threads, budget=1 << 26), (np.arange(len(actors)) >= cut).astype(int)
    before = clocks.gather(stamp(np.r_[0:100:3], 1)).repeat(len(actors))
    for team, clock in enumerate(clocks.gather_teams(teams, before, stamp(actors, 2))[:, None]):
        everyone = np.arange(100)
        is_member = np.isin(everyone, actors[teams == team])
        assert (clocks.knows(clock, stamp(everyone, 2)) == is_member).all()
        assert (clocks.knows(clock, stamp(everyone, 1)) == is_member | (everyone % 3 == 0)).all()


def test_a_chain_of_blocks_shares_what_they_know():
    blocks, sizes = 512, []
    clocks, known = Clocks(blocks * 256, budget=1 << 30), np.zeros(1, np.int64)
    for block in range(blocks):
        known = clocks.gather(known, stamp(block * 256 + np.arange(256), block + 1))
        sizes.append(clocks.nbytes)
    assert sizes[-1] < 1024 * blocks
    clocks.keep([known])
    assert clocks.nbytes < sizes[-1] / 10


@pytest.mark.parametrize("threads", [100, 1000, 200_000])
def test_accumulating_joins_each_clock_with_those_before_it_in_its_team(threads):
    clocks, actors = Clocks(threads, budget=1 << 26), np.arange(77)
    teams, stamps = np.repeat(np.arange(5), [1, 2, 37, 4, 33]), stamp(actors, 1)
    known = clocks.knows_each(clocks.accumulate(stamps, teams), stamps)
    assert (known == (teams[:, None] == teams) & (actors[:, None] >= actors)).all()
