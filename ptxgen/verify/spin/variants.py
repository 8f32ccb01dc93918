"""Replays a recorded iteration with other values, and compares how each such *variant* ends."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ptxgen.arrays import expand, groups
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Access, Fence, Load, Op, Test
from ptxgen.verify.spin.early_work import is_work
from ptxgen.verify.spin.expiry import expiring_tests, hidden_slots, judged_counts
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.replay import SPINS, Replay, Scratch, mix
from ptxgen.verify.spin.steps import Step, location_of


@dataclass
class Outcomes:
    """How each variant (the iteration with other values) ends, compared with the real iteration.

    `rejected`: it kept spinning until it was given the real values. `diverges`: it ends at another
    instruction, skips a read, or synchronises less. `differs`: it ends with other values, in `registers` or
    in memory. `hit_limit`: it was still looping when the replay stopped it. `retried`: it looked at the
    changed word again, as a spin does that then times out. `early` says which columns it read before it was
    given the real values, and `early_work` how often it had made each plain access outside a spin.
    """

    rejected: Array
    diverges: Array
    differs: Array
    registers: dict[int, int]
    stores_differ: bool
    hit_limit: Array
    retried: Array
    early: Array
    early_work: dict[Op, Array]
    side_steps: list[Step]  # the side reads that it was the first to find


def replay_changed(
    iteration: Iteration, rows: Array, columns: Array, values: Array, contended: Array | None = None
) -> Outcomes:
    """Replay these rows with another value for one column each.

    Given the `contended` locations, it finds side reads of any others in memory as it is now.
    """
    replay = VariantReplay(
        iteration, rows, iteration.replacing(rows, columns, values), iteration.keys[rows, columns]
    )
    replay.contended = contended
    outcomes = replay.outcomes()
    _change_between_reads(iteration, rows, columns, values, replay.turning_points(), outcomes)
    return outcomes


def replay_with(iteration: Iteration, rows: Array, values: Array, results: Array | None = None) -> Outcomes:
    """Replay these rows with other values for the columns, and other `results` of the prior atomic."""
    replay = VariantReplay(iteration, rows, values)
    if iteration.prior_atomic and results is not None:
        replay.registers[iteration.prior_atomic[0].results[0]][replay.variants] = results
    return replay.outcomes()


def _change_between_reads(
    iteration: Iteration, rows: Array, columns: Array, values: Array, points: Array, outcomes: Outcomes
) -> None:
    """Where several instructions read a word, it can change between any two, to or from the real one."""
    keys = iteration.keys[rows, columns]
    real_points = ((iteration.keys[rows] == keys[:, None]).sum(axis=1) - 1) * (keys > 0)
    for is_real_first, counts in ((False, points), (True, real_points)):
        if counts.any():
            at, earlier = expand(counts)
            first, then = iteration.replacing(rows[at], columns[at], values[at]), iteration.values[rows[at]]
            first, then = (then, first) if is_real_first else (first, then)
            replay = VariantReplay(iteration, rows[at], first, keys[at])
            replay.change_after(earlier + 1, then)
            changed = replay.outcomes()
            hangs = changed.rejected & ~outcomes.rejected[at]
            outcomes.diverges[at[changed.diverges | hangs | (changed.differs & changed.stores_differ)]] = True
            outcomes.differs[at[changed.differs]] = True
            for pc, slots in changed.registers.items():
                outcomes.registers[pc] = outcomes.registers.get(pc, 0) | slots


class VariantReplay(Replay):
    """Reads return a variant's values until it is seen to spin, and the real values after that.

    The real iteration of each lane is replayed too, in the rows before the `variants`. `watched` is the key
    of the word that each variant changes.
    """

    def __init__(self, iteration: Iteration, rows: Array, values: Array, watched: Array | int = 0) -> None:
        assert iteration.region
        originals, self.originals = np.unique(rows, return_inverse=True)
        origins, values = (
            np.concatenate((originals, rows)),
            np.concatenate((iteration.values[originals], values)),
        )
        self.variants = np.arange(len(originals), len(origins))
        registers = Scratch(lambda slot: iteration.registers[slot][origins])
        super().__init__(iteration.grid, iteration.region, iteration.lanes[origins], registers)
        self.iteration, self.origins, self.values = iteration, origins, values
        self.keys, self.unbounded_spins = iteration.keys[origins], iteration.unbounded_spins
        self.passes_updates = iteration.updates
        self.rejected = np.zeros(len(origins), bool)
        self.stored = np.zeros(len(origins), np.uint64)
        # For each column, the widest read of its last value and the widest acquire since. The widest release.
        self.scopes, self.acquired = np.zeros((2, *self.keys.shape), np.int8)
        self.released = np.zeros(len(origins), np.int8)
        self._strays = np.zeros(len(origins), bool)  # it reads a word with a narrower scope than the real one
        # By their text, the fences that do more than that: whether each has run, and since the last access.
        self._fences: dict[str, Array] = defaultdict(lambda: np.zeros((2, len(origins)), bool))
        self.early, self.has_read = np.zeros((2, *self.keys.shape), bool)
        self._early_work: dict[Op, Array] = defaultdict(lambda: np.zeros(len(origins), np.int64))
        self._last = np.zeros_like(values)
        self.contended: Array | None = None
        self.side_steps: list[Step] = []
        self.read_aside = np.zeros(len(origins), bool)
        self._watched, self._looks, self._changes_at = np.zeros((3, len(origins)), np.int64)
        self._watched[self.variants], self._changed = watched, values
        self._lookers: dict[Op, Array] = defaultdict(lambda: np.zeros(len(origins), np.int64))

    def change_after(self, looks: Array, values: Array) -> None:
        """Each variant finds these values instead, once it has read its watched word so many times."""
        self._changed = self.values.copy()
        self._changes_at[self.variants], self._changed[self.variants] = looks, values

    def turning_points(self) -> Array:
        """After how many of its reads each variant's word could change to some new effect.

        A spin with one read in its loop, and perhaps one before, has already seen it change at that read.
        """
        inside, outside = np.zeros((2, len(self.origins)), np.int64)
        for op, looked in self._lookers.items():
            (inside if op.in_wait_loop else outside)[looked > 0] += 1
        is_plain_spin = (self.rejected | self.hit_limit) & (np.maximum(inside, outside) < 2)
        # A periodic check can change the path of each of the first few iterations.
        rounds = 4 if any(not op.test.exits for op in expiring_tests(self.region.flow)) else 1
        points: Array = np.clip(self._looks - 1, 0, rounds * (inside + outside)) * ~is_plain_spin
        return points[self.variants]

    def _retried(self) -> Array:
        """Which rows read their watched word by some instruction more often than the real iteration did."""
        is_watched, retried = self.keys == self._watched[:, None], np.zeros(len(self.origins), bool)
        for op, looks in self._lookers.items():
            retried |= looks > is_watched[:, [step.op is op for step in self.iteration.columns]].sum(axis=1)
        return retried

    def find(self, op: Op, rows: Array, keys: Array, held: Callable[[], Array]) -> tuple[Array, Array]:
        assert isinstance(op, Access | Test)
        matches = self.keys[rows] == keys[:, None]
        if not matches.size:
            return np.zeros((len(rows), 2), np.uint64), np.zeros(len(rows), bool)
        columns, found = matches.argmax(axis=1), matches.any(axis=1)
        self.has_read[rows] |= matches
        is_wider = [step.op.scope > op.scope for step in self.iteration.columns]
        if any(is_wider):
            self._strays[rows] |= found & ~(matches & np.logical_not(is_wider)).any(axis=1)
        self.early[rows] |= matches & ~self.rejected[rows, None]
        values, cells = self.values[rows, columns], (rows[found], columns[found])
        is_same, self._last[cells] = (self._last[cells] == values[found]).all(axis=1), values[found]
        for strength, scope in ((self.scopes, op.scope), (self.acquired, op.scope * op.acquires)):
            strength[cells] = np.maximum(strength[cells] * is_same, scope)
        if len(looking := rows[(keys == self._watched[rows]) & ~self.rejected[rows]]):
            self._looks[looking] += 1
            self._lookers[op][looking] += 1
            changing = looking[self._looks[looking] == self._changes_at[looking]]
            self.values[changing] = self._changed[changing]
        can_be_aside = isinstance(op, Load) and op.count == 1 and op.in_wait_loop
        if can_be_aside and len(at := np.flatnonzero(~found & ~self._begins_next_wait(op, rows))):
            self.read_aside[rows[at]] = True
            if self.contended is None:
                values[at], found[at] = self.iteration.side_reads.lookup(keys[at])
            elif len(at := at[~np.isin(location_of(keys[at]), self.contended)]):
                values[at], found[at] = held()[at], True
                self.side_steps.append(Step(op, rows[at], location_of(keys[at]), keys[at], values[at]))
        return values, found

    def _begins_next_wait(self, op: Op, rows: Array) -> Array:
        """Whether each row's real iteration comes to this read of another loop too.

        The record of a poll ends at its vote, so such a read is not in it, and yet is no side read.
        """
        is_own = any({op.pc, self.region.start} <= pcs for pcs in self.region.flow.wait_loops.values())
        originals = np.concatenate((np.arange(len(self.origins) - len(self.variants)), self.originals))
        arrives: Array = self.stops[originals[rows]] == op.pc
        return arrives & (not is_own)

    def repeats(self, rows: Array) -> Array:
        rows = rows[~self.rejected[rows] & ~self.abstained[rows]]
        self.rejected[rows] = True
        self.values[rows] = self.iteration.values[self.origins[rows]]
        return rows

    def note(self, step: Step) -> None:
        op, rows = step.op, step.rows
        if is_work(self.region.flow, op):
            self._early_work[op][rows] += ~self.rejected[rows]
        if isinstance(op, Fence):
            self.acquired[rows] = np.maximum(
                self.acquired[rows], (self.scopes[rows] > 0) * op.scope * op.acquires
            )
            if op.event.is_sequential or not op.scope:
                self._fences[op.text][:, rows] = True
        else:
            for has_run in self._fences.values():
                has_run[1, rows] = False
        if isinstance(op, Fence) or step.words:
            self.released[rows] = np.maximum(self.released[rows], op.scope * op.releases)
        for part in (step.locations, *step.words) if step.words else ():
            self.stored[rows] = mix(self.stored[rows], part)

    def outcomes(self) -> Outcomes:
        self.run()
        variants, originals = self.variants, self.originals
        stops = self.stops[variants]
        diverges = (stops != self.stops[originals]) | (stops == SPINS)
        diverges |= self.read_aside[variants] & ~self.rejected[variants]
        diverges |= self._strays[variants] | (self.released[variants] < self.released[originals])
        for has_run in self._fences.values():
            diverges |= (has_run[:, variants] < has_run[:, originals]).any(axis=0)
        for strength in (self.has_read, self.scopes, self.acquired):
            diverges |= (strength[variants] < strength[originals]).any(axis=1)
        stores = (self.stored[variants] != self.stored[originals]) & ~diverges
        differs, registers = stores.copy(), {}
        alike = np.flatnonzero(~diverges)
        changeable = self.region.written | (
            1 << self.iteration.prior_atomic[0].results[0] if self.iteration.prior_atomic else 0
        )
        for pc, at in groups(stops[alike]):
            ours, theirs, registers[pc] = variants[alike[at]], originals[alike[at]], 0
            for slot in members(self.region.flow.needed[pc] & changeable & ~hidden_slots(self.region.flow)):
                other = self.registers[slot][ours] != self.registers[slot][theirs]
                if judged_counts(self.region.flow).get(pc, 0) >> slot & 1:  # `timer_readings` follows these
                    other &= ~self.rejected[ours] & (self._changes_at[ours] == 0)
                differs[alike[at]] |= other
                registers[pc] |= int(other.any()) << slot
        changed = {pc: slots for pc, slots in registers.items() if slots}
        rejected, hit_limit, early = self.rejected[variants], self.hit_limit[variants], self.early[variants]
        retried, work = self._retried()[variants], {op: n[variants] for op, n in self._early_work.items()}
        side_steps = list(self.iteration.side_reads.keep(self.side_steps, self.rejected, self.origins))
        return Outcomes(
            rejected,
            diverges,
            differs,
            changed,
            bool(stores.any()),
            hit_limit,
            retried,
            early,
            work,
            side_steps,
        )
