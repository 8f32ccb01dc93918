"""Teams that are alike need one order of their tickets, not all.

Say that each team draws once, and that from then on its course depends on nothing but its ticket. Another
order of the draws then gives the same run with the teams renamed, provided that the past does not tell them
apart: whatever it did that conflicts with the future must be known to all of them. This covers tiles that are
numbered by ticket and then wait for each other, in any way at all.
"""

import numpy as np

from ptxgen.analysis import graph
from ptxgen.arrays import distinct
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Barrier, Collective, Flow, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import AnyBarrier, Contest, Readers, Unproved
from ptxgen.verify.contention.footprints import in_cells
from ptxgen.verify.contention.log import joined
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.stepping import can_explore
from ptxgen.verify.contention.teams import states_of
from ptxgen.verify.contention.tickets import Tickets
from ptxgen.verify.contention.trace import Trace, Visits
from ptxgen.verify.memory.judge import Judge
from ptxgen.verify.order.vector_clocks import stamp


class Roles:
    """The *future* is all the code that can follow the draw."""

    def __init__(self, trace: Trace, flow: Flow, draw: int, judge: Judge) -> None:
        self.trace, self.grid, self.clocks, self.op = (
            trace,
            trace.grid,
            trace.ordering.clocks,
            flow.code[draw],
        )
        future = graph.reachable(flow.successors, flow.successors[draw]) - flow.must_trap
        if draw in future:
            raise Unproved("a thread can draw this again, and waits for others in between", self.op)
        self.visits = Visits(Contest(flow, {draw}, future | {draw}, set(), set()), trace)
        self.ops: set[Op] = set()  # that write the counter
        self._judge, self._undefined = judge, dict[int, Array]()  # by slot, who holds undefined bits on entry
        trace.on_step.append(self._step)

    def conclude(self, readers: Readers, possible: Array) -> None:
        """`possible` are the accesses that contests can make, besides those of this run."""
        tickets = Tickets(self.trace.history, {self.op.pc}, {self.op.pc})
        self._require(len(tickets.batches) == 1, "it is not one counter")
        batch, rows, shape = tickets.batches[1], self.visits.rows, self.grid.shape
        self._require(batch.is_uniform, "they draw different amounts")
        states = self._states(readers)
        blocks, accesses = batch.threads // shape.stride, joined(self.trace.log.accesses(), possible)
        is_future = np.isin(accesses["pc"], list(self.visits.contest.pcs))
        is_plain = shape.cluster_size == 1 and not self.grid.launches.any()
        are_blocks = is_plain and len(np.unique(blocks)) == len(blocks)
        if are_blocks:
            table: Array = np.full(self.grid.size, -1)
            table[rows["lane"]] = states
            table = table.reshape(shape.blocks, -1)
            self._require(
                (table[blocks] == table[blocks[0]]).all(), "their blocks differ in more than the ticket"
            )
            self._require((np.delete(table, blocks, axis=0) < 0).all(), "some blocks go on without one")
        else:
            self._require(
                len(rows) == len(blocks) and not states.any(), "they differ in more than the ticket"
            )
            ops, is_shared = (
                self.visits.contest.ops,
                self.grid.spaces.owners(accesses["location"][is_future]) >= 0,
            )
            is_narrow = is_shared.any() or any(Scope.WEAK < op.scope < Scope.GPU for op in ops)
            self._require(
                not any(isinstance(op, AnyBarrier | Collective) for op in ops), "they meet at barriers"
            )
            is_near = (blocks == blocks[0]).all() and shape.cluster_size == 1
            self._require(not is_narrow or is_near, "it matters which block each is in")
        entries = stamp(rows["lane"], rows["entered"] + 1)
        self._require(
            not self.clocks.knows(self.clocks.gather(rows["executed"]), entries).any(),
            "some wait for others first",
        )
        self._check_barriers()
        self._check_counter(accesses, batch.location, batch.rows["stamp"][-1:])
        self._check_past(accesses[~is_future], accesses[is_future], are_blocks=are_blocks)

    def _step(self, op: Op, lanes: Array) -> None:
        if op.pc in self.visits.contest.pcs and len(lanes := self.visits.enter(op.pc, lanes)):
            live = list(members(self.visits.contest.flow.live[op.pc]))
            for slot, held in self._judge.undefined.held_by(*self.grid.part(lanes), live).items():
                self._undefined.setdefault(slot, np.zeros(self.grid.size, np.uint64))[lanes] = held

    def _states(self, readers: Readers) -> Array:
        """A number for each visit, equal for those that are alike. Data can decide whether undefined bits
        are used, so it counts too if there are any."""
        contest, lanes = self.visits.contest, self.visits.rows["lane"]
        has_undefined = self._undefined or self._judge.undefined in self._judge.trackers.started
        needed = contest.flow.needed if has_undefined else Slice(contest, {}, readers, set()).needed
        return states_of(self.visits, needed, *(held[lanes] for held in self._undefined.values()))

    def _require(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise Unproved(
                f"the threads that draw these tickets cannot stand in for each other: {otherwise}", self.op
            )

    def _check_barriers(self) -> None:
        """An arrival that the past makes, in some blocks only, must not count towards a later barrier."""
        flow, future = self.visits.contest.flow, self.visits.contest.pcs
        barriers = [op for op in flow.code if isinstance(op, Barrier)]
        before = graph.reachable(flow.predecessors, [self.op.pc])
        self._require(
            all(op.pc in future or (op.pc in before and can_explore(op)) for op in barriers)
            or future.isdisjoint(op.pc for op in barriers),
            "they meet at barriers with threads that do not follow the draw",
        )

    def _check_counter(self, accesses: Array, location: int, last: Array) -> None:
        """The draws must have the counter to themselves. What follows the last of them follows them all."""
        uses = accesses[
            (accesses["location"] <= location) & (location < accesses["location"] + accesses["length"])
        ]
        others = uses[np.isin(uses["pc"], list(self.visits.contest.pcs - {self.op.pc}))]
        is_after = self.clocks.knows(others["view"], last) | (
            others["end"] ^ last < stamp(np.ones(1, np.int64), 0)
        )
        self._require(is_after.all() and len(np.unique(others["thread"])) < 2, "others use the counter too")
        self.ops = {
            self.op,
            *(
                self.grid.program.code[pc]
                for pc in others["pc"].tolist()
                if not self.grid.program.code[pc].polls
            ),
        }

    def _check_past(self, past: Array, future: Array, *, are_blocks: bool) -> None:
        """A team's own memory must carry nothing over, since another team would find something else there."""
        spaces, both = self.grid.spaces, np.concatenate((past, future))
        offsets = int(np.bitwise_or.reduce(both["location"] | both["length"]))
        past, future = (in_cells(part, offsets & -offsets) for part in (past, future))
        for part in (past, future):
            owners, is_local = spaces.owners(part["location"]), spaces.is_local(part["location"])
            part["location"] -= (spaces.starts[np.maximum(owners, 0)] - spaces.starts[0]) * are_blocks
            part["location"][is_local] = -1
            part["has_many"] = is_local | ((owners >= 0) & are_blocks)
        written = future["location"][future["writes"]]
        past = past[
            np.where(
                past["writes"],
                np.isin(past["location"], future["location"]),
                np.isin(past["location"], written),
            )
        ]
        if len(past):
            past = past[distinct(past["end"], past["has_many"].astype(np.int64))[0]]
            is_known = self.clocks.knows(self.clocks.common(self.visits.rows["view"]), past["end"])
            self._require(
                (is_known & ~past["has_many"]).all() and not future["async_proxy"].any(),
                "what came before matters, and is not the same for all",
            )
