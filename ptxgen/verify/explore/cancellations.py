"""The ways in which clusters can cancel each other with `try_cancel`.

A way is a set of chains: the first cluster of each runs, and cancels the others in their order.
"""

import random
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from textwrap import shorten

Chains = tuple[tuple[int, ...], ...]

_ALL_UP_TO = 4  # clusters, which have 73 ways
_SAMPLES = 24


def cancellations(clusters: int, affordable: int) -> tuple[list[Chains], bool]:
    """Those to try beside the simulator's own, and whether they are all that there are.

    Three are tried at any cost. Clusters that all run meet each other most. One that cancels all the others
    goes furthest through its loop, and it does so in both directions.
    """
    every = tuple(range(clusters))
    extremes = [tuple((n,) for n in every), (every,), (every[::-1],)]
    is_whole = clusters <= _ALL_UP_TO
    ways = list(
        dict.fromkeys(chain(extremes, _all(clusters) if is_whole else islice(_random(clusters), _SAMPLES)))
    )
    count = max(affordable, len(extremes))
    return ways[:count], is_whole and len(ways) <= count


def describe(chains: Chains) -> str:
    told = (f"cluster {first} cancels {', '.join(map(str, rest))}" for first, *rest in chains if rest)
    return shorten(", and ".join(told), 120, placeholder=" ...") or "no cluster is cancelled"


def _all(clusters: int) -> Iterator[Chains]:
    """The last cluster runs by itself, or has any place in a chain of the others."""
    if not clusters:
        yield ()
        return
    last = clusters - 1
    for chains in _all(last):
        yield (*chains, (last,))
        for number, one in enumerate(chains):
            for at in range(len(one) + 1):
                yield (*chains[:number], (*one[:at], last, *one[at:]), *chains[number + 1 :])


def _random(clusters: int) -> Iterator[Chains]:
    generator = random.Random(0)
    while True:
        order, runners = generator.sample(range(clusters), clusters), generator.randrange(1, clusters)
        cuts = [0, *sorted(generator.sample(range(1, clusters), runners - 1)), clusters]
        yield tuple(tuple(order[start:end]) for start, end in pairwise(cuts))
