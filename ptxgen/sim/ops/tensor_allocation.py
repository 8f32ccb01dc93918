"""Tensor memory and its allocation. A block has 128 lanes of 512 columns of 32 bits.

Every access takes 16 lanes or none of them, so events name one location for each 16 lanes of a column.
"""

from __future__ import annotations

import numpy as np

from ptxgen.backend import POISON, Array
from ptxgen.ptx.occupancy import blocks_per_multiprocessor
from ptxgen.sim import events
from ptxgen.sim.events import Ranges, TensorAllocation
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.shared_matrices import uniform
from ptxgen.sim.ops.warp import Aligned, Collective
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.spaces import TENSOR_CELL, TENSOR_COLUMNS, TENSOR_LANES, TENSOR_SLICE
from ptxgen.sizes import WARP

ALLOCATION_HELP = (
    f"allocate in one warp only, and no more than {TENSOR_COLUMNS} columns at a time; with `.cta_group::2`, "
    "one warp of each block of the pair must take part, with the same count"
)
LANE_BITS = 1 << np.arange(TENSOR_SLICE, dtype=np.uint32)  # in a location's mask of undefined bits
_COLUMN_COUNTS = (32, 64, 128, 256, 512)


class TensorMemory:
    """`held` has each block's allocations by their first column, and `freed` its last `dealloc`."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.words = np.zeros((grid.shape.blocks, TENSOR_LANES, TENSOR_COLUMNS), np.uint32)
        self.held: list[dict[int, tuple[int, Op, Array]]] = [{} for _ in range(grid.shape.blocks)]
        self.latest: dict[int, tuple[int, Op]] = {}  # each block's last allocation, freed or not
        self.freed: dict[int, Op] = {}
        self.relinquished: dict[int, Op] = {}
        self.waiting: list[list[tuple[_Request, Array, int]]] = [[] for _ in range(grid.shape.blocks)]
        grid.at_exit.append(self._check_freed)

    def ranges(self, op: Op, lane: Array, block: int, lanes: Array, columns: range) -> Ranges:
        """These columns of these lanes. Raises `Fault` unless the lane's block has allocated them."""
        own, slices = int(lane[0]) // self.grid.shape.stride, np.unique(lanes // TENSOR_SLICE)
        held = sum(
            max(min(at + n, columns.stop) - max(at, columns.start), 0)
            for at, (n, *_) in self.held[own].items()
        )
        if held < len(columns) or lanes.max() >= TENSOR_LANES:
            where = f"lanes {lanes.min()} to {lanes.max()} and columns {columns[0]} to {columns[-1]}"
            notes = self.freed[own].place.notes("freed here") if own in self.freed else []
            action = f"uses {where} of tensor memory, which are not all allocated"
            help = "start from the address that `tcgen05.alloc` wrote, stay within its columns, and free last"
            raise self.grid.fault("invalid-tensor-memory", action, op, lane, help, notes)
        starts = self.grid.spaces.tensor_location(block, slices, columns.start)
        return Ranges(lane.repeat(len(starts)), starts, len(columns) * TENSOR_CELL)

    def room(self, block: int, count: int) -> int | None:
        """Where blocks can share a multiprocessor, every other cluster gets its columns from the top."""
        grid, starts = self.grid, range(0, TENSOR_COLUMNS, count)
        binary, shared = grid.launch.binary, grid.program.dynamic_shared.offset + grid.launch.shared_bytes
        registers = binary.registers.get(grid.launch.entry, 0)
        shares = blocks_per_multiprocessor(binary.target, grid.shape.threads, shared, registers) > 1
        for start in starts[:: -1 if shares and block // grid.shape.cluster_size % 2 else 1]:
            if all(at + n <= start or start + count <= at for at, (n, *_) in self.held[block].items()):
                return start
        return None

    def serve(self, blocks: range) -> None:
        """Grant the first request of each of the blocks that allocate together, for as long as all can be."""
        queues = [self.waiting[block] for block in blocks]
        while all(queues):
            if len({(type(op), count) for (op, _, count), *_ in queues}) > 1:
                return
            if isinstance(queues[0][0][0], _Allocate) and self.room(blocks[0], queues[0][0][2]) is None:
                return
            for block, (op, warp, count) in zip(blocks, [queue.pop(0) for queue in queues], strict=True):
                op.grant(self.grid, block, warp, count)
                self.grid.unblock(warp)
            self.grid.machine.changes += 1

    def _check_freed(self, exit: Op, blocks: Array) -> None:
        for block in blocks.tolist():
            for count, op, lane in self.held[block].values():
                action = f"allocates {count} columns of tensor memory, which its block never frees"
                help = "end with a block barrier, and then `tcgen05.dealloc` in one warp"
                notes = exit.place.notes("the block's last thread exits here")
                raise self.grid.fault("leaked-tensor-memory", action, op, lane, help, notes)


def group_of(grid: Grid, op: Op, lanes: Array, size: int) -> range:
    """The first lane's block, or its pair."""
    if grid.shape.cluster_size % size:
        action = f"executes `{op.text}` in a cluster of {grid.shape.cluster_size}"
        raise grid.fault("invalid-tensor-memory", action, op, lanes, "launch it in pairs of blocks")
    first = int(lanes[0]) // grid.shape.stride // size * size
    return range(first, first + size)


class Allocation(Aligned):
    """`alloc` and `dealloc`, as if between two `__syncwarp()`. They wait for room, and for the pair."""

    orders_memory = True

    def awaited(self, grid: Grid, lanes: Array) -> str:
        return f"at `{self.text}` for the rest of the warp or of the pair, or for free columns"


class _Request(Op):
    def __init__(self, s: Decoding) -> None:
        self.count, self.blocks = s.control(1), 1 + s.has("cta_group::2")

    def run(self, grid: Grid, lanes: Array) -> bool:
        memory = grid.unit(TensorMemory)
        for warp in lanes.reshape(-1, WARP):
            queue = memory.waiting[int(warp[0]) // grid.shape.stride]
            count = self.checked(grid, warp, uniform(grid, self, warp, self.count, "a count"))
            queue.append((self, warp, count))
            queue.sort(key=lambda request: isinstance(request[0], _Allocate))  # freeing makes room
            memory.serve(group_of(grid, self, warp, self.blocks))
        return False

    def checked(self, grid: Grid, warp: Array, count: int) -> int:
        return count

    def grant(self, grid: Grid, block: int, warp: Array, count: int) -> None:
        raise NotImplementedError


class _Allocate(_Request):
    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.target = s.pointer("destination")

    def checked(self, grid: Grid, warp: Array, count: int) -> int:
        memory, block = grid.unit(TensorMemory), int(warp[0]) // grid.shape.stride
        most, before = memory.latest.get(block, (TENSOR_COLUMNS, None))
        if (closed := memory.relinquished.get(block)) or count not in _COLUMN_COUNTS or count > most:
            notes = before.place.notes(f"its block allocated {most} here") if before else []
            notes += closed.place.notes("its block gave up the right to allocate here") if closed else []
            help = (
                "ask for a power of two from 32 to 512, and for no more than the last time, "
                "before `tcgen05.relinquish_alloc_permit`"
            )
            action = f"cannot allocate {count} columns of tensor memory"
            raise grid.fault("invalid-tensor-memory", action, self, warp, help, notes)
        return count

    def grant(self, grid: Grid, block: int, warp: Array, count: int) -> None:
        memory, lane = grid.unit(TensorMemory), warp[:1]
        start, location = memory.room(block, count) or 0, self.target.locate_own(grid, self, lane, 4)
        memory.held[block][start], memory.latest[block] = (count, self, lane), (count, self)
        memory.words[block, :, start : start + count] = POISON * 0x01010101
        grid.report(self, lane, events.Access(location, 4, writes=True))
        grid.report(self, warp, TensorAllocation("alloc", range(start, start + count), self.blocks > 1))
        grid.memory.store(location, np.array([start], np.uint32))


class _Free(_Request):
    """It counts as a write that leaves no value, so that it races with every use that may come later."""

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.address = s.control(0)

    def checked(self, grid: Grid, warp: Array, count: int) -> int:
        memory, block = grid.unit(TensorMemory), int(warp[0]) // grid.shape.stride
        start = uniform(grid, self, warp, self.address, "an address")
        if memory.held[block].get(start, (0,))[0] != count or not count:
            notes = memory.freed[block].place.notes("freed here") if block in memory.freed else []
            action = f"frees {count} columns of tensor memory at {start:#x}, which are no allocation"
            help = "free it once, in one warp, with the address and the count of `tcgen05.alloc`"
            raise grid.fault("invalid-tensor-memory", action, self, warp, help, notes)
        return count

    def grant(self, grid: Grid, block: int, warp: Array, count: int) -> None:
        memory, start = grid.unit(TensorMemory), int(grid.registers[self.address][warp[0]])
        columns = range(start, start + self.checked(grid, warp, count))  # another warp may have freed them
        users, starts, size = memory.ranges(self, warp[:1], block, np.arange(TENSOR_LANES), columns)
        grid.report(self, users, events.Access(starts, size, writes=True, discards=True))
        grid.report(self, warp, TensorAllocation("dealloc", columns, self.blocks > 1))
        del memory.held[block][start]
        memory.freed[block] = self


class _Relinquish(Op):
    def run(self, grid: Grid, lanes: Array) -> bool:
        for warp in lanes.reshape(-1, WARP):
            grid.unit(TensorMemory).relinquished[int(warp[0]) // grid.shape.stride] = self
            grid.report(self, warp, TensorAllocation("relinquish", range(0), in_pair=False))
        return True


def decode(s: Decoding) -> None:
    s.layout.program.has_tensor_memory = True
    if s.has("relinquish_alloc_permit"):
        s.emit(Aligned(_Relinquish()))
    else:
        s.emit(Allocation(_Allocate(s) if s.has("alloc") else _Free(s)))
        s.emit(Collective()).orders_memory = True
