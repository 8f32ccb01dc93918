"""Decides what a race means: a fault, a value that is undefined from there on, or a harmless idiom."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Compute, Exchange, Fault, Op, Program, Store
from ptxgen.sizes import WARP
from ptxgen.verify.memory.equal_stores import EqualStores
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import Pairs
from ptxgen.verify.memory.shared_pointers import SharedPointers, has_shared_pointers
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.report.explanations import Conflict
from ptxgen.verify.report.findings import OrderFault, place_of
from ptxgen.verify.values.load_dependences import LoadDependences
from ptxgen.verify.values.selections import Selections
from ptxgen.verify.values.tracker import Trackers, Transfer, stored_bytes
from ptxgen.verify.values.undefined import Undefined

_EQUAL_STORES = "threads that store one value to one word without any order leave that value"
_DEPENDENT_STORE = (
    "a store that is computed from another lane's load, through a shuffle, comes after that load"
)


class RacyBytes(NamedTuple):
    """`size` bytes at each location, which the thread at the same position read."""

    threads: Array
    locations: Array
    size: int
    fault: Fault


@dataclass
class Hindsight:
    """What a run learnt too late to act on. While that `is_new`, the same schedule must be run again.

    A read is known to race only when the write comes, by which time its value has gone its way. And shadow
    memory drops an access once a later one stands for it, which one that is excused or waived cannot do.
    """

    racy_reads: dict[int, dict[tuple[int, Kind], RacyBytes]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    followed_loads: dict[int, int] = field(default_factory=dict)  # see `LoadDependences`
    # For reads, and for writes: the locations at which they must leave all earlier accesses on record.
    keeping: list[Array] = field(default_factory=lambda: [np.zeros(0, np.int64)] * 2)
    overwritten_inputs: set[range] = field(default_factory=set)  # see `LateLoads`
    needs_identities: bool = False
    is_new: bool = False


class Judge:
    def __init__(
        self, ordering: Ordering, trackers: Trackers, undefined: Undefined, hindsight: Hindsight
    ) -> None:
        self.ordering, self.machine, self.findings = ordering, ordering.machine, undefined.findings
        self.trackers, self.undefined, self.hindsight = trackers, undefined, hindsight
        self.under_acquired: set[int] = set()
        self.excused_stores: set[Store] = set()
        self._faults: dict[tuple[int, Op, Op, object], OrderFault] = {}
        self._followed, self._keeping = dict(hindsight.followed_loads), list(hindsight.keeping)
        self._kept: tuple[list[Array], list[Array]] = ([], [])
        self._equal_stores = EqualStores()
        self._identities = Selections(ordering) if hindsight.needs_identities else None
        self._dependences = LoadDependences(ordering, self._followed) if self._followed else None
        self._exchanges = any(isinstance(op, Exchange) for g in self.machine.grids for op in g.program.code)

    def start(self) -> None:
        self.hindsight.is_new = False
        pointers = (SharedPointers(grid) for grid in self.machine.grids if has_shared_pointers(grid.program))
        for tracker in filter(None, (self._identities, self._dependences, *pointers)):
            self.trackers.start(tracker)

    def keeps(self, batch: Batch) -> bool:
        """Whether the batch must drop nothing from shadow memory."""
        kept = self._keeping[batch.kind.writes]
        return len(kept) > 0 and bool(_covers(kept, batch.locations, batch.length).any())

    def recall(self, transfer: Transfer) -> None:
        """Mark the bytes of a read that an earlier run has found to race with a later write."""
        for racy in self.hindsight.racy_reads.get(self.ordering.now, {}).values():
            self._mark(transfer, racy)

    def race(self, transfer: Transfer, batch: Batch, racing: Pairs) -> None:
        if is_load(batch.kind) or is_load(racing.kind):
            reads, stores = (racing.stamps, racing.earlier)[:: 1 if is_load(batch.kind) else -1]
            is_harmless = self._equal_stores.are_read_back(racing.locations, reads, stores)
            if is_harmless.any() and batch.kind.writes:
                self._keep(racing.locations[is_harmless], writes=False)
            racing = racing.only(~is_harmless)
        for time, at in groups(racing.earlier & TIME) if len(racing.threads) else ():
            pairs, first = racing.only(at), self.ordering.op_of(time)
            if is_load(batch.kind):
                self._mark(transfer, self._racy(transfer, batch, pairs, pairs.threads))
            elif is_load(pairs.kind):
                self._overwritten(transfer, batch, pairs, time)
            else:
                if isinstance(first, Store) and not (first.scope or self.machine.strict):
                    is_equal = self._store_one_value(transfer, first, pairs)
                    self._equal_stores.add(
                        *(p[is_equal] for p in (pairs.locations, pairs.earlier, pairs.stamps))
                    )
                    pairs = pairs.only(~is_equal)
                if len(pairs.threads) and not self.findings.add(self._fault(transfer, batch, pairs)):
                    self._keep(pairs.locations, writes=True)

    def conclude(self) -> None:
        # Two lines are reported once, and the advice must serve all the threads that race on them.
        widest: dict[object, OrderFault] = {}
        for _, fault in sorted(self._faults.items(), key=lambda item: -item[0][0]):
            fault.diagnostic = widest.setdefault(place_of(fault), fault).diagnostic
        self.hindsight.keeping = [
            np.unique(np.concatenate((old, *new))) for old, new in zip(self._keeping, self._kept, strict=True)
        ]

    def _overwritten(self, transfer: Transfer, batch: Batch, pairs: Pairs, time: int) -> None:
        hindsight, grid, now = self.hindsight, batch.grid, self.ordering.now
        self._keep(pairs.locations, writes=False)
        readers = actor_of(pairs.earlier)
        if self._exchanges and not self.machine.strict and isinstance(transfer.op, Store):
            # The store cannot issue before its operands are ready, and they need the load's result.
            is_near = readers // WARP == pairs.threads // WARP
            if is_near.any() and self._followed.get(time, 0) < now:
                hindsight.followed_loads[time], hindsight.is_new = now, True
                return
            if self._dependences:
                lanes = pairs.threads - grid.first
                follows = self._dependences.depends(grid, transfer.op, lanes, time, readers - grid.first)
                if follows.any() and self.machine.assume(_DEPENDENT_STORE):
                    pairs, readers = pairs.only(~follows), readers[~follows]
        if len(readers):
            racy, known = self._racy(transfer, batch, pairs, readers), hindsight.racy_reads[time]
            if (now, pairs.kind) not in known or len(known[now, pairs.kind].threads) < len(readers):
                known[now, pairs.kind], hindsight.is_new = racy, True
            if self.findings.waives(racy.fault.diagnostic):
                self._keep(pairs.locations, writes=True)

    def _store_one_value(self, transfer: Transfer, first: Store, pairs: Pairs) -> Array:
        """Which pairs of weak stores write the same bytes, and would for any data.

        Then their order changes nothing, as long as no read races with either. A store is compared with what
        memory holds, which is what the other one left unless it has changed since.
        """
        grid, op, lanes = transfer[:3]
        if not isinstance(op, Store) or op.scope:
            return np.zeros(len(pairs.threads), bool)
        if self.trackers.in_poll:  # the values are not at hand, but an error flag's is a literal
            if (
                is_equal := op is first
                and _stores_literal(grid.program, op)
                and self.machine.assume(_EQUAL_STORES)
            ):
                self._keep(pairs.locations, writes=True)
            return np.full(len(pairs.threads), is_equal)
        time = int(pairs.earlier[0]) & TIME
        is_together = time == self.ordering.now
        locations = pairs.locations[:, None] + np.arange(pairs.size)

        def differ(stored: Array, held: Array) -> Array:
            rows = transfer.rows(pairs.threads - grid.first, pairs.locations)[:, None]
            ours = stored[rows, locations - transfer.locations[rows]]
            if is_together:
                rows = transfer.rows(actor_of(pairs.earlier) - grid.first, pairs.locations)[:, None]
                held = stored[rows, locations - transfer.locations[rows]]
            return np.asarray((ours != held).any(axis=1))

        values = stored_bytes(grid, op, lanes)
        differing = differ(values, grid.memory.bytes[locations])
        if self._identities:
            differing |= differ(self._identities.stored(grid, op, lanes), self._identities.held(locations))
            differing |= (self._identities.changed[locations] > time).any(axis=1)
        elif not differing.all() and not (op is first and _stores_literal(grid.program, op)):
            self.hindsight.needs_identities = self.hindsight.is_new = True
        if not differing.all():
            self.machine.assume(_EQUAL_STORES)
            self.excused_stores |= {op, first}
            if not is_together:
                self._keep(pairs.locations, writes=True)
                self.undefined.preserve(locations)
        return ~differing

    def _keep(self, locations: Array, *, writes: bool) -> None:
        if len(fresh := locations[~_covers(self._keeping[writes], locations, 1)]):
            self._kept[writes].append(np.unique(fresh))
            self.hindsight.is_new = True

    def _racy(self, transfer: Transfer, batch: Batch, pairs: Pairs, readers: Array) -> RacyBytes:
        return RacyBytes(readers, pairs.locations, pairs.size, self._fault(transfer, batch, pairs))

    def _mark(self, transfer: Transfer, racy: RacyBytes) -> None:
        self.trackers.start(self.undefined)
        rows = transfer.rows(racy.threads - transfer.grid.first, racy.locations)
        marks = np.zeros((len(transfer.lanes), transfer.length), np.int32)
        columns = (racy.locations - transfer.locations[rows])[:, None] + np.arange(racy.size)
        marks[rows[:, None], columns] = self.undefined.origins.number(racy.fault, lambda: racy.fault)
        self.undefined.mark(marks, is_racy=True)
        if self._identities:
            self._identities.mark(marks != 0)

    def _fault(self, transfer: Transfer, batch: Batch, pairs: Pairs) -> Fault:
        """Of the races between two operations, one between the most distant threads stands for all."""
        first = int(pairs.earlier[0])
        others = np.full(1, self.ordering.thread_of(first)) if pairs.kind.is_copy else actor_of(pairs.earlier)
        separations = self.ordering.separation(pairs.threads[: len(others)], others)
        at = int(separations.argmax())
        location, thread, earlier, later = (
            int(part[at]) for part in (pairs.locations, pairs.threads, pairs.earlier, pairs.stamps)
        )
        key = int(separations[at]), transfer.op, self.ordering.op_of(earlier), pairs.explain
        if key not in self._faults:
            conflict = Conflict(batch.grid, location, thread, pairs.kind, earlier, batch.kind, later)
            self._faults[key] = pairs.explain(conflict)
            self._faults[key].under_acquired = frozenset(self.under_acquired)
        return self._faults[key]


def is_load(kind: Kind) -> bool:
    return not (kind.writes or kind.is_copy or kind.on_barrier)


def _covers(locations: Array, starts: Array, length: int) -> Array:
    """Which ranges hold any of the sorted locations."""
    return np.asarray(np.searchsorted(locations, starts) != np.searchsorted(locations, starts + length))


@functools.lru_cache(maxsize=256)
def _stores_literal(program: Program, store: Store) -> bool:
    """Whether each of its values is set in one place at most, from constants."""
    setters = [op for op in program.code if not set(op.writes).isdisjoint(store.sources)]
    return sum(len(op.writes) for op in setters) == len(
        {slot for op in setters for slot in op.writes}
    ) and all(
        type(op) is Compute and all(program.slots[slot].kind == "constant" for slot in op.reads)
        for op in setters
    )
