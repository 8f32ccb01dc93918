"""Loads and stores of whole matrices by a warp: `ldmatrix`, `stmatrix` and those of `wmma`."""

from collections.abc import Iterable, Sequence

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.values import storage
from ptxgen.sim.values.fragments import BITS, dimensions, unpack
from ptxgen.sim.values.matrix import wmma_fragment
from ptxgen.sim.values.shared_matrix import PIECE
from ptxgen.sim.values.warp import fragment_bytes
from ptxgen.sizes import WARP

_PACKED_BITS = {"b4x16_p64": 4, "b6x16_p32": 6}


class MatrixOp(Op):
    """Whole warps take the registers `inputs`, and either store them or load and set their `writes`.

    The verifier passes masks of undefined bits through its methods, to learn where those end up.
    """

    inputs: Sequence[int] = ()

    def stored(self, inputs: list[Array]) -> Array:
        """A row of bytes for each access."""
        raise NotImplementedError

    def loaded(self, grid: Grid, lanes: Array, rows: Array, inputs: list[Array]) -> Iterable[Array]:
        raise NotImplementedError

    def ignored(self, grid: Grid, lanes: Array) -> Iterable[int]:
        """The inputs that these lanes only overwrite."""
        return ()


class Matrix(MatrixOp):
    """`ldmatrix` and `stmatrix`, run on whole warps. Lane `i` of a warp gives the address of row `i`."""

    def __init__(self, s: Decoding) -> None:
        self.order = fragment_bytes(s.choice(("m8n8", "m8n16", "m16n8", "m16n16")), s.has("trans"))
        self.packed_bits = _PACKED_BITS[s.choice(_PACKED_BITS)] if s.has(*_PACKED_BITS) else 0
        self.pointer, stores = s.pointer("a"), s.instruction.opcode == "stmatrix"
        self.inputs = s.sources(s.operand(1), "b32") if stores else []
        self.count = len(self.inputs or s.results(s.operand(0), "b32"))

    def run(self, grid: Grid, lanes: Array) -> bool:
        holders = lanes[lanes % WARP < 8 * self.count]
        return _move(grid, self, lanes, holders, self.pointer.locate_own(grid, self, holders, PIECE), PIECE)

    def stored(self, inputs: list[Array]) -> Array:
        words = np.stack([fragment.reshape(-1, WARP) for fragment in inputs], axis=1)
        matrices = words.view(np.uint8).reshape(-1, len(self.order))
        return matrices.take(np.argsort(self.order), axis=1).reshape(-1, PIECE)

    def loaded(self, grid: Grid, lanes: Array, rows: Array, inputs: list[Array]) -> Iterable[Array]:
        if self.packed_bits:
            rows = unpack(rows[:, : 2 * self.packed_bits], self.packed_bits)
        words = rows.reshape(-1, len(self.order)).take(self.order, axis=1).view(np.uint32)
        return words.reshape(-1, self.count, WARP).swapaxes(0, 1).reshape(self.count, -1)


class WarpMatrix(MatrixOp):
    """`wmma.load` and `wmma.store`. Each lane moves the elements of its own fragment."""

    def __init__(self, s: Decoding) -> None:
        matrix = s.choice("abcd")
        fragment = wmma_fragment(matrix, s.choice(BITS), dimensions(s.instruction.qualifiers))
        # Memory holds lines of `length` elements, `stride` elements apart. A fragment of B is transposed.
        by_rows, self.bits = s.has("row") != (matrix == "b"), BITS[fragment.element]
        run, self.length = (fragment.run, fragment.columns) if by_rows else (1, fragment.rows)
        self.lines, self.offsets = (part[:, ::run] for part in fragment.places[:: 1 if by_rows else -1])
        self.size, self.pointer = run * self.bits // 8, s.pointer("a")
        self.stride = s.control(2) if len(s.instruction.operands) > 2 else None
        word = fragment.registers[0]
        self.inputs = s.sources(s.operand(1), word) if s.has("store") else []
        self.count, self.word = len(self.inputs or s.results(s.operand(0), word)), storage(word)

    def run(self, grid: Grid, lanes: Array) -> bool:
        registers, per_lane = grid.registers, self.lines.shape[1]
        first, line_bytes = lanes[::WARP], self.length * self.bits // 8
        starts = self.pointer.addresses(registers, lanes).reshape(-1, WARP)
        strides = np.full(len(lanes), self.length) if self.stride is None else registers[self.stride][lanes]
        pitches = strides.astype(np.int64).reshape(-1, WARP) * self.bits // 8
        if (differs := ((starts != starts[:, :1]) | (pitches != pitches[:, :1])).ravel()).any():
            action = f"gives `{self.text}` another address or stride than the first lane of its warp"
            raise grid.fault(
                "divergent-warp", action, self, lanes[differs], "derive both from the warp's number"
            )
        if (odd := ((starts | pitches)[:, 0] % (align := min(line_bytes, PIECE))) != 0).any():
            action = f"gives `{self.text}` an address or a stride that is no multiple of {align} bytes"
            raise grid.fault(
                "misaligned-access", action, self, first[odd], "align the matrix, and pad its rows"
            )
        addresses = starts[..., None] + self.lines * pitches[..., None] + self.offsets * self.bits // 8
        movers = lanes.repeat(per_lane)
        locations = grid.locate(
            self, movers, self.pointer.space, addresses.ravel(), self.size, self.size, self.pointer.base
        )
        if (local := grid.spaces.is_local(locations)).any():
            action = f"gives `{self.text}` an address in local memory"
            help = "keep the matrix in shared or global memory"
            raise grid.fault("out-of-bounds", action, self, movers[local], help)
        return _move(grid, self, lanes, movers, locations, self.size)

    def stored(self, inputs: list[Array]) -> Array:
        return np.stack(inputs, axis=1).view(np.uint8).reshape(-1, self.size)

    def loaded(self, grid: Grid, lanes: Array, rows: Array, inputs: list[Array]) -> Iterable[Array]:
        words = rows.reshape(len(lanes), -1).view(self.word).T
        return (words[number % len(words)] for number in range(self.count))


def _move(grid: Grid, op: MatrixOp, lanes: Array, movers: Array, locations: Array, size: int) -> bool:
    grid.report(op, movers, events.Access(locations, size, writes=bool(op.inputs)))
    if op.inputs:
        grid.memory.pieces(size)[locations] = op.stored([grid.registers[slot][lanes] for slot in op.inputs])
        return True
    for slot, words in zip(
        op.writes, op.loaded(grid, lanes, grid.memory.pieces(size)[locations], []), strict=True
    ):
        grid.registers[slot][lanes] = words
    return True
