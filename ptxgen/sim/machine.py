"""The scheduler: runs launches side by side until they end or nothing can go on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.budgets import Budgets, higher
from ptxgen.sim.deadlock import deadlock
from ptxgen.sim.grid import Grid
from ptxgen.sim.loader import Loaded
from ptxgen.sim.memory import Memory
from ptxgen.sim.observer import Observer
from ptxgen.sim.ops.compute import Compute
from ptxgen.sim.program import Op
from ptxgen.sim.stops import Undecided

_CHECK_EVERY = 2000


class Machine:
    """Lanes at the same instruction run together, those furthest behind first.

    With `priorities`, one for each thread, only the highest that can run does, one visible step at a time.
    `changes` counts the events that a spinning thread could be waiting for.
    """

    def __init__(
        self,
        memory: Memory,
        launches: Sequence[Loaded],
        budgets: Budgets,
        *,
        observer: Observer | None = None,
        priorities: Array | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self.memory, self.launches, self.budgets = memory, launches, budgets
        self.observer, self.priorities, self.progress = observer, priorities, progress
        self.grids: list[Grid] = []
        self.output: list[str] = []
        self.assumptions: dict[str, None] = {}
        self.undefined = 0  # what a shuffle reads from a lane that takes no part
        self.absent_read: tuple[Grid, Op, Array] | None = None  # the first such shuffle, and its lanes
        self.steps = self.changes = 0
        self._next_check = min(_CHECK_EVERY, budgets.steps)
        self._woken_at = -1
        self._spin_states: set[int] = set()

    def run(self) -> None:
        """Raises `Fault` or `Undecided`. Call `release` afterwards either way."""
        for number, loaded in enumerate(self.launches):
            title = f" in launch {number}" if len(self.launches) > 1 else ""
            self.grids.append(Grid(self, loaded, sum(grid.size for grid in self.grids), title))
        if self.observer:
            self.observer.start(self)
        with np.errstate(all="ignore"):
            while any(grid.living.any() for grid in self.grids):
                self._run_ready()
                self._revive()

    def release(self) -> None:
        for grid in self.grids:
            grid.spaces.release()

    def grid_of(self, thread: int) -> Grid:
        return next(grid for grid in reversed(self.grids) if grid.first <= thread)

    def name(self, thread: int) -> str:
        grid = self.grid_of(thread)
        return grid.name(np.array([thread - grid.first]))

    def _run_ready(self) -> None:
        if self.priorities is not None:
            while self._run_highest(self.priorities):
                if self.changes != self._woken_at:
                    self._wake()
            return
        for grid in self.grids:
            while grid.ready:
                pc = min(grid.ready)
                self._burst(grid, pc, grid.ready.pop(pc))

    def _run_highest(self, priorities: Array) -> bool:
        offers = [
            (-int(priorities[grid.first + lanes].max()), number, pc)
            for number, grid in enumerate(self.grids)
            for pc, lanes in grid.ready.items()
        ]
        if not offers:
            return False
        negated, number, pc = min(offers)
        grid = self.grids[number]
        lanes = grid.ready.pop(pc)
        chosen = priorities[grid.first + lanes] == -negated
        grid.resume(pc, lanes[~chosen])
        self._burst(grid, pc, lanes[chosen])
        return True

    def _burst(self, grid: Grid, pc: int, lanes: Array) -> None:
        """Run the lanes until they branch, block or catch up with others."""
        code, registers, ready, start, changes = grid.code, grid.registers, grid.ready, pc, self.changes
        low, high = int(lanes[0]), int(lanes[-1]) + 1
        index = slice(low, high) if high - low == len(lanes) else lanes
        preemptive = self.priorities is not None
        while True:
            op = code[pc]
            pc += 1
            if type(op) is Compute:
                op.compute(registers, index)
            elif not op.run(grid, lanes):
                break
            if pc in ready or (preemptive and self.changes != changes):
                grid.resume(pc, lanes)
                break
        self.steps += pc - start
        if self.steps >= self._next_check:
            self._check_budgets(op)

    def _check_budgets(self, op: Op) -> None:
        if self.steps >= self.budgets.steps:
            raise Undecided(
                f"the kernel is still running after {self.budgets.steps:,} steps: "
                f"use a smaller launch, or {higher('steps')}",
                op.place.span,
            )
        self._next_check = min(self.steps + _CHECK_EVERY, self.budgets.steps)
        if self.observer:
            self.observer.check_budget()
        if self.progress:
            self.progress(self.steps)

    def _revive(self) -> None:
        if not any(grid.living.any() for grid in self.grids):
            return
        if any(grid.spinning for grid in self.grids) and not self._spins_repeat():
            self._wake()
        elif self.observer and self.observer.idle():
            self._spin_states.clear()
        else:
            fault = deadlock(self.grids)
            raise self.observer.explain(fault) if self.observer else fault

    def _spins_repeat(self) -> bool:
        """Whether the spinning lanes were in this very state before, with nothing changed since."""
        if self.changes != self._woken_at:
            return False
        state = hash(
            tuple(
                (grid.first, pc, lanes.tobytes(), *(grid.registers[s][lanes].tobytes() for s in slots))
                for grid in self.grids
                for pc, lanes in sorted(grid.spinning.items())
                for slots in [grid.loaded.flow.needed_at(pc)]
            )
        )
        repeats = state in self._spin_states
        self._spin_states.add(state)
        return repeats

    def _wake(self) -> None:
        if self.changes != self._woken_at:
            self._woken_at = self.changes
            self._spin_states.clear()
        for grid in self.grids:
            while grid.spinning:
                grid.resume(*grid.spinning.popitem())
