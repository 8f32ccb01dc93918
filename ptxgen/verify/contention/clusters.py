"""What a contest must observe in a cluster, where blocks can use each other's shared memory.

A contest with a cluster barrier has the whole cluster as its team. The run cannot show that a block is there
whenever a contest uses its memory, since another order has other uses. So that is checked here.
"""

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.sim.api import ClusterArrive, ClusterWait, Compute, Flow, Op
from ptxgen.verify.contention.contests import Contest, Unproved
from ptxgen.verify.contention.teams import NotAlike, Sharing, Teams
from ptxgen.verify.contention.worlds import Worlds
from ptxgen.verify.order.vector_clocks import stamp


def check_barriers(contest: Contest) -> None:
    """Worlds take an arrival and its wait for one barrier, which orders memory. No other may be under way."""
    flow = contest.flow
    waits = {op.pc: _wait_after(flow, op) for op in flow.code if isinstance(op, ClusterArrive)}
    lone = [pc for pc, wait in waits.items() if wait is None]
    pending = graph.reachable(flow.successors, lone, lambda pc: not isinstance(flow.code[pc], ClusterWait))
    pairs = [{pc, wait} for pc, wait in waits.items() if pc not in pending and {pc, wait} <= contest.pcs]
    for op in (op for op in contest.ops if isinstance(op, ClusterArrive | ClusterWait)):
        if not any(op.pc in pair for pair in pairs):
            raise Unproved("this is not one half of a `cluster.sync()`", op)


def _wait_after(flow: Flow, arrival: Op) -> int | None:
    for op in flow.code[arrival.pc + 1 :]:
        if len(flow.predecessors[op.pc]) > 1 or type(op) is not Compute:
            is_next = len(flow.predecessors[op.pc]) == 1 and isinstance(op, ClusterWait)
            return op.pc if is_next and arrival.releases and op.acquires else None
    return None


class RemoteUses:
    """A cluster barrier in the world shows that the other block has started, or that it has yet to exit.
    Failing that, the run must show it for every thread of the class."""

    def __init__(self, teams: Teams) -> None:
        self.teams, self.visits, self.shape = teams, teams.visits, teams.visits.grid.shape
        self._has_started, self._outlives = np.zeros((2, len(teams.sizes)), bool)

    def note(self, worlds: Worlds, op: Op, rows: Array, owners: Array) -> None:
        """The rows use the shared memory of these blocks, or else -1."""
        parties = worlds.parties(rows)
        is_remote = (owners >= 0) & (owners != parties["lane"] // self.shape.stride)
        if not len(rows := rows[is_remote]):
            return
        if self.teams.span == 1:
            if any(visits.contest.has_barrier for visits in self.visits.trace.visits):
                raise Unproved("this uses another block's shared memory, with no cluster barrier", op)
            if (parties["block"][is_remote] < 0).any():
                raise NotAlike(self.visits, Sharing.BLOCK)
        state, chosen = worlds.worlds, rows // worlds.width
        state["uses_remote"][chosen] = True
        visits = self._unchecked(worlds, rows[state["synced"][chosen] == 0], self._has_started)
        starts = stamp(self._cluster_of(visits) * self.shape.stride, 1)
        if not self.visits.ordering.clocks.knows(visits["executed"][:, None], starts).all():
            raise Unproved("the block whose shared memory this uses may not have started", op)
        if self.teams.span == 1:  # No barrier can follow, and a window does not keep its rows' states.
            self.leave(worlds, op, rows)

    def leave(self, worlds: Worlds, op: Op, rows: Array) -> None:
        state, ordering = worlds.worlds[["synced", "uses_remote"]][rows // worlds.width], self.visits.ordering
        if self.teams.span > 1 and not state["synced"].all():  # see `Trace._arrive`
            raise Unproved("a cluster can come here with no barrier since its contended read", op)
        if len(visits := self._unchecked(worlds, rows[state["uses_remote"] != 0], self._outlives)):
            blocks = np.arange(self.shape.lanes) // self.shape.stride
            at_exit = ordering.clocks.gather_teams(blocks, ordering.happened)
            ends = stamp(visits["lane"], visits["left"])[:, None]
            if not ordering.clocks.knows(at_exit[self._cluster_of(visits)], ends).all():
                raise Unproved("after this, a block may exit while another uses its shared memory", op)

    def _unchecked(self, worlds: Worlds, rows: Array, is_checked: Array) -> Array:
        """The visits of the rows' classes, for each class once."""
        is_new = np.zeros(len(is_checked), bool)
        is_new[worlds.lanes["party"][rows] // self.teams.width] = True
        table = self.teams.table[(is_new & ~is_checked)[self.teams.classes]]
        is_checked |= is_new
        return np.asarray(self.visits.rows[table[table >= 0]])

    def _cluster_of(self, visits: Array) -> Array:
        """A row of blocks for each."""
        size = self.shape.cluster_size
        return np.asarray(self.shape.cluster_number(visits["lane"])[:, None] * size + np.arange(size))
