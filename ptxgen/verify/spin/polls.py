"""Executes polls.

A poll is first replayed on what memory holds now. Lanes that would spin are put to sleep at its start, and
leave no record. The others succeed in one step, and acquire only what the *oldest* write that would let them
succeed releases. That is the least that any schedule gives them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim import events
from ptxgen.sim.api import Access, Atomic, Fence, Grid, Load, Op, Store, Test, Undecided, flow_of
from ptxgen.verify.order.write_history import scalar
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.spin import alike
from ptxgen.verify.spin.alternatives import Acceptable, Alternatives
from ptxgen.verify.spin.cached_polls import Rereads
from ptxgen.verify.spin.early_try_wait import EarlyTryWaits
from ptxgen.verify.spin.give_ups import GiveUps, can_time_out
from ptxgen.verify.spin.iterations import Iteration, PriorAtomic
from ptxgen.verify.spin.other_orders import is_awaited, is_swap, without_previous
from ptxgen.verify.spin.plain_waits import plain_wait
from ptxgen.verify.spin.regions import Region
from ptxgen.verify.spin.replay import NOWHERE, SPINS, Replay, Scratch, Step, keys_of, only
from ptxgen.verify.spin.strong_reads import StrongReads
from ptxgen.verify.spin.votes import Votes
from ptxgen.verify.spin.ways import can_be_late
from ptxgen.verify.sync.mbarriers import MBarriers
from ptxgen.verify.values.unwritten_registers import unset_at

# How many replays in a row a lane may end by hitting the limit on iterations.
_MAX_LIMIT_HITS = 32
PASSES_LATE = "the time can be up although this passes at once, and the thread then goes another way"
_OUTDATED = "a value that lets this poll be skipped may be older than any that it could read now"
_READS_EARLY = "while the poll still fails, this can read an older value than when it passes"


class Polls(StrongReads):
    def __init__(self, mbarriers: MBarriers, contended: frozenset[int], unbounded_spins: bool) -> None:
        super().__init__(mbarriers.accesses, contended)
        self.mbarriers, self.dependences = mbarriers, mbarriers.dependences
        self.early_tests = {grid: EarlyTryWaits(grid, mbarriers) for grid in self.ordering.machine.grids}
        self.votes = Votes(self.dependences, self._read_for_vote)
        code = [op for grid in self.ordering.machine.grids for op in grid.program.code]
        self._rereads = Rereads(code, self.ordering.threads)
        self.give_ups: GiveUps | None = None
        self.can_fail: set[Op] = set()  # the operations of the polls that could have gone round
        self._unbounded_spins = unbounded_spins
        self._limit_hits = np.zeros(self.ordering.threads, np.int64)

    def replay(self, grid: Grid, region: Region, lanes: Array, stop_before: Array) -> Replay:
        """A vote needs the other threads, so lanes that will not spin stop at the first one."""
        whole, to_vote = (
            Replay(grid, region, lanes, Scratch(lambda slot: grid.registers[slot][lanes]), stop_before)
            for _ in range(2)
        )
        blank = self.accesses.judge.undefined.blank[grid]
        for replay in (whole, to_vote):
            replay.unbounded_spins = self._unbounded_spins
            replay.undefined = {slot: blank[slot][lanes] for slot in blank.keys() & region.slots}
        whole.run()
        if not whole.voted.any():
            return whole
        to_vote.stops_at_votes = True
        to_vote.run()
        to_vote.stops[(whole.stops == SPINS) & ~whole.abstained] = SPINS
        return to_vote

    def attempt(self, grid: Grid, region: Region, lane: Array) -> Iteration:
        """What one lane's poll would read now."""
        return _iteration_of(self.replay(grid, region, lane, NOWHERE), np.ones(1, bool), None)

    def poll(
        self, grid: Grid, region: Region, lanes: Array, prior_atomic: PriorAtomic | None
    ) -> tuple[Array, Array]:
        """Gives which lanes spin, and the lanes that could not be replayed and must run the instruction."""
        if test := plain_wait(region):
            return self._wait(grid, test, lanes), lanes[:0]
        replay = self.replay(grid, region, lanes, self.contended)
        if replay.reads_undefined:
            self.accesses.judge.findings.add(unset_at(replay.reads_undefined))
        spinning, moved = replay.stops == SPINS, replay.stops != region.start
        grid.spin(region.start, lanes[spinning])
        self._check_endless(grid, replay)
        for step in replay.steps:
            moved[step.rows] = True
            if step.op.polls:
                grid.at[lanes[step.rows]] = step.op.pc
        if (passing := moved & ~spinning).any():
            self._commit(_iteration_of(replay, passing, prior_atomic))
            _go_on(replay, passing, self.accesses.judge.undefined.blank[grid])
        op, stuck = grid.program.code[region.start], np.flatnonzero(~moved)
        if is_swap(op) and len(stuck) and not (prior_atomic or len(self.contended)):
            # Only one of the lanes at a word can succeed. To fail now would be a pass like any other.
            spinning[stuck] = True
            spinning[
                stuck := np.sort(stuck[np.unique(op.locate(grid, lanes[stuck]), return_index=True)[1]])
            ] = False
            grid.spin(region.start, lanes[spinning & ~moved])
            self._await(grid, region, op, lanes[stuck])
        return spinning, lanes[stuck]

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

    def _wait(self, grid: Grid, op: Test, lanes: Array) -> Array:
        """Gives which lanes spin."""
        locations = op.locate(grid, lanes)
        done = op.is_done(grid, grid.registers, lanes, lanes, locations)
        grid.at[lanes] = op.pc
        grid.spin(op.pc, lanes[~done])
        if len(passing := lanes[done]):
            self.mbarriers.passed(grid, op, passing, locations[done])
            self.early_tests[grid].waited(op, passing, locations[done])
            grid.registers[op.result][passing] = True
            grid.resume(op.pc + 1, passing)
            grid.machine.changes += 1
        return ~done

    def _await(self, grid: Grid, region: Region, op: Atomic, lanes: Array) -> None:
        """The atomic of a spin is about to write. Where it has waited for one write, its read is a poll.

        The write that it then makes is ordered after that one. So two threads that hand a word back and forth
        have one order in every schedule, however many such pairs there are.
        """
        if op in self.history.lucky_reads:
            return
        locations = op.locate(grid, lanes)
        if len(
            at := np.flatnonzero(is_awaited(self.history, grid.first + lanes, self.newest(op, locations)))
        ):
            lanes, locations = lanes[at], locations[at]
            values = scalar(op, op.fetch(grid, locations), 0)
            step = Step(op, np.arange(len(at)), locations, keys_of(op, locations), values)
            registers = {slot: grid.registers[slot][lanes] for slot in region.slots}
            self._commit(Iteration(grid, lanes, [step], region, registers, updates=True))

    def _check_endless(self, grid: Grid, replay: Replay) -> None:
        """A spin that counts its iterations towards anything but a trap is not a plain wait."""
        threads = grid.first + replay.lanes
        self._limit_hits[threads] = (self._limit_hits[threads] + 1) * replay.hit_limit
        if self._limit_hits[threads].max() > _MAX_LIMIT_HITS:
            raise Undecided(
                "this spin neither ends nor repeats itself: it counts passes or time, and not towards a trap",
                grid.program.code[replay.region.start].place.span,
            )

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
        for step in alternatives.unchecked_failures():
            locations = set(self.history.rows["location"][iteration.reads["newest"]].tolist())
            threads = tuple((iteration.grid.first + iteration.lanes[step.rows]).tolist())
            self.dependences.add(
                ScheduleDependence(step.op, _READS_EARLY, locations=locations, early=threads)
            )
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


def _go_on(replay: Replay, chosen: Array, blank: dict[int, Array]) -> None:
    """Put the lanes where their replay ended. Those that are still in their loop let others run first."""
    grid, lanes, code = replay.grid, replay.lanes[chosen], replay.grid.program.code
    for slot in members(replay.region.written):
        if slot in replay.registers:
            grid.registers[slot][lanes] = replay.registers[slot][chosen]
    for slot in blank.keys() & replay.undefined:
        blank[slot][lanes] = replay.undefined[slot][chosen]
    for pc, at in groups(replay.stops[chosen]):
        (grid.spin if code[pc].in_wait_loop else grid.resume)(pc, lanes[at])
    grid.machine.changes += not (replay.stops_at_votes and code[replay.region.start].in_wait_loop)


def _iteration_of(replay: Replay, chosen: Array, prior_atomic: PriorAtomic | None) -> Iteration:
    """Record the chosen rows. The grid's registers must still be those from before the poll."""
    grid, region, lanes = replay.grid, replay.region, replay.lanes[chosen]
    renumbered = np.cumsum(chosen) - 1
    parts = (only(step, chosen[step.rows]) for step in replay.steps)
    steps = [replace(step, rows=renumbered[step.rows]) for step in parts if len(step.rows)]
    slots = (*region.slots, *(prior_atomic[0].results if prior_atomic else ()))
    registers = {slot: grid.registers[slot][lanes] for slot in slots}
    prior_atomic = prior_atomic and (prior_atomic[0], prior_atomic[1][chosen])
    return Iteration(grid, lanes, steps, region, registers, prior_atomic, replay.unbounded_spins)
