"""Replays a poll, as it passes, with each older value that one of its reads could have found."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Compute, Flow, Load, Op, Test, flow_of
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.remembering import remembers_together
from ptxgen.verify.spin.separate_words import tests_words_separately
from ptxgen.verify.spin.steps import Step, only
from ptxgen.verify.spin.variants import replay_changed, replay_with

# For one column, each row of the history that a lane would not reject: the lane's row, and that row.
Acceptable = tuple[Array, Array]
# Gives a read's rows, the writes that they could find, their values, and which of them they really found.
Readable = Callable[[Iteration, Step], tuple[Array, Array, Array, Array]]

_MAX_TESTS = 8


class Alternatives:
    """One entry for each lane, read and write. `other` are those that the lanes did not really find."""

    def __init__(self, iteration: Iteration, readable: Readable, contended: Array | None = None) -> None:
        self.iteration = iteration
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
        columns, flow = self.iteration.columns, flow_of(self.iteration.grid.program)
        numbers = {id(step): number for number, step in enumerate(columns)}
        acquires = any(step.op.acquires for step in self.iteration.steps[:-1])
        loads = [
            number
            for number, step in enumerate(columns if acquires else ())
            if isinstance(step.op, Load) and step.op.in_wait_loop and _counts_on_failure(flow, step.op)
        ]
        for step in self.iteration.steps:
            if loads and (outcomes := self.outcomes) and (column := numbers.get(id(step))) is not None:
                fails = (outcomes.rejected | outcomes.hit_limit) & (self.columns[self.other] == column)
                for later in (number for number in loads if number > column):
                    if len(rows := self.rows[self.other[fails & outcomes.early[:, later]]]):
                        yield only(columns[later], np.isin(columns[later].rows, rows)), True
            yield step, False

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
            if is_read and step.op.in_wait_loop and _counts_on_failure(iteration.region.flow, step.op):
                yield step


@functools.lru_cache(maxsize=256)
def _counts_on_failure(flow: Flow, load: Op) -> bool:
    """Whether an iteration that goes round again uses the value, or hands it on to the next."""
    header, pcs = min((loop for loop in flow.loops.items() if load.pc in loop[1]), key=lambda at: len(at[1]))
    held = flow.taint([(load.pc + 1, flow.writes[load.pc])])
    users = (flow.code[pc] for pc in pcs if held.get(pc, 0) & flow.reads[pc])
    is_kept = any(pc in held for pc in pcs if pc == header or flow.code[pc].polls)  # the loop may be unrolled
    return is_kept or not all(type(op) is Compute for op in users)
