"""The data-race detector: checks each access against the earlier ones to the same bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ptxgen.arrays import unique
from ptxgen.backend import Array
from ptxgen.sim.api import Init, Op
from ptxgen.sim.events import Fence, Scope
from ptxgen.verify.memory.pending import Batch, Extent, Pending, extent_of
from ptxgen.verify.memory.shadow import Shadow
from ptxgen.verify.memory.stand_ins import representatives, scopes_standing_in, supersedes
from ptxgen.verify.memory.unfenced import unfenced
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.proxy_fences import ProxyFences
from ptxgen.verify.order.restricted_fences import RestrictedFences
from ptxgen.verify.order.stamp_sets import StampSets
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import History
from ptxgen.verify.report.explanations import Conflict, Explanations
from ptxgen.verify.report.findings import OrderFault

_WEAK_READ, _WEAK_WRITE = Kind(writes=False), Kind(writes=True)
ANY_SCOPE_FREES = "an mbarrier arrival of any scope frees shared memory for another block's bulk copy or exit"


class Pairs(NamedTuple):
    """Accesses of a batch, each to `size` bytes at a location, and the `earlier` ones that they race with."""

    kind: Kind  # of the earlier ones
    size: int
    explain: Callable[[Conflict], OrderFault]
    threads: Array
    stamps: Array
    locations: Array
    earlier: Array

    def only(self, chosen: Array) -> Pairs:
        return Pairs(*self[:3], *(part[chosen] for part in self[3:]))


class Races:
    """For each kind of access and each cell, keeps in shadow memory all that no later one is known to follow.

    `flows` says which operations read what each one wrote.
    `freed` is what each thread would have acquired from its mbarriers if their scopes were wide enough.
    `beside_reductions` are operations at which a `red.async` and a thread's own access meet with no order.
    """

    def __init__(self, history: History, explanations: Explanations) -> None:
        self.history, self.ordering, self.explanations = history, history.ordering, explanations
        self.flows: dict[Op, set[Op]] = defaultdict(set)
        self.freed = np.zeros(self.ordering.threads, np.int64)
        self.beside_reductions: dict[Op, None] = {}
        self.restricted = RestrictedFences(self.ordering)
        # Each says which of the earlier accesses, of some kind, do not race with those of the threads.
        self.excuses: list[Callable[[Batch, Kind, Array, Array], Array | bool]] = []
        # Is shown all accesses, and says which ones it will check by itself.
        self.is_set_aside: Callable[[Batch], bool] | None = None
        self.proxy_fences = ProxyFences(self.ordering)
        self.pending = Pending()
        self._shadow = Shadow(history.memory.top)
        self._init_fences = np.zeros(self.ordering.threads, np.int64)
        self._standing_in = scopes_standing_in(self.ordering.machine.grids)

    @property
    def nbytes(self) -> int:
        return self._shadow.nbytes + self.pending.nbytes

    def fence(self, fence: Fence, threads: Array, stamps: Array) -> None:
        if fence.proxy_spaces:
            self.proxy_fences.add(fence.proxy_spaces, stamps)
        if fence.covers_init:
            self._init_fences[threads] = stamps

    def last_writes(self, locations: Array, length: int) -> Array:
        """The stamp of the last write to any of `length` bytes at each location, or 0."""
        cells = self._shadow.cells(locations, length)
        writers = self._shadow.writers[cells]
        latest: Array = writers[np.arange(len(cells)), (writers & TIME).argmax(axis=1)]
        return latest

    def note_flow(self, reader: Op, locations: Array, length: int) -> Array:
        """Record whose writes `reader` reads, for taint analysis. Gives the last write to each cell."""
        cells = self._shadow.cells(locations, length)
        writers: Array = self._shadow.writers[cells]
        for time in unique(writers.ravel() & TIME).tolist():
            self.flows[self.ordering.op_of(time)].add(reader)
        return writers

    def forget_value(self, locations: Array, length: int) -> None:
        """These bytes count as unwritten from now on."""
        cells = self._shadow.cells(locations, length)
        self._shadow.writers[cells] = 0

    def unwritten(self, length: int) -> Array:
        """Which of the first `length` bytes of memory the run has not written."""
        return np.repeat(self._shadow.writers == 0, self._shadow.granule)[:length]

    def record(self, batch: Batch, *, keeps: bool) -> list[Pairs]:
        """Gives the races that the accesses take part in. With `keeps` they stand for no earlier access."""
        if not len(batch.threads):
            return []
        kind, found = batch.kind, list[Pairs]()
        if self.is_set_aside and self.is_set_aside(batch):
            _, stamps, cells = self._by_cell(batch)
        else:
            extent = extent_of(batch)
            self._enter(self.pending.take(kind, extent))
            threads, stamps, cells = self._by_cell(batch)
            for other, accesses in self._shadow.near(kind, extent):
                latest = accesses.latest[cells]
                if not np.count_nonzero(latest) or self._is_settled(batch, extent, other, latest):
                    continue
                if accesses.has_spilled(cells) or not self._is_ordered(kind, other, threads, latest):
                    found += self._look_up(batch, other, accesses)
                if kind.writes and kind.scope == Scope.WEAK and not keeps and supersedes(batch, other):
                    accesses.clear(cells)
            if not keeps and (kind == _WEAK_READ or (kind.on_barrier and len(threads) > 1)):
                self._enter(self.pending.add(batch, extent))
            else:
                found += self._add(batch, threads, stamps, cells, keeps=keeps)
        if kind.writes and batch.lands:
            self._shadow.writers[cells] = stamps
        return found

    def misses_a_load(self, batch: Batch) -> bool:
        """Whether these writes would race with a plain load so far. They are not recorded."""
        self._enter(self.pending.take(batch.kind, extent := extent_of(batch)))
        threads, _, cells = self._by_cell(batch)
        loads = (
            stamps.lookup(cells)
            for kind, stamps in self._shadow.near(batch.kind, extent)
            if kind == _WEAK_READ
        )
        return not all(self.ordering.sees(threads[at], earlier).all() for at, earlier in loads)

    def _is_settled(self, batch: Batch, extent: Extent, other: Kind, latest: Array) -> bool:
        """Whether the earlier accesses are plain writes from before the last barrier of their block."""
        # The async proxy also needs a fence after a write, however old, unless a copy clears it.
        if other != _WEAK_WRITE or batch.kind.async_proxy or batch.kind.is_copy:
            return False
        settled = self.pending.settled(batch.grid, extent)
        return settled > 0 and not np.count_nonzero(latest & TIME > settled)

    def _is_ordered(self, kind: Kind, other: Kind, threads: Array, earlier: Array) -> bool:
        """The usual case, in which `_check` would find nothing. Every thread sees an empty cell's 0."""
        if kind.needs_proxy_fence_after(other):
            return False
        return int(np.count_nonzero(self.ordering.sees(threads, earlier))) == len(earlier)

    def _look_up(self, batch: Batch, other: Kind, accesses: StampSets) -> Iterator[Pairs]:
        threads, stamps, cells = self._by_cell(batch)
        is_crowded = batch.kind == _WEAK_WRITE and accesses.is_crowded(cells)
        checked = representatives(cells, self.ordering.happened[threads]) if is_crowded else None
        positions, earlier = accesses.lookup(cells if checked is None else cells[checked])
        positions = positions if checked is None else checked[positions]
        return self._check(batch, other, threads[positions], stamps[positions], cells[positions], earlier)

    def _by_cell(self, batch: Batch) -> tuple[Array, Array, Array]:
        """The threads, stamps and cells, with an entry for each cell of each access."""
        cells = self._shadow.cells(batch.locations, batch.length)
        if (width := cells.shape[1]) == 1:
            return batch.threads, batch.stamps, cells.ravel()
        return batch.threads.repeat(width), batch.stamps.repeat(width), cells.ravel()

    def _enter(self, batches: Iterator[Batch]) -> None:
        """The threads have learnt more since these accesses, so each stands only for its thread's own."""
        for batch in batches:
            _, stamps, cells = self._by_cell(batch)
            accesses = self._shadow.of(batch.kind)
            old = accesses.latest[cells]
            accesses.add(cells, stamps, (actor_of(old) == actor_of(stamps)) & (old <= stamps))

    def _add(
        self, batch: Batch, threads: Array, stamps: Array, cells: Array, *, keeps: bool
    ) -> Iterator[Pairs]:
        kind, accesses = batch.kind, self._shadow.of(batch.kind)
        old = accesses.latest[cells]
        accesses.keeps_all |= keeps
        replaces: Array | np.bool = np.False_
        if not keeps and np.count_nonzero(old):
            replaces = actor_of(old) == actor_of(stamps)
            if kind.role == "map":  # an mbarrier counts several threads' loads, but a bulk group only one's
                replaces &= all(self.ordering.thread_of(event) == threads[0] for event in set(old.tolist()))
            if (kind.scope in self._standing_in or kind.on_barrier) and np.count_nonzero(replaces) < len(old):
                replaces |= self.ordering.sees(threads, old)
        beaten = accesses.add(cells, stamps, replaces)
        if np.count_nonzero(beaten) and kind.may_race_with(kind):
            winners = accesses.latest[cells[beaten]]
            yield from self._check(batch, kind, threads[beaten], stamps[beaten], cells[beaten], winners)

    def _check(
        self, batch: Batch, other: Kind, threads: Array, stamps: Array, cells: Array, earlier: Array
    ) -> Iterator[Pairs]:
        locations = cells * self._shadow.granule
        racing = np.flatnonzero(~self.ordering.sees(threads, earlier))
        if len(racing):
            racing = racing[
                ~self._excused(batch.kind, other, threads[racing], locations[racing], earlier[racing])
            ]
        if len(racing):
            owners = batch.grid.spaces.owners(locations[racing])
            racing = racing[~self.restricted.order(batch.grid, owners, earlier[racing], threads[racing])]
        if len(racing) and self._refills(batch, other) and batch.grid.machine.assume(ANY_SCOPE_FREES):
            racing = racing[~self.ordering.clocks.knows(self.freed[threads[racing]], earlier[racing])]
        for excuse in self.excuses:
            if len(racing):
                racing = racing[
                    ~np.broadcast_to(excuse(batch, other, threads[racing], earlier[racing]), len(racing))
                ]
        report = self.explanations.race
        if not len(racing) and batch.kind.needs_proxy_fence_after(other):
            racing = unfenced(self.proxy_fences, self.explanations, batch, other, threads, locations, earlier)
            report = self.explanations.missing_proxy_fence
        if len(racing):
            yield Pairs(other, self._shadow.granule, report, threads, stamps, locations, earlier).only(racing)

    def _excused(self, kind: Kind, other: Kind, threads: Array, locations: Array, earlier: Array) -> Array:
        """Which of these pairs are not races, though happens-before does not order them."""
        ordering, excused = self.ordering, np.zeros(len(threads), bool)
        if kind.is_coherent_with(other):
            others = (
                np.array([ordering.thread_of(e) for e in earlier.tolist()])
                if other.is_copy
                else actor_of(earlier)
            )
            excused |= ordering.distance(threads, others) <= min(kind.scope, other.scope)
            if kind.is_copy != other.is_copy and excused.any():
                self.beside_reductions[ordering.op_of(ordering.now)] = None
        if other.writes and other.scope and not other.is_copy and not excused.all():
            rest = ~excused
            excused[rest] = self.history.was_observed(
                threads[rest], locations[rest], other.size, earlier[rest]
            )
        if kind.on_barrier and isinstance(ordering.op_of(int(earlier[0])), Init):
            fences = self._init_fences[np.minimum(actor_of(earlier), ordering.threads - 1)]
            excused |= (fences > earlier) & ordering.follows(threads, fences)
        if other.on_barrier:  # a thread's own block has served it by the time that it goes on
            excused |= ordering.follows(threads, earlier) & (
                ordering.distance(threads, actor_of(earlier)) == Scope.CTA
            )
        return excused

    def _refills(self, batch: Batch, other: Kind) -> bool:
        """Whether a bulk copy replaces shared memory that was read or copied. No data flows between them."""
        is_load = batch.kind.async_proxy and batch.kind.writes and not batch.kind.scope
        is_shared = batch.grid.spaces.owners(batch.locations)[0] >= 0
        return bool(is_load and is_shared) and (other.async_proxy or not other.writes)
