"""Carries out the iteration in which a poll passes, and notes what its failed iterations could have done.

A lane acquires only what the *oldest* write that would let it pass releases. That is the least that any
schedule gives it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.api import Access, Fence, Grid, Load, Op, Store, Test, flow_of
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.spin import alike
from ptxgen.verify.spin.alternatives import Acceptable, Alternatives
from ptxgen.verify.spin.cached_polls import Rereads
from ptxgen.verify.spin.early_try_wait import EarlyTryWaits
from ptxgen.verify.spin.give_ups import GiveUps, can_time_out
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.other_orders import without_previous
from ptxgen.verify.spin.steps import Step, only
from ptxgen.verify.spin.strong_reads import StrongReads
from ptxgen.verify.spin.votes import Votes
from ptxgen.verify.spin.ways import can_be_late
from ptxgen.verify.sync.mbarriers import MBarriers

PASSES_LATE = "the time can be up although this passes at once, and the thread then goes another way"
_OUTDATED = "a value that lets this poll be skipped may be older than any that it could read now"
_WORKS_EARLY = "this access can come before the poll has found its last value"
_READS_EARLY = "while the poll still fails, this can read an older value than when it passes"


class Passes(StrongReads):
    def __init__(self, mbarriers: MBarriers, contended: frozenset[int]) -> None:
        super().__init__(mbarriers.accesses, contended)
        self.mbarriers, self.dependences = mbarriers, mbarriers.dependences
        self.early_tests = {grid: EarlyTryWaits(grid, mbarriers) for grid in self.ordering.machine.grids}
        self.votes = Votes(self.dependences, self._read_for_vote)
        code = [op for grid in self.ordering.machine.grids for op in grid.program.code]
        self._rereads = Rereads(code, self.ordering.threads)
        self.give_ups: GiveUps | None = None
        self.can_fail: set[Op] = set()  # the operations of the polls that could have gone round

    def acceptable(self, iteration: Iteration, *, with_side_exits: bool = False) -> list[Acceptable]:
        """For each read of the poll, the writes that would let it succeed, found by replaying it with each.

        Each mbarrier is also tried as incomplete. A *side exit* is a value that is rejected, but after which
        the poll ends in another way. Those of an mbarrier always count as acceptable.
        """
        return Alternatives(iteration, self._readable).acceptable(with_side_exits=with_side_exits)

    def test(self, grid: Grid, op: Test, lanes: Array, locations: Array, done: Array, matters: Array) -> None:
        """`matters` says which lanes would go another way if they found the phase incomplete."""
        asked = np.flatnonzero(done & matters)
        if len(unsure := asked[self.mbarriers.uncertain(grid, lanes[asked], locations[asked])]):
            message = "this test of an mbarrier can go either way, and is not simply repeated until it passes"
            threads = tuple((grid.first + lanes[unsure]).tolist())
            self.dependences.add(ScheduleDependence(op, message, early=threads))
        if flow_of(grid.program).is_used(op, op.writes):
            self.mbarriers.failed(grid, op, lanes[~done], locations[~done])
        self.mbarriers.passed(grid, op, lanes[done], locations[done])
        self.early_tests[grid].waited(op, lanes[done], locations[done])

    def _readable(
        self, iteration: Iteration, step: Step, leaders: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """The rows, the writes, their values, and which of them the lanes have really found."""
        step = step if leaders is None else only(step, leaders == step.rows)
        if not (isinstance(step.op, Access) and step.op.scope):
            is_own = np.full(len(step.rows), not isinstance(step.op, Test))
            return step.rows, 0 * step.rows, 0 * step.values, is_own
        newest = self.newest(step.op, step.locations)
        threads = iteration.grid.first + iteration.lanes[step.rows]
        owners, writes = self.history.readable(threads, newest)
        values, is_own = self.history.rows["value"][writes], writes == newest[owners]
        at, more = without_previous(self.history, threads, newest)
        if len(at):
            ends = owners.searchsorted(at, "right")
            owners, writes = np.insert(owners, ends, at), np.insert(writes, ends, newest[at])
            values, is_own = np.insert(values, ends, more, axis=0), np.insert(is_own, ends, False)
        return step.rows[owners], writes, values, is_own

    def _leaders(self, iteration: Iteration) -> Array | None:
        """For each row, the one among those that are `alike` which can read all the writes that they can."""
        if not alike.reads_one_word(iteration) or (self.give_ups and can_time_out(iteration)):
            return None
        (step,) = iteration.columns
        assert isinstance(step.op, Access)
        newest = self.newest(step.op, step.locations)
        if self.history.rows["depth"][newest].max() < alike.MANY:
            return None
        order = self.history.oldest_readable(iteration.grid.first + iteration.lanes, newest).argsort()
        numbers = alike.likeness(iteration)
        return np.asarray(order[np.unique(numbers[order], return_index=True)[1]][numbers])

    def _commit(self, iteration: Iteration) -> None:
        leaders = self._leaders(iteration)
        alternatives = Alternatives(iteration, partial(self._readable, leaders=leaders), self.contended)
        if leaders is not None and iteration.side_reads.keys:  # each lane must make those itself
            leaders, alternatives = None, Alternatives(iteration, self._readable, self.contended)
        for step in alternatives.outcomes.side_steps if alternatives.outcomes else ():
            self._read_aside(iteration.grid, iteration.lanes[step.rows], step)
        if iteration.region and iteration.region.has_vote:
            failing = alternatives.other[alternatives.outcomes.rejected if alternatives.outcomes else []]
            fails = np.isin(np.arange(len(iteration.lanes)), alternatives.rows[failing])
            self.votes.add(iteration, fails if leaders is None else fails[leaders])
        if iteration.region and alternatives.outcomes and alternatives.outcomes.rejected.any():
            self.can_fail.update(iteration.region.flow.code[pc] for pc in iteration.region.pcs)
        if self.give_ups:
            self.give_ups.try_out(iteration, alternatives)
        elif can_be_late(iteration):
            self.dependences.add(ScheduleDependence(iteration.columns[0].op, PASSES_LATE))
        acceptable = dict(zip(map(id, iteration.columns), enumerate(alternatives.acceptable()), strict=True))
        reads = []
        try:
            for step, has_failed in alternatives.steps_as_if_failing_first():
                if isinstance(step.op, Test):
                    matters = (
                        np.isin(step.rows, acceptable[id(step)][1][0])
                        | alternatives.passes_on_failures[step.rows]
                    )
                    lanes, done = iteration.lanes[step.rows], step.values[:, 0] != 0
                    self.test(iteration.grid, step.op, lanes, step.locations, done, matters)
                elif step.op.polls and not has_failed:
                    reads.append(self._commit_read(iteration, *acceptable[id(step)], leaders))
                else:
                    self._commit_plain(iteration.grid, step, iteration.lanes[step.rows])
        finally:  # a race on the way may be due to what the reads so far acquired
            self._keep(iteration, reads)
        early = [(step, _READS_EARLY) for step in alternatives.unchecked_failures()]
        for step, message in early + [(step, _WORKS_EARLY) for step in alternatives.unsure_work]:
            locations = set(self.history.rows["location"][iteration.reads["newest"]].tolist())
            threads = tuple((iteration.grid.first + iteration.lanes[step.rows]).tolist())
            self.dependences.add(ScheduleDependence(step.op, message, locations=locations, early=threads))
        if self.give_ups:
            self.give_ups.passed()

    def _commit_read(
        self, iteration: Iteration, column: int, acceptable: Acceptable | None, leaders: Array | None = None
    ) -> Array:
        reads, op = super()._commit_read(iteration, column, acceptable, leaders), iteration.columns[column].op
        if self._rereads.is_outdated(op, self.history.rows, reads):
            self.dependences.add(ScheduleDependence(op, _OUTDATED))
        return reads

    def _read_for_vote(self, grid: Grid, lanes: Array, step: Step) -> None:
        if self.give_ups and step.keys is not None:
            self.give_ups.overhear(step.keys)
        self._read_aside(grid, lanes, step)

    def _read_aside(self, grid: Grid, lanes: Array, step: Step) -> None:
        if step.op.polls:
            self.read_oldest(
                Iteration(grid, lanes, [replace(step, rows=np.arange(len(lanes)))], is_aside=True)
            )
        else:
            self._commit_plain(grid, step, lanes)

    def _commit_plain(self, grid: Grid, step: Step, lanes: Array) -> None:
        if isinstance(step.op, Fence):
            step.op.run(grid, lanes)
        elif isinstance(step.op, Store):
            grid.report(step.op, lanes, events.Access(step.locations, step.op.bytes, writes=True))
            step.op.write(grid, step.locations, step.words)
        elif isinstance(step.op, Load):
            self._check(grid, step.op, self.ordering.tick(step.op, grid.first + lanes), step.locations)
