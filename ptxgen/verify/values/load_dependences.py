"""Tells which lanes' loads a register was computed from, through the shuffles and votes of its warp.

What a branch controls counts as computed from its condition, since a GPU does not store speculatively.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Branch, Compute, Exchange, Grid, Load, Op, Store, flow_of
from ptxgen.sizes import WARP
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.values.tracker import Meeting, Tracker, Transfer, arms_of

# By the time of a load: for each lane of the grid, a bit for each lane of its warp whose load it depends on.
_Sources = dict[int, Array]


class LoadDependences(Tracker):
    """`followed` has the times of the loads to follow, each with the time after which nobody asks for it."""

    def __init__(self, ordering: Ordering, followed: Mapping[int, int]) -> None:
        self._ordering, self._followed = ordering, followed
        self._registers: dict[Grid, dict[int, _Sources]] = defaultdict(dict)
        # By the end of a branch's arms, the made-up slot `~pc` that holds its condition until there.
        self._branches: dict[tuple[Grid, int], set[int]] = defaultdict(set)

    def depends(self, grid: Grid, op: Op, lanes: Array, time: int, loaders: Array) -> Array:
        """Whether an operand of each lane was computed from that load by a lane of its own warp."""
        slots = (*op.reads, *(slot for slot in self._registers[grid] if slot < 0))
        sources = self._gather(grid, lanes, slots).get(time, np.zeros(len(lanes), np.int64))
        return np.asarray((lanes // WARP == loaders // WARP) & (sources >> loaders % WARP & 1 != 0))

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        for condition in self._branches.get((grid, op.pc), ()):
            if self._gather(grid, lanes, [condition]):
                for slot in arms_of(flow_of(grid.program), ~condition).written:
                    self._set(grid, lanes, [slot], self._gather(grid, lanes, [slot, condition]))
                self._set(grid, lanes, [condition], {})
        if isinstance(op, Branch) and self._gather(grid, lanes, op.reads):
            self._branches[grid, arms_of(flow_of(grid.program), op.pc).end].add(~op.pc)
            self._set(grid, lanes, [~op.pc], self._gather(grid, lanes, [*op.reads, ~op.pc]))
        elif not isinstance(op, Exchange):
            sources = self._gather(grid, lanes, op.reads) if isinstance(op, Compute | Load) else {}
            self._set(grid, lanes, op.writes, sources)

    def exchange(self, meeting: Meeting) -> None:
        grid, lanes = meeting.grid, meeting.lanes
        given: _Sources = defaultdict(lambda: np.zeros(len(lanes), np.int64))
        for op, at in meeting.copies:
            for time, sources in self._gather(
                grid, lanes[at], op.sources[:1] if op.shuffle else op.sources
            ).items():
                given[time][at] = sources
        for sources in given.values():
            if meeting.op.shuffle:
                sources[:] = sources[meeting.partners()]
            for team in () if meeting.op.shuffle else meeting.teams:
                sources[team] = np.bitwise_or.reduce(sources[team])
        for op, at in meeting.copies:
            self._set(grid, lanes[at], op.results[:1], {time: sources[at] for time, sources in given.items()})
            self._set(grid, lanes[at], op.results[1:], {})

    def access(self, transfer: Transfer, *, in_poll: bool) -> None:
        grid, op, lanes = transfer[:3]
        if isinstance(op, Load | Store) and op.pointer.space.startswith("param"):
            self._pass(transfer, op)
        if self._ordering.now in self._followed and isinstance(op, Load) and not in_poll:
            sources = self._gather(grid, lanes, op.results) | {self._ordering.now: 1 << lanes % WARP}
            self._set(grid, lanes, op.results, sources)

    def poll(self, grid: Grid, lanes: Array, reads: list[int], writes: list[int]) -> None:
        self._set(grid, lanes, writes, {})

    def _pass(self, transfer: Transfer, op: Load | Store) -> None:
        """An argument or a result of a call has a made-up slot, by its address."""
        grid, lanes, base = transfer.grid, transfer.lanes, transfer.grid.program.slots[op.pointer.base]
        if base.kind == "constant":
            slot = int(base.key) + op.pointer.offset
            if isinstance(op, Store):
                self._set(grid, lanes, [slot], self._gather(grid, lanes, op.sources))
            else:
                self._set(grid, lanes, op.results, self._gather(grid, lanes, [slot]))

    def _gather(self, grid: Grid, lanes: Array, slots: Iterable[int]) -> _Sources:
        gathered: _Sources = {}
        for slot in slots:
            for time, sources in self._registers[grid].get(slot, {}).items():
                if self._followed[time] >= self._ordering.now:
                    gathered[time] = gathered.get(time, 0) | sources[lanes]
        return gathered

    def _set(self, grid: Grid, lanes: Array, slots: Iterable[int], sources: _Sources) -> None:
        table = self._registers[grid]
        for slot in slots:
            kept = {
                t: held for t, held in table.pop(slot, {}).items() if self._followed[t] >= self._ordering.now
            }
            for time in kept.keys() | sources.keys():
                kept.setdefault(time, np.zeros(grid.size, np.int64))[lanes] = sources.get(time, 0)
            if kept:
                table[slot] = kept
