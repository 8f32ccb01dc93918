"""Executes polls.

A poll is first replayed on what memory holds now. Lanes that would spin are put to sleep at its start, and
leave no record. The others succeed in one step (see `passes`).
"""

from dataclasses import replace

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Atomic, Grid, Test, Undecided
from ptxgen.verify.order.write_history import scalar
from ptxgen.verify.spin.iterations import Iteration, PriorAtomic
from ptxgen.verify.spin.other_orders import is_awaited, is_swap
from ptxgen.verify.spin.passes import Passes
from ptxgen.verify.spin.plain_waits import plain_wait
from ptxgen.verify.spin.regions import Region
from ptxgen.verify.spin.replay import NOWHERE, SPINS, Replay, Scratch
from ptxgen.verify.spin.steps import Step, keys_of, only
from ptxgen.verify.sync.mbarriers import MBarriers
from ptxgen.verify.values.unwritten_registers import unset_at

# How many replays in a row a lane may end by hitting the limit on iterations.
_MAX_LIMIT_HITS = 32


class Polls(Passes):
    def __init__(self, mbarriers: MBarriers, contended: frozenset[int], unbounded_spins: bool) -> None:
        super().__init__(mbarriers, contended)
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
