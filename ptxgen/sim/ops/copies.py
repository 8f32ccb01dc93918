"""Asynchronous copies. Their bytes move at once here. The verifier checks that any later time would do."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.ptx.syntax import Integer
from ptxgen.sim import events, values
from ptxgen.sim.events import BULK, CP_ASYNC, AsyncWork, MBarrierUpdate, Proxy, Ranges, Scope
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.operands.literals import type_bytes
from ptxgen.sim.ops.access import OPERATORS
from ptxgen.sim.ops.mbarrier import BarrierOp
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.stops import NotModelled
from ptxgen.sizes import WARP

BULK_ALIGNMENT = 16
_EQUAL_STORES = "lanes of a warp that start the same bulk store leave its data, whatever their order"
_TO_OWN_BLOCK = "a copy or a reduction between the blocks of a cluster may go to its own block too"


def immediate(s: Decoding, role: str | int) -> int:
    if not isinstance(operand := s.operand(role), Integer) or operand.value < 0:
        raise NotModelled
    return operand.value


class Copy(Op):
    """`cp.async`. Bytes past the source size are filled with zero, and not read."""

    def __init__(self, s: Decoding) -> None:
        self.target, self.source = s.pointer("destination"), s.pointer("source")
        self.size = immediate(s, "size")
        self.limit = None
        if len(s.instruction.operands) - s.has("L2::cache_hint") > 3:
            self.limit = s.control(3, "pred" if s.is_predicate(s.operand(3)) else "u32")

    def run(self, grid: Grid, lanes: Array) -> bool:
        targets, sizes = self.target.locate(grid, self, lanes, self.size), self._source_sizes(grid, lanes)
        starts, reading = np.zeros(len(lanes), np.int64), sizes > 0
        addresses = self.source.addresses(grid.registers, lanes[reading])
        starts[reading] = grid.locate(self, lanes[reading], "global", addresses, sizes[reading], self.size)
        offsets = np.arange(self.size)
        sources = np.where(offsets < sizes[:, None], starts[:, None] + offsets, -1)
        reads = [Ranges(lanes[at], starts[at], size) for size, at in groups(sizes)]
        grid.report(self, lanes, AsyncWork(self.proxy, reads, [Ranges(lanes, targets, self.size)], CP_ASYNC))
        grid.memory.bytes[targets[:, None] + offsets] = grid.memory.bytes[sources] * (sources >= 0)
        grid.machine.changes += 1
        return True

    def _source_sizes(self, grid: Grid, lanes: Array) -> Array:
        if self.limit is None:
            return np.full(len(lanes), self.size)
        limits = grid.registers[self.limit][lanes]
        if limits.dtype == bool:
            return np.where(limits, 0, self.size)
        if (bad := limits > self.size).any():
            action = f"gives a copy of {self.size} bytes the source size {limits[bad][0]}"
            raise grid.fault(
                "invalid-copy", action, self, lanes[bad], f"clamp it to the range 0 to {self.size}"
            )
        return limits.astype(np.int64)


class GroupOp(Op):
    """`commit_group`, `wait_group` and the like. All work is already over here, so they only report."""

    def __init__(self, *reports: events.AsyncEvent) -> None:
        self.reports = reports

    def run(self, grid: Grid, lanes: Array) -> bool:
        for event in self.reports:
            grid.report(self, lanes, event)
        return True


def commit_group(s: Decoding) -> Op:
    return GroupOp(events.Commit(BULK if s.has("bulk") else CP_ASYNC))


def wait_group(s: Decoding) -> Op:
    pending = 0 if s.has("wait_all") else immediate(s, "count")
    return GroupOp(events.WaitGroup(BULK if s.has("bulk") else CP_ASYNC, pending, s.has("read")))


class Reduction(NamedTuple):
    combine: Callable[[Array, Array], Array]
    element: int
    scope: Scope


class Delivery(BarrierOp):
    """A copy whose bytes an mbarrier counts, or else one that belongs to a bulk group."""

    proxy = Proxy.ASYNC

    def __init__(self, s: Decoding) -> None:
        self.signals, self.mask = s.find("mbarrier") is not None, None
        if self.signals:
            super().__init__(s)
        self.to_all, self.in_pairs = s.has("multicast::cluster::all"), s.has("cta_group::2")
        if s.has("multicast::cluster", "multicast::cluster::16b", "multicast::cluster::32b"):
            self.mask = s.control(len(s.instruction.operands) - 1 - s.has("L2::cache_hint"), "b16")

    def deliver(
        self,
        grid: Grid,
        lane: Array,
        data: Array,
        targets: Array,
        reads: list[Ranges],
        reduction: Reduction | None,
        tensor_map: int | None = None,
    ) -> None:
        """Write each row of `data` at its target, in every block that the copy reaches."""
        signal, size = self.locate(grid, lane) if self.signals else None, data.shape[1]
        # In a pair, each block signals the one of its own two whose parity is that of the mbarrier's block.
        blocks = [0] if signal is None else grid.spaces.owners(np.append(signal, targets[0])).tolist()
        if blocks[0] >> self.in_pairs != blocks[-1] >> self.in_pairs:
            action = "starts a copy whose mbarrier is not in the block that it writes to"
            raise grid.fault("invalid-copy", action, self, lane, "map both addresses to the same block")
        combine, element, scope = reduction or (None, 0, Scope.WEAK)
        pieces = grid.memory.pieces(size)
        if not (self.signals or reduction) and self._repeats(grid, int(lane[0]), data, targets, reads):
            writes = [Ranges(lane.repeat(len(targets)), targets, size)]
            grid.report(
                self, lane, AsyncWork(self.proxy, reads, writes, BULK, tensor_map=tensor_map, repeats=True)
            )
            return
        mask = (1 << grid.shape.cluster_size) - 1 if self.to_all else None
        mask = mask if self.mask is None else int(grid.registers[self.mask][lane[0]])
        stride = grid.spaces.shared_stride
        for shift in multicast_shifts(grid, self, lane, mask, targets):
            signalled = (blocks[-1] + shift // stride) & ~int(self.in_pairs) | blocks[0] & self.in_pairs
            at = None if signal is None else int(signal[0]) + (signalled - blocks[0]) * stride
            barrier = None if at is None else self.find(grid, lane, at)
            if barrier and not size:  # no phase waits for it
                grid.report(self, lane, MBarrierUpdate(barrier, "touch"))
                continue
            writes = [Ranges(lane.repeat(len(targets)), targets + shift, size)]
            work = AsyncWork(self.proxy, reads, writes, barrier or BULK, scope, element, tensor_map)
            grid.report(self, lane, work)
            if combine:
                words = (part.ravel().view(f"u{element}") for part in (pieces[targets + shift], data))
                data = combine(*words).view(np.uint8).reshape(data.shape)
            pieces[targets + shift] = data
            grid.machine.changes += 1
            if barrier:
                self.count_bytes(grid, barrier, -data.size)
                self.complete_if_due(grid, lane, barrier)

    def check_remote(self, grid: Grid, lane: Array, target: Array) -> None:
        """The manual lets only `st.async` go to its own block, and only within a cluster."""
        is_own = grid.spaces.owners(target)[0] == lane[0] // grid.shape.stride
        if is_own and not (grid.shape.cluster_size > 1 and grid.machine.assume(_TO_OWN_BLOCK)):
            action = f"gives `{self.text}` a destination in its own block"
            help = "it works only between two blocks of a cluster: use ordinary accesses for this one"
            raise grid.fault("invalid-copy", action, self, lane, help)

    def _repeats(self, grid: Grid, lane: int, data: Array, targets: Array, reads: list[Ranges]) -> bool:
        """Whether another lane of the warp has just made this very store, as in CUTLASS's epilogues."""
        key = self, lane // WARP, targets[:1].tobytes(), reads[0].starts[:1].tobytes(), data.shape
        lanes = grid.unit(_storing_lanes)[key]
        is_there = (
            lanes and lane not in lanes and np.array_equal(grid.memory.pieces(data.shape[1])[targets], data)
        )
        if not (repeats := bool(is_there and grid.machine.assume(_EQUAL_STORES))):
            lanes.clear()
        lanes.add(lane)
        return repeats


def _storing_lanes(grid: Grid) -> dict[object, set[int]]:
    return defaultdict(set)


def multicast_shifts(grid: Grid, op: Op, lane: Array, mask: int | None, locations: Array) -> list[int]:
    """The distance from the locations to the same offset in each block that the mask names."""
    if mask is None:
        return [0]
    if mask >> (blocks := grid.shape.cluster_size):
        action = f"multicasts with the mask {mask:#x} in a cluster of {blocks} blocks"
        raise grid.fault("invalid-copy", action, op, lane, "name only blocks of the cluster")
    named = int(grid.spaces.owners(locations[:1])[0]) % blocks
    return [(rank - named) * grid.spaces.shared_stride for rank in range(blocks) if mask >> rank & 1]


class BulkCopy(Delivery):
    """`cp.async.bulk` and `cp.reduce.async.bulk`."""

    def __init__(self, s: Decoding) -> None:
        if s.has("cp_mask"):
            raise NotModelled
        super().__init__(s)
        self.target, self.reduction = s.pointer("destination"), _reduction(s)
        self.source, self.size = s.pointer("source"), s.control("size")

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            size = _bulk_size(grid, self, lane, self.size)
            source = self.source.locate(grid, self, lane, size, BULK_ALIGNMENT)
            target = self.target.locate(grid, self, lane, size, BULK_ALIGNMENT if size else 1)
            if self.source.space != "global":
                self.check_remote(grid, lane, target)
            data = grid.memory.pieces(size)[source]
            self.deliver(grid, lane, data, target, [Ranges(lane, source, size)], self.reduction)
        return True


class BulkPrefetch(Op):
    """`cp.async.bulk.prefetch` is only a hint, but its operands must suit a bulk copy."""

    def __init__(self, s: Decoding) -> None:
        self.source, self.size = s.pointer("source"), s.control("size")

    def run(self, grid: Grid, lanes: Array) -> bool:
        _bulk_size(grid, self, lanes, self.size)
        if (odd := self.source.addresses(grid.registers, lanes) % BULK_ALIGNMENT != 0).any():
            action = f"gives `{self.text}` an address that is not a multiple of {BULK_ALIGNMENT} bytes"
            raise grid.fault("misaligned-access", action, self, lanes[odd], "round the address down")
        return True


def _bulk_size(grid: Grid, op: Op, lanes: Array, slot: int) -> int:
    """Checks those of all the lanes, and gives the first."""
    sizes = grid.registers[slot][lanes]
    if np.count_nonzero(odd := sizes % BULK_ALIGNMENT != 0):
        action = f"starts a bulk copy of {sizes[odd][0]} bytes, which is not a multiple of {BULK_ALIGNMENT}"
        raise grid.fault("invalid-copy", action, op, lanes[odd], "pad the data, or copy its tail another way")
    return int(sizes[0])


class AsyncStore(Delivery):
    """`st.async` and `red.async`: copies whose source is registers."""

    proxy = Proxy.GENERIC

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        if not self.signals:
            raise NotModelled
        self.target, self.reduction = s.pointer("a"), _reduction(s)
        self.words = s.sources(s.operand("b"), s.type)

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            data = np.concatenate([grid.registers[slot][lane] for slot in self.words]).view(np.uint8)
            target = self.target.locate(grid, self, lane, len(data), min(len(data), BULK_ALIGNMENT))
            if self.reduction or grid.shape.cluster_size == 1:
                self.check_remote(grid, lane, target)
            self.deliver(grid, lane, data[None], target, [], self.reduction)
        return True


def _reduction(s: Decoding) -> Reduction | None:
    if not s.has(*OPERATORS):
        return None
    if not (combine := values.combiner(s.choice(OPERATORS), s.type)):
        raise NotModelled
    return Reduction(combine, type_bytes(s.type), s.scope)
