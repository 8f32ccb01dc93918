"""`fence.sync_restrict`, which orders only accesses to shared memory.

What such a fence releases or acquires stays out of the clocks, where it would order global memory too. The
clocks hold only a mark of the fence. When two accesses to shared memory seem to race, the marks that the
later thread knows are expanded into what their fences ordered.
"""

from typing import NamedTuple

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Grid, Op
from ptxgen.verify.order.happens_before import Ordering, Stream
from ptxgen.verify.order.recent import Recent
from ptxgen.verify.order.vector_clocks import TIME, actor_of


class _Fences(NamedTuple):
    """One instruction, as some threads have executed it together."""

    releases: bool
    threads: Array
    marks: Array
    views: Array


class RestrictedFences:
    def __init__(self, ordering: Ordering) -> None:
        self.ordering, self.clocks = ordering, ordering.clocks
        self._marks = Stream(ordering)
        self._fences = Recent[_Fences](ordering)

    def add(self, op: Op, stamps: Array) -> None:
        ordering, join, threads = self.ordering, self.clocks.join, actor_of(stamps)
        marks, views = self._marks.issue(threads), join(ordering.happened[threads], stamps)
        if op.releases:
            for fenced in ordering.fenced[: op.scope]:
                fenced[threads] = join(fenced[threads], marks)
        else:
            for found in ordering.unacquired[: op.scope, threads]:
                views = join(views, found)
        ordering.happened[threads] = join(ordering.happened[threads], marks)
        self._fences.add(threads, _Fences(op.releases, threads, marks, views))

    def order(self, grid: Grid, owners: Array, earlier: Array, threads: Array) -> Array:
        """Which earlier accesses, to the shared memory of `owners`, precede what the threads do next."""
        ordered = np.zeros(len(threads), bool)
        for block, members in groups(owners) if self._fences else ():
            for clock, at in groups(self.ordering.happened[threads[members]]) if block >= 0 else ():
                events = earlier[members[at]]
                known = self._widened(clock, grid.first + block * grid.shape.stride, (events & TIME).min())
                ordered[members[at]] = self.clocks.knows(known, events)
        self._fences.confirm_unordered(earlier[~ordered & (owners >= 0)])
        return ordered

    def _widened(self, clock: int, owner: int, since: int) -> Array:
        """A release counts only for its own block's memory. `owner` is the first thread of that block."""
        known = np.array([clock])
        for releases, threads, marks, views in self._fences.since(since):
            serve = (self.ordering.domains[0, threads] == owner) | (not releases)
            if (met := serve & self.clocks.knows(known, marks)).any():
                known = self.clocks.gather(known, views[met])
        return known
