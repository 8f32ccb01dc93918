"""Warp-synchronous instructions. A *team* is the lanes of one warp that execute one together."""

from typing import cast

import numpy as np

from ptxgen.arrays import add_lanes, groups, run_starts
from ptxgen.backend import Array
from ptxgen.ptx.syntax import scalars
from ptxgen.sim.events import RegisterOperands, Undefined, WarpSync
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.values import Operation, shuffle_sources
from ptxgen.sizes import WARP, WARPGROUP

FULL = (1 << WARP) - 1
ALIGNED_HELP = "every thread of the warp must execute this very instruction: make the condition warp-uniform"
WARPGROUP_HELP = (
    "all four warps of a warpgroup must execute this very instruction: make the block hold all its 128 "
    "threads, and branch on `threadIdx.x / 128`"
)


def lane_bits(lanes: Array) -> Array:
    bits: Array = 1 << lanes % WARP
    return bits


def warp_bits(flags: Array) -> Array:
    """One word for each warp, from one flag for each lane."""
    return np.packbits(flags, bitorder="little").view(np.uint32).astype(np.int64)


def check_uniform(grid: Grid, op: Op, lanes: Array, slot: int, help: str) -> None:
    """The lanes of a warp that run the operation together must agree in this operand."""
    values = grid.registers[slot][lanes]
    if (differs := (values[1:] != values[:-1]) & (np.diff(lanes // WARP) == 0)).any():
        action = f"disagrees with another lane of its warp at `{op.text}`"
        raise grid.fault("divergent-warp", action, op, lanes[1:][differs], help)


class Collective(Op):
    """Waits for the lanes that `mask` names. Without a mask it is aligned, and waits for the whole warp."""

    spin_safe = True
    mask: int | None = None
    needs_all_lanes = False
    orders_memory = False

    def run(self, grid: Grid, lanes: Array) -> bool:
        grid.unit(WarpSyncs).arrive(self, lanes)
        return False

    def perform(self, grid: Grid, lanes: Array, teams: list[Array]) -> None:
        """Act for the teams that are complete, and let their lanes go on."""
        grid.unblock(lanes)

    def awaited(self, grid: Grid, lanes: Array) -> str:
        return f"at `{self.text}` for the rest of the warp"


class SyncWarp(Collective):
    orders_memory = True

    def __init__(self, s: Decoding) -> None:
        self.mask = s.control(0)


class Aligned(Collective):
    """Runs an operation once all 32 lanes of a warp have come."""

    spin_safe = False
    needs_all_lanes = True

    def __init__(self, inner: Op, registers: RegisterOperands | None = None) -> None:
        """`registers` are those that the asynchronous work which it starts goes on using."""
        self.inner, self.registers = inner, registers

    def perform(self, grid: Grid, lanes: Array, teams: list[Array]) -> None:
        if self.inner.run(grid, lanes):
            grid.unblock(lanes)


class Warpgroup(Aligned):
    """Runs an operation once all four warps of a warpgroup have come."""

    def awaited(self, grid: Grid, lanes: Array) -> str:
        return f"at `{self.text}` for the rest of the warpgroup"


def synchronised(s: Decoding, op: Op) -> None:
    """For what a warp does to memory as one. Its first lane acts, as if between two `__syncwarp()`."""
    for part in (s.emit(Aligned(op)), s.emit(Collective())):
        part.orders_memory = True


class Exchange(Collective):
    """Shuffles, votes and the like. A team's lanes may be at different copies of the same instruction."""

    def __init__(self, s: Decoding, operation: Operation) -> None:
        first, *rest = s.instruction.operands
        flat = [part for operand in rest for part in scalars(operand)]
        self.apply = operation.apply
        self.sources = [s.source(*pair) for pair in zip(flat, operation.sources, strict=True)]
        self.results = [s.result(*pair) for pair in zip(scalars(first), operation.results, strict=True)]
        self.needs_all_lanes = s.effects.is_aligned
        self.shuffle = s.choice(("up", "down", "bfly", "idx")) if s.instruction.opcode == "shfl" else None
        if s.instruction.opcode == "vote" and s.has("all", "any"):
            self.neutral_vote = s.has("all")
        self.mask = None if self.needs_all_lanes else s.control(len(rest))

    def perform(self, grid: Grid, lanes: Array, teams: list[Array]) -> None:
        registers = grid.registers
        copies = [(cast(Exchange, grid.program.code[pc]), at) for pc, at in groups(grid.at[lanes])]
        operands = [np.empty(len(lanes), registers[slot].dtype) for slot in self.sources]
        for op, at in copies:
            for operand, slot in zip(operands, op.sources, strict=True):
                operand[at] = registers[slot][lanes[at]]
        widest = max((op for op, _ in copies), key=lambda op: len(op.results))
        results = [np.empty(len(lanes), registers[slot].dtype) for slot in widest.results]
        absent = np.zeros(len(lanes), bool)
        if self.shuffle and len(lanes) == WARP * len(teams):
            results, teams = list(widest.apply(np.arange(len(lanes)), *operands)), []
        for team in teams:
            at = np.searchsorted(lanes, team)
            values = widest.results_of(grid, team % WARP, *(operand[at] for operand in operands))
            for result, value in zip(results, values, strict=True):
                result[at] = value
            if self.shuffle and len(team) < WARP:
                sources, _ = shuffle_sources(self.shuffle, team % WARP, operands[1][at], operands[2][at])
                absent[at] = ~np.isin(sources, team % WARP)
        for op, at in copies:
            for slot, result in zip(op.results, results, strict=False):
                registers[slot][lanes[at]] = result[at]
            if absent[at].any():
                grid.report(op, lanes[at][absent[at]], Undefined(op.results[:1]))
        grid.unblock(lanes)

    def results_of(self, grid: Grid, lanes: Array, *operands: Array) -> tuple[Array, ...]:
        return self.apply(lanes, *operands)


class Elect(Exchange):
    def __init__(self, s: Decoding) -> None:
        super().__init__(
            s, Operation(("b32", "pred"), ("b32",), lambda lanes, leader: (leader, lanes == leader))
        )

    def results_of(self, grid: Grid, lanes: Array, *operands: Array) -> tuple[Array, ...]:
        grid.machine.choosers.add("elect")
        at = min(int(np.searchsorted(lanes, grid.machine.placement.leader)), len(lanes) - 1)
        return self.apply(lanes, lanes[at : at + 1])


class ActiveMask(Op):
    spin_safe = True

    def __init__(self, s: Decoding) -> None:
        self.result = s.result(s.operand(0), "b32")
        self.number = sum(isinstance(op, ActiveMask) for op in s.layout.program.code)

    def run(self, grid: Grid, lanes: Array) -> bool:
        starts = run_starts(lanes // WARP)
        masks = np.add.reduceat(lane_bits(lanes), starts)
        placement = grid.machine.placement
        groups = 1 if placement.whole_at == self.number % 2 else placement.active_groups
        peers = FULL // ((1 << groups) - 1) << lanes % groups
        grid.registers[self.result][lanes] = np.repeat(masks, np.diff(starts, append=len(lanes))) & peers
        grid.machine.choosers.update(("activemask", "another activemask")[: self.number + 1])
        return True


class WarpSyncs:
    """The lanes that wait for others of their warp."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._masks = np.zeros(grid.size, np.int64)
        self._waiting: dict[int, Array] = {}
        self._first_copy: dict[str, int] = {}

    def arrive(self, op: Collective, lanes: Array) -> None:
        grid = self.grid
        grid.at[lanes] = op.pc
        grid.machine.changes += not op.in_wait_loop
        masks = np.int64(FULL) if op.mask is None else grid.registers[op.mask][lanes].astype(np.int64)
        if (unnamed := masks & lane_bits(lanes) == 0).any():
            action = f"executes `{op.text}` with a mask that leaves it out"
            raise grid.fault(
                "divergent-warp", action, op, lanes[unnamed], "name every thread that takes part"
            )
        self._masks[lanes] = masks
        place = op.pc if op.mask is None else self._first_copy.setdefault(op.text, op.pc)
        add_lanes(self._waiting, place, lanes)
        self._release(place)

    def settle(self) -> None:
        for place in list(self._waiting):
            self._release(place)

    def _release(self, place: int) -> None:
        grid, lanes = self.grid, self._waiting.pop(place)
        op = cast(Collective, grid.program.code[place])
        keys = lanes // WARP << WARP | self._masks[lanes]
        order = np.argsort(keys, kind="stable")
        lanes, starts = lanes[order], run_starts(keys[order])
        expected = self._masks[lanes[starts]] & warp_bits(grid.alive)[lanes[starts] // WARP]
        if op.needs_all_lanes and (partial := expected != FULL).any():
            action = f"executes `{op.text}`, which only part of its warp reaches"
            raise grid.fault("divergent-warp", action, op, lanes[starts[partial]], ALIGNED_HELP)
        complete = np.add.reduceat(lane_bits(lanes), starts) == expected
        if isinstance(op, Warpgroup):
            leaders = lanes[starts] - lanes[starts] % grid.shape.stride % WARPGROUP
            complete &= np.bincount(leaders // WARP, complete)[leaders // WARP] == WARPGROUP // WARP
        met = np.repeat(complete, np.diff(starts, append=len(lanes)))
        add_lanes(self._waiting, place, np.sort(lanes[~met]))
        if complete.any():
            bounds = [*starts.tolist(), len(lanes)]
            teams = [lanes[bounds[n] : bounds[n + 1]] for n in np.flatnonzero(complete)]
            going = np.sort(lanes[met])
            grid.report(op, going, WarpSync(teams, self._masks[lanes[starts[complete]]], op.orders_memory))
            op.perform(grid, going, teams)
