"""Registers that a `wgmma` reads or writes: nothing else may touch them until a wait covers it.

The compiler copies such registers freely, around `asm` statements and at the ends of loops, and ptxas merges
the copies again. So a `mov` is no access here: its result takes on the state of its source. But ptxas cannot
merge two registers if a later product changes one while the other is still needed. Then the copy was a real
read, which shows at the use of the other one.

The state is kept for each warp, and only for the registers that copies connect with a product's operands.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ptxgen.analysis.graph import reachable, reverse
from ptxgen.backend import Array
from ptxgen.sim.api import Aligned, Compute, Fault, Grid, Machine, MatrixOp, Op
from ptxgen.sim.events import RegisterOperands
from ptxgen.sizes import WARP
from ptxgen.verify.order.happens_before import Ordering

_PIN = 'name the registers as `"+f"` or `"+r"` operands of that `asm`, so that the compiler keeps the order'
_WAIT = f"put `wgmma.commit_group` and a `wgmma.wait_group` that covers it, and {_PIN}"


@dataclass
class _State:
    """`held`, `touched` and `merged` have a row for each slot in `rows`, and a column for each warp.

    `held` is the time of the work in flight that writes the register, or minus that of work that reads it.
    `touched` is the position in the code, plus one, of its last access since the warp's last fence.
    `merged` has one number for a result and for its copies in flight, and else 0. Once a product has changed
    one of them, the others have minus its time.
    """

    rows: dict[int, int]
    held: Array
    touched: Array
    merged: Array
    fenced: Array
    has_parted: bool = False  # whether any entry of `merged` has been negative

    def of(self, slots: Iterable[int]) -> list[int]:
        return [self.rows[slot] for slot in slots if slot in self.rows]


class _Watched(Op):
    """Checks an ordinary operation, and then runs it. `results` are the slots that work may have written."""

    def __init__(self, checks: AsyncRegisters, state: _State, grid: Grid, op: Op, results: set[int]) -> None:
        self.pc, self.place, self.text = op.pc, op.place, op.text
        self.checks, self.state, self.then, self.moves = checks, state, grid.code[op.pc], _is_move(op)
        self.sources = state.of(slot for slot in op.reads if self.moves or slot in results)
        self.targets, self.packs = state.of(op.writes), len(op.reads) > len(op.writes)
        self.has_others = len(self.sources) < len(op.reads)
        self.is_constant = all(grid.program.slots[slot].kind == "constant" for slot in op.reads)

    def run(self, grid: Grid, lanes: Array) -> bool:
        held, touched, merged, warps = self.state.held, self.state.touched, self.state.merged, _warps(lanes)
        # Packing two registers that ptxas cannot merge is no mere copy.
        if self.moves and not (self.packs and self._packs_a_result(warps)):
            self._move(grid, lanes, warps)
            return self.then.run(grid, lanes)
        for row in self.sources:
            if (times := held[row, warps]).max() > 0:
                raise self.checks.in_flight(grid, self, lanes, "reads", times)
            if self.state.has_parted:
                self.checks.check_copies(grid, self, lanes, merged[row, warps])
        for row in self.targets:
            if (times := held[row, warps]).any():
                raise self.checks.in_flight(grid, self, lanes, "overwrites", times)
            merged[row, warps] = 0
        for row in self.sources + self.targets:
            touched[row, warps] = self.pc + 1
        return self.then.run(grid, lanes)

    def _packs_a_result(self, warps: Array | slice) -> bool:
        numbers = self.state.merged[self.sources][:, warps]
        is_mixed = self.has_others or (numbers != numbers[0]).any()
        return bool(is_mixed and (self.state.held[self.sources][:, warps] > 0).any())

    def _move(self, grid: Grid, lanes: Array, warps: Array | slice) -> None:
        held, touched, merged = self.state.held, self.state.touched, self.state.merged
        for row in self.targets:
            times = held[row, warps]
            carried, number = np.zeros_like(times), np.zeros_like(merged[row, warps])
            for source in self.sources:
                kept = (held[source, warps] > 0) | (merged[source, warps] < 0)
                number = np.where(kept, merged[source, warps], number)
                carried = np.where(carried, carried, held[source, warps])
                touched[row, warps] = np.maximum(touched[row, warps], touched[source, warps])
            # A constant operand may be set again on each pass of a loop.
            if (
                times.any()
                and (lost := times * (carried == 0) * ((times > 0) | (not self.is_constant))).any()
            ):
                raise self.checks.in_flight(grid, self, lanes, "overwrites", lost)
            held[row, warps], merged[row, warps] = carried, number


class AsyncRegisters:
    def __init__(self, ordering: Ordering) -> None:
        self.ordering = ordering
        self._states: dict[Grid, _State] = {}

    def install(self, machine: Machine) -> None:
        for grid in machine.grids:
            work = {op: op.registers for op in grid.program.code if isinstance(op, Aligned) and op.registers}
            if not work:
                continue
            copies: list[list[int]] = [[] for _ in grid.program.slots]
            for move in filter(_is_move, grid.program.code):
                for slot in move.reads:
                    copies[slot] += move.writes
            results = reachable(copies, (slot for used in work.values() for slot in used.writes))
            operands = (slot for used in work.values() for slot in used.reads + used.writes)
            slots = results | reachable(reverse(copies), operands)
            held, touched = np.zeros((2, len(slots), grid.size // WARP), np.int32)
            rows = {slot: row for row, slot in enumerate(slots)}
            merged, fenced = np.zeros(held.shape, np.int64), np.zeros(grid.size // WARP, bool)
            state = self._states[grid] = _State(rows, held, touched, merged, fenced)
            for op in grid.program.code:
                if op not in work and not (results.isdisjoint(op.reads) and slots.isdisjoint(op.writes)):
                    grid.code[op.pc] = _Watched(self, state, grid, op, results)

    def start(self, grid: Grid, op: Op, lanes: Array, used: RegisterOperands) -> None:
        state, warps, code = self._states[grid], _warps(lanes), grid.program.code
        reads, writes = state.of(used.reads), state.of(used.writes)
        if (times := state.held[reads, warps].max(axis=0, initial=0)).any():
            raise self.in_flight(grid, op, lanes, "reads", times)
        if (times := state.held[writes, warps].min(axis=0, initial=0)).any():
            raise self.in_flight(grid, op, lanes, "overwrites", times)
        earlier, others = (
            [code[n - 1] for n in np.unique(state.touched[rows, warps]) if n] for rows in (reads, writes)
        )
        earlier += [other for other in others if _shape(other) != used.shape]
        if earlier or not state.fenced[warps].all():
            notes = earlier[0].place.notes(f"`{earlier[0].text}` uses one of them here") if earlier else []
            when = "since their last use" if earlier else "before it"
            action = f"gives registers to `{op.text}` with no `wgmma.fence` {when}"
            help = f"put `wgmma.fence.sync.aligned` after the last use of the registers, and {_PIN}"
            raise grid.fault("unfenced-register", action, op, lanes, help, notes)
        state.held[reads, warps], state.held[writes, warps] = -self.ordering.now, self.ordering.now
        state.touched[writes, warps] = op.pc + 1
        self._change(grid, op, lanes, reads, writes)

    def _change(self, grid: Grid, op: Op, lanes: Array, reads: list[int], writes: list[int]) -> None:
        """A product gives these registers new values, and so parts them from their copies."""
        state, now = self._states[grid], self.ordering.now
        merged = state.merged[:, _warps(lanes)]  # a view, as a warpgroup's lanes are adjacent
        if state.has_parted:
            is_ignored = isinstance(op, MatrixOp) and any(True for _ in op.ignored(grid, lanes))
            self.check_copies(grid, op, lanes, merged[reads + writes * (not is_ignored)])
        old = merged[writes]
        merged[writes] = (now * len(merged) + np.array(writes))[:, None]
        if (copies := np.isin(merged, old[old > 0])).any():
            merged[copies], state.has_parted = -now, True

    def check_copies(self, grid: Grid, op: Op, lanes: Array, numbers: Array) -> None:
        """`numbers` are the entries of `merged` for registers that the lanes read."""
        if (time := -int(numbers.min(initial=0))) > 0:
            action = f"gives `{op.text}` a copy of an accumulator, made while a `wgmma` was still writing it"
            notes = self.ordering.op_of(time).place.notes("this changes one of the two, so the copy is real")
            raise grid.fault("register-in-flight", action, op, lanes, f"before the copy, {_WAIT}", notes)

    def fence(self, grid: Grid, lanes: Array) -> None:
        if state := self._states.get(grid):
            state.touched[:, _warps(lanes)], state.fenced[_warps(lanes)] = 0, True

    def complete(self, grid: Grid, lanes: Array, times: Array) -> None:
        """The lanes' work is over, up to these times."""
        if state := self._states.get(grid):
            state.held[:, _warps(lanes)] *= np.abs(state.held[:, _warps(lanes)]) > times[::WARP]

    def in_flight(self, grid: Grid, op: Op, lanes: Array, verb: str, times: Array) -> Fault:
        """`times` are the entries of `held` for each warp of the lanes."""
        at = int((times if verb == "reads" else np.abs(times)).argmax())
        theirs = "writes" if times[at] > 0 else "reads"
        return grid.fault(
            "register-in-flight",
            f"{verb} a register with `{op.text}`, while a `wgmma` that {theirs} it may still be running",
            op,
            lanes[lanes // WARP == np.unique(lanes // WARP)[at]],
            f"first {_WAIT}",
            self.ordering.op_of(abs(int(times[at]))).place.notes(
                "it starts here, and no wait has covered it"
            ),
        )


def _warps(lanes: Array) -> Array | slice:
    low, high = int(lanes[0]), int(lanes[-1])
    return slice(low // WARP, high // WARP + 1) if high - low < len(lanes) else np.unique(lanes // WARP)


def _is_move(op: Op) -> bool:
    return isinstance(op, Compute) and op.text.startswith("mov.")


def _shape(op: Op) -> tuple[int, ...] | None:
    return op.registers.shape if isinstance(op, Aligned) and op.registers else None
