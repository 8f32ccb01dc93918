"""Picks the accesses of the run, outside the contests, that have to be compared with what contests can do."""

from collections.abc import Callable

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Atomic
from ptxgen.verify.contention.footprints import in_cells
from ptxgen.verify.contention.locks import Locks
from ptxgen.verify.contention.log import joined, overlaps
from ptxgen.verify.contention.tickets import Tickets
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.write_history import EXECUTED


class RealAccesses:
    """`possible` are the accesses of the contests, in cells of `granule` bytes."""

    def __init__(self, tickets: Tickets, locks: Locks, possible: Array, granule: int) -> None:
        self._trace, self._tickets, self._locks = locks.trace, tickets, locks
        self._possible, self._granule = possible, granule
        self._is_atomic = np.array([isinstance(op, Atomic) for op in locks.grid.program.code])

    def unsettled_cells(self, excused: list[Array]) -> Array:
        """Those in which shadow memory has not decided the real accesses: it has `excused` a race, or knows
        nothing of the counter or the lock there, or has taken a `cas` for a read."""
        strong = self._chosen(lambda batch: batch.kind.scope > 0)
        unsettled = strong.compress(self._failed(strong) | (strong["counter"] != 0))
        return np.unique(in_cells(joined(unsettled, *excused), self._granule)["location"])

    def beside(self, unsettled: Array) -> Array:
        """Those to these cells, and to the cells of the contests."""
        cells, possible = np.union1d(unsettled, self._possible["location"]), self._possible
        real = self._chosen(lambda batch: overlaps(cells, batch.locations, batch.length))
        # A `cas` that failed may succeed on what a contest writes.
        failed = np.flatnonzero(self._failed(real))
        real["writes"][failed] = np.isin(real["location"][failed], possible["location"][possible["writes"]])
        self._mark_signals(real)
        real = in_cells(real, self._granule)
        return real.compress(np.isin(real["location"], cells))

    def _chosen(self, choose: Callable[[Batch], Array | bool]) -> Array:
        varying = self._trace.varying
        real = self._trace.log.accesses(lambda entry: not varying[entry.op.pc] and choose(entry.batch))
        real["counter"] = self._tickets.numbers_of(real["end"])
        self._locks.mark(real)
        return real

    def _failed(self, real: Array) -> Array:
        return np.asarray(self._is_atomic[real["pc"]] & ~real["writes"])

    def _mark_signals(self, real: Array) -> None:
        """Mark what the holder of a counter's last ticket is sure to follow, even if it acquires nothing."""
        grid, clocks = self._trace.grid, self._trace.ordering.clocks
        # A block has served a use of its own mbarrier by the time that the thread goes on.
        uses = np.flatnonzero((real["size"] < 0) & (grid.spaces.owners(real["location"]) == real["block"]))
        for batch in (batch for batch in self._tickets.batches.values() if batch.is_sure):
            real["signal"][np.isin(real["end"], batch.holders["stamp"])] = batch.marker
            blocks = np.unique(batch.threads // grid.shape.stride)
            if len(uses) and 1 in (len(blocks), grid.shape.cluster_size):
                executed = clocks.gather(batch.holders["own"][:, EXECUTED])
                is_served = np.isin(real["block"][uses], blocks) & clocks.knows(executed, real["end"][uses])
                real["signal"][uses[is_served]] = batch.marker
