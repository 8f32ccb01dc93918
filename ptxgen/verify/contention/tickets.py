"""Counters that hand out tickets.

The draws from one counter that no clock orders are a *batch*. In whatever order they come, they take ranges
of tickets that do not overlap, and that leave no gap from the first one on. So whoever holds a ticket is the
only one who does. The holder of the last ticket comes after all the other holders, and can acquire from
them. A draw of no tickets can come later still.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import pairwise

import numpy as np

from ptxgen.arrays import expand, groups
from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.trace import Visits
from ptxgen.verify.order.happens_before import LEVELS
from ptxgen.verify.order.sc_fences import SequentialFences
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp
from ptxgen.verify.order.write_history import EXECUTED, History

_COUNT_BITS = 16


class TicketBatch:
    """`rows` are its draws in this run. They take `total` tickets, each of which stands for `unit`.

    It `is_sure` if the same threads make the same draws in every schedule. Only then is there a last ticket.
    """

    def __init__(self, number: int, history: History, numbers: Array, sure_pcs: set[int]) -> None:
        self.number, self.history, self.rows = number, history, history.rows[numbers]
        self.location, self.threads = int(self.rows["location"][0]), actor_of(self.rows["stamp"])
        ops = {history.ordering.op_of(time) for time in np.unique(self.rows["stamp"] & TIME).tolist()}
        self.op = op = min(ops, key=lambda op: op.pc)
        assert isinstance(op, Atomic)
        self.is_sure, amounts = {op.pc for op in ops} <= sure_pcs, _signed(op, self.rows["operand"])
        self.values = history.rows["value"][self.rows["previous"], 0]
        self.is_uniform = bool((amounts == amounts[0]).all())
        self.unit = int(amounts[0] if self.is_uniform else np.gcd.reduce(amounts) * np.sign(amounts.sum()))
        self.total = max(int(self.weights(other, amounts).sum()) for other in ops)
        self.marker = stamp(history.clocks.new_actors(1), 1)  # known to whoever follows the last draw
        self._holding = numbers[(amounts != 0) | self.is_uniform]
        self.holders = history.rows[self._holding]
        self.gains = released_by_all(history, self.holders)
        self._fenced: dict[Scope, Array] = {}

    def fenced(self, fences: SequentialFences, scope: Scope, least: Scope) -> Array:
        """What a `fence.sc` gains if the last draw happens before it, in a thread within `least` of that.

        It follows each `fence.sc` that happens before a holder's draw. Otherwise the last draw would happen
        before that one, and so could not be the last.
        """
        spread = int(self.history.ordering.distance(self.threads, self.threads[:1]).max())
        level = Scope(max(spread, least))
        if level > min(scope, self.rows["scope"].min()):
            return np.zeros(1, np.int64)
        if level not in self._fenced:
            self._fenced[level] = fences.before(level, [self._holding])
        return self._fenced[level]

    def weights(self, op: Op, amounts: Array) -> Array:
        """How many tickets each draw takes."""
        assert isinstance(op, Atomic) and isinstance(self.op, Atomic)
        amounts = _signed(op, amounts)
        if (op.operator, op.size) == (self.op.operator, self.op.size):
            if self.is_uniform and (amounts == self.unit).all():
                return np.ones(len(amounts), np.int64)
            is_sum = op.operator == "add" and not self.is_uniform and self.unit != 0
            if (
                is_sum
                and not (amounts % self.unit).any()
                and (amounts // self.unit >> _COUNT_BITS == 0).all()
            ):
                return (amounts // self.unit).astype(np.int64)
        raise Unproved("this counter can be advanced in ways that do not add up to a row of tickets", op)

    def offer(self, weights: Array) -> tuple[Array, Array, Array]:
        """Each place at which each draw could come: the draw, its first ticket, and the value that it
        finds."""
        owners, firsts = expand(np.maximum(self.total - weights + 1, 0))
        values = (
            self.values[firsts] if self.is_uniform else self.values[0] + (firsts * self.unit).astype("u8")
        )
        return owners, firsts, values


def _signed(op: Atomic, amounts: Array) -> Array:
    return amounts.astype(f"i{op.size}").astype(np.int64)


def released_by_all(history: History, rows: Array) -> Array:
    """By level, what the last of these atomics finds, whichever that is. Their scopes must hold them all."""
    threads = actor_of(rows["stamp"])
    spread = int(history.ordering.distance(threads, threads[:1]).max())
    reaches = [spread <= min(level, rows["scope"].min()) for level in LEVELS]
    return np.concatenate([history.clocks.gather(rows["own"][:, n] * reaches[n]) for n in range(EXECUTED)])


class Tickets:
    """The `batches` are numbered from 1. The races of each draw with other writes are checked later."""

    def __init__(
        self, history: History, draws: set[int], sure_pcs: set[int], arrivals: Set[int] = frozenset()
    ) -> None:
        """`arrivals` are the draws whose last holder signals."""
        self.history, self.batches = history, dict[int, TicketBatch]()
        self.at: dict[int, list[TicketBatch]] = defaultdict(list)
        rows = history.rows[: history.count]
        times, which = np.unique(rows["stamp"] & TIME * (rows["depth"] > 0), return_inverse=True)
        pcs = np.array([history.ordering.op_of(time).pc if time else -1 for time in times.tolist()])[which]
        numbers = np.flatnonzero(np.isin(pcs, list(draws)))
        for _, at in groups(rows["base"][numbers]):
            chain = numbers[at]
            for run in np.split(chain, np.flatnonzero(np.diff(rows["depth"][chain]) > 1) + 1):
                parts = list(self._rounds(run)) if np.isin(pcs[run], list(sure_pcs)).all() else [run]
                if np.isin(pcs[run], list(arrivals)).all():
                    parts = [part for whole in parts for part in self._turns(whole)]
                for part in parts:
                    batch = TicketBatch(len(self.batches) + 1, history, part, sure_pcs)
                    self.batches[batch.number] = batch
                    self.at[batch.location].append(batch)
        stamps = [np.zeros(0, np.int64), *(batch.rows["stamp"] for batch in self.batches.values())]
        order = np.argsort(np.concatenate(stamps))
        self._stamps = np.concatenate(stamps)[order]
        self._numbers = np.repeat(np.arange(len(stamps)), list(map(len, stamps)))[order]

    def numbers_of(self, stamps: Array) -> Array:
        """The batch of each event, or 0 if it is no draw."""
        at = np.searchsorted(self._stamps, stamps)
        return np.asarray(np.append(self._numbers, 0)[at] * (np.append(self._stamps, -1)[at] == stamps))

    def first_drawn(self, visits: Visits) -> Array:
        """The batch that each visit drew from first, or 0."""
        rows = visits.rows
        at = np.searchsorted(self._stamps, stamp(rows["lane"], rows["entered"]), "right")
        is_inside = np.append(self._stamps, 1 << 62)[at] < stamp(rows["lane"], rows["left"])
        return np.asarray(np.append(self._numbers, 0)[at] * is_inside)

    def drawn_from(self, op: Op, location: int, first: int) -> TicketBatch:
        """The batch that a team draws from there, if its first draw in this run was from the batch
        `first`."""
        batches = self.at[location]
        fitting = batches if len(batches) == 1 else [batch for batch in batches if batch.number == first]
        if not fitting:
            raise Unproved("which round of a counter this draws from depends on the schedule", op)
        return fitting[0]

    def _rounds(self, numbers: Array) -> Iterator[Array]:
        """Split the draws where all that follow seem to know all that came before."""
        rows, knows, cuts = self.history.rows[numbers], self.history.clocks.knows, [0]
        for at in (np.flatnonzero(knows(rows["view"][1:], rows["stamp"][:-1])) + 1).tolist():
            follows_all = knows(rows["view"][at : at + 1], rows["stamp"][cuts[-1] : at]).all()
            if follows_all and knows(rows["view"][at:], rows["stamp"][at - 1 : at]).all():
                cuts.append(at)
        return (numbers[start:stop] for start, stop in pairwise([*cuts, len(numbers)]))

    def _turns(self, numbers: Array) -> list[Array]:
        """Split the draws if the same threads take turns. That a signal orders those is checked later."""
        threads = actor_of(self.history.rows["stamp"][numbers])
        count = len(each := np.unique(threads))
        is_regular = len(threads) % count == 0 and (np.sort(threads.reshape(-1, count)) == each).all()
        return list(numbers.reshape(-1, count)) if is_regular else [numbers]


class Demand:
    """Checks that no schedule draws more tickets than this run did, so that all have been tried.

    Each draw has a *cause*: the ticket or word that its team won last, or else the team's entry. A cause
    occurs once at most, and leads to one draw at most. So the largest draws of all causes add up to a bound.
    """

    def __init__(self) -> None:
        self._most: dict[TicketBatch, dict[object, int]] = defaultdict(dict)

    def add(self, batch: TicketBatch, cause: object, tickets: int) -> None:
        self._most[batch][cause] = max(self._most[batch].get(cause, 0), tickets)

    def check(self) -> None:
        for batch, most in self._most.items():
            if sum(most.values()) > batch.total:
                raise Unproved("another schedule may draw more tickets from this counter", batch.op)


def acquire_scope(op: Op) -> Scope:
    return op.scope if op.acquires else Scope.WEAK
