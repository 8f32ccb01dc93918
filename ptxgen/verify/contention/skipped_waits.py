"""A last arriver that skips the wait for its own signal, as in a sense-reversing barrier.

A holder has all that its signal releases. So if a waiter gains just that, no thread is worse off as the
holder. The wait then stays outside the contest, and in the real run the holder is given what a waiter gets.
Each thread waits in one of the two runs of `last_arrivers`, where its gain is checked to be exactly that. A
holder does not run the wait's fences, so they may acquire but not release.
"""

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.tickets import TicketBatch
from ptxgen.verify.contention.trace import Trace, Visits
from ptxgen.verify.order.happens_before import LEVELS
from ptxgen.verify.order.vector_clocks import actor_of, stamp
from ptxgen.verify.order.write_history import EXECUTED
from ptxgen.verify.spin.arrivals import OthersWait

_HAPPENED, _EXECUTED, _PENDING = 0, 1, 2  # rows of what a thread knows, with one of the last for each level


class SkippedWait:
    def __init__(self, visits: Visits, draw: int, wait: OthersWait) -> None:
        trace: Trace = visits.trace
        self.trace, self.ordering, self.contest, self.wait = trace, trace.ordering, visits.contest, wait
        self.draw, ops = draw, [visits.contest.flow.code[pc] for pc in wait.pcs]
        self._acquires = any(op.acquires for op in ops)
        self._draws, self._signals = np.zeros((2, trace.grid.size), np.int64)  # each thread's latest rows
        self._arrived: list[int] = []  # the threads that have drawn
        self._is_waiting = np.zeros(trace.grid.size, bool)
        self._before, self._releases = (
            self._known(),
            [self.ordering.fenced.copy(), self.ordering.flushed.copy()],
        )
        self._waits: list[Array] = []  # the row of each one's draw, over what it knew before and after
        self._given: dict[int, tuple[int, int]] = {}  # by the holder's draw: its signal's row, and the level
        trace.history.lucky_reads.update(op for op in ops if not op.polls)
        trace.on_writes.append(self._written)
        trace.on_step.append(self._step)

    def check(self, batch: TicketBatch) -> None:
        rows, clocks = self.trace.history.rows, self.ordering.clocks
        if (last := int(batch.rows["stamp"][-1])) not in self._given:
            raise Unproved("the last thread to arrive here sends no signal", batch.op)
        number, level = self._given[last]
        signal, waits = (
            rows[number],
            np.concatenate([np.zeros((5 + 2 * len(LEVELS), 0), np.int64), *self._waits], axis=1),
        )
        waits = waits[:, np.isin(rows["stamp"][waits[0]], batch.rows["stamp"])]
        draws, (before, after) = rows["stamp"][waits[0]], np.split(waits[1:], 2)
        own, reads = (
            stamp(actor_of(draws), self.ordering.now),
            self.trace.log.accesses(lambda e: e.op.pc in self.wait.pcs),
        )
        released, executed = (np.full(len(draws), signal["own"][n]) for n in (level, EXECUTED))
        has = after[_HAPPENED] if self._acquires else clocks.join(after[_HAPPENED], after[_PENDING + level])
        most = clocks.join(before[_HAPPENED], released)
        bounds = [(has, released), (after[_EXECUTED], executed), (most, after[_HAPPENED])]
        bounds += [(clocks.join(clocks.join(before[_EXECUTED], most), executed), after[_EXECUTED])]
        bounds += [
            (clocks.join(most, old), new)
            for old, new in zip(before[_PENDING:], after[_PENDING:], strict=True)
        ]
        times = np.isin(reads["thread"], actor_of(draws))
        if not (
            len(draws) == len(batch.rows) - 1
            and all(clocks.covers(more, less, own).all() for more, less in bounds)
            and (reads["location"][times] == signal["location"]).all()
        ):
            raise Unproved(
                "waiting here does not give a thread just what the last to arrive signals", batch.op
            )

    def _known(self, lanes: Array | slice = slice(None)) -> Array:
        ordering = self.ordering
        return np.vstack((ordering.happened[lanes], ordering.executed[lanes], ordering.unacquired[:, lanes]))

    def _written(self, op: Op, numbers: Array) -> None:
        threads = actor_of(self.trace.history.rows["stamp"][numbers])
        if op.pc == self.draw:
            self._draws[threads], self._signals[threads] = numbers, 0
            self._arrived += threads.tolist()
        elif op.pc in self.contest.arms:
            self._signals[threads] = numbers

    def _step(self, op: Op, lanes: Array) -> None:
        now = self.ordering.fenced, self.ordering.flushed
        if op.pc == self.wait.start and len(fresh := lanes[~self._is_waiting[lanes]]):
            self._is_waiting[fresh], self._before[:, fresh] = True, self._known(fresh)
            for saved, clocks in zip(self._releases, now, strict=True):
                saved[:, fresh] = clocks[:, fresh]
        elif op.pc not in self.wait.pcs and len(done := lanes[self._is_waiting[lanes]]):
            self._is_waiting[done] = False
            self._waits.append(np.vstack((self._draws[done], self._before[:, done], self._known(done))))
            for saved, clocks in zip(self._releases, now, strict=True):
                clocks[:, done] = saved[:, done]
        for holder in lanes[self._signals[lanes] != 0].tolist() if op.pc == self.wait.end else ():
            self._give(np.array([holder]))

    def _give(self, holder: Array) -> None:
        """It gets the release at the level that reaches all the threads so far."""
        rows, number = self.trace.history.rows, int(self._signals[holder][0])
        level = int(self.ordering.distance(np.array(self._arrived), holder).max()) - 1
        released = rows["own"][number, :EXECUTED, None] * (np.arange(EXECUTED) == level)[:, None]
        self.ordering.acquire(holder, released, Scope.GPU if self._acquires else Scope.WEAK)
        self.ordering.wait_for(holder, rows["own"][[number], EXECUTED])
        # For the order of `fence.sc`, it has read its own signal.
        self.trace.history.reads_from.append(np.array([[rows["stamp"][number]], [number]]))
        self._given[int(rows["stamp"][self._draws[holder][0]])], self._signals[holder] = (number, level), 0
