"""Lets every peek fail that can, so that its thread waits, and learns no sooner than it must.

That stands for the peeks that pass, provided that the wait is for the very phase that the peek asked about.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.arrays import groups
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.compute import Branch
from ptxgen.sim.ops.mbarrier import Test
from ptxgen.sim.program import Op
from ptxgen.verify.findings import Doubt
from ptxgen.verify.guards import peeks_of, way_to_wait
from ptxgen.verify.mbarriers import MBarriers

_ANOTHER_PHASE = "an earlier test can pass and have this wait skipped, though it may be for another phase"
_OTHER_WAY = "this skips a wait although an earlier test of an mbarrier has failed"


class Peeks:
    """Of one grid. Each guard holds each lane's last failed peek: its location, or 0, and its phase."""

    def __init__(self, grid: Grid, mbarriers: MBarriers) -> None:
        self.grid, self.mbarriers, flow = grid, mbarriers, grid.loaded.flow
        self.guards_of = peeks_of(flow)
        self._failed = {
            guard: np.zeros((2, grid.size), np.int64) for own in self.guards_of.values() for guard in own
        }
        self._ways = {guard: way_to_wait(flow, guard) for guard in self._failed}
        self._guards_before: dict[int, list[int]] = defaultdict(list)
        for guard, pcs in self._ways.items():
            for pc in pcs:
                self._guards_before[pc].append(guard)

    def peek(self, op: Test, grid: Grid, lanes: Array) -> bool:
        locations = op.locate(grid, lanes)
        done = op.is_done(grid, grid.registers, lanes, lanes, locations)
        fails = ~done | self.mbarriers.uncertain(grid, lanes, locations)
        phases = self.mbarriers.asked_about(grid, op, lanes, locations, done)
        for guard in self.guards_of[op.pc]:
            self._failed[guard][:, lanes] = locations * fails, phases
        self.mbarriers.passed(grid, op, lanes[~fails], locations[~fails])
        grid.registers[op.result][lanes] = ~fails
        return True

    def guard(self, op: Branch, grid: Grid, lanes: Array) -> bool:
        for target, taking in op.split(grid.registers, lanes):
            if target not in self._ways[op.pc]:
                self._doubt(op, _OTHER_WAY, taking[self._failed[op.pc][0, taking] != 0])
        return op.run(grid, lanes)

    def waited(self, op: Test, lanes: Array, locations: Array) -> None:
        """The lanes have found a phase complete."""
        for guard in self._guards_before.get(op.pc, ()):
            for location, members in groups(locations):
                peeked, phases = self._failed[guard][:, lanes[members]]
                other = (peeked != location) | (phases != self.grid.mbarriers[location].phase)
                self._doubt(op, _ANOTHER_PHASE, lanes[members][(peeked != 0) & other])

    def _doubt(self, op: Op, message: str, lanes: Array) -> None:
        if len(lanes):
            threads = tuple((self.grid.first + lanes).tolist())
            self.mbarriers.doubts.add(Doubt(op, message, late=threads))
