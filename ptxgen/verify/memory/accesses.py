"""Checks each access for live mbarriers and exited blocks, and passes it on to the other checks."""

from collections import defaultdict

import numpy as np

from ptxgen.arrays import bounds, groups
from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim import events
from ptxgen.sim.api import Access, Fault, Grid, Init, Invalidate, Load, Op
from ptxgen.sim.events import MBARRIER_BYTES
from ptxgen.verify.memory.footprints import RECORDING
from ptxgen.verify.memory.judge import Judge, is_load
from ptxgen.verify.memory.late_loads import LateLoads
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import ANY_SCOPE_FREES, Races
from ptxgen.verify.memory.unwritten import UnwrittenReads
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.launch_order import LaunchOrder
from ptxgen.verify.order.vector_clocks import actor_of, stamp
from ptxgen.verify.report.findings import OrderFault
from ptxgen.verify.values.tracker import Transfer

_EXIT_HELP = (
    "keep the block alive until then: wait for its copies, and end with a cluster barrier that releases"
)


def kind_of(op: Access, *, writes: bool) -> Kind:
    return Kind(writes, op.scope, op.size) if op.scope else Kind(writes)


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
        self.argued: set[Op] = set()  # a proof checks that the blocks are there whose memory these use
        self._late_loads: LateLoads | None = None
        LaunchOrder(self.ordering)
        if footprints := RECORDING.get(self.ordering.machine.memory):
            footprints.start(self.ordering)
        self._footprints = footprints
        self._mbarriers: dict[Grid, Array] = {}  # the sorted locations of the valid ones
        # For each block's shared memory, the last access of each copy or other block's thread. Those that
        # are plain loads and stores are kept apart.
        self._remote_users: dict[tuple[Grid, int, bool], dict[int, int]] = defaultdict(dict)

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
        if reads:
            self.unwritten.check(transfer, batch)
        if is_load(batch.kind):
            self.judge.recall(transfer)
        if isinstance(op, Init | Invalidate):
            self._mbarriers.pop(batch.grid, None)
        elif batch.kind.writes and not batch.kind.on_barrier and batch.grid.mbarriers:
            self._check_spares_mbarriers(op, batch)
        if batch.kind.async_proxy or (batch.grid.shape.cluster_size > 1 and op not in self.argued):
            self._note_remote_uses(op, batch)
        self.check_races(op, batch)
        if isinstance(op, Load) and op.non_coherent:
            self._late_loads = self._late_loads or LateLoads(self.judge, self.races.explanations)
            self._late_loads.load(op, batch)
        elif self._late_loads and batch.kind.writes:
            self._late_loads.write(transfer, batch)
        self.judge.trackers.access(transfer)

    def check_races(self, op: Op, batch: Batch) -> None:
        if self._footprints:
            self._footprints.add(op, batch)
        found = self.races.record(batch, keeps=self.judge.keeps(batch))
        if self.races.proxy_fences.has_missed:
            self.judge.hindsight.needs_all_fences = self.judge.hindsight.is_new = True
            return
        for pairs in sorted(found, key=lambda pairs: is_load(pairs.kind)):  # equal stores can excuse a load
            self.judge.race(_transfer(op, batch, reads=False), batch, pairs)

    def finished(self, grid: Grid, op: Op, block: int) -> None:
        """A block's shared memory ends with its last thread.

        A plain access is complete only once its thread has released it. Of the others, a wait tells enough.
        """
        for is_plain in (False, True):
            if users := self._remote_users.pop((grid, block, is_plain), None):
                self._check_complete(grid, op, block, np.array(list(users.values())), is_plain=is_plain)

    def _check_complete(self, grid: Grid, op: Op, block: int, stamps: Array, *, is_plain: bool) -> None:
        ordering, clocks = self.ordering, self.ordering.clocks
        threads = grid.first + block * grid.shape.stride + np.arange(grid.shape.threads)
        seen = ordering.unacquired[:, threads].ravel() if is_plain else ordering.executed[threads]
        stamps = stamps[~clocks.knows(clocks.gather(ordering.happened[threads], seen), stamps)]
        if len(stamps) and grid.machine.assume(ANY_SCOPE_FREES):
            stamps = stamps[~clocks.knows(clocks.gather(self.races.freed[threads]), stamps)]
        for event in stamps[:1].tolist():
            use, user = ordering.op_of(event), ordering.thread_of(event)
            raise OrderFault(
                "early-exit",
                f"{grid.shape.block_name(block)} can exit while `{use.text}` of "
                f"{grid.machine.name(user)} still uses its shared memory",
                use.place,
                _EXIT_HELP,
                op.place.notes("the block's last thread exits here, and nothing has made it wait"),
                (int(threads[0]), user),
            )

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

    def _note_remote_uses(self, op: Op, batch: Batch) -> None:
        grid, shared, (low, high) = batch.grid, batch.grid.spaces.shared, bounds(batch.locations)
        if high < shared.location or low >= shared.location + shared.size:
            return
        owners = grid.spaces.owners(batch.locations)
        is_remote = owners >= 0
        if not batch.kind.async_proxy:
            is_remote &= owners != (batch.threads - grid.first) // grid.shape.stride
        remote = is_remote.nonzero()[0]
        for block, members in groups(owners[remote]):
            stamps = batch.stamps[remote[members]]
            if not grid.living[block]:
                action = f"uses the shared memory of {grid.shape.block_name(block)}, which has exited"
                lanes = batch.threads[remote[members]] - grid.first
                raise grid.fault(
                    "early-exit", action, op, lanes, _EXIT_HELP, [Note("nothing made that block wait")]
                )
            self._remote_users[grid, block, not (batch.kind.is_copy or batch.kind.scope)].update(
                zip(actor_of(stamps).tolist(), stamps.tolist(), strict=True)
            )
            if grid.shape.cluster_size > 1:
                self._check_started(op, grid, block, batch.threads[remote[members]])

    def _check_started(self, op: Op, grid: Grid, block: int, threads: Array) -> None:
        """A thread knows that another block has started if it follows any event of that block."""
        outsiders = threads[(threads - grid.first) // grid.shape.stride != block]
        if self.early_use or not len(outsiders):
            return
        residents = grid.first + block * grid.shape.stride + np.arange(grid.shape.threads)
        views, first = np.unique(self.ordering.executed[outsiders], return_index=True)
        unaware = ~self.ordering.clocks.knows(views[:, None], stamp(residents, 1)).any(axis=1)
        if unaware.any():
            action = f"uses the shared memory of {grid.shape.block_name(block)}, which may not have started"
            help = "pass a cluster barrier before the first access to another block's shared memory"
            lanes = outsiders[first[unaware]] - grid.first
            self.early_use = grid.fault("early-access", action, op, lanes, help)
