"""The strong writes to each scalar, in the order of this run, with what each one releases.

Each write is a *row*. The rows of a scalar form a *chain*, which begins with a base row that holds its
earlier value: the initial one, or that of a weak write. A weak write is ordered with every other access, or
else is a race, so no read can see past it. In a long run, old rows are dropped: see `determinacy.forgetting`.
"""

import numpy as np

from ptxgen.arrays import groups, grown, turns
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.order.happens_before import LEVELS, Ordering
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp
from ptxgen.verify.order.visibility import Visibility

# Where the clocks of a row hold what executed before it, after those for the levels.
EXECUTED = len(LEVELS)

_ROW = np.dtype(
    [
        ("location", np.int64),
        ("value", np.uint64, 2),
        ("operand", np.uint64),  # of an atomic
        ("stamp", np.int64),
        ("view", np.int64),  # what happens before the write
        ("own", np.int64, EXECUTED + 1),  # what it releases by itself
        ("passed", np.int64, EXECUTED + 1),  # that, and what an atomic hands on; valid once `resolved`
        ("previous", np.int64),
        ("base", np.int64),
        ("depth", np.int64),
        ("since", np.int64),  # when the write was made that atomics have carried to this row
        ("thinned", np.int64),  # of a base: how many rows of its chain's one batch have been dropped
        ("scope", np.int8),
        ("spread", np.int8),  # the narrowest scope that holds all its writers, or 0 if it has one
        ("atomic", bool),
        ("resolved", bool),
        ("ordered", bool),  # the writer knew the previous row
        ("settled", bool),  # the same writes precede it in every schedule
        ("polled_after", bool),  # the atomic's result has been reviewed with a poll that uses it
        ("is_cut", bool),  # it is a base only because the rows before it have been dropped
    ],
    align=True,
)
_WRITE = np.dtype([(name, _ROW[name]) for name in ("location", "stamp", "spread", "atomic")])


def pack(words: list[Array]) -> Array:
    """The one or two words of scalars, as the values of rows."""
    values = np.zeros((len(words[0]), 2), np.uint64)
    for number, word in enumerate(words):
        values[:, number] = word
    return values


def scalar(op: Access, words: list[Array], element: int) -> Array:
    per_scalar = op.size // op.word
    return pack(words[element * per_scalar : (element + 1) * per_scalar])


class History(Visibility):
    def __init__(self, ordering: Ordering) -> None:
        super().__init__(ordering, np.zeros(64, _ROW))
        self.memory, self.count = ordering.machine.memory, 1
        self.rows["resolved"][0] = True  # the null row, which releases nothing
        self.reads_from: list[Array] = []  # stamps of reads over the rows that they took, for `fence.sc`
        self.lucky_reads: set[Op] = set()  # those that another schedule may skip, so that they prove nothing
        self.strong_reads: list[Array] = []  # stamps over locations
        self.dropped_writes = np.zeros(0, _WRITE)
        self._top = self.memory.top

    @property
    def nbytes(self) -> int:
        return self.count * _ROW.itemsize + self.observers.nbytes + self.dropped_writes.nbytes

    def writes(self, chosen: Array | bool = True) -> Array:
        """Who has written where. Of the writes whose rows are dropped, it has one for each kind."""
        at = np.flatnonzero((self.rows["depth"][: self.count] > 0) & chosen)
        writes = np.zeros(len(at), _WRITE)
        for name in _WRITE.names or ():
            writes[name] = self.rows[name][at]
        return np.concatenate((self.dropped_writes, writes))

    def newest(self, locations: Array, size: int, written: Array) -> Array:
        """The row that each scalar holds. `written` is the stamp of the last write to any part of it."""
        if size not in self.heads:
            self.heads[size] = np.zeros(self._top // size + 1, np.int64)
        heads, cells = self.heads[size], locations // size
        rows: Array = heads[cells]
        stale = (rows == 0) | (self.rows["stamp"][rows] & TIME < written & TIME)
        if stale.any():
            fresh, at = np.unique(locations[stale], return_index=True)
            heads[fresh // size] = self._add_bases(fresh, size, written[stale][at])
            rows = heads[cells]
        return rows

    def append(self, op: Access, stamps: Array, heads: Array, values: Array, operands: Array | None) -> Array:
        """Add writes after the `heads`, those to one scalar in their order. An atomic has `operands`."""
        order, turn = turns(heads)
        stamps, heads, numbers = stamps[order], heads[order], self._new_rows(len(order))
        threads, rows = actor_of(stamps), self.rows[numbers[0] : numbers[-1] + 1]
        previous = np.where(turn == 0, heads, numbers - 1)
        for column in ("location", "base"):
            rows[column] = self.rows[column][heads]
        rows["value"], rows["stamp"], rows["scope"] = values[order], stamps, op.scope
        rows["previous"], rows["depth"] = previous, self.rows["depth"][heads] + turn + 1
        rows["view"] = self.ordering.happened[threads]
        rows["own"][:, :EXECUTED] = self.ordering.released(threads, stamps, op.scope, releases=op.releases).T
        rows["own"][:, EXECUTED] = self.clocks.join(self.ordering.executed[threads], stamps)
        rows["ordered"] = turn == 0
        rows["ordered"][turn == 0] = self.is_overwritable(threads[turn == 0], heads[turn == 0])
        rows["settled"] = rows["ordered"] & self.rows["settled"][previous]
        if operands is None:
            self._finish_stores(rows)
        else:
            rows["atomic"], rows["operand"], rows["since"] = True, operands[order], self.rows["since"][heads]
        self.heads[op.size][rows["location"] // op.size] = numbers
        in_lane_order = np.empty_like(numbers)
        in_lane_order[order] = numbers
        return in_lane_order

    def append_stores(self, op: Access, stamps: Array, heads: Array, values: Array) -> Array:
        """Threads that store one value to one scalar at once share a row.

        A read of it may have seen any one of them. So the row releases only what all of them do, as if from
        the farthest, and a later write is ordered after it only if it follows them all.
        """
        keys = np.column_stack((heads.view(np.uint64), values))
        if len(np.unique(heads)) == len(heads):
            return self.append(op, stamps, heads, values, None)
        _, chosen, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        threads, known = actor_of(stamps), self.is_overwritable(actor_of(stamps), heads)
        released = self.ordering.released(threads, stamps, op.scope, releases=op.releases)
        executed = self.clocks.join(self.ordering.executed[threads], stamps)
        rows = self.append(op, stamps[np.sort(chosen)], heads[np.sort(chosen)], values[np.sort(chosen)], None)
        rows = rows[np.argsort(np.argsort(chosen))]
        for number, members in groups(which.ravel()):
            row = self.rows[rows[number]]
            if len(members) > 1:
                row["own"] = row["passed"] = [
                    self.clocks.common(c[members])[0] for c in (*released, executed)
                ]
                row["view"] = self.clocks.common(self.ordering.happened[threads[members]])[0]
                row["ordered"] &= known[members].all()
                row["settled"] &= row["ordered"]
                row["spread"] = self.ordering.distance(threads[members], threads[members[:1]]).max()
                row["since"] += 1  # seeing the row is no proof of seeing a given one of the writes
                self.writers[int(rows[number])] = stamps[members]
        spread: Array = rows[which.ravel()]
        return spread

    def gains(self, threads: Array, rows: Array, scope: Scope) -> Array:
        """The clocks that a read of this scope finds in each row: those of the levels, and `EXECUTED`."""
        self.resolve(rows)
        distance = self.ordering.distance(threads, actor_of(self.rows["stamp"][rows]))
        distance = np.maximum(distance, self.rows["spread"][rows])
        coherent = distance <= np.minimum(self.rows["scope"][rows], scope)
        clocks: Array = self.rows["passed"][rows].T.copy()
        clocks[:EXECUTED] *= coherent & (np.array(LEVELS)[:, None] >= distance)
        return clocks

    def take(self, op: Access, threads: Array, rows: Array) -> None:
        """The threads acquire from these rows. What they really read releases at least as much."""
        if op not in self.lucky_reads:
            self.reads_from.append(np.array([stamp(threads, self.ordering.now), rows]))
        *released, executed = self.gains(threads, rows, op.scope)
        self.ordering.acquire(threads, np.array(released), op.scope if op.acquires else Scope.WEAK)
        self.ordering.wait_for(threads, executed)

    def observe(self, stamps: Array, rows: Array) -> None:
        """The reads are certain to have seen these rows, or later ones."""
        if self.ordering.op_of(self.ordering.now) in self.lucky_reads:
            return
        self.rows["settled"][rows] = True
        self.observers.add(rows, stamps, self.ordering.sees(actor_of(stamps), self.observers.latest[rows]))

    def _new_rows(self, count: int) -> Array:
        self.count += count
        self.rows = grown(self.rows, self.count)
        self.observers.reserve(self.count)
        return np.arange(self.count - count, self.count)

    def _add_bases(self, locations: Array, size: int, written: Array) -> Array:
        numbers = self._new_rows(len(locations))
        rows = self.rows[numbers[0] : numbers[-1] + 1]
        rows["location"], rows["base"], rows["since"] = locations, numbers, written & TIME
        rows["stamp"] = written & TIME  # of no thread: it releases nothing, and everyone knows it
        rows["value"] = pack([self.memory.load(locations + at, min(size, 8)) for at in range(0, size, 8)])
        rows["resolved"] = rows["ordered"] = rows["settled"] = True
        return numbers

    def _finish_stores(self, rows: Array) -> None:
        """A store goes on releasing what its thread's last store to the scalar did."""
        before = self.rows[rows["previous"]]
        continues = (actor_of(before["stamp"]) == actor_of(rows["stamp"])) & (before["depth"] > 0)
        for level in range(EXECUTED):
            inherited = before["own"][:, level] * (continues & (rows["own"][:, level] == 0))
            rows["own"][:, level] |= inherited
        rows["passed"], rows["resolved"], rows["since"] = rows["own"], True, rows["stamp"] & TIME

    def resolve(self, wanted: Array) -> None:
        """Work out what release sequences of atomics pass on. Few are ever read, so this is done lazily."""
        rows = self.rows
        for row in np.unique(wanted[~rows["resolved"][wanted]]).tolist():
            path = [row]
            while not rows["resolved"][path[-1]]:
                path.append(int(rows["previous"][path[-1]]))
            links = rows[path]
            writers = actor_of(links["stamp"])
            gaps = np.maximum(self.ordering.distance(writers[:-1], writers[1:]), links["spread"][1:])
            gaps[gaps > np.minimum(links["scope"][:-1], links["scope"][1:])] = Scope.GPU + 1
            reach = np.append(0, np.maximum.accumulate(gaps))
            clocks = np.vstack((links["own"][:-1], links["passed"][-1:]))
            passed = [self.clocks.gather(clocks[reach <= level, level - 1]) for level in LEVELS]
            rows["passed"][row] = np.concatenate([*passed, self.clocks.gather(clocks[:, EXECUTED])])
            rows["resolved"][row] = True
