"""Executes strong reads: checks each, acquires what it is sure to, and records it for the review."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Atomic, Grid, Load, flow_of
from ptxgen.verify.memory.accesses import Accesses, kind_of
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.vector_clocks import actor_of
from ptxgen.verify.order.write_history import scalar
from ptxgen.verify.report.findings import OrderFault
from ptxgen.verify.spin.alternatives import Acceptable
from ptxgen.verify.spin.iterations import READ, Iteration
from ptxgen.verify.spin.steps import Step, keys_of

_RECORD_BYTES = 4000  # of the objects that hold an iteration, however few its lanes
_IDLE_ATOMIC = "an atomic that polls a word without changing it does not disturb a plain load"


class StrongReads:
    """`iterations` are kept for the review, which needs all the writes that a read could see."""

    def __init__(self, accesses: Accesses, contended: frozenset[int]) -> None:
        self.accesses, self.ordering, self.history = accesses, accesses.ordering, accesses.races.history
        self.contended = np.array(sorted(contended), np.int64)
        self.iterations: list[Iteration] = []
        self.under_acquired: set[int] = set()  # where a read acquired less than the newest write releases
        self.nbytes = 0

    def newest(self, op: Access, locations: Array) -> Array:
        return self.history.newest(locations, op.size, self.accesses.races.last_writes(locations, op.size))

    def read(
        self, grid: Grid, op: Load, lanes: Array, choose: Callable[[int, Array], int] | None = None
    ) -> None:
        """A strong load outside a poll. `choose` picks, for one lane, the row of each contended element."""
        starts, rows = op.locate(grid, lanes), np.arange(len(lanes))
        words, steps = op.fetch(grid, starts), []
        grid.at[lanes] = op.pc
        for element in range(op.count):
            locations = starts + element * op.size
            if choose and locations[0] in self.contended:
                value = self.read_chosen(grid, op, grid.first + lanes, locations, partial(choose, element))
                for number in range(op.size // op.word):
                    words[element * op.size // op.word + number][:] = value[number]
            else:
                steps.append(Step(op, rows, locations, keys_of(op, locations), scalar(op, words, element)))
        self.read_oldest(Iteration(grid, lanes, steps))
        for slot, word in zip(op.results, words, strict=True):
            grid.registers[slot][lanes] = word

    def read_oldest(self, iteration: Iteration) -> None:
        """Reads that no loop tests. Each is taken to see the oldest write that coherence allows."""
        reads = [self._commit_read(iteration, column, None) for column in range(len(iteration.columns))]
        self._keep(iteration, reads)

    def read_chosen(
        self, grid: Grid, op: Access, threads: Array, locations: Array, choose: Callable[[Array], int]
    ) -> Array:
        """One thread reads the write that `choose` picks among those it could see. Gives the value."""
        stamps = self.ordering.tick(op, threads)
        row = np.array([choose(self.history.readable(threads, self.newest(op, locations))[1])])
        self._check(grid, op, stamps, locations)
        self.accesses.races.flows[self.ordering.op_of(int(self.history.rows["stamp"][row[0]]))].add(op)
        self.history.observe(stamps, row)
        self.history.take(op, threads, row)
        self.ordering.last_poll[threads] = stamps
        value: Array = self.history.rows["value"][row[0]]
        return value

    def keep_only(self, iterations: list[Iteration], numbers: Array) -> None:
        """The others have been reviewed, and the rows of the history have these new numbers."""
        self.iterations = iterations
        self.nbytes = sum(iteration.nbytes + _RECORD_BYTES for iteration in iterations)
        for iteration in iterations:
            for column in ("oldest", "taken", "newest"):
                iteration.reads[column] = numbers[iteration.reads[column]]
            if iteration.prior_atomic:
                iteration.prior_atomic = iteration.prior_atomic[0], numbers[iteration.prior_atomic[1]]

    def _commit_read(
        self, iteration: Iteration, column: int, acceptable: Acceptable | None, leaders: Array | None = None
    ) -> Array:
        """With `leaders`, the `acceptable` writes of each row are among those of its leader."""
        step, history = iteration.columns[column], self.history
        op, threads = step.op, iteration.grid.first + iteration.lanes[step.rows]
        assert isinstance(op, Access)
        stamps, reads = self.ordering.tick(op, threads), np.zeros(len(threads), READ)
        reads["row"], reads["column"], reads["stamp"] = step.rows, column, stamps
        reads["view"], reads["newest"] = self.ordering.happened[threads], self.newest(op, step.locations)
        oldest = reads["oldest"] = history.oldest_readable(threads, reads["newest"])
        self._check(iteration.grid, op, stamps, step.locations)
        if (
            isinstance(op, Atomic)
            and op.operator != "cas"
            and not iteration.grid.machine.assume(_IDLE_ATOMIC)
        ):
            self.accesses.possible(iteration.grid, op, threads, step.locations)
        if (older := oldest != reads["newest"]).any():
            self._check_written(iteration.grid, op, threads[older], oldest[older])
        if acceptable is None:
            # A side read is made only in some schedules, so it acquires nothing.
            reads["taken"] = oldest * history.rows["settled"][oldest] * (not iteration.is_aside)
        else:
            rows, writes = acceptable
            owners = step.rows if leaders is None else leaders
            reads["taken"] = writes[(rows << 32 | writes).searchsorted(owners << 32 | oldest)]
            history.observe(stamps, reads["taken"])
            self.ordering.last_poll[threads] = stamps
        self.under_acquired.update(step.locations[reads["taken"] != reads["newest"]].tolist())
        history.take(op, threads, reads["taken"])
        return reads

    def _check(self, grid: Grid, op: Access, stamps: Array, locations: Array) -> None:
        batch = Batch(grid, kind_of(op, writes=False), actor_of(stamps), stamps, locations, op.size)
        self.accesses.check(op, batch, reads=True)
        if op.polls:
            self.history.strong_reads.append(np.array([stamps, locations]))

    def _check_written(self, grid: Grid, op: Access, threads: Array, oldest: Array) -> None:
        """In another schedule a read of shared memory can come before the word's first write."""
        rows = self.history.rows[oldest]
        blank = np.flatnonzero((rows["stamp"] == 0) & (grid.spaces.owners(rows["location"]) >= 0))
        if len(blank) and flow_of(grid.program).polls(op) and not self.accesses.early_use:
            thread, word = int(threads[blank[0]]), grid.spaces.describe(int(rows["location"][blank[0]]))
            message = f"{grid.machine.name(thread)} can read {word} before anything has written it"
            help = (
                "clear it first, with a barrier after: shared memory starts with whatever the last block left"
            )
            self.accesses.early_use = OrderFault("uninitialized-read", message, op.place, help, (), (thread,))

    def _keep(self, iteration: Iteration, reads: list[Array]) -> None:
        if reads or iteration.prior_atomic:
            iteration.reads = np.concatenate([iteration.reads, *reads])
            iteration.executed = self.ordering.executed[iteration.grid.first + iteration.lanes]
            self.iterations.append(iteration)
            self.nbytes += iteration.nbytes + _RECORD_BYTES
