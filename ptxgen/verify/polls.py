"""Strong reads, as the verifier runs them.

A poll is rehearsed with what memory holds. Lanes that would spin sleep at its start and leave no trace. The
others pass in one go, and learn only what the *oldest* write that lets them pass releases.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.arrays import groups, run_starts
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.access import Access, Atomic, Fence, Load, Store
from ptxgen.sim.ops.mbarrier import Test
from ptxgen.sim.stops import Undecided
from ptxgen.verify.accesses import kind_of
from ptxgen.verify.choices import Schedule
from ptxgen.verify.clocks import actor_of
from ptxgen.verify.episodes import READ, Episode
from ptxgen.verify.findings import Doubt
from ptxgen.verify.history import scalar
from ptxgen.verify.mbarriers import MBarriers
from ptxgen.verify.peeks import Peeks
from ptxgen.verify.races import Batch
from ptxgen.verify.regions import Region
from ptxgen.verify.rehearsal import SPINS, Rehearsal, Scratch, Step, is_weak_load, keys_of, only

# For one column, each row of the history that a lane would not reject: the lane's row, and that row.
Acceptable = tuple[Array, Array]
# How often in a row a lane may use up the passes of a rehearsal.
_MAX_TIRINGS = 32


class Polls:
    """`episodes` are kept for the end of the run, when all the writes that a read could meet are known."""

    def __init__(self, mbarriers: MBarriers, schedule: Schedule) -> None:
        self.mbarriers, self.accesses, self.doubts = mbarriers, mbarriers.accesses, mbarriers.doubts
        self.ordering, self.history = self.accesses.ordering, self.accesses.races.history
        self.contested, self._patient = np.array(sorted(schedule.contested), np.int64), schedule.patient
        self.episodes: list[Episode] = []
        self.learnt_less: set[int] = set()  # where a read took in less than the write that it saw gives
        self.peeks = {grid: Peeks(grid, mbarriers) for grid in self.ordering.machine.grids}
        self.nbytes = 0
        self._tirings = np.zeros(self.ordering.threads, np.int64)

    def rehearse(self, grid: Grid, region: Region, lanes: Array, off_limits: Array) -> Rehearsal:
        """A vote has to be held for real, so lanes that will not spin stop at the first."""
        whole, to_vote = (
            Rehearsal(grid, region, lanes, Scratch(lambda slot: grid.registers[slot][lanes]), off_limits)
            for _ in range(2)
        )
        whole.patient = to_vote.patient = self._patient
        whole.run()
        if not whole.voted.any():
            return whole
        to_vote.stops_at_votes = True
        to_vote.run()
        to_vote.stops[(whole.stops == SPINS) & ~whole.abstained] = SPINS
        return to_vote

    def poll(
        self, grid: Grid, region: Region, lanes: Array, seed: tuple[Atomic, Array] | None
    ) -> tuple[Array, Array]:
        """Gives which lanes spin, and the lanes that could not even begin: they need the real instruction."""
        rehearsal = self.rehearse(grid, region, lanes, self.contested)
        spinning, moved = rehearsal.stops == SPINS, rehearsal.stops != region.start
        grid.spin(region.start, lanes[spinning])
        self._check_endless(grid, rehearsal)
        for step in rehearsal.steps:
            moved[step.rows] = True
            if step.op.polls:
                grid.at[lanes[step.rows]] = step.op.pc
        if (passing := moved & ~spinning).any():
            self._commit(episode_of(rehearsal, passing, seed))
            _go_on(rehearsal, passing)
        return spinning, lanes[~moved]

    def read(
        self, grid: Grid, op: Load, lanes: Array, choose: Callable[[int, Array], int] | None = None
    ) -> None:
        """A strong load outside a poll. `choose` picks, for one lane, the row of each contested element."""
        starts, rows = op.locate(grid, lanes), np.arange(len(lanes))
        words, steps = op.fetch(grid, starts), []
        grid.at[lanes] = op.pc
        for element in range(op.count):
            locations = starts + element * op.size
            if choose and locations[0] in self.contested:
                value = self.read_exactly(grid, op, grid.first + lanes, locations, partial(choose, element))
                for number in range(op.size // op.word):
                    words[element * op.size // op.word + number][:] = value[number]
            else:
                steps.append(Step(op, rows, locations, keys_of(op, locations), scalar(op, words, element)))
        self.read_loosely(Episode(grid, lanes, steps))
        for slot, word in zip(op.results, words, strict=True):
            grid.registers[slot][lanes] = word

    def read_loosely(self, episode: Episode) -> None:
        """Reads that no loop tests. They could see the oldest write that is not yet hidden from them."""
        reads = [self._commit_read(episode, column, None) for column in range(len(episode.columns))]
        self._keep(episode, reads)

    def acceptable(self, episode: Episode, *, with_detours: bool = False) -> list[Acceptable]:
        """Replay the poll with each older value of each word, and with each mbarrier found incomplete.

        A *detour* is a value that is rejected, but after which the poll ends otherwise. Those of an mbarrier
        are always given.
        """
        found = [self._alternatives(episode, step) for step in episode.columns]
        if not found:
            return []
        rows, writes, values, is_own = (np.concatenate(part) for part in zip(*found, strict=True))
        columns = np.repeat(np.arange(len(found)), [len(part[0]) for part in found])
        passes, other = is_own.copy(), np.flatnonzero(~is_own)
        if len(other):
            outcomes = episode.replay(
                rows[other], episode.replacing(rows[other], columns[other], values[other])
            )
            detours = (outcomes.diverges | outcomes.differs) & (with_detours | (writes[other] == 0))
            passes[other] = ~(outcomes.rejected | outcomes.tired) | detours
        return [(rows[passes & (columns == n)], writes[passes & (columns == n)]) for n in range(len(found))]

    def test(self, grid: Grid, op: Test, lanes: Array, locations: Array, done: Array, doubted: Array) -> None:
        """`doubted` says which lanes would go another way if they found the phase incomplete."""
        asked = np.flatnonzero(done & doubted)
        if len(unsure := asked[self.mbarriers.uncertain(grid, lanes[asked], locations[asked])]):
            message = "this test of an mbarrier can go either way, and is not simply repeated until it passes"
            self.doubts.add(Doubt(op, message, early=tuple((grid.first + lanes[unsure]).tolist())))
        if grid.loaded.flow.is_used(op, op.writes):
            self.mbarriers.failed(grid, op, lanes[~done], locations[~done])
        self.mbarriers.passed(grid, op, lanes[done], locations[done])
        self.peeks[grid].waited(op, lanes[done], locations[done])

    def newest(self, op: Access, locations: Array) -> Array:
        return self.history.newest(locations, op.size, self.accesses.races.last_writes(locations, op.size))

    def _check_endless(self, grid: Grid, rehearsal: Rehearsal) -> None:
        """A spin that counts its passes towards something other than a trap is not a plain wait."""
        threads = grid.first + rehearsal.lanes
        self._tirings[threads] = (self._tirings[threads] + 1) * rehearsal.tired
        if self._tirings[threads].max() > _MAX_TIRINGS:
            raise Undecided(
                "this spin neither ends nor repeats itself: it counts passes or time, and not towards a trap",
                grid.program.code[rehearsal.region.start].place.span,
            )

    def _alternatives(self, episode: Episode, step: Step) -> tuple[Array, Array, Array, Array]:
        """The rows, the writes, their values, and which of them the lanes have really found."""
        if not (isinstance(step.op, Access) and step.op.scope):
            is_own = np.full(len(step.rows), not isinstance(step.op, Test))
            return step.rows, 0 * step.rows, 0 * step.values, is_own
        newest = self.newest(step.op, step.locations)
        owners, writes = self.history.readable(episode.grid.first + episode.lanes[step.rows], newest)
        return step.rows[owners], writes, self.history.rows["value"][writes], writes == newest[owners]

    def _commit(self, episode: Episode) -> None:
        acceptable = dict(zip(map(id, episode.columns), enumerate(self.acceptable(episode)), strict=True))
        # A weak load in the loop also ran in the passes that failed, before anything was acquired.
        steps = sorted(episode.steps, key=lambda step: not (is_weak_load(step.op) and step.op.in_wait_loop))
        reads = []
        try:
            for step in steps:
                if isinstance(step.op, Test):
                    doubted = np.isin(step.rows, acceptable[id(step)][1][0])
                    lanes, done = episode.lanes[step.rows], step.values[:, 0] != 0
                    self.test(episode.grid, step.op, lanes, step.locations, done, doubted)
                elif step.op.polls:
                    reads.append(self._commit_read(episode, *acceptable[id(step)]))
                else:
                    self._commit_plain(episode.grid, step, episode.lanes[step.rows])
        finally:  # a race on the way may be due to what the reads so far have learnt
            self._keep(episode, reads)

    def _commit_plain(self, grid: Grid, step: Step, lanes: Array) -> None:
        assert grid.observer
        if isinstance(step.op, Fence):
            grid.observer.fence(grid, step.op, lanes)
        elif isinstance(step.op, Store):
            grid.observer.store(grid, step.op, lanes, step.locations, step.words)
            step.op.deposit(grid, step.locations, step.words)
        elif isinstance(step.op, Load):
            self._check(grid, step.op, self.ordering.tick(step.op, grid.first + lanes), step.locations)

    def _commit_read(self, episode: Episode, column: int, acceptable: Acceptable | None) -> Array:
        step, history = episode.columns[column], self.history
        op, threads = step.op, episode.grid.first + episode.lanes[step.rows]
        assert isinstance(op, Access)
        stamps, reads = self.ordering.tick(op, threads), np.zeros(len(threads), READ)
        reads["row"], reads["column"], reads["stamp"] = step.rows, column, stamps
        reads["view"], reads["newest"] = self.ordering.happened[threads], self.newest(op, step.locations)
        oldest = reads["oldest"] = history.oldest_readable(threads, reads["newest"])
        self._check(episode.grid, op, stamps, step.locations)
        if acceptable is None:
            reads["taken"] = oldest * history.rows["settled"][oldest]
        else:
            rows, writes = acceptable
            visible = writes >= oldest[np.searchsorted(step.rows, rows)]
            reads["taken"] = writes[visible][run_starts(rows[visible])]
            history.observe(stamps, reads["taken"])
            self.ordering.last_poll[threads] = stamps
        self.learnt_less.update(step.locations[reads["taken"] != reads["newest"]].tolist())
        history.take(op, threads, reads["taken"])
        return reads

    def read_exactly(
        self, grid: Grid, op: Access, threads: Array, locations: Array, choose: Callable[[Array], int]
    ) -> Array:
        """One thread reads the write that `choose` picks among those it could see. Gives the value."""
        stamps = self.ordering.tick(op, threads)
        row = np.array([choose(self.history.readable(threads, self.newest(op, locations))[1])])
        self._check(grid, op, stamps, locations)
        self.history.observe(stamps, row)
        self.history.take(op, threads, row)
        self.ordering.last_poll[threads] = stamps
        value: Array = self.history.rows["value"][row[0]]
        return value

    def _check(self, grid: Grid, op: Access, stamps: Array, locations: Array) -> None:
        batch = Batch(grid, kind_of(op, writes=False), actor_of(stamps), stamps, locations, op.size)
        self.accesses.check(op, batch, reads=True)

    def _keep(self, episode: Episode, reads: list[Array]) -> None:
        if reads or episode.seed:
            episode.reads = np.concatenate([episode.reads, *reads])
            episode.executed = self.ordering.executed[episode.grid.first + episode.lanes]
            self.episodes.append(episode)
            self.nbytes += episode.nbytes


def _go_on(rehearsal: Rehearsal, chosen: Array) -> None:
    """Put the lanes where their rehearsal ended. Those that are still in their loop let others run first."""
    grid, lanes = rehearsal.grid, rehearsal.lanes[chosen]
    for slot in members(rehearsal.region.written):
        if slot in rehearsal.registers:
            grid.registers[slot][lanes] = rehearsal.registers[slot][chosen]
    for pc, at in groups(rehearsal.stops[chosen]):
        (grid.spin if grid.program.code[pc].in_wait_loop else grid.resume)(pc, lanes[at])
    grid.machine.changes += not (
        rehearsal.stops_at_votes and grid.program.code[rehearsal.region.start].in_wait_loop
    )


def episode_of(rehearsal: Rehearsal, chosen: Array, seed: tuple[Atomic, Array] | None = None) -> Episode:
    """Of the chosen rows, while the grid's registers are still those from before the poll."""
    grid, region, lanes = rehearsal.grid, rehearsal.region, rehearsal.lanes[chosen]
    renumbered = np.cumsum(chosen) - 1
    parts = (only(step, chosen[step.rows]) for step in rehearsal.steps)
    steps = [replace(step, rows=renumbered[step.rows]) for step in parts if len(step.rows)]
    slots = (*region.slots, *(seed[0].results if seed else ()))
    registers = {slot: grid.registers[slot][lanes] for slot in slots}
    seed = seed and (seed[0], seed[1][chosen])
    return Episode(grid, lanes, steps, region, registers, seed, rehearsal.patient)
