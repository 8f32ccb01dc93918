"""Checks each access for live mbarriers and exited blocks, and passes it on to the other checks."""

import numpy as np

from ptxgen.arrays import bounds
from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.api import Access, Fault, Grid, Init, Invalidate, Load, Op, Print
from ptxgen.sim.events import MBARRIER_BYTES
from ptxgen.verify.memory.footprints import RECORDING
from ptxgen.verify.memory.judge import Judge, is_load
from ptxgen.verify.memory.late_loads import LateLoads
from ptxgen.verify.memory.lifetimes import BlockLifetimes
from ptxgen.verify.memory.local_arrays import LocalArrays, may_have_padding
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import Races
from ptxgen.verify.memory.state_spaces import StateSpaces
from ptxgen.verify.memory.unwritten import UnwrittenReads
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.launch_order import LaunchOrder
from ptxgen.verify.order.vector_clocks import actor_of
from ptxgen.verify.values.tracker import Transfer


def kind_of(op: Access, *, writes: bool) -> Kind:
    return Kind(writes, op.scope, op.size, on_halves=op.on_halves) if op.scope else Kind(writes)


def _transfer(op: Op, batch: Batch, *, reads: bool) -> Transfer:
    lanes = batch.threads - batch.grid.first
    return Transfer(batch.grid, op, lanes, batch.locations, batch.length, reads, batch.kind.writes)


class Accesses:
    """`early_use` is the first use of the memory of a block that may not have started.

    It is reported only after the run, since a later write would make it a race.
    """

    def __init__(self, races: Races, judge: Judge) -> None:
        self.judge, self.unwritten = judge, UnwrittenReads(races, judge.trackers, judge.undefined)
        self.races, self.ordering = races, races.ordering
        self.early_use: Fault | None = None
        self.lifetimes = BlockLifetimes(races)
        self.argued: set[Op] = set()  # a proof checks that the blocks are there whose memory these use
        self._late_loads: LateLoads | None = None
        self._spaces = {grid: StateSpaces(grid) for grid in self.ordering.machine.grids}
        padded = (grid for grid in self.ordering.machine.grids if may_have_padding(grid))
        self._local_arrays = {grid: LocalArrays(grid) for grid in padded}
        LaunchOrder(self.ordering)
        if footprints := RECORDING.get(self.ordering.machine.memory):
            footprints.start(self.ordering)
        self._footprints = footprints
        self._constants = [
            held for held in self.ordering.machine.memory.allocations.values() if held.is_constant
        ]
        self._mbarriers: dict[Grid, Array] = {}  # the sorted locations of the valid ones

    def of(self, grid: Grid, op: Access, stamps: Array, locations: Array, *, writes: bool) -> None:
        """The whole of a load, a store or an atomic."""
        batch = Batch(grid, kind_of(op, writes=writes), actor_of(stamps), stamps, locations, op.bytes)
        self.check(op, batch, reads=op.is_read)

    def possible(self, grid: Grid, op: Access, threads: Array, locations: Array) -> None:
        """An access that the threads make here in another schedule."""
        kind, stamps = kind_of(op, writes=op.is_write), self.ordering.tick(op, threads)
        self.check(op, Batch(grid, kind, threads, stamps, locations, op.bytes, lands=False), reads=op.is_read)

    def weak(self, grid: Grid, op: Op, threads: Array, access: events.Access) -> None:
        stamps = self.ordering.tick(op, threads)
        if access.discards:
            self.unwritten.discards.append(self.ordering.now)
        batch = Batch(grid, Kind(access.writes), threads, stamps, access.locations, access.size)
        self.check(op, batch, reads=not access.writes)

    def check(self, op: Op, batch: Batch, *, reads: bool) -> None:
        transfer = _transfer(op, batch, reads=reads)
        self._spaces[batch.grid].check(op, batch)
        if reads:
            self.unwritten.check(transfer, batch)
        if is_load(batch.kind):
            self.judge.recall(transfer)
        if batch.kind.writes and self._constants:
            self._check_writable(op, batch)
        if isinstance(op, Init | Invalidate):
            self._mbarriers.pop(batch.grid, None)
        elif batch.kind.writes and not batch.kind.on_barrier and batch.grid.mbarriers:
            self._check_spares_mbarriers(op, batch)
        if batch.kind.async_proxy or (batch.grid.shape.cluster_size > 1 and op not in self.argued):
            too_early = self.lifetimes.use(op, batch)
            self.early_use = self.early_use or too_early
        self.check_races(op, batch)
        if isinstance(op, Load) and op.non_coherent:
            self._late_loads = self._late_loads or LateLoads(self.judge, self.races.explanations)
            self._late_loads.load(op, batch)
        elif self._late_loads and batch.kind.writes:
            self._late_loads.write(transfer, batch)
        if batch.grid in self._local_arrays and (batch.kind.writes or isinstance(op, Print)):
            self._local_arrays[batch.grid].access(op, batch)
        self.judge.trackers.access(transfer)

    def check_races(self, op: Op, batch: Batch) -> None:
        if self._footprints:
            self._footprints.add(op, batch)
        found = self.races.record(batch, keeps=self.judge.keeps(batch))
        for pairs in sorted(found, key=lambda pairs: is_load(pairs.kind)):  # equal stores can excuse a load
            self.judge.race(_transfer(op, batch, reads=False), batch, pairs)

    def _check_writable(self, op: Op, batch: Batch) -> None:
        grid, (low, high) = batch.grid, bounds(batch.locations)
        for held in (
            held for held in self._constants if low < held.location + held.size and held.location <= high
        ):
            if (hits := (batch.locations - held.location).view(np.uint64) < held.size).any():
                action = f"writes {grid.spaces.describe(int(batch.locations[hits][0]))}, which is constant"
                help = "a kernel can only read its parameters and `__constant__` variables: write to a copy"
                raise grid.fault("out-of-bounds", action, op, batch.threads[hits] - grid.first, help)

    def _check_spares_mbarriers(self, op: Op, batch: Batch) -> None:
        if (grid := batch.grid) not in self._mbarriers:
            self._mbarriers[grid] = np.array(sorted(grid.mbarriers))
        barriers, (low, high) = self._mbarriers[grid], bounds(batch.locations)
        if low >= barriers[-1] + MBARRIER_BYTES or high + batch.length <= barriers[0]:
            return
        first = barriers.searchsorted(batch.locations - MBARRIER_BYTES, "right")
        if np.count_nonzero(hits := first < barriers.searchsorted(batch.locations + batch.length)):
            barrier = grid.mbarriers[int(barriers[first[hits][0]])]
            action = f"writes over {barrier.name}, which is still valid"
            help = "keep the data clear of it, or end its life first with `mbarrier.inval` and a barrier"
            raise grid.fault("invalid-barrier", action, op, batch.threads[hits] - grid.first, help)
