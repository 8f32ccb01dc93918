"""The barrier of a cluster. A thread first waits for the rest of its warp, to arrive and to wait alike."""

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.events import Scope
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.barriers import take_whole_warps
from ptxgen.sim.state.grid import Grid, Op


class _ClusterOp(Op):
    def __init__(self, s: Decoding) -> None:
        self.acquires, self.releases = s.acquires, s.releases

    def run(self, grid: Grid, lanes: Array) -> bool:
        grid.unit(ClusterBarriers).reach(self, lanes)
        return False


class ClusterArrive(_ClusterOp):
    scope = Scope.CLUSTER

    def awaited(self, grid: Grid, lanes: Array) -> str:
        return f"at `{self.text}` for the rest of the warp"


class ClusterWait(_ClusterOp):
    def awaited(self, grid: Grid, lanes: Array) -> str:
        return "for every thread of the cluster to arrive, and for the rest of the warp to wait"


class ClusterBarriers:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._arrived = np.zeros(grid.size, bool)  # in the phase that is open
        self._passed = np.zeros(grid.size, bool)  # in a phase that is complete, but not yet waited for
        self._gathering, self._waiting = np.zeros((2, grid.size), bool)

    def reach(self, op: Op, lanes: Array) -> None:
        self.grid.at[lanes] = op.pc
        self._gathering[lanes] = True
        self.grid.machine.changes += 1
        self.settle(op)

    def settle(self, op: Op) -> None:
        grid = self.grid
        gathered = take_whole_warps(grid, self._gathering)
        for pc, members in groups(grid.at[gathered]):
            if isinstance(reached := grid.program.code[pc], ClusterArrive):
                self._arrive(reached, gathered[members])
            else:
                self._waiting[gathered[members]] = True
        by_cluster = (-1, grid.shape.stride * grid.shape.cluster_size)
        arrived, passed = self._arrived.reshape(by_cluster), self._passed.reshape(by_cluster)
        complete = arrived.any(axis=1) & (arrived >= grid.alive.reshape(by_cluster)).all(axis=1)
        for cluster in np.flatnonzero(complete).tolist():
            passed[cluster], arrived[cluster] = arrived[cluster], False
            lanes = cluster * by_cluster[1] + np.flatnonzero(passed[cluster])
            grid.report(op, lanes, events.Complete(events.ClusterBarrier()))
        lanes = np.flatnonzero(self._waiting & self._passed)
        self._waiting[lanes] = self._passed[lanes] = False
        for pc, members in groups(grid.at[lanes]):
            grid.report(grid.program.code[pc], lanes[members], events.ClusterWait())
            grid.resume(pc + 1, lanes[members])

    def _arrive(self, op: ClusterArrive, lanes: Array) -> None:
        grid = self.grid
        if (again := self._arrived[lanes] | self._passed[lanes]).any():
            action = "arrives at the cluster barrier twice without waiting in between"
            raise grid.fault("invalid-barrier", action, op, lanes[again], "pair each arrival with a wait")
        self._arrived[lanes] = True
        grid.report(op, lanes, events.Arrive(events.ClusterBarrier()))
        grid.resume(op.pc + 1, lanes)
