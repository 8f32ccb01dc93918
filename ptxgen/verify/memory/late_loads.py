"""Finds a write that can overtake an earlier `ld.global.nc` of its bytes.

ptxas takes such bytes to be constant, so it moves the load down, past stores and barriers. Only what needs
the value stops it: a branch, an access or a synchronisation. So a write must be ordered after that first
use, as it is in `x[i] = f(__ldg(x + i))`. Otherwise it races with the load.

A run only notices that a buffer is read like this and then written. It is repeated to follow those loads.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ptxgen.arrays import bounds, groups
from ptxgen.backend import Array
from ptxgen.sim.api import Branch, Grid, Load, Op
from ptxgen.verify.memory.judge import Judge
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import Pairs
from ptxgen.verify.memory.shadow import Shadow
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp
from ptxgen.verify.report.explanations import Explanations
from ptxgen.verify.values.tracker import Tracker, Transfer

_LOADED_ONCE = (
    "a non-coherent load is not repeated after its value is used, so its bytes may then be overwritten"
)
_LINE_SHIFT = 8  # no two buffers share such a line
_READ = Kind(writes=False)

# By the time of a load, the lanes in which a register was computed from it.
_Sources = dict[int, Array]


class LateLoads(Tracker):
    def __init__(self, judge: Judge, explanations: Explanations) -> None:
        self._judge, self._ordering, self._explain = judge, judge.ordering, explanations.overtaken_load
        top = judge.machine.memory.top
        self._is_read, self._is_followed = np.zeros((2, (top >> _LINE_SHIFT) + 1), bool)
        for held in judge.hindsight.overwritten_inputs:
            self._is_followed[_lines(held.start, held.stop)] = True
        self._loads: Shadow | None = None
        self._first_uses: dict[int, Array] = {}  # by the time of a load: a time for each lane, or 0
        self._registers: dict[Grid, dict[int, _Sources]] = defaultdict(dict)

    def load(self, op: Load, batch: Batch) -> None:
        self._is_read[lines := batch.locations >> _LINE_SHIFT] = True
        if not (self._judge.hindsight.overwritten_inputs and self._is_followed[lines].any()):
            return
        grid, now, lanes = batch.grid, self._ordering.now, batch.threads - batch.grid.first
        self._judge.trackers.start(self)
        self._loads = self._loads or Shadow(grid.memory.top)
        cells, stamps = self._loads.cells(batch.locations, batch.length), self._loads.of(_READ)
        stamps.keeps_all = True
        stamps.add(cells.ravel(), batch.stamps.repeat(cells.shape[1]), np.False_)
        self._first_uses[now] = np.zeros(grid.size, np.int32)
        if self._judge.trackers.in_poll:
            self._first_uses[now][lanes] = now
        else:
            self._set(grid, lanes, op.results, self._gather(grid, lanes, op.results) | {now: np.array(True)})

    def write(self, transfer: Transfer, batch: Batch) -> None:
        low, high = bounds(batch.locations)
        if not self._is_read[lines := _lines(low, high + batch.length)].any():
            return
        hindsight, memory = self._judge.hindsight, batch.grid.memory
        if not self._is_followed[lines].all():
            buffers = (
                range(held.location, held.location + held.size) for held in memory.allocations.values()
            )
            written = {buffer for buffer in buffers if low < buffer.stop and buffer.start <= high}
            hindsight.is_new |= not written <= hindsight.overwritten_inputs
            hindsight.overwritten_inputs |= written
        if self._loads:
            cells = self._loads.cells(batch.locations, batch.length)
            at, earlier = self._loads.of(_READ).lookup(cells.ravel())
            rows, size = at // cells.shape[1], self._loads.granule
            parts = batch.threads[rows], batch.stamps[rows], cells.ravel()[at] * size, earlier
            if (is_early := ~self._follows_use(batch.threads[rows], earlier)).any():
                self._judge.race(transfer, batch, Pairs(_READ, size, self._explain, *parts).only(is_early))

    def _follows_use(self, threads: Array, loads: Array) -> Array:
        follows, machine = np.zeros(len(loads), bool), self._judge.machine
        for time, at in groups(loads & TIME):
            loaders = actor_of(loads[at])
            used = self._first_uses[time][loaders - machine.grid_of(int(loaders[0])).first]
            follows[at] = (used != 0) & self._ordering.sees(threads[at], stamp(loaders, used))
        return follows & (follows.any() and machine.assume(_LOADED_ONCE))

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        can_move = op.non_coherent if isinstance(op, Load) else op.thread_local and not isinstance(op, Branch)
        if can_move:
            self._set(grid, lanes, op.writes, self._gather(grid, lanes, op.reads))
        else:
            self.poll(grid, lanes, op.reads, op.writes)

    def poll(self, grid: Grid, lanes: Array, reads: Iterable[int], writes: Iterable[int]) -> None:
        for time, chosen in self._gather(grid, lanes, reads).items():
            self._first_uses[time][lanes[chosen]] = self._ordering.now + 1
        self._set(grid, lanes, writes, {})

    def _gather(self, grid: Grid, lanes: Array, slots: Iterable[int]) -> _Sources:
        """For each of the lanes, and only the loads that it has not used yet."""
        gathered: _Sources = {}
        for slot in slots:
            for time, holders in self._registers[grid].get(slot, {}).items():
                if (chosen := holders[lanes] & (self._first_uses[time][lanes] == 0)).any():
                    gathered[time] = gathered.get(time, False) | chosen
        return gathered

    def _set(self, grid: Grid, lanes: Array, slots: Iterable[int], sources: _Sources) -> None:
        table = self._registers[grid]
        for slot in slots:
            held = table.pop(slot, {})
            for time in held.keys() | sources.keys():
                held.setdefault(time, np.zeros(grid.size, bool))[lanes] = sources.get(time, False)
            if kept := {time: holders for time, holders in held.items() if holders.any()}:
                table[slot] = kept


def _lines(start: int, stop: int) -> slice:
    return slice(start >> _LINE_SHIFT, (stop - 1 >> _LINE_SHIFT) + 1)
