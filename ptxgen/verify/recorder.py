"""Fills a timeline as a run goes."""

from __future__ import annotations

from collections import deque

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.arrays import run_starts
from ptxgen.sim.grid import Grid
from ptxgen.sim.machine import Machine
from ptxgen.sim.program import Op
from ptxgen.sim.shape import WARP
from ptxgen.sim.stops import Fault
from ptxgen.verify.timeline import MAX_EVENTS, Event, Kind, Timeline


class Recorder:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._warps = [
            f"{grid.shape.block_name(block)}, warp {warp}{grid.title}"
            for grid in machine.grids
            for block in range(grid.shape.blocks)
            for warp in range(grid.shape.stride // WARP)
        ]
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._since = np.zeros(len(self._warps) * WARP, np.int64)  # when a thread began to wait, or 0
        self._now = self._count = 0

    def mark(self, kind: Kind, grid: Grid, op: Op, lanes: Array) -> None:
        self._now += 1
        self._add(kind, op, grid.first + lanes, np.full(len(lanes), self._now))

    def begin_wait(self, grid: Grid, lanes: Array) -> None:
        threads = grid.first + lanes
        if len(fresh := threads[self._since[threads] == 0]):
            self._now += 1
            self._since[fresh] = self._now

    def end_wait(self, grid: Grid, lanes: Array) -> None:
        """Of the operation that the grid has the lanes at."""
        self._now += 1
        threads = grid.first + lanes[self._since[grid.first + lanes] > 0]
        for pc in np.unique(grid.at[threads - grid.first]).tolist():
            there = threads[grid.at[threads - grid.first] == pc]
            self._add("wait", grid.program.code[pc], there, self._since[there])
        self._since[threads] = 0

    def finish(self, fault: Fault | None) -> Timeline:
        for grid in self.machine.grids:
            self.end_wait(grid, np.arange(grid.size))
        self._now += 1
        for warp in sorted({thread // WARP for thread in fault.threads}) if fault else ():
            assert fault
            self._append(
                Event(self._warps[warp], "fault", self._now, self._now, fault.message, fault.diagnostic.span)
            )
        kernels = ", ".join(dict.fromkeys(grid.program.name for grid in self.machine.grids))
        return Timeline(kernels, self._warps, list(self._events), self._count > MAX_EVENTS)

    def _add(self, kind: Kind, op: Op, threads: Array, starts: Array) -> None:
        for at in run_starts(threads // WARP).tolist():
            self._append(
                Event(
                    self._warps[threads[at] // WARP], kind, int(starts[at]), self._now, op.text, op.place.span
                )
            )

    def _append(self, event: Event) -> None:
        self._events.append(event)
        self._count += 1
