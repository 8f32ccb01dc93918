"""The order that named barriers and cluster barriers give."""

from __future__ import annotations

from collections import defaultdict

from ptxgen.backend import Array
from ptxgen.sim.arrays import groups
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.barriers import ClusterArrive, ClusterWait, Generation
from ptxgen.sim.program import Scope
from ptxgen.verify.clocks import actor_of
from ptxgen.verify.findings import Doubts
from ptxgen.verify.ordering import Ordering
from ptxgen.verify.phases import Phases

_BLOCK = range(Scope.CTA, Scope.CTA + 1)
_CLUSTER = range(Scope.CLUSTER, Scope.CLUSTER + 1)


class Barriers:
    def __init__(self, ordering: Ordering, doubts: Doubts) -> None:
        self.ordering, self.doubts = ordering, doubts
        self._named: dict[tuple[Grid, int, int], Phases] = defaultdict(lambda: Phases(ordering))
        self._clusters: dict[tuple[Grid, int], Phases] = defaultdict(lambda: Phases(ordering))

    def arrive(self, grid: Grid, generation: Generation, lanes: Array) -> None:
        phases, threads = self._named[grid, generation.block, generation.id], grid.first + lanes
        op = grid.program.code[grid.at[lanes[0]]]
        if len(early := phases.not_after(phases.last, threads)):
            message = f"a warp can reach barrier {generation.id} while its last use is still open"
            self.doubts.add(phases.doubt(op, message, early))
        phases.arrive(self.ordering.tick(op, threads), _BLOCK)

    def complete(self, grid: Grid, generation: Generation, waiters: Array) -> None:
        phases, threads = self._named[grid, generation.block, generation.id], grid.first + waiters
        phases.complete(generation.opener, cumulative=False)
        # The waiters have arrived too, so the barrier knows all that they did.
        self.ordering.happened[threads], self.ordering.executed[threads] = phases.released[0], phases.executed

    def cluster_arrive(self, grid: Grid, op: ClusterArrive, lanes: Array) -> None:
        stamps = self.ordering.tick(op, grid.first + lanes)
        for cluster, members in groups(grid.shape.cluster_number(lanes)):
            phases = self._clusters[grid, cluster]
            phases.arrive(stamps[members], _CLUSTER if op.releases else range(0))
            phases.add_fenced(actor_of(stamps[members]), _CLUSTER)

    def cluster_complete(self, grid: Grid, cluster: int) -> None:
        phases = self._clusters[grid, cluster]
        phases.complete(self.ordering.op_of(int(phases.open.arrivals[0][0])), cumulative=False)

    def cluster_wait(self, grid: Grid, op: ClusterWait, lanes: Array) -> None:
        self.ordering.last_poll[grid.first + lanes] = self.ordering.tick(op, grid.first + lanes)
        for cluster, members in groups(grid.shape.cluster_number(lanes)):
            self._clusters[grid, cluster].pass_to(grid.first + lanes[members], Scope.CLUSTER)
