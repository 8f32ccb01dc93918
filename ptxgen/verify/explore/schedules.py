"""Describes a schedule, and picks the thread priorities that are most likely to show a fault."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ptxgen.backend import Array
from ptxgen.sizes import WARP
from ptxgen.verify.report.findings import ScheduleDependence

_RANDOM_SCHEDULES = 3


@dataclass(frozen=True)
class Schedule:
    """How a run decides what the hardware leaves open."""

    priorities: Array | None = None  # for each thread; the highest run first
    contended: frozenset[int] = frozenset()  # locations that are accessed by one thread at a time
    script: Sequence[int] = ()  # the first choices among those accesses
    seed: int | None = None  # makes the other choices random
    limits_residency: bool = False  # only as many blocks run at once as fit on the GPU
    sequential: bool = False  # each `fence.sc` synchronises with all that ran before it
    first_tests_fail: bool = False  # a thread's first test of an mbarrier fails unless it is bound to pass
    unbounded_spins: bool = False  # only its own value ends a poll, and no other thread's vote
    polls_again: bool = False  # no poll is skipped on a value that an earlier one has read
    patient: bool = False  # no spin times out
    tries_giving_up: bool = False  # but what each would do then is checked too


def ranked(threads: int, early: Iterable[int], late: Iterable[int]) -> Array:
    priorities = np.zeros(threads, np.int64)
    priorities[list(early)], priorities[list(late)] = 1, -1
    return priorities


def targeted(threads: int, dependence: ScheduleDependence) -> Iterator[Array]:
    """Run the threads that the dependence names first or last: all at once, and then single warps."""
    yield ranked(threads, dependence.early, dependence.late)
    early, late = (np.array(part, np.int64) for part in (dependence.early, dependence.late))
    if len(np.unique(np.concatenate((early, late)) // WARP)) > 2:
        yield ranked(threads, early[early // WARP == early[-1:] // WARP] if len(early) else (), ())
        yield ranked(threads, (), late[late // WARP == late[:1] // WARP] if len(late) else ())


def shuffled(blocks: Array) -> Iterator[Array]:
    """The blocks in either order, and then the warps in random ones. `blocks` gives each thread's block."""
    yield from (blocks, -blocks)
    for seed in range(_RANDOM_SCHEDULES):
        yield np.random.default_rng(seed).integers(8, size=len(blocks) // WARP).repeat(WARP)
