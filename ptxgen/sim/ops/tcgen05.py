"""The `tcgen05` instructions that one thread starts for a block or a pair: `mma`, `cp` and `commit`."""

from typing import NamedTuple

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.syntax import Address, Integer, scalars
from ptxgen.sim import events
from ptxgen.sim.events import MBARRIER_BYTES, AsyncWork, Group, Proxy, Ranges, Scope
from ptxgen.sim.operands.decoding import Decoding, Pointer
from ptxgen.sim.ops.copies import GroupOp, multicast_shifts
from ptxgen.sim.ops.mbarrier import Arrive
from ptxgen.sim.ops.shared_matrices import Operand, locate_rows, read_matrix
from ptxgen.sim.ops.tensor_allocation import LANE_BITS, TensorMemory, group_of
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.stops import NotModelled, Undecided
from ptxgen.sim.values import fragments
from ptxgen.sim.values.shared_matrix import PIECE, SharedMatrix

TCGEN05 = Group("tcgen05.commit", has_read_wait=False, work="mma")
_BARE_ADDRESS = "`tcgen05.commit` takes a shared address even where it names no state space"
_ROW_BYTES = 32
# By their numbers in an instruction descriptor.
_SUMS = ("f16", "f32", "s32")
_ELEMENTS = {
    "kind::f16": {0: "f16", 1: "bf16"},
    "kind::tf32": {2: "tf32"},
    "kind::f8f6f4": {0: "e4m3", 1: "e5m2"},
    "kind::i8": {0: "u8", 1: "s8"},
}
_LANES = np.arange(128)
# The row of the source that each lane gets.
_COPIED_ROWS = {
    "warpx4": _LANES % 32,
    "warpx2::02_13": _LANES % 64,
    "warpx2::01_23": _LANES // 64 * 32 + _LANES % 32,
    "128x128b": _LANES,
    "128x256b": _LANES,
}


class _Product(NamedTuple):
    """What an instruction descriptor says. `a` and `b` are one block's parts."""

    sum: str
    a: Operand
    b: Operand
    sign: int
    saturates: bool


class _Work(Op):
    proxy = Proxy.ASYNC

    def __init__(self, s: Decoding) -> None:
        s.layout.program.has_tensor_memory = True
        self.target, self.blocks = _tensor_pointer(s, 0), 1 + s.has("cta_group::2")

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            self.start(grid, lane, group_of(grid, self, lane, self.blocks))
        return True

    def start(self, grid: Grid, lane: Array, blocks: range) -> None:
        raise NotImplementedError

    def described(self, grid: Grid, lane: Array, slot: int) -> SharedMatrix:
        descriptor = int(grid.registers[slot][lane[0]])
        if descriptor >> 52 & 1:
            raise Undecided("a descriptor with an absolute leading address is not modelled", self.place.span)
        if descriptor >> 46 & 7 != 1 or descriptor >> 61 in (3, 5, 7):
            action = f"gives `{self.text}` the matrix descriptor {descriptor:#x}, which is not in its format"
            help = "set bit 46, and put the swizzle in bits 61 to 63: 2, 4 or 6 for 128, 64 or 32 bytes"
            raise grid.fault("invalid-descriptor", action, self, lane, help)
        return SharedMatrix.of_tcgen05(descriptor)._replace(slot=slot)


class TensorProduct(_Work):
    """`tcgen05.mma`. In a pair, each block has half of the rows of A, of B and of the result."""

    def __init__(self, s: Decoding) -> None:
        if s.has("ws", "sp", "block_scale", "ashift"):
            raise NotModelled
        super().__init__(s)
        self.elements, operands = _ELEMENTS[s.choice(_ELEMENTS)], s.instruction.operands
        self.a = _tensor_pointer(s, 1) if isinstance(operands[1], Address) else s.control(1, "b64")
        self.b, self.shape = s.control(2, "b64"), s.control(3)
        masked = len(scalars(s.operand(4))) > 1
        self.masks = s.sources(s.operand(4), "b32") if masked else []
        self.adds, scale = s.control(4 + masked, "pred"), operands[5 + masked :]
        self.scale = 0.5 ** scale[0].value if scale and isinstance(scale[0], Integer) else 1

    def start(self, grid: Grid, lane: Array, blocks: range) -> None:
        product, memory = self._product(grid, lane), grid.unit(TensorMemory)
        matrix = self.described(grid, lane, self.b)
        halves = [read_matrix(grid, self, lane, block, matrix, product.b) for block in blocks]
        b = np.concatenate([values for values, _ in halves])
        reads = [Ranges(lane.repeat(len(places)), places, PIECE) for _, places in halves]
        first, column = _address(grid, lane, self.target)
        folds = self._folds(product)
        lanes = first + self._lanes(product.a.rows * folds)
        columns = range(column, column + len(b) // folds)
        writes = [memory.ranges(self, lane, block, lanes, columns) for block in blocks]
        operands = [self._read_a(grid, lane, block, product.a, reads) for block in blocks]
        adds = bool(grid.registers[self.adds][lane[0]])
        grid.report(self, lane, AsyncWork(self.proxy, reads, writes, TCGEN05, accumulates=adds))
        masks = np.array([grid.registers[slot][lane[0]] for slot in self.masks] or [0] * 8, np.uint32)
        for block, a, kept in zip(
            blocks, operands, fragments.unpack(masks.view(np.uint8), 1).reshape(-1, 128), strict=False
        ):
            total = np.concatenate(np.hsplit(product.sign * a @ b.T, folds))
            cells = memory.words[block, :, columns.start : columns.stop]
            if adds:
                total += self.scale * fragments.decode(
                    product.sum, cells[lanes].astype(f"u{fragments.BITS[product.sum] // 8}")
                )
            written = kept[lanes] == 0
            cells[lanes[written]] = fragments.encode(product.sum, total[written], product.saturates)

    def spoilt(self, grid: Grid, lane: Array, block: int, operands: list[Array | None]) -> Array:
        """The masks of a block's result, from those of each block's B and then A, where there are any.

        An undefined bit spoils its row of A or its column of B, and nothing else.
        """
        product, a = self._product(grid, lane), operands[self.blocks + block % self.blocks]
        halves = (
            np.zeros(product.b.rows, bool) if b is None else product.b.rows_with(b)
            for b in operands[: self.blocks]
        )
        spoilt = np.tile(np.concatenate([*halves]), (product.a.rows, 1))
        if a is not None and isinstance(self.a, int):
            spoilt[product.a.rows_with(a)] = True
        elif a is not None:
            spoilt[(a.view(np.uint32)[..., None] & LANE_BITS).any(axis=1).ravel()] = True
        by_lane = np.concatenate(np.hsplit(spoilt, self._folds(product)))
        masks: Array = LANE_BITS @ by_lane.reshape(-1, len(LANE_BITS), by_lane.shape[1])
        return masks.view(np.uint8)

    def _folds(self, product: _Product) -> int:
        """In a pair, 64 rows take all lanes: the upper ones hold the second half of the columns."""
        return 2 if self.blocks == 2 and product.a.rows == 64 else 1

    def _lanes(self, rows: int) -> Array:
        """64 rows take 16 lanes of each warp's 32."""
        return _LANES if rows == 128 else _LANES[_LANES % 32 < 16]

    def _read_a(self, grid: Grid, lane: Array, block: int, a: Operand, reads: list[Ranges]) -> Array:
        if isinstance(self.a, int):
            values, places = read_matrix(grid, self, lane, block, self.described(grid, lane, self.a), a)
            reads.append(Ranges(lane.repeat(len(places)), places, PIECE))
            return values
        (first, column), memory = _address(grid, lane, self.a), grid.unit(TensorMemory)
        lanes = first + (self._lanes(a.rows) if self.blocks == 1 else _LANES[: a.rows])
        columns = range(column, column + _ROW_BYTES // 4)
        reads.append(memory.ranges(self, lane, block, lanes, columns))
        return fragments.decode(a.element, memory.words[block, lanes, columns.start : columns.stop])

    def _product(self, grid: Grid, lane: Array) -> _Product:
        word = int(grid.registers[self.shape][lane[0]])
        m, n, total = (word >> 24 & 31) * 16, (word >> 17 & 63) * 8, word >> 4 & 3
        types = [self.elements.get(word >> shift & 7) for shift in (7, 10)]
        if "e4m3" in self.elements.values() and any(3 <= word >> shift & 7 <= 5 for shift in (7, 10)):
            raise Undecided("`tcgen05.mma` on 4-bit and 6-bit elements is not modelled", self.place.span)
        a, b = types
        fits = m // self.blocks in (64, 128) and 0 < n <= 256 and n % (8 * self.blocks) == 0
        if not (a and b and fits and total < len(_SUMS) and (total == 2) == (a[1:] == "8") and not word & 4):
            action = f"gives `{self.text}` the instruction descriptor {word:#x}, with M = {m} and N = {n}"
            help = "check its types against the instruction's kind, and its shape against the `cta_group`"
            raise grid.fault("invalid-descriptor", action, self, lane, help)
        k, sign = 8 * _ROW_BYTES // fragments.BITS[a], -1 if (word >> 13 ^ word >> 14) & 1 else 1
        parts = (
            Operand(a, m // self.blocks, k, bool(word >> 15 & 1)),
            Operand(b, n // self.blocks, k, bool(word >> 16 & 1)),
        )
        return _Product(_SUMS[total], *parts, sign, bool(word & 8))


class Copy(_Work):
    """`tcgen05.cp`. Each block of a pair copies from its own shared memory."""

    def __init__(self, s: Decoding) -> None:
        if s.has("b8x16"):
            raise NotModelled
        super().__init__(s)
        self.rows, self.source = _COPIED_ROWS[s.choice(_COPIED_ROWS)], s.control(1, "b64")
        self.size = PIECE << s.has("128x256b")

    def start(self, grid: Grid, lane: Array, blocks: range) -> None:
        (first, column), memory = _address(grid, lane, self.target), grid.unit(TensorMemory)
        matrix, columns = self.described(grid, lane, self.source), range(column, column + self.size // 4)
        for block in blocks:
            places = locate_rows(
                grid, self, lane, block, matrix, self.rows[-1] + 1, self.size, transposed=False
            )
            reads = [Ranges(lane.repeat(places.size), places.ravel(), PIECE)]
            writes = [memory.ranges(self, lane, block, first + _LANES, columns)]
            grid.report(self, lane, AsyncWork(self.proxy, reads, writes, TCGEN05))
            words = grid.memory.pieces(PIECE)[places[self.rows]].reshape(len(_LANES), -1).view(np.uint32)
            memory.words[block, :, columns.start : columns.stop] = words


class Commit(Arrive):
    """`tcgen05.commit`: one arrival, once all the thread's products and copies are over."""

    after = TCGEN05

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.scope, self.mask = (
            Scope.CLUSTER,
            s.control(1, "b16") if len(s.instruction.operands) > 1 else None,
        )

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            address = self.barrier.addresses(grid.registers, lane)
            is_bare = self.barrier.space == "generic" and address[0] >> 32 == 0
            if is_bare and grid.machine.assume(_BARE_ADDRESS):
                location = grid.locate(self, lane, "shared::cluster", address, MBARRIER_BYTES, MBARRIER_BYTES)
            else:
                location = self.locate(grid, lane)
            mask = None if self.mask is None else int(grid.registers[self.mask][lane[0]])
            for shift in multicast_shifts(grid, self, lane, mask, location):
                self.arrive_in_one_phase(grid, lane, self.find(grid, lane, int(location[0]) + shift))
        return True


def fence(s: Decoding) -> Op:
    return GroupOp(events.TensorMemoryFence(s.has("fence::after_thread_sync")))


def _tensor_pointer(s: Decoding, position: int) -> Pointer:
    if not isinstance(address := s.operand(position), Address):
        raise NotModelled
    return s.pointer_to(address.parts[0], "tmem")


def _address(grid: Grid, lane: Array, pointer: Pointer) -> tuple[int, int]:
    """Its lane and its column."""
    return divmod(int(pointer.addresses(grid.registers, lane)[0]), 1 << 16)
