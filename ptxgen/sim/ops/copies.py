"""Asynchronous copies. Their bytes move at once here: it is for the verifier to mind when they could."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.syntax import Integer
from ptxgen.sim import values
from ptxgen.sim.decode.literals import type_bytes
from ptxgen.sim.ops.access import OPERATORS
from ptxgen.sim.ops.mbarrier import BarrierOp, MBarrier
from ptxgen.sim.program import Op, Scope
from ptxgen.sim.stops import NotModelled

if TYPE_CHECKING:
    from ptxgen.sim.decode.operands import Decoding
    from ptxgen.sim.grid import Grid

BULK_ALIGNMENT = 16


def _immediate(s: Decoding, role: str) -> int:
    if not isinstance(operand := s.operand(role), Integer) or operand.value < 0:
        raise NotModelled
    return operand.value


class Copy(Op):
    """`cp.async`. Bytes past the source size are filled with zero, and not read."""

    def __init__(self, s: Decoding) -> None:
        self.target, self.source = s.pointer("destination"), s.pointer("source")
        self.size = _immediate(s, "size")
        self.limit = None
        if len(s.instruction.operands) - s.has("L2::cache_hint") > 3:
            self.limit = s.control(3, "pred" if s.is_predicate(s.operand(3)) else "u32")

    def run(self, grid: Grid, lanes: Array) -> bool:
        targets, sizes = self.target.locate(grid, self, lanes, self.size), self._source_sizes(grid, lanes)
        starts, reading = np.zeros(len(lanes), np.int64), sizes > 0
        addresses = self.source.addresses(grid.registers, lanes[reading])
        starts[reading] = grid.spaces.locate(
            self, lanes[reading], "global", addresses, sizes[reading], self.size
        )
        offsets = np.arange(self.size)
        sources = np.where(offsets < sizes[:, None], starts[:, None] + offsets, -1)
        if grid.observer:
            grid.observer.copy(grid, self, lanes, targets, starts, sizes)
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
            deed = f"gives a copy of {self.size} bytes the source size {limits[bad][0]}"
            raise grid.fault(
                "invalid-copy", deed, self, lanes[bad], f"clamp it to the range 0 to {self.size}"
            )
        return limits.astype(np.int64)


class Commit(Op):
    def __init__(self, s: Decoding) -> None:
        self.bulk = s.has("bulk")

    def run(self, grid: Grid, lanes: Array) -> bool:
        if grid.observer:
            grid.observer.commit(grid, self, lanes)
        return True


class WaitGroup(Op):
    """Waits for all but the latest `pending` groups: with `only_reads`, until their sources are read."""

    def __init__(self, s: Decoding) -> None:
        self.bulk, self.only_reads = s.has("bulk"), s.has("read")
        self.pending = 0 if s.has("wait_all") else _immediate(s, "count")

    def run(self, grid: Grid, lanes: Array) -> bool:
        if grid.observer:
            grid.observer.wait_group(grid, self, lanes)
        return True


class BulkCopy(BarrierOp):
    """`cp.async.bulk` and `cp.reduce.async.bulk`. One without an mbarrier belongs to a bulk group."""

    in_async_proxy = True

    def __init__(self, s: Decoding) -> None:
        if s.has("cp_mask"):
            raise NotModelled
        self._decode_target(s, "destination")
        self.source, self.size = s.pointer("source"), s.control("size")
        self.mask = s.optional_control("mask", "b16")

    def _decode_target(self, s: Decoding, role: str) -> None:
        self.target, self.signals = s.pointer(role), s.find("mbarrier") is not None
        if self.signals:
            super().__init__(s)
        self.combine, self.element, self.scope = None, 0, Scope.WEAK
        if s.has(*OPERATORS):
            self.combine, self.element = values.combiner(s.choice(OPERATORS), s.type), type_bytes(s.type)
            self.scope = s.scope
            if self.combine is None:
                raise NotModelled

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            size = int(grid.registers[self.size][lane[0]])
            if size % BULK_ALIGNMENT:
                deed = f"starts a bulk copy of {size} bytes, which is not a multiple of {BULK_ALIGNMENT}"
                raise grid.fault(
                    "invalid-copy", deed, self, lane, "pad the data, or copy its tail another way"
                )
            start = int(self.source.locate(grid, self, lane, size, BULK_ALIGNMENT)[0])
            self._deliver(grid, lane, grid.memory.bytes[start : start + size], range(start, start + size))
        return True

    def _deliver(self, grid: Grid, lane: Array, data: Array, source: range) -> None:
        target = self.target.locate(grid, self, lane, len(data), min(len(data), BULK_ALIGNMENT) or 1)
        signal = self.locate(grid, lane) if self.signals else None
        if signal is not None and grid.spaces.owners(signal) != grid.spaces.owners(target):
            deed = "starts a copy whose mbarrier is not in the block that it writes to"
            raise grid.fault("invalid-copy", deed, self, lane, "map both addresses to the same block")
        for shift in self._shifts(grid, lane, target):
            barrier = None if signal is None else self.find(grid, lane, int(signal[0]) + shift)
            start = int(target[0]) + shift
            self._write(grid, lane, data, source, range(start, start + len(data)), barrier)

    def _write(
        self, grid: Grid, lane: Array, data: Array, source: range, target: range, barrier: MBarrier | None
    ) -> None:
        if grid.observer:
            grid.observer.bulk_copy(grid, self, lane, target, source, barrier)
        held = grid.memory.bytes[target.start : target.stop]
        if self.combine:
            words = f"u{self.element}"
            data = self.combine(held.view(words), data.view(words)).view(np.uint8)
        held[:] = data
        grid.machine.changes += 1
        if barrier:
            barrier.bytes -= len(data)
            barrier.complete_if_due(grid)

    def _shifts(self, grid: Grid, lane: Array, target: Array) -> list[int]:
        """From the target to its like in each block that a multicast reaches."""
        if self.mask is None:
            return [0]
        mask, blocks = int(grid.registers[self.mask][lane[0]]), grid.shape.cluster_size
        if mask >> blocks:
            deed = f"multicasts with the mask {mask:#x} in a cluster of {blocks} blocks"
            raise grid.fault("invalid-copy", deed, self, lane, "name only blocks of the cluster")
        named = int(grid.spaces.owners(target)[0]) % blocks
        return [(rank - named) * grid.spaces.shared_stride for rank in range(blocks) if mask >> rank & 1]


class AsyncStore(BulkCopy):
    """`st.async` and `red.async`: copies whose source is registers."""

    in_async_proxy = False

    def __init__(self, s: Decoding) -> None:
        self._decode_target(s, "a")
        if not self.signals:
            raise NotModelled
        self.words, self.mask = s.sources(s.operand("b"), s.type), None

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            data = np.concatenate([grid.registers[slot][lane] for slot in self.words]).view(np.uint8)
            self._deliver(grid, lane, data, range(0))
        return True
