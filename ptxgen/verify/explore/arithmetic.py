"""Results that PTX does not specify to the bit, where they decide a branch or an address.

A test of approximated data is left alone. Another result is like other data, and so another launch.
"""

import functools
import re

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Branch, Compute, Flow, Grid, Load, Op, Store, carriers, flow_of
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.values.tracker import arms_of, before, computed_from, data_slots

_BY_ZERO = "this divides by zero, as a zeroed buffer can make it do, and PTX leaves the result open"
_PAST_MASK = "this `fns` starts beyond bit 31, and PTX leaves the result open"
_APPROXIMATE, _TO_INTEGER = re.compile(r"\w+\.(approx|full)(\.ftz)?\.f32"), re.compile(r"cvt\.r.i\.")
_FRACTION, _EXPONENT = 0x7FFFFF, 0xFF << 23


class OpenArithmetic:
    """Notices operands that leave a result open, and gives approximations the placement's error."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.flow = grid, flow_of(grid.program)
        self.dependences: list[ScheduleDependence] = []
        for op in _partial_operations(self.flow):
            before(grid, op.pc, functools.partial(self._check_operand, op))
        for op in _steering_approximations(self.flow):
            grid.machine.choosers.add("approximation")
            if error := grid.machine.placement.error:
                grid.code[op.pc] = _WithError(op, grid.code[op.pc], error)

    def _check_operand(self, op: Compute, lanes: Array) -> None:
        operand = self.grid.registers[op.reads[1]][lanes]
        is_open, message = (operand > 31, _PAST_MASK) if op.opcode == "fns" else (operand == 0, _BY_ZERO)
        if is_open.any() and all(d.op is not op for d in self.dependences):
            self.dependences.append(ScheduleDependence(op, message, self.flow, {op.pc + 1: bits(op.writes)}))


class _WithError(Op):
    """One unit in the last place is enough to cross the whole number that an exact result would be.

    Powers of two are taken to be exact, as in `rcp(4)`, `lg2(8)` and `ex2(3)`.
    """

    def __init__(self, op: Compute, runner: Op, error: int) -> None:
        self.pc, self.place, self.text = op.pc, op.place, op.text
        self.op, self.runner, self.error = op, runner, error

    def run(self, grid: Grid, lanes: Array) -> bool:
        source, results = grid.registers[self.op.reads[-1]][lanes], grid.registers[self.op.writes[0]]
        goes_on = self.runner.run(grid, lanes)
        is_exact = (results[lanes] if self.op.opcode == "ex2" else source) & _FRACTION == 0
        is_exact |= np.isin(results[lanes] & _EXPONENT, (0, _EXPONENT))
        results.view(np.int32)[lanes[~is_exact]] += self.error
        return goes_on


@functools.lru_cache(maxsize=16)
def _partial_operations(flow: Flow) -> list[Compute]:
    """Those that have no defined result for some values of their second operand."""
    ops = (op for op in flow.code if isinstance(op, Compute) and op.opcode in ("div", "rem", "fns"))
    return [op for op in ops if op.text[-3] != "f"]


@functools.lru_cache(maxsize=16)
def _steering_approximations(flow: Flow) -> list[Compute]:
    """Those that may be cut to an integer for an address, or be tested with no loaded data involved."""
    ops = [op for op in flow.code if isinstance(op, Compute) and op.opcode not in ("", "mov")]
    if not (approximations := [op for op in ops if _APPROXIMATE.fullmatch(op.text)]):
        return []
    accesses = [op for op in flow.code if isinstance(op, Load | Store) and op.pointer.space != "global"]
    onward = [*carriers(flow.code, flow.slots), [slot for op in accesses for slot in op.writes]]
    for slot in (slot for op in accesses if isinstance(op, Store) for slot in op.sources):
        onward[slot].append(len(flow.slots))  # one more node stands for shared and local memory
    sources, controls = graph.reverse(onward), {slot for op in flow.code for slot in op.controls}
    addresses = graph.reachable(sources, controls)
    cuts = (op for op in ops if _TO_INTEGER.match(op.text) and op.writes[0] in addresses)
    indices = graph.reachable(sources, (op.reads[0] for op in cuts))
    branches = (op for op in flow.code if isinstance(op, Branch) and op.reads)
    tests = bits(op.reads[0] for op in branches if not arms_of(flow, op.pc).only_computes) | bits(controls)
    data = data_slots(flow)
    tested = (op for op in approximations if not data & flow.reads[op.pc])
    chosen = {op for op in tested if tests & ~data & computed_from(flow, flow.writes[op.pc])}
    return [op for op in approximations if op in chosen or op.writes[0] in indices]
