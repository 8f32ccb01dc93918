"""The verifier's data structures, against plain Python."""

from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ptxgen.verify.choices import Choices, Move, Redundant
from ptxgen.verify.clocks import Clocks, stamp
from ptxgen.verify.shadow import StampSets

ACTORS, TIMES = 4, 5
events = st.tuples(st.integers(0, ACTORS - 1), st.integers(1, TIMES))
operations = st.tuples(st.sampled_from(["join", "gather", "common"]), st.integers(0, 99), st.integers(0, 99))


@given(st.lists(events, min_size=1, max_size=6), st.lists(operations, max_size=12))
def test_packed_clocks_know_what_plain_vectors_do(seeds, steps):
    clocks = Clocks(ACTORS, budget=1 << 20)
    pairs = [(stamp(np.array([actor]), time), time * (np.arange(ACTORS) == actor)) for actor, time in seeds]
    for name, first, second in steps:
        (a, plain_a), (b, plain_b) = pairs[first % len(pairs)], pairs[second % len(pairs)]
        assert clocks.covers(a, b, 0 * a)[0] == (plain_a >= plain_b).all()
        if name == "common":
            pairs.append((clocks.common(np.concatenate((a, b))), np.minimum(plain_a, plain_b)))
        else:
            pairs.append((getattr(clocks, name)(a, b), np.maximum(plain_a, plain_b)))
    actors, times = np.meshgrid(np.arange(ACTORS), np.arange(1, TIMES + 1))
    for clock, plain in pairs:
        assert (clocks.knows(clock, stamp(actors, times)) == (plain[actors] >= times)).all()


@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 3), min_size=1, max_size=6)), max_size=8))
def test_stamp_sets_lose_nothing(steps):
    sets, plain, fresh = StampSets(4), set(), iter(range(1, 99))
    for clears, cells in steps:
        if clears:
            sets.clear(np.array(cells))
            plain = {pair for pair in plain if pair[0] not in cells}
        else:
            stamps = [next(fresh) for _ in cells]
            sets.add(np.array(cells), np.array(stamps), np.zeros(len(cells), bool))
            plain |= set(zip(cells, stamps, strict=True))
    sets.refine(2)
    cells, stamps = sets.lookup(np.arange(1, 8, 2))
    assert sorted(zip(cells.tolist(), stamps.tolist(), strict=True)) == sorted(plain)


def explored(moves):
    script = []
    while script is not None:
        choices, left, order = Choices(script), list(moves), []
        try:
            while left:
                order.append(choices.move(left))
                left.remove(order[-1])
            yield order
        except Redundant:
            pass
        script = choices.next_script()


def conflicts(order):
    return frozenset((a, b) for n, a in enumerate(order) for b in order[n + 1 :] if not a.commutes_with(b))


@given(st.lists(st.tuples(st.integers(0, 1), st.booleans()), max_size=4))
def test_each_order_of_conflicting_accesses_is_tried_once(accesses):
    moves = [Move(thread, 4 * cell, 4, writes) for thread, (cell, writes) in enumerate(accesses)]
    tried = [conflicts(order) for order in explored(moves)]
    assert len(tried) == len(set(tried))
    assert set(tried) == {conflicts(order) for order in permutations(moves)}
