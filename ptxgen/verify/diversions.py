"""Takes over the operations whose outcome the verifier decides itself: polls, and contested accesses."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.access import Access, Atomic, Fence, Load
from ptxgen.sim.ops.compute import Branch
from ptxgen.sim.ops.mbarrier import Test
from ptxgen.sim.program import Op
from ptxgen.verify.choices import Schedule
from ptxgen.verify.gate import Gate
from ptxgen.verify.recorder import Recorder
from ptxgen.verify.regions import Region, regions_of
from ptxgen.verify.writes import Writes


class _Diverted(Op):
    def __init__(self, op: Op, handle: Callable[[Grid, Array], bool]) -> None:
        self.pc, self.place, self.text, self.handle = op.pc, op.place, op.text, handle

    def run(self, grid: Grid, lanes: Array) -> bool:
        return self.handle(grid, lanes)


class Diversions:
    def __init__(self, schedule: Schedule, gate: Gate, writes: Writes, recorder: Recorder | None) -> None:
        self.schedule, self.gate, self.writes, self.recorder = schedule, gate, writes, recorder
        self.polls = gate.polls
        self._tested: set[tuple[Op, int]] = set()

    def install(self, grid: Grid) -> None:
        shuffles_fences = self.schedule.sequential and self.schedule.seed is not None
        for op in grid.program.code:
            if isinstance(op, Test) or (isinstance(op, Access) and op.scope):
                grid.code[op.pc] = _Diverted(op, partial(self._strong, op))
            elif isinstance(op, Fence) and op.is_sequential and shuffles_fences:
                grid.code[op.pc] = _Diverted(op, partial(self.gate.hold_fence, op))
        for op in grid.program.code:
            if isinstance(op, Atomic) and (region := regions_of(grid.loaded.flow).after(op)):
                following = grid.code[op.pc + 1]
                grid.code[op.pc + 1] = _Diverted(following, partial(self._seeded, op, region, following))
            if isinstance(op, Atomic) and (guess := regions_of(grid.loaded.flow).guess_of(op)):
                grid.code[guess.pc] = _Diverted(guess, partial(_guess, guess))
        if self.schedule.priorities is None:  # a run in search of a witness lets peeks pass
            self._install_peeks(grid)

    def _install_peeks(self, grid: Grid) -> None:
        peeks, code = self.polls.peeks[grid], grid.program.code
        for pc, guards in peeks.guards_of.items():
            grid.code[pc] = _Diverted(code[pc], partial(peeks.peek, cast(Test, code[pc])))
            for guard in guards:
                grid.code[guard] = _Diverted(code[guard], partial(peeks.guard, cast(Branch, code[guard])))

    def _strong(self, op: Op, grid: Grid, lanes: Array) -> bool:
        """Each stage takes the lanes that concern it. The rest run the operation as it stands."""
        going = lanes
        if self.schedule.contested and isinstance(op, Access):
            going = self.gate.hold(grid, op, going)
        if self.schedule.hasty and isinstance(op, Test):
            going = self._fail_hastily(grid, op, going)
        if len(going) and op.polls and (region := regions_of(grid.loaded.flow).at(op)):
            going = self._poll(grid, region, going, None)
        if len(going) and isinstance(op, Load):
            self.polls.read(grid, op, going)
        elif len(going):
            op.run(grid, going)
        if len(going) < len(lanes):
            grid.resume(op.pc + 1, going)
        return len(going) == len(lanes)

    def _fail_hastily(self, grid: Grid, op: Test, lanes: Array) -> Array:
        """Gives the lanes that test in earnest."""
        locations, tests = op.locate(grid, lanes), [(op, thread) for thread in (grid.first + lanes).tolist()]
        is_first = [test not in self._tested for test in tests]
        self._tested.update(tests)
        failing = op.is_done(grid, grid.registers, lanes, lanes, locations) & is_first
        failing[failing] = self.polls.mbarriers.uncertain(grid, lanes[failing], locations[failing])
        grid.registers[op.result][lanes[failing]] = False
        grid.resume(op.pc + 1, lanes[failing])
        earnest: Array = lanes[~failing]
        return earnest

    def _seeded(self, atomic: Atomic, region: Region, following: Op, grid: Grid, lanes: Array) -> bool:
        """The poll that uses an atomic's result begins right after that atomic."""
        writes = self.writes.last_atomic[grid.first + lanes]
        going = lanes[writes == 0]
        if writes.any():
            stuck = self._poll(grid, region, lanes[writes > 0], (atomic, writes[writes > 0]))
            going = np.union1d(going, stuck)
        if len(going) and following.run(grid, going):
            grid.resume(following.pc + 1, going)
        return False

    def _poll(self, grid: Grid, region: Region, lanes: Array, seed: tuple[Atomic, Array] | None) -> Array:
        if self.recorder:
            self.recorder.begin_wait(grid, lanes)
        spinning, stuck = self.polls.poll(grid, region, lanes, seed)
        if self.recorder:
            self.recorder.end_wait(grid, lanes[~spinning])
        self.writes.last_atomic[grid.first + lanes[~spinning]] = 0
        return stuck


def _guess(op: Load, grid: Grid, lanes: Array) -> bool:
    """It is no access to speak of, since the `cas` checks whatever it reads."""
    if not op.scope:
        grid.machine.assumptions["a plain load that only gives a `cas` loop its first try may race"] = None
    for slot, word in zip(op.results, op.fetch(grid, op.locate(grid, lanes)), strict=True):
        grid.registers[slot][lanes] = word
    return True
