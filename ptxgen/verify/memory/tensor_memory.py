"""The order among accesses to tensor memory.

They need no release and no acquire: it is enough that one is complete before the other starts, and a relaxed
arrival can tell of that. So their streams become known only to the `executed` clocks. The race detector
sees none of them as ordered, and asks here.
"""

from collections import defaultdict

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Op, flow_of
from ptxgen.sim.events import Group
from ptxgen.sizes import WARP
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.access_kinds import IN_TENSOR_MEMORY, Kind
from ptxgen.verify.order.happens_before import Ordering, Stream
from ptxgen.verify.order.vector_clocks import TIME
from ptxgen.verify.values.tracker import computed_from

_UNFENCED = "a barrier orders `tcgen05` work that is complete, even without `tcgen05.fence`"
_STORES_IN_ORDER = (
    "`tcgen05.st` comes after its warp's earlier stores, and the loads that it is computed from"
)
_PRODUCTS_IN_ORDER = (
    "a warp's `tcgen05.mma` and `tcgen05.cp` use tensor memory in their order, whatever their shapes"
)


class TensorMemoryOrder:
    def __init__(self, ordering: Ordering) -> None:
        self.ordering = ordering
        self.streams: dict[Group, Stream] = defaultdict(lambda: Stream(ordering))
        # For each thread: the time of its latest load or store that is complete, and what it had executed
        # by its last fence after a synchronisation. A fence before one publishes that time in `_fenced`.
        self._complete, self._after = np.zeros((2, ordering.threads), np.int64)
        self._fenced = Stream(ordering)
        self._started = Stream(ordering)  # likewise for products and copies, complete or not
        # For each warp, the start and the end of its products' results; and the warps whose results overlap.
        self._results: dict[int, set[tuple[int, int]]] = defaultdict(set)
        self._reshaping: set[int] = set()

    def accumulate(self, batch: Batch) -> None:
        warp, start = int(batch.threads[0]) // WARP, int(batch.locations[0])
        if (result := (start, start + batch.length)) not in (results := self._results[warp]):
            if any(low < result[1] and start < high for low, high in results):
                self._reshaping.add(warp)
            results.add(result)

    def complete(self, group: Group, threads: Array, owners: Array, times: Array) -> None:
        self.ordering.wait_for(threads, self.streams[group].until(owners, times))
        self._complete[threads] = np.maximum(self._complete[threads], times)

    def fence(self, op: Op, threads: Array, *, after: bool) -> None:
        self.ordering.tick(op, threads)
        if after:
            self._after[threads] = self.ordering.executed[threads]
        else:
            leaders = threads - threads % WARP
            self._fenced.issue(np.unique(leaders))
            self.ordering.wait_for(threads, self._fenced.until(leaders, self._complete[threads]))
            for stream in (stream for group, stream in self.streams.items() if group.work == "mma"):
                issuers = threads[stream.until(threads, self.ordering.now) != 0]
                self.ordering.wait_for(issuers, self._started.issue(issuers))

    def orders(self, batch: Batch, other: Kind, threads: Array, earlier: Array) -> Array | bool:
        """Which of the earlier accesses come before those of the threads."""
        if other.role not in IN_TENSOR_MEMORY:
            # That is a `dealloc`. Each use is checked to follow the `alloc` that came after it.
            return batch.grid.spaces.is_tensor(int(batch.locations[0]))
        ordering, ordered = self.ordering, np.zeros(len(earlier), bool)
        # One thread starts a batch. For a load, a store or `dealloc`, that is the first of its whole warp.
        team = threads[0] + np.arange(1 if batch.kind.role in ("accumulator", "operand") else WARP)
        for event, at in groups(earlier):
            issuer, stamps = ordering.thread_of(event), np.array([event])
            if not ordering.follows(team, stamps).any():
                ordered[at] = self._queues_behind(batch, other, team, event)
                continue
            is_transfer = other.role == "registers"
            marks = self._fenced.until(np.array([issuer]), event & TIME) if is_transfer else stamps
            is_own = is_transfer and issuer // WARP == team[0] // WARP
            ordered[at] = (
                is_own
                or self._is_fenced(team, marks)
                or self._queues_behind(batch, other, team, event)
                or ordering.machine.assume(_UNFENCED)
            )
        return ordered

    def _is_fenced(self, team: Array, marks: Array) -> bool:
        return bool(marks.any() and self.ordering.clocks.knows(self._after[team], marks).any())

    def _queues_behind(self, batch: Batch, other: Kind, team: Array, event: int) -> bool:
        """Whether the batch comes after earlier work that need not be complete when it starts."""
        kind, ordering, issuer = batch.kind, self.ordering, self.ordering.thread_of(event)
        is_own, assume = issuer == team[0], ordering.machine.assume
        if kind.role == other.role == "registers":
            flow, first, then = (
                flow_of(batch.grid.program),
                ordering.op_of(event),
                ordering.op_of(ordering.now),
            )
            follows = other.writes or computed_from(flow, flow.writes[first.pc]) & flow.reads[then.pc]
            return bool(is_own and kind.writes and follows and assume(_STORES_IN_ORDER))
        if not {kind.role, other.role} <= {"accumulator", "operand"} or issuer // WARP != team[0] // WARP:
            return False
        if not (is_own or self._is_fenced(team, self._started.until(np.array([issuer]), event & TIME))):
            return False
        if other.role == "accumulator":
            is_alike = issuer // WARP not in self._reshaping
            return kind.role == "accumulator" and (is_alike or assume(_PRODUCTS_IN_ORDER))
        return not (other.writes and kind.writes) or assume(_PRODUCTS_IN_ORDER)
