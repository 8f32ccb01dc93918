"""One successful pass through a poll, kept so that it can be replayed with other values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.arrays import groups
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.access import Access, Atomic, Fence
from ptxgen.sim.ops.mbarrier import Test
from ptxgen.sim.program import Op, Registers
from ptxgen.verify.regions import Region
from ptxgen.verify.rehearsal import SPINS, Rehearsal, Scratch, Step, mix

# One read of one scalar. It could see `oldest` at the earliest, and took the knowledge of `taken`.
READ = np.dtype(
    [(name, np.int64) for name in ("row", "column", "stamp", "view", "oldest", "taken", "newest")]
)


@dataclass
class Outcomes:
    """How variants of an episode end, compared with the episode itself.

    One that is `rejected` spun until it was given the real values. One that `diverges` ends elsewhere, or
    synchronises less. One that `differs` ends with other values, in `registers` or in memory.
    One that is `tired` was still going round when it was stopped.
    """

    rejected: Array
    diverges: Array
    differs: Array
    registers: dict[int, int]
    stores_differ: bool
    tired: Array


@dataclass
class Episode:
    """Each *row* is a lane, and each *column* one of the reads in `steps`.

    A read that is no poll makes an episode without a region. `seed` is an atomic whose result the poll
    uses, with its row in the history for each lane. `executed` is what the lanes follow in the end.
    """

    grid: Grid
    lanes: Array
    steps: list[Step]
    region: Region | None = None
    registers: Registers = field(default_factory=dict)
    seed: tuple[Atomic, Array] | None = None
    patient: bool = False
    reads: Array = field(default_factory=lambda: np.zeros(0, READ))
    executed: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        self.columns = [step for step in self.steps if step.keys is not None]
        self.keys = np.zeros((len(self.lanes), len(self.columns)), np.int64)
        self.values = np.zeros((*self.keys.shape, 2), np.uint64)
        for column, step in enumerate(self.columns):
            assert step.keys is not None
            self.keys[step.rows, column], self.values[step.rows, column] = step.keys, step.values

    @property
    def nbytes(self) -> int:
        return self.reads.nbytes + 4 * self.values.nbytes + sum(r.nbytes for r in self.registers.values())

    def replacing(self, rows: Array, columns: Array, values: Array) -> Array:
        """The values of variants, in each of which one read finds something else."""
        same = self.keys[rows] == self.keys[rows, columns][:, None]
        variants: Array = np.where(same[:, :, None], values[:, None, :], self.values[rows])
        return variants

    def replay(self, rows: Array, values: Array, seeds: Array | None = None) -> Outcomes:
        """Try variants of these rows, with other values for the columns and perhaps for the seed."""
        originals, which = np.unique(rows, return_inverse=True)
        replay = _Replay(
            self, np.concatenate((originals, rows)), np.concatenate((self.values[originals], values))
        )
        if self.seed and seeds is not None:
            replay.registers[self.seed[0].results[0]][len(originals) :] = seeds
        replay.run()
        return replay.compare(np.arange(len(rows)) + len(originals), which)


class _Replay(Rehearsal):
    """Reads find a variant's values until it is seen to spin, and the episode's own after that."""

    def __init__(self, episode: Episode, origins: Array, values: Array) -> None:
        assert episode.region
        registers = Scratch(lambda slot: episode.registers[slot][origins])
        super().__init__(episode.grid, episode.region, episode.lanes[origins], registers)
        self.episode, self.origins, self.values = episode, origins, values
        self.keys, self.patient = episode.keys[origins], episode.patient
        self.rejected = np.zeros(len(origins), bool)
        self.stored = np.zeros(len(origins), np.uint64)
        # For each column the scope of its last read and that of the acquire since; and the widest release.
        self.scopes, self.acquired = np.zeros((2, *self.keys.shape), np.int8)
        self.released = np.zeros(len(origins), np.int8)

    def find(self, op: Op, rows: Array, keys: Array, held: Callable[[], Array]) -> tuple[Array, Array]:
        assert isinstance(op, Access | Test)
        matches = self.keys[rows] == keys[:, None]
        if not matches.size:
            return np.zeros((len(rows), 2), np.uint64), np.zeros(len(rows), bool)
        columns, found = matches.argmax(axis=1), matches.any(axis=1)
        self.scopes[rows[found], columns[found]] = op.scope
        self.acquired[rows[found], columns[found]] = op.scope * op.acquires
        return self.values[rows, columns], found

    def repeats(self, rows: Array) -> Array:
        rows = rows[~self.rejected[rows] & ~self.abstained[rows]]
        self.rejected[rows] = True
        self.values[rows] = self.episode.values[self.origins[rows]]
        return rows

    def note(self, step: Step) -> None:
        op, rows = step.op, step.rows
        if isinstance(op, Fence):
            self.acquired[rows] = np.maximum(
                self.acquired[rows], (self.scopes[rows] > 0) * op.scope * op.acquires
            )
            self.released[rows] = np.maximum(self.released[rows], op.scope * op.releases)
        for part in (step.locations, *step.words) if step.words else ():
            self.stored[rows] = mix(self.stored[rows], part)

    def compare(self, variants: Array, originals: Array) -> Outcomes:
        stops = self.stops[variants]
        diverges = (stops != self.stops[originals]) | (stops == SPINS)
        diverges |= self.released[variants] < self.released[originals]
        for strength in (self.scopes, self.acquired):
            diverges |= (strength[variants] < strength[originals]).any(axis=1)
        stores = (self.stored[variants] != self.stored[originals]) & ~diverges
        differs, registers = stores.copy(), {}
        alike = np.flatnonzero(~diverges)
        changeable = self.region.written | (1 << self.episode.seed[0].results[0] if self.episode.seed else 0)
        for pc, at in groups(stops[alike]):
            ours, theirs, registers[pc] = variants[alike[at]], originals[alike[at]], 0
            for slot in members(self.region.flow.needed[pc] & changeable & ~self.region.flow.timekeeping):
                other = self.registers[slot][ours] != self.registers[slot][theirs]
                differs[alike[at]] |= other
                registers[pc] |= int(other.any()) << slot
        changed = {pc: slots for pc, slots in registers.items() if slots}
        return Outcomes(
            self.rejected[variants], diverges, differs, changed, bool(stores.any()), self.tired[variants]
        )
