"""Checks that the lanes of a warp meet in the same round of a loop.

The simulator lets a warp instruction wait until the other lanes come to it, or exit. In a loop that hides the
lanes that went round it: they come in a later round, or never. So each lane counts how often it has branched
past the instruction, and lanes that meet must have done so equally often.
"""

import functools
from collections import defaultdict

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.sim.api import ALIGNED_HELP, Barrier, Branch, Collective, Flow, Grid, Op, flow_of
from ptxgen.sizes import WARP
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.values.tracker import before

_FULL = (1 << WARP) - 1
_Edge = tuple[Branch, int]  # and its target


class Rounds:
    def __init__(self, grid: Grid, ordering: Ordering) -> None:
        self.grid, self.ordering, self._skips = grid, ordering, _skips(flow_of(grid.program))
        # For each lane: how often it has taken an edge without its whole warp, and the last time.
        self._taken: dict[_Edge, Array] = defaultdict(lambda: np.zeros((2, grid.size), np.int64))
        self._partial: dict[Op, Array] = defaultdict(lambda: np.zeros(grid.size, np.int64))  # such meetings
        for edge in set[_Edge]().union(*self._skips.values()):
            before(grid, edge[0].pc, functools.partial(self._count, edge))

    def aligned(self, op: Op, lanes: Array) -> None:
        """Whole warps execute the instruction, but for lanes that have exited."""
        if not (edges := self._edges_past(op)):
            return
        counts, same_warp = sum(self._taken[edge][0, lanes] for edge in edges), np.diff(lanes // WARP) == 0
        if (differs := (np.diff(counts) != 0) & same_warp).any():
            action = f"executes `{op.text}` in another round of its loop than the rest of its warp"
            raise self.grid.fault("divergent-warp", action, op, lanes[1:][differs], ALIGNED_HELP)
        for warp in np.split(lanes, np.flatnonzero(~same_warp) + 1):
            self._check_exited(op, warp, _FULL)

    def masked(self, teams: list[Array], masks: Array) -> None:
        if self.grid.alive.all() and (masks == _FULL).all():
            return
        for team, mask in zip(teams, masks.tolist(), strict=True):
            op = self.grid.program.code[self.grid.at[team[0]]]
            self._check_exited(op, team, mask)
            if mask != _FULL:
                self._partial[op][team] += 1

    def _edges_past(self, op: Op) -> list[_Edge]:
        return [edge for edge in self._skips.get(op.pc, ()) if edge in self._taken]

    def _count(self, edge: _Edge, lanes: Array) -> None:
        for target, members in edge[0].split(self.grid.registers, lanes):
            if target == edge[1]:
                warps = members // WARP
                living = self.grid.alive.reshape(-1, WARP).sum(axis=1)
                if len(apart := members[np.bincount(warps)[warps] < living[warps]]):
                    self._taken[edge][0, apart] += 1
                    self._taken[edge][1, apart] = self.ordering.now

    def _check_exited(self, op: Op, team: Array, mask: int) -> None:
        """They may skip the instruction on their way out, but not rejoin and work on, or use another mask."""
        if len(team) == mask.bit_count():
            return
        grid, mates = self.grid, team[0] // WARP * WARP + np.arange(WARP)
        gone = mates[~grid.alive[mates] & (mask >> mates % WARP & 1 != 0)]
        if op in self._partial and len(others := gone[self._partial[op][gone] > self._partial[op][team[0]]]):
            action = f"names {grid.name(others)} in the mask of `{op.text}`, which they ran with another"
            raise grid.fault(
                "divergent-warp", action, op, team, "give all the lanes in a mask that same mask"
            )
        events = self.ordering.last_event[grid.first + gone]
        for edge in self._edges_past(op):
            counts, times = self._taken[edge]
            works_on = (counts[gone] > counts[team[0]]) & (events > times[gone])
            for last in map(self.ordering.op_of, np.unique(events[works_on]).tolist()):
                if last.pc not in flow_of(grid.program).arms(edge[0].pc):
                    notes = last.place.notes(f"{grid.name(gone[works_on])} went round it, and on to here")
                    action = f"executes `{op.text}`, which only part of its warp reaches"
                    raise grid.fault("divergent-warp", action, op, team, ALIGNED_HELP, notes)


@functools.lru_cache(maxsize=16)
def _skips(flow: Flow) -> dict[int, list[_Edge]]:
    """For each warp instruction and barrier in a loop, the edges in a loop that lead past it."""
    looped, skips = set[int]().union(*flow.loops.values()), defaultdict(list)
    meetings = {pc for pc in looped if isinstance(flow.code[pc], Barrier | Collective)}
    for pcs in flow.wait_loops.values():  # the lanes of a spin may go round any number of times
        meetings -= pcs if any(flow.code[pc].polls for pc in pcs) else set()
    controllers = graph.controllers(flow.trap_free, flow.reconvergence) if meetings else []
    for branch in (flow.code[pc] for pc in sorted(graph.reachable(controllers, meetings) & looped)):
        if isinstance(branch, Branch):
            is_within = flow.reconvergence[branch.pc].__ne__
            ways = {to: graph.reachable(flow.trap_free, [to], is_within) for to in flow.trap_free[branch.pc]}
            for target, way in ways.items():
                for pc in meetings & set[int]().union(*ways.values()) - way:
                    skips[pc].append((branch, target))
    return dict(skips)
