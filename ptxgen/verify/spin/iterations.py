"""Records the iteration in which a poll succeeded, so that it can be replayed with other values."""

import functools
from dataclasses import dataclass, field

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Grid, Registers
from ptxgen.verify.spin.regions import Region
from ptxgen.verify.spin.replay import mix
from ptxgen.verify.spin.side_reads import SideReads
from ptxgen.verify.spin.steps import Step

# An atomic whose result a poll uses, with each lane's row in the write history.
PriorAtomic = tuple[Atomic, Array]
# One read of one scalar. It could see `oldest` at the earliest, and took the knowledge of `taken`.
READ = np.dtype(
    [(name, np.int64) for name in ("row", "column", "stamp", "view", "oldest", "taken", "newest")]
)


@dataclass
class Iteration:
    """Each *row* is a lane, and each *column* one of the reads in `steps`.

    A strong read outside any poll has no `region`. `executed` is each lane's executes-before clock
    afterwards. `gave_up` are the rows whose time-out has been tried.
    """

    grid: Grid
    lanes: Array
    steps: list[Step]
    region: Region | None = None
    registers: Registers = field(default_factory=dict)
    prior_atomic: PriorAtomic | None = None
    unbounded_spins: bool = False
    reads: Array = field(default_factory=lambda: np.zeros(0, READ))
    executed: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    side_reads: SideReads = field(default_factory=SideReads)
    expected: Array | None = None  # by a `cas` that has failed, and is not retried
    updates: bool = False  # it ends with an atomic that changes the word
    is_aside: bool = False  # it is one of another iteration's side reads
    gave_up: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    gave_up_on: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # see `names`
    aborts: bool = False  # a way out has been tried with an abort flag raised
    late: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # the rows that can pass too late

    def __post_init__(self) -> None:
        self.columns = [step for step in self.steps if step.keys is not None]
        self.keys = np.zeros((len(self.lanes), len(self.columns)), np.int64)
        self.values = np.zeros((*self.keys.shape, 2), np.uint64)
        for column, step in enumerate(self.columns):
            assert step.keys is not None
            self.keys[step.rows, column], self.values[step.rows, column] = step.keys, step.values

    @property
    def is_failed_cas(self) -> bool:
        return not self.region and any(isinstance(step.op, Atomic) for step in self.columns)

    @property
    def nbytes(self) -> int:
        return self.reads.nbytes + 4 * self.values.nbytes + sum(r.nbytes for r in self.registers.values())

    @staticmethod
    def names(rows: Array, columns: Array, values: Array) -> Array:
        """A hash for each variant in which one read finds something else."""
        return functools.reduce(mix, (rows + 1, columns, *values.T), np.zeros(len(rows), np.uint64))

    def replacing(self, rows: Array, columns: Array, values: Array) -> Array:
        """The values of variants, in each of which one read finds something else."""
        same = self.keys[rows] == self.keys[rows, columns][:, None]
        variants: Array = np.where(same[:, :, None], values[:, None, :], self.values[rows])
        return variants
