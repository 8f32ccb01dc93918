"""Replays a poll, as it passes, with each older value that one of its reads could have found."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Load, Op, Test
from ptxgen.verify.spin.early_work import counts_on_failure, is_work
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.remembering import remembers_together
from ptxgen.verify.spin.separate_words import tests_words_separately
from ptxgen.verify.spin.steps import Step, only
from ptxgen.verify.spin.variants import Outcomes, replay_changed, replay_with

# For one column, each row of the history that a lane would not reject: the lane's row, and that row.
Acceptable = tuple[Array, Array]
# Gives a read's rows, the writes that they could find, their values, and which of them they really found.
Readable = Callable[[Iteration, Step], tuple[Array, Array, Array, Array]]

_MAX_TESTS = 8


class Alternatives:
    """One entry for each lane, read and write. `other` are those that the lanes did not really find."""

    def __init__(self, iteration: Iteration, readable: Readable, contended: Array | None = None) -> None:
        self.iteration = iteration
        self.unsure_work: list[Step] = []  # see `_early_work`
        found = [readable(iteration, step) for step in iteration.columns]
        self.columns = np.repeat(np.arange(len(found)), [len(part[0]) for part in found])
        parts: list[Array] = [np.concatenate(part) for part in zip(*found, strict=True)]
        self.rows, self.writes, self.values, is_own = parts or [self.columns] * 4
        other = self.other = np.flatnonzero(is_own == 0)
        changes = self.rows[other], self.columns[other], self.values[other]
        self.outcomes = replay_changed(iteration, *changes, contended) if len(other) else None

    def acceptable(self, *, with_side_exits: bool = False) -> list[Acceptable]:
        passes = np.ones(len(self.rows), bool)
        if outcomes := self.outcomes:
            counts = with_side_exits | (self.writes[self.other] == 0)
            side_exits = (outcomes.diverges | outcomes.differs) & counts
            passes[self.other] = ~(outcomes.rejected | outcomes.hit_limit) | side_exits
        by_column = (passes & (self.columns == column) for column in range(len(self.iteration.columns)))
        return [(self.rows[at], self.writes[at]) for at in by_column]

    @functools.cached_property
    def passes_on_failures(self) -> Array:
        """The rows that can pass with some mbarriers incomplete, and one more read of an older value."""
        iteration, passes = self.iteration, np.zeros(len(self.iteration.lanes), bool)
        tests = [column for column, step in enumerate(iteration.columns) if isinstance(step.op, Test)]
        if len(iteration.columns) < 2 or not iteration.region or tests_words_separately(iteration.region):
            return passes
        if len(tests) > _MAX_TESTS or remembers_together(iteration.region):
            return ~passes
        rows = self.rows[self.other]
        values = iteration.replacing(rows, self.columns[self.other], self.values[self.other])
        is_failing = np.arange(1, 1 << len(tests))[:, None] >> np.arange(len(tests)) & 1
        variants = np.repeat(values[None], len(is_failing), axis=0)
        variants[:, :, tests] *= (1 - is_failing).astype(np.uint64)[:, None, :, None]
        rows = np.tile(rows, len(is_failing))
        passes[rows[~replay_with(iteration, rows, np.concatenate(variants)).rejected]] = True
        return passes

    def steps_as_if_failing_first(self) -> Iterator[tuple[Step, bool]]:
        """The steps, and before each read that can fail, the loads that follow it even when it fails.

        Those ran in the failed iterations too, before anything was acquired. Each comes with a True.
        """
        columns, region = self.iteration.columns, self.iteration.region
        numbers = {id(step): number for number, step in enumerate(columns)}
        acquires = any(step.op.acquires for step in self.iteration.steps[:-1])
        loads = [
            number
            for number, step in enumerate(columns if acquires else ())
            if region
            and isinstance(step.op, Load)
            and step.op.in_wait_loop
            and not is_work(region.flow, step.op)
            and counts_on_failure(region, step.op)
        ]
        for at, step in enumerate(self.iteration.steps):
            if loads and (outcomes := self.outcomes) and (column := numbers.get(id(step))) is not None:
                fails = (outcomes.rejected | outcomes.hit_limit) & (self.columns[self.other] == column)
                for later in (number for number in loads if number > column):
                    if len(rows := self.rows[self.other[fails & outcomes.early[:, later]]]):
                        yield only(columns[later], np.isin(columns[later].rows, rows)), True
            if acquires and id(step) in numbers and self.outcomes and self.outcomes.early_work:
                yield from ((work, True) for work in self._early_work(self.outcomes, numbers[id(step)], at))
            yield step, False

    def _early_work(self, outcomes: Outcomes, column: int, at: int) -> Iterator[Step]:
        """The plain accesses after step `at` that a lane makes before it waits for that word to change.

            ready = load_acquire(flag);  work();  while (!ready) ready = load_acquire(flag);

        If it makes one even on the oldest value, it has acquired nothing for it. If it needs a later value or
        another acquire, what it has acquired is not known, and the access is added to `unsure_work`.
        """
        iteration, ours = self.iteration, self.columns == column
        assert iteration.region
        oldest = np.full(len(iteration.lanes), np.iinfo(np.int64).max)
        np.minimum.at(oldest, self.rows[ours], self.writes[ours])
        rows, fails = self.rows[self.other], (outcomes.rejected | outcomes.hit_limit) & ours[self.other]
        is_oldest, acquires_more = self.writes[self.other] == oldest[rows], False
        made: dict[Op, Array] = defaultdict(lambda: np.zeros(len(iteration.lanes), np.int64))
        for number, step in enumerate(iteration.steps):
            acquires_more |= number > at and step.op.acquires
            if step.op in outcomes.early_work:
                made[step.op][step.rows] += 1
                if number > at and counts_on_failure(iteration.region, step.op):
                    is_early = fails & (outcomes.early_work[step.op] >= made[step.op][rows])
                    is_sure = np.isin(step.rows, rows[is_early & is_oldest]) & (not acquires_more)
                    if is_sure.any():
                        yield only(step, is_sure)
                    if (is_unsure := np.isin(step.rows, rows[is_early]) & ~is_sure).any():
                        self.unsure_work.append(only(step, is_unsure))

    def unchecked_failures(self) -> Iterator[Step]:
        """After the poll: its strong loads that could find an older value in a failed iteration than now.

        A read before them has acquired only by passing. That is harmless if the old value just fails too.
        """
        iteration, outcomes = self.iteration, self.outcomes
        if not (outcomes and iteration.region and len(iteration.columns) > 1):
            return
        rows, columns, reads = self.rows[self.other], self.columns[self.other], iteration.reads
        oldest = np.zeros(iteration.keys.shape, np.int64)
        oldest[reads["row"], reads["column"]] = reads["oldest"]
        is_hidden = self.writes[self.other] < oldest[rows, columns]
        if is_hidden.any() and tests_words_separately(iteration.region):
            is_hidden &= ~outcomes.rejected | outcomes.diverges
        for column, at in groups(columns[is_hidden]):
            step, fails = (
                iteration.columns[column],
                (outcomes.rejected | outcomes.hit_limit) & (columns < column),
            )
            is_read = np.isin(rows[is_hidden][at], rows[fails & outcomes.early[:, column]]).any()
            if is_read and counts_on_failure(iteration.region, step.op):
                yield step
