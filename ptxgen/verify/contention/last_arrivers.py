"""The holder of a counter's last ticket may signal to the others, as at a barrier with a completion function.

If the threads are alike, the same signal is sent whoever comes last, and it releases the same: what they all
released with their draws. So the real run may keep it, with two precautions. The holder forgets afterwards
what it learnt as the holder, and its work counts as known only to whoever has acquired its `signal`, which is
an actor of its own. And since a thread always sees its own writes, a second run has other holders.
"""

from collections import defaultdict

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Barrier, Load, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.footprints import Footprint
from ptxgen.verify.contention.skipped_waits import SkippedWait
from ptxgen.verify.contention.tickets import TicketBatch, Tickets, acquire_scope, released_by_all
from ptxgen.verify.contention.trace import Trace
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp
from ptxgen.verify.order.write_history import EXECUTED

# For each counter, how many draws each of its batches has.
Rounds = dict[int, list[int]]


def rounds_of(tickets: Tickets, draws: set[int]) -> Rounds:
    return {
        location: [len(batch.rows) for batch in batches]
        for location, batches in tickets.at.items()
        if batches and batches[0].op.pc in draws
    }


def _widest_gain(batch: TicketBatch) -> Array:
    return batch.gains[-1:] if batch.gains[-1] else batch.gains[:1]


class LastArrivers:
    """`holders` are the threads that came last, each with its actor, by the stamp of its draw."""

    def __init__(self, trace: Trace, rounds: Rounds) -> None:
        self.trace, self.history, self.ordering, self.rounds = trace, trace.history, trace.ordering, rounds
        self.holders: dict[int, tuple[int, int]] = {}
        self.threads: dict[tuple[int, int], int] = {}  # the same, by counter and round
        self._drawn: dict[int, list[int]] = defaultdict(list)
        self._left = {location: list(counts) for location, counts in rounds.items()}
        self._steps = [np.zeros(1, np.int64)]  # stamps of all that threads do, but for barriers
        self._actors = np.zeros(trace.grid.size, np.int64)
        self._visits = {pc: visits for visits in trace.visits for pc in visits.contest.pcs}
        self._skipped = {
            draw: SkippedWait(visits, draw, wait)
            for visits in (trace.visits if rounds else ())
            for draw, wait in visits.contest.skipped_waits.items()
            if wait.end not in trace.inside and trace.inside.keys().isdisjoint(wait.pcs)
        }
        if rounds:
            trace.on_writes.append(self._written)
            trace.on_step.append(self._step)

    def mark(self, tickets: Tickets) -> None:
        """Whoever knows of a holder's work follows the last draw, just as the holder does."""
        for batch in tickets.batches.values():
            if holder := self.holders.get(int(batch.rows["stamp"][-1])):
                batch.marker = stamp(np.array(holder[1:]), 1)

    def conclude(self, tickets: Tickets, footprints: list[Footprint]) -> None:
        """Marks what the last holders do as certain, and gives it their `signal`."""
        real = self.trace.log.accesses(lambda _: bool(self.rounds))
        skips = {skip for footprint in footprints for skip in footprint.exploration.stepper.exits.skips}
        for number, high, is_skipped in skips:
            batch = tickets.batches[number]
            is_argued = batch.location in self.rounds and batch.op.pc in self._skipped
            if not is_argued or is_skipped != (high == batch.total):
                raise Unproved(
                    "which threads wait after this depends on the order of their arrival", batch.op
                )
        for batch in (batch for location in self.rounds for batch in tickets.at[location]):
            last = int(batch.rows["stamp"][-1])
            footprint = next(f for f in footprints if batch.op.pc in f.exploration.contest.pcs)
            teams, accesses = footprint.teams, footprint.accesses
            is_plain = batch.is_sure and batch.is_uniform and not footprint.exploration.forks_again
            # In a block with several of the threads, both runs may have a holder. Its neighbours are lucky.
            contest, blocks = (
                footprint.exploration.contest,
                np.unique(batch.threads // self.trace.grid.shape.stride),
            )
            ops = contest.ops if len(blocks) == len(batch.threads) else contest.flow.code
            is_narrow = any(Scope.WEAK < op.scope < Scope.GPU for op in ops)
            if not (
                is_plain
                and not (is_narrow and len(blocks) > 1)
                and last in self.holders
                and teams.width == 1 == (teams.batches == batch.number).sum()
            ):
                raise Unproved("what the last thread to arrive here does depends on which that is", batch.op)
            self._check_released(
                batch, teams.visits.rows[teams.table[teams.batches[teams.classes] == batch.number, 0]]
            )
            if any(number == batch.number for number, *_ in skips):
                self._skipped[batch.op.pc].check(batch)
            thread, actor = self.holders[last]
            left = teams.visits.rows["left"][
                (teams.visits.rows["lane"] == thread) & (teams.visits.rows["left"] > last & TIME)
            ]
            done = real[
                self.trace.varying[real["pc"]]
                & (real["end"] > last)
                & (real["end"] < stamp(np.array(thread), left.min()))
            ]
            is_last = (accesses["batch"] == batch.number) & (accesses["high"] == batch.total)
            for access in done:
                accesses["signal"][is_last & (accesses["pc"] == access["pc"])] = stamp(
                    np.array(actor), access["time"]
                )
                self._check_heard(
                    access, stamp(np.array([actor]), access["time"]), accesses["end"][is_last][:1], real
                )
                self._check_signal(access, batch, real)
            accesses["is_certain"] |= is_last & np.isin(
                accesses["pc"], list(footprint.exploration.stepper.needs.exact)
            )

    def is_trusted(self, op: Op, locations: set[int]) -> bool:
        """Whether it is a last holder's write, which readers take as certain, and is not to a counter."""
        arms = self._visits[op.pc].contest.arms if self.rounds and op.pc in self._visits else set()
        return (
            op.pc in arms
            and not self.trace.visits[0].contest.flow.polls(op)
            and not locations <= self.rounds.keys()
        )

    def _written(self, op: Op, numbers: Array) -> None:
        rows, ordering = self.history.rows, self.ordering
        visits = self._visits.get(op.pc)
        for number in numbers.tolist() if visits and op.pc in visits.contest.draws else ():
            location = int(rows["location"][number])
            self._drawn[location].append(number)
            if self._left.get(location, [])[:1] == [len(self._drawn[location])]:
                batch, thread = rows[self._drawn.pop(location)], actor_of(rows["stamp"][[number]])
                self.threads[location, len(self._left[location])] = int(thread[0])
                self._left[location].pop(0)
                self._actors[thread] = ordering.clocks.new_actors(1)
                self.holders[int(rows["stamp"][number])] = int(thread[0]), int(self._actors[thread][0])
                ordering.acquire(thread, released_by_all(self.history, batch)[:, None], acquire_scope(op))
                ordering.wait_for(thread, ordering.clocks.gather(batch["own"][:, EXECUTED]))
                self.trace.forgets += [visits] if visits and visits not in self.trace.forgets else []

    def _step(self, op: Op, lanes: Array) -> None:
        if not (op.thread_local or isinstance(op, Barrier)):
            self._steps.append(stamp(lanes, self.ordering.now + 1))
        if op.pc not in self._visits:
            self._actors[lanes] = 0
        elif not op.thread_local and len(holders := lanes[self._actors[lanes] != 0]):
            for clocks in (self.ordering.happened, self.ordering.executed):
                now = stamp(self._actors[holders], self.ordering.now + 1)
                clocks[holders] = self.ordering.clocks.join(clocks[holders], now)

    def _check_released(self, batch: TicketBatch, visits: Array) -> None:
        """A holder passes on its own past too. So each thread's draw must have released all of that.

        A barrier between a fence and the draw adds nothing that matters, if no thread did more in between.
        """
        clocks, gains = self.ordering.clocks, _widest_gain(batch)
        _, unreleased = clocks.ahead(clocks.gather(batch.rows["view"]), gains)
        unreleased = unreleased[~np.isin(actor_of(unreleased), self.ordering.barrier_actors)]
        self._steps = [steps := np.sort(np.concatenate(self._steps), kind="stable")]
        latest = steps[steps.searchsorted(unreleased, "right") - 1]
        is_whole = (actor_of(latest) == actor_of(unreleased)).all() and clocks.knows(
            gains, np.append(latest, visits["accessed"])
        ).all()
        if not is_whole:
            raise Unproved("this does not release all that came before it", batch.op)

    def _check_signal(self, write: Array, batch: TicketBatch, real: Array) -> None:
        """What others wait for must release the past of all the threads, or of none."""
        readers = np.unique(real["pc"][(real["location"] == write["location"]) & real["reads"]])
        if not self._visits.keys() >= set(readers.tolist()):
            rows = self.history.rows[: self.history.count]
            released = rows["own"][rows["stamp"] == write["end"], :EXECUTED].ravel()
            everything = _widest_gain(batch) * (released != 0)
            if not self.ordering.clocks.covers(released, everything, 0 * released).all():
                op = self.trace.grid.program.code[write["pc"]]
                raise Unproved("what this releases depends on which thread is the last to arrive", op)

    def _check_heard(self, write: Array, signal: Array, ends: Array, real: Array) -> None:
        """No other thread may learn of a strong write just from the holder's later doings, unless it knows
        the `ends` of all that could have been the holder."""
        op, knows = self.trace.grid.program.code[write["pc"]], self.ordering.clocks.knows
        others = real[(real["location"] == write["location"]) & (real["thread"] != write["thread"])]
        for clocks in (
            (others["view"], others["executed"]) if write["scope"] and not isinstance(op, Load) else ()
        ):
            told = knows(clocks, write["end"][None]) & ~knows(clocks, signal)
            if not self.ordering.clocks.covers(
                clocks[told], ends.repeat(told.sum()), others["end"][told]
            ).all():
                raise Unproved("which threads know of this write depends on who makes it", op)
