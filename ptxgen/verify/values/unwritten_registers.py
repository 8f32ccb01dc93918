"""Notices the first read of a register that nothing has written, as a variable without a value gives.

Compilers leave such registers in many correct kernels, and mostly just copy them. So copies are followed
here, at little cost, and `Undefined` takes over only once something else reads one.
"""

import functools

import numpy as np

from ptxgen.analysis.registers import spread
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Aligned, Compute, Flow, Grid, MatrixOp, Op, Program, flow_of
from ptxgen.verify.values.origins import UnwrittenRegister
from ptxgen.verify.values.tracker import Trackers, before
from ptxgen.verify.values.undefined import Undefined

_MESSAGE = "this reads a variable that nothing has written"
_HELP = "give the variable a value on every path, such as a neutral one in the threads that load nothing"


class UnwrittenRegisters:
    """`Undefined` cannot see into a poll, so it gets the slots that are `replayed` only as they are read."""

    def __init__(self, grid: Grid, trackers: Trackers, undefined: Undefined, replayed: int) -> None:
        self.grid, self.trackers, self.undefined, self.replayed = grid, trackers, undefined, replayed
        at_start, copies = _candidates(flow_of(grid.program), replayed)
        self.blank = {slot: np.full(grid.size, bool(at_start >> slot & 1)) for slot in members(copies)}
        undefined.blank[grid] = self.blank
        for op in grid.program.code if copies else ():
            if not self.blank.keys().isdisjoint((*op.reads, *op.writes)):
                before(grid, op.pc, functools.partial(self._step, op))

    def _step(self, op: Op, lanes: Array) -> None:
        if not self.blank:
            return
        reads = set(op.reads)
        if isinstance(op, Aligned) and isinstance(op.inner, MatrixOp):
            reads -= set(op.inner.ignored(self.grid, lanes))
        found = np.zeros(len(lanes), bool)
        for slot in self.blank.keys() & reads:
            found |= self.blank[slot][lanes]
        if found.any() and not (_is_copy(op) and op.writes[0] in self.blank):
            self._hand_over(op, lanes)
            found[:] = False
        for slot in self.blank.keys() & op.writes:
            self.blank[slot][lanes] = found

    def _hand_over(self, op: Op, lanes: Array) -> None:
        grid, code = self.grid, self.grid.program.code
        self.trackers.start(self.undefined)
        for slot, blank in self.blank.items():
            takers = (lanes if slot in op.reads else lanes[:0]) if self.replayed >> slot & 1 else None
            if len(
                holders := np.flatnonzero(blank & grid.alive) if takers is None else takers[blank[takers]]
            ):
                blank[holders] = False
                reader = op if slot in op.reads else next((o for o in code if slot in o.reads), op)
                origin = functools.partial(unset_at, reader)
                number = self.undefined.origins.number((reader, _MESSAGE), origin)
                self.undefined.spoil(grid, holders, [slot], number)
        for slot in members(bits(self.blank) & ~self.replayed):
            del self.blank[slot]
        self.undefined.step(grid, op, lanes)


def unset_at(reader: Op) -> UnwrittenRegister:
    return UnwrittenRegister("uninitialized-read", _MESSAGE, reader.place, _HELP)


def unset_results(op: Compute, values: list[Array], unset: list[Array]) -> Array:
    """Within a poll: the lanes whose results have no value, given those whose sources have none."""
    if op.opcode == "selp":
        return np.asarray(np.where(values[2], *unset[:2]) | unset[2])
    if op.opcode in ("and", "or") and values[0].dtype == bool:
        a, b = (u | (value == (op.opcode == "and")) for value, u in zip(values, unset, strict=True))
        return np.asarray(a & b & (unset[0] | unset[1]))  # unless one of them settles it
    return np.asarray(np.any(unset, axis=0))


def has_unwritten_registers(program: Program) -> bool:
    return bool(_candidates(flow_of(program), 0)[0])


def _is_copy(op: Op) -> bool:
    return isinstance(op, Compute) and op.opcode == "mov" and len(op.reads) == len(op.writes) == 1


@functools.lru_cache(maxsize=16)
def _candidates(flow: Flow, replayed: int) -> tuple[int, int]:
    """As bits: PTX's registers that some path reads before writing them, and those with their copies."""
    registers = (n for n in members(flow.live[0]) if flow.slots[n].kind == "register")
    at_start = bits(n for n in registers if flow.slots[n].key in (0, "carry"))
    ops = (op for op in flow.code if _is_copy(op) or (op.thread_local and flow.writes[op.pc] & replayed))
    copies = [(flow.reads[op.pc], flow.writes[op.pc]) for op in ops]
    return at_start, at_start and spread(at_start, copies)
