"""Finds the bytes of a read that hold no value: those never written, discarded, or read past the cache.

Nor does a pointer to another thread's local memory, or to the shared memory of another cluster.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Fault, Grid, Load, Symbol
from ptxgen.sim.events import Scope
from ptxgen.sizes import round_up
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import Races
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.report.explanations import Conflict
from ptxgen.verify.values.tracker import Trackers, Transfer, before
from ptxgen.verify.values.undefined import Undefined

_TENSOR_HELP = "store to it first, or give the first `tcgen05.mma` of each tile a false `enable-input-d`"
_SHARED_HELP = "write it first: shared memory starts with whatever the last block left there"
_POINTER, _CELL = 8, 16


class UnwrittenReads:
    def __init__(self, races: Races, trackers: Trackers, undefined: Undefined) -> None:
        self.races, self.ordering, self.trackers, self.undefined = races, races.ordering, trackers, undefined
        self.discards: list[int] = []  # their times
        self._exchanges: Array | None = None  # by location, the `atom.exch` that was the first write
        for grid in self.ordering.machine.grids:
            for call, variable in grid.program.lifetimes:
                before(grid, call.stop, partial(self._end, grid, variable))

    def check(self, transfer: Transfer, batch: Batch) -> None:
        grid, op = transfer[:2]
        writers = self.races.note_flow(op, batch.locations, batch.length)
        is_cached = isinstance(op, Load) and op.non_coherent
        if is_cached and writers.any():
            self._mark(transfer, batch, writers, writers != 0, self._cached)
        if self.discards:
            self._mark(transfer, batch, writers, np.isin(writers & TIME, self.discards), self._discarded)
        if isinstance(op, Load) and op.word == _POINTER and writers.any():
            self._check_pointers(transfer, batch, writers)
        if self._exchanges is not None and batch.kind.scope:
            # Another schedule puts this read first, unless it follows a write.
            first, threads = self._exchanges[batch.locations][:, None], batch.threads[:, None]
            follows = self.ordering.follows
            writers = writers * (follows(threads, first) | follows(threads, writers))
        if np.count_nonzero(writers) == writers.size:
            return
        starts_blank = (grid.spaces.owners(batch.locations) >= 0) & ~grid.spaces.is_reserved(batch.locations)
        if grid.spaces.local.size:
            starts_blank |= grid.spaces.is_local(batch.locations)
        blank = starts_blank[:, None]
        if grid.memory.unwritten is not None:
            blank = blank | grid.memory.unwritten[transfer.bytes]
            writers = writers.repeat(batch.length // writers.shape[1], axis=1)
        if blank.any() and (blank := blank & (writers == 0)).any():
            self._mark(transfer, batch, writers, blank, self._unwritten)
            if isinstance(op, Atomic) and op.operator == "exch":
                if self._exchanges is None:
                    self._exchanges = np.zeros(grid.memory.top, np.int64)
                self._exchanges[batch.locations[blank.any(axis=1)]] = batch.stamps[blank.any(axis=1)]

    def _end(self, grid: Grid, variable: Symbol, lanes: Array) -> None:
        """Its function has returned. Whole cells reach no further than the gap around the variable."""
        start, end = variable.offset // _CELL * _CELL, round_up(variable.offset + variable.size, _CELL)
        self.races.forget_value(
            grid.spaces.local.location + lanes * grid.spaces.local_stride + start, end - start
        )

    def _check_pointers(self, transfer: Transfer, batch: Batch, writers: Array) -> None:
        """Such an address would lead into the reader's own memory, with nothing to show for it."""
        grid, starts = transfer.grid, transfer.bytes[:, ::_POINTER]
        addresses = grid.memory.load(starts, _POINTER).view(np.int64)
        if not grid.spaces.may_be_private(addresses).any():
            return
        width, count = starts.shape[1], self.ordering.threads
        writers = writers[:, :: max(writers.shape[1] // width, 1)]
        writers = writers.repeat(width // writers.shape[1], axis=1)
        readers, authors = batch.threads[:, None], actor_of(writers)
        authors = np.where((writers != 0) & (authors < count), authors, readers)
        locations, is_valid = grid.spaces.try_locate(transfer.lanes[:, None], "generic", addresses, 1)
        is_far = (grid.spaces.owners(locations) >= 0) & (
            self.ordering.distance(readers, authors) > Scope.CLUSTER
        )
        is_foreign = is_far | grid.spaces.is_local(locations) & (readers != authors)
        self._mark(transfer, batch, writers, is_valid & is_foreign, self._foreign)

    def _mark(
        self, transfer: Transfer, batch: Batch, writers: Array, chosen: Array, explain: Callable[..., Fault]
    ) -> None:
        """`writers` and `chosen` have a row for each lane, and a column for each equal part of its access."""
        if not chosen.any():
            return
        size, (row, column) = batch.length // chosen.shape[1], divmod(int(chosen.argmax()), chosen.shape[1])
        location, writer = int(batch.locations[row]) + column * size, int(writers[row, column])
        origin = self.undefined.origins.number(
            (transfer.op, explain), lambda: explain(transfer, batch, row, location, writer)
        )
        self.trackers.start(self.undefined)
        self.undefined.mark(chosen.repeat(size, axis=1) * np.int32(origin), is_racy=explain == self._cached)

    def _cached(self, transfer: Transfer, batch: Batch, row: int, location: int, writer: int) -> Fault:
        thread, stamp = int(batch.threads[row]), int(batch.stamps[row])
        conflict = Conflict(batch.grid, location, thread, Kind(True), writer, batch.kind, stamp)
        return self.races.explanations.non_coherent(conflict)

    def _discarded(self, transfer: Transfer, batch: Batch, row: int, location: int, writer: int) -> Fault:
        grid, op, lanes = transfer[:3]
        action = f"reads {grid.spaces.describe(location)}, whose value was discarded"
        help = "discard a line only after its last read, or write it again first"
        notes = self.ordering.op_of(writer).place.notes("discarded here")
        return grid.fault("uninitialized-read", action, op, lanes[row:], help, notes)

    def _foreign(self, transfer: Transfer, batch: Batch, row: int, location: int, writer: int) -> Fault:
        grid, op, lanes = transfer[:3]
        author = grid.machine.name(self.ordering.thread_of(writer))
        action = f"reads a pointer into the local or shared memory of {author}, which it cannot reach"
        help = "pass data between threads in shared memory, and between clusters in global memory"
        notes = self.ordering.op_of(writer).place.notes("the pointer is stored here")
        return grid.fault("out-of-bounds", action, op, lanes[row:], help, notes)

    def _unwritten(self, transfer: Transfer, batch: Batch, row: int, location: int, writer: int) -> Fault:
        grid, op, lanes = transfer[:3]
        action = f"reads {grid.spaces.describe(location)}, which nothing has written"
        help = _SHARED_HELP if grid.spaces.owners(np.array(location)) >= 0 else "give it a value first"
        help = _TENSOR_HELP if grid.spaces.is_tensor(location) else help
        return grid.fault("uninitialized-read", action, op, lanes[row:], help)
