"""`wgmma`. A product is computed at once here. The verifier checks that any later time would do."""

from collections.abc import Iterable

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.syntax import Integer, scalars
from ptxgen.sim import events
from ptxgen.sim.events import AsyncWork, Group, Proxy, Ranges, RegisterOperands
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.copies import GroupOp, immediate
from ptxgen.sim.ops.matrices import MatrixOp
from ptxgen.sim.ops.shared_matrices import Operand, read_matrix, uniform
from ptxgen.sim.ops.warp import Warpgroup
from ptxgen.sim.state.grid import Grid
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.values import fragments
from ptxgen.sim.values.fragments import Fragment
from ptxgen.sim.values.model import Form
from ptxgen.sim.values.shared_matrix import PIECE, SharedMatrix
from ptxgen.sizes import WARP, WARPGROUP

WGMMA = Group("wgmma", has_read_wait=False, work="mma", threads=WARPGROUP)
_WARPS = np.arange(0, WARPGROUP, WARP)
_M = 64
_ROW_BYTES = 32


class Multiply(MatrixOp):
    """`wgmma.mma_async`. It reads its operands by position, since A may be registers or a descriptor."""

    proxy = Proxy.ASYNC

    def __init__(self, s: Decoding) -> None:
        form, sparse = Form(s.instruction), s.has("sp")
        d_type, a_type, b_type = (form.choice(fragments.BITS) for _ in range(3))
        (m, n, k), self.saturates = fragments.dimensions(form.untaken), s.has("satfinite")
        d, a, b, *rest = s.instruction.operands
        self.d_fragment = Fragment(d_type, m // len(_WARPS), n)
        self.a_fragment = Fragment.of_operand(a_type, m // len(_WARPS), k >> sparse)
        in_registers = len(scalars(a)) > 1
        self.a = s.sources(a, "b32") if in_registers else [s.steering(a, "b64")]
        self.b = s.steering(b, "b64")
        self.metadata = s.source(rest[0], "b32") if sparse else None
        self.selector = immediate(s, 4) if sparse else 0
        self.adds = s.control(3 + 2 * sparse, "pred")
        flags = [part.value if isinstance(part, Integer) else None for part in rest[1 + 2 * sparse :]]
        self.negates = flags[:2].count(1) == 1
        *_, transposes_a, transposes_b = map(bool, (0, 0, *flags[2:]))
        self.a_operand = Operand(a_type, m, k >> sparse, transposes_a)
        self.b_operand = Operand(b_type, n, k, transposes_b)
        self.d = s.results(d, "b32")
        counts = len(self.d_fragment.registers), len(self.a_fragment.registers) if in_registers else 1
        is_whole = m == _M and k * fragments.BITS[b_type] == 8 * _ROW_BYTES << sparse
        if None in flags or not is_whole or (len(s.sources(d, "b32")), len(self.a)) != counts:
            raise NotModelled
        self.registers = RegisterOperands(tuple(self.a) * in_registers, tuple(self.d), (n, k))
        self.inputs = [*self.d, *self.registers.reads] + ([] if self.metadata is None else [self.metadata])

    def run(self, grid: Grid, lanes: Array) -> bool:
        for group in lanes.reshape(-1, WARPGROUP):
            self._multiply(grid, group)
        return True

    def _multiply(self, grid: Grid, lanes: Array) -> None:
        first, registers = int(lanes[0]), grid.registers
        own, warps = slice(first, first + WARPGROUP), first + _WARPS
        b, places = self._read(grid, lanes, self.b, self.b_operand)
        reads = [(warps.repeat(len(places)), np.tile(places, len(warps)))]
        if len(self.a) > 1:
            a = self.a_fragment.gather([registers[slot][own] for slot in self.a])
        else:
            a, places = self._read(grid, lanes, self.a[0], self.a_operand)
            reads.append((warps.repeat(len(places) // len(warps)), places))  # each warp its own rows
        readers, starts = map(np.concatenate, zip(*reads, strict=True))
        work = AsyncWork(self.proxy, [Ranges(readers, starts, PIECE)], [], WGMMA, registers=self.registers)
        grid.report(self, lanes, work)
        if self.metadata is not None:
            a = fragments.expand_sparse(
                a, self.a_operand.element, registers[self.metadata][own], self.selector
            )
        total = (-a if self.negates else a) @ b.T
        if uniform(grid, self, lanes, self.adds, "`scale-d`"):
            total += self.d_fragment.gather([registers[slot][own] for slot in self.d])
        for slot, words in zip(self.d, self.d_fragment.scatter(total, self.saturates), strict=True):
            registers[slot][own] = words

    def loaded(self, grid: Grid, lanes: Array, rows: Array, inputs: list[Array]) -> Iterable[Array]:
        """An undefined bit spoils its row of A or its column of B, and nothing else."""
        sums, more = inputs[: len(self.d)], inputs[len(self.d) :]
        b_pieces = (
            self.b_operand.rows * self.b_operand.k * fragments.BITS[self.b_operand.element] // (8 * PIECE)
        )
        spoilt = np.zeros((_M, self.b_operand.rows), bool) | self.b_operand.rows_with(rows[:b_pieces])
        if len(self.a) > 1:
            words = np.array(more[: len(self.a)]).reshape(
                2, 2, len(_WARPS), 8, 4
            )  # half of K, half of the rows
            spoilt |= np.asarray(words.any(axis=(0, 4))).swapaxes(0, 1).reshape(_M, 1)
        else:
            spoilt |= self.a_operand.rows_with(rows[len(_WARPS) * b_pieces :])[:, None]
        spoilt |= self.metadata is not None and more[-1].any()
        masks = self.d_fragment.masks(spoilt)
        return masks | np.array(sums) if grid.registers[self.adds][lanes[0]] else masks

    def ignored(self, grid: Grid, lanes: Array) -> Iterable[int]:
        return () if grid.registers[self.adds][lanes].any() else self.d

    def _read(self, grid: Grid, lanes: Array, slot: int, operand: Operand) -> tuple[Array, Array]:
        matrix = SharedMatrix.of_wgmma(uniform(grid, self, lanes, slot, "a descriptor"))._replace(slot=slot)
        return read_matrix(grid, self, lanes[:1], int(lanes[0]) // grid.shape.stride, matrix, operand)


def decode(s: Decoding) -> None:
    if s.has("mma_async"):
        multiply = Multiply(s)
        s.emit(Warpgroup(multiply, multiply.registers))
    elif s.has("wait_group"):
        s.emit(Warpgroup(GroupOp(events.WaitGroup(WGMMA, immediate(s, 0), only_reads=False))))
    else:
        s.emit(Warpgroup(GroupOp(events.RegisterFence() if s.has("fence") else events.Commit(WGMMA))))
