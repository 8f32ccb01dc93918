"""Asynchronous work, such as copies: its accesses are unordered until a thread waits for its completion.

They are stamped with an actor other than the thread that starts them. For work that an mbarrier counts, that
is the mbarrier. For work in groups it is a `Stream`, which a wait makes known up to the group's last work.
A warpgroup has one stream, that of its first thread.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ptxgen.arrays import grown
from ptxgen.backend import MAP_BYTES, Array
from ptxgen.sim.api import Aligned, Grid, GroupOp, Op
from ptxgen.sim.events import BULK, AsyncWork, Group, Proxy, Ranges, Scope, WaitGroup
from ptxgen.sizes import WARP, WARPGROUP
from ptxgen.verify.memory.accesses import Accesses
from ptxgen.verify.memory.async_registers import AsyncRegisters
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.tensor_allocations import TensorAllocations
from ptxgen.verify.memory.tensor_maps import TensorMaps
from ptxgen.verify.memory.tensor_memory import TensorMemoryOrder
from ptxgen.verify.order.access_kinds import IN_TENSOR_MEMORY, Kind, Role
from ptxgen.verify.order.happens_before import Stream
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp

_READ_BEFORE = "a `wgmma` that is complete frees the shared memory that its four warps read before it"
_COMMIT_PASSES_ON = "`tcgen05.commit` passes on what its thread has waited for"
# Being strong, these do not race with each other, nor take the place of the store that they repeat.
_REPEAT = Kind(True, Scope.GPU, is_copy=True, async_proxy=True)


class Commits:
    """For each of the last `depth` groups that each thread has committed, the value that `open` had then."""

    def __init__(self, threads: int, depth: int) -> None:
        self.open, self._counts = np.zeros((2, threads), np.int64)
        self._values, self._depth = np.zeros((1, threads), np.int64), depth

    def commit(self, threads: Array) -> None:
        self._counts[threads] += 1
        places = self._counts[threads] % self._depth
        self._values = grown(self._values, int(places.max()) + 1)
        self._values[places, threads] = self.open[threads]

    def latest_complete(self, threads: Array, pending: int) -> Array:
        assert pending < self._depth
        numbers = np.maximum(self._counts[threads] - pending, 0)
        return np.where(numbers, self._values[numbers % self._depth, threads], 0)


class AsyncAccesses:
    def __init__(self, accesses: Accesses) -> None:
        self.accesses, self.ordering = accesses, accesses.ordering
        self.registers, self.tensor_maps = AsyncRegisters(self.ordering), TensorMaps(accesses.races)
        self.tensor_memory, self.allocations = (
            TensorMemoryOrder(self.ordering),
            TensorAllocations(self.ordering),
        )
        self._streams: dict[tuple[Group, bool], Stream] = defaultdict(lambda: Stream(self.ordering))
        # The time of each group's last work; and for a warpgroup, all that its threads had executed by then.
        self._times: dict[Group, Commits] = defaultdict(self._new_commits)
        self._executed: dict[Group, Commits] = defaultdict(self._new_commits)
        excuses = self._known_to_warp, self._map_is_read, self._read_before_product, self.tensor_memory.orders
        accesses.races.excuses += (*excuses, self._stores_the_same)

    def start(self, grid: Grid, op: Op, threads: Array, work: AsyncWork, phase: Array | None = None) -> None:
        """`phase` is the stamp that an mbarrier's waiters will learn, if that counts the work."""
        ordering, self.accesses.races.explanations.completions[op] = self.ordering, work.completion
        group = work.completion if isinstance(work.completion, Group) else None
        if work.tensor_map is not None:
            self._stream(BULK, writes=False).issue(threads)
            self._times[BULK].open[threads] = ordering.now
        if group:
            self._times[group].open[threads] = ordering.now
        if group and group.threads == WARPGROUP:
            own = stamp(threads, ordering.now)
            self._executed[group].open[threads] = ordering.clocks.gather(ordering.executed[threads], own)
        if work.repeats and self._has_new_source(work):
            work = work._replace(repeats=False)
        if work.registers:
            self.registers.start(grid, op, threads - grid.first, work.registers)
        for kind, (lanes, starts, size) in _parts(grid, threads - grid.first, work, group):
            users = grid.first + lanes
            stamps = self._issue(group, threads, users, kind) if group else np.full(len(lanes), phase)
            batch = Batch(grid, kind, users, stamps, starts, size)
            if kind.role == "accumulator":
                self.tensor_memory.accumulate(batch)
            self.accesses.check(op, batch, reads=not kind.writes or bool(work.element or work.accumulates))
            if kind.role == "map":
                self.tensor_maps.use(op, batch)
            elif kind.role in IN_TENSOR_MEMORY:
                self.allocations.use(op, batch)

    def started(self, group: Group, threads: Array) -> tuple[list[Array], list[Array]]:
        """What has happened, and what has executed, once all the threads' work of this kind is over."""
        happened = [self._stream(group, writes=True).until(threads, self.ordering.now)]
        if group.work != "mma":
            return happened, []
        # A product cannot end before what it has waited for. But the arrival is no release of the thread's
        # own writes, unless a proxy fence has completed them.
        self.ordering.machine.assumptions[_COMMIT_PASSES_ON] = None
        happened += [self.ordering.happened[threads], self.accesses.races.proxy_fences.latest[threads]]
        return happened, [self.tensor_memory.streams[group].until(threads, self.ordering.now)]

    def commit(self, op: Op, threads: Array, group: Group) -> None:
        self.ordering.tick(op, threads)
        self._times[group].commit(threads)
        if group.threads == WARPGROUP:
            self._executed[group].commit(threads)

    def wait(self, grid: Grid, threads: Array, wait: WaitGroup) -> None:
        group, happened = wait.group, self.ordering.happened
        times, owners = (
            self._times[group].latest_complete(threads, wait.pending),
            self._owners(group, threads),
        )
        if group.work == "transfer":
            self.tensor_memory.complete(group, threads, owners, times)
            return
        for stream in dict.fromkeys(self._stream(group, writes=w) for w in (False, not wait.only_reads)):
            happened[threads] = self.ordering.clocks.join(happened[threads], stream.until(owners, times))
        if group.threads == WARPGROUP:  # a product cannot end before all its threads have started it
            self.ordering.wait_for(threads, self._executed[group].latest_complete(threads, wait.pending))
            self.registers.complete(grid, threads - grid.first, times)

    def _has_new_source(self, work: AsyncWork) -> bool:
        """Whether that was written after the store which the work seems to repeat, so data can differ."""
        read, written = (
            (self.accesses.races.last_writes(starts, size) & TIME).max(initial=0) if size else 0
            for _, starts, size in (work.reads[0], work.writes[0])
        )
        return bool(read > written)

    def _new_commits(self) -> Commits:
        """No wait can ask about a group before those that the most lenient one leaves pending."""
        code = (op for grid in self.ordering.machine.grids for op in grid.program.code)
        ops = (op.inner if isinstance(op, Aligned) else op for op in code)
        events = (event for op in ops if isinstance(op, GroupOp) for event in op.reports)
        pending = (event.pending for event in events if isinstance(event, WaitGroup))
        return Commits(self.ordering.threads, 1 + max(pending, default=0))

    def _stream(self, group: Group, *, writes: bool) -> Stream:
        """Reads have a stream of their own only where they can be waited for alone."""
        return self._streams[group, writes or not group.has_read_wait]

    def _issue(self, group: Group, issuers: Array, threads: Array, kind: Kind) -> Array:
        in_tensor_memory = kind.role in IN_TENSOR_MEMORY
        stream = (
            self.tensor_memory.streams[group] if in_tensor_memory else self._stream(group, writes=kind.writes)
        )
        stream.issue(issuers[:: group.threads])
        return stream.until(self._owners(group, threads), self.ordering.now)

    def _owners(self, group: Group, threads: Array) -> Array:
        """The threads whose streams hold the work of these."""
        owners: Array = threads - (threads - self.ordering.domains[0, threads]) % group.threads
        return owners

    # Each of these says which earlier accesses do not race with the threads', though their clocks lack them.

    def _known_to_warp(self, batch: Batch, other: Kind, threads: Array, earlier: Array) -> Array | bool:
        """A warp starts a product once all its lanes have come, so what any of them knows counts."""
        if batch.kind.width == 1 or other.role in IN_TENSOR_MEMORY:
            return False
        return np.asarray(
            self.ordering.sees(threads + np.arange(batch.kind.width)[:, None], earlier).any(axis=0)
        )

    def _map_is_read(self, batch: Batch, other: Kind, threads: Array, earlier: Array) -> Array | bool:
        """A load that an mbarrier counts also reads its map as part of the thread's open bulk group."""
        if other.role != "map":
            return False
        issuers = np.array([self.ordering.thread_of(event) for event in earlier.tolist()])
        return self.ordering.sees(threads, self._stream(BULK, writes=False).until(issuers, earlier & TIME))

    def _stores_the_same(self, batch: Batch, other: Kind, threads: Array, earlier: Array) -> Array | bool:
        """A repeated bulk store changes nothing for the first one or a read, but undoes other writes."""
        if batch.kind != _REPEAT:
            return other == _REPEAT and not batch.kind.writes
        op_of, now = self.ordering.op_of, self.ordering.now
        times, which = np.unique(earlier & TIME, return_inverse=True)
        return np.array([other.writes and op_of(time) is op_of(now) for time in times.tolist()])[which]

    def _read_before_product(self, batch: Batch, other: Kind, threads: Array, earlier: Array) -> Array | bool:
        """CUTLASS lets one thread free a stage for its warpgroup, even where all loaded A from there."""
        if other != Kind(False) or not (batch.kind.async_proxy and self._executed):
            return False
        (group,), ordering = self._executed, self.ordering
        ends = self._stream(group, writes=False).until(self._owners(group, actor_of(earlier)), earlier & TIME)
        freed = ordering.sees(threads, ends) | ordering.clocks.knows(self.accesses.races.freed[threads], ends)
        freed &= (ends != 0) & (batch.grid.spaces.owners(batch.locations[:1]) >= 0)
        return freed if freed.any() and ordering.machine.assume(_READ_BEFORE) else False


def _parts(grid: Grid, lanes: Array, work: AsyncWork, group: Group | None) -> Iterator[tuple[Kind, Ranges]]:
    if work.tensor_map is not None:
        yield Kind(False, is_copy=True, role="map"), Ranges(lanes, np.array([work.tensor_map]), MAP_BYTES)
    kind_of_work, width = (group.work, min(group.threads, WARP)) if group else ("copy", 1)
    for writes, parts in enumerate((work.reads, work.writes)):
        for part in (part for part in parts if part.size and len(part.lanes)):
            if writes and work.repeats:
                yield _REPEAT, part
                continue
            kind = Kind(bool(writes), is_copy=True, width=width)
            if kind_of_work != "copy" and grid.spaces.is_tensor(int(part.starts[0])):
                role: Role = "accumulator" if writes and work.accumulates is not None else "operand"
                yield kind._replace(role="registers" if kind_of_work == "transfer" else role), part
                continue
            kind = kind._replace(
                async_proxy=work.proxy is Proxy.ASYNC, role="matrix" if kind_of_work == "mma" else None
            )
            yield kind._replace(scope=work.scope, size=work.element) if writes else kind, part
