"""Immutable vectors of times, as trees that share their equal parts.

An *entry* at depth `d` stands for the times of 32**d neighbouring actors. If it is not negative, they all
have that time. Otherwise it is minus the number of a node, which holds 32 entries of depth `d - 1`. A warp's
threads mostly have one time, and a block knows nothing of most others, so a vector has few nodes of its own.
"""

import numpy as np

from ptxgen.arrays import distinct, groups, grown
from ptxgen.backend import Array

BITS = 5
_FAN = 1 << BITS
SMALL_TABLE = 1 << 14  # so many times are quicker to look up one by one


class Table:
    """Rows of entries, which are reused once they are freed. Row 0 holds zeros."""

    def __init__(self, width: int) -> None:
        self.rows, self.end = np.zeros((4, width), np.int32), 1
        self.free = np.zeros(0, np.int64)

    @property
    def count(self) -> int:
        return self.end - len(self.free)

    @property
    def nbytes(self) -> int:
        return self.count * self.rows.strides[0]

    def store(self, rows: Array) -> Array:
        numbers, self.free = self.free[: len(rows)], self.free[len(rows) :]
        if len(numbers) < len(rows):
            start, self.end = self.end, self.end + len(rows) - len(numbers)
            numbers = np.concatenate((numbers, np.arange(start, self.end)))
            self.rows = grown(self.rows, self.end)
        self.rows[numbers] = rows
        return numbers

    def widen(self, width: int) -> None:
        self.rows = np.pad(self.rows[: self.end], ((0, 0), (0, width - self.rows.shape[1])))

    def keep(self, used: Array) -> None:
        self.free = np.flatnonzero(~used[1:]) + 1


class Trees:
    """Methods take arrays of entries, and work element by element."""

    def __init__(self) -> None:
        self.nodes = Table(_FAN)

    def times(self, entries: Array, actors: Array, depth: int) -> Array:
        while depth and entries.min(initial=0) < 0:
            depth -= 1
            below = self.nodes.rows[np.maximum(-entries, 0), actors >> BITS * depth & _FAN - 1]
            entries = np.maximum(entries, 0) + below
        return entries

    def time(self, entry: int, actor: int, depth: int) -> int:
        while entry < 0:
            depth -= 1
            entry = self.nodes.rows.item(-entry, actor >> BITS * depth & _FAN - 1)
        return entry

    def have_reached(self, entries: Array, actors: Array, times: Array, depth: int) -> Array:
        """For each actor and each entry, whether its time is at least the given one.

        Most entries share the subtree that holds a given actor, so each distinct one is searched once.
        """
        entries, which = np.unique(entries, return_inverse=True)
        if not depth or len(entries) * len(actors) <= SMALL_TABLE:
            table = self.times(entries, actors[:, None], depth) >= times[:, None]
        else:
            table = self.below(self._children(entries), actors & (1 << BITS * depth) - 1, times, depth - 1)
        return table.take(which, axis=1)

    def below(self, vectors: Array, actors: Array, times: Array, depth: int) -> Array:
        """As `have_reached`, for rows of entries."""
        table = np.empty((len(actors), len(vectors)), bool)
        for place, at in groups(actors >> BITS * depth):
            table[at] = self.have_reached(vectors[:, place], actors[at], times[at], depth)
        return table

    def combine(self, pick: np.ufunc, ours: Array, theirs: Array, depth: int) -> Array:
        """The `np.maximum` or `np.minimum` of the times. A result that equals an operand is that operand."""
        if not depth:
            return np.asarray(pick(ours, theirs))
        low, high = np.minimum(ours, theirs), np.maximum(ours, theirs)
        # Against a node, 0 is the lesser.
        result = np.where(high == 0, low, high) if pick is np.maximum else np.where(high == 0, 0, low)
        if (deep := (low < 0) & (high != 0) & (low != high)).any():
            low, high = low[deep], high[deep]
            chosen, which = distinct(low, high)
            operands = [(part[chosen], self._children(part[chosen])) for part in (low, high)]
            children = self.combine(pick, operands[0][1], operands[1][1], depth - 1)
            result[deep] = self._parents(children, *operands)[which]
        return result

    def covers(self, ours: Array, theirs: Array, depth: int) -> Array:
        """Whether no time of ours is earlier than theirs."""
        covered: Array = (ours >= theirs) | (theirs == 0)
        if depth and (deep := (np.minimum(ours, theirs) < 0) & (theirs != 0) & (ours != theirs)).any():
            chosen, which = distinct(ours[deep], theirs[deep])
            children = (self._children(part[deep][chosen]) for part in (ours, theirs))
            covered[deep] = np.asarray(self.covers(next(children), next(children), depth - 1).all(axis=1))[
                which
            ]
        return covered

    def ahead(self, ours: Array, theirs: Array, depth: int) -> tuple[Array, Array, Array]:
        """Of rows of entries: the row, the actor and our time, wherever that is later than theirs."""
        may_be_later = np.where(np.minimum(ours, theirs) < 0, ours != theirs, ours > theirs)
        rows, places = np.nonzero(may_be_later & (ours != 0))
        ours, theirs = ours[rows, places], theirs[rows, places]
        if not depth:
            return rows, places, ours
        at, actors, times = self.ahead(self._children(ours), self._children(theirs), depth - 1)
        return rows[at], places[at] << BITS * depth | actors, times

    def advance(self, vectors: Array, owners: Array, actors: Array, times: Array, depth: int) -> None:
        """In each of the `vectors` that `owners` names, make the actor's time at least the given one.

        With a `depth` of one less than the trees', each actor is a whole warp. Its time must be the latest.
        """
        entries, places = vectors.reshape(-1), owners * vectors.shape[1] + (actors >> BITS * depth)
        if not depth:
            np.maximum.at(entries, places, times)
            return
        ranks = np.zeros(len(entries), np.int64)
        ranks[places] = 1
        touched = np.flatnonzero(ranks)
        ranks[touched] = np.arange(len(touched))
        before = self._children(entries[touched])
        after = before.copy()
        self.advance(after, ranks[places], actors & (1 << BITS * depth) - 1, times, depth - 1)
        entries[touched] = self._parents(after, (entries[touched], before))

    def keep(self, entries: Array) -> None:
        """Free all nodes that these do not lead to."""
        used = np.zeros(self.nodes.end, bool)
        while len(numbers := np.unique(-entries[entries < 0])):
            used[numbers] = True
            entries = self.nodes.rows[numbers]
        self.nodes.keep(used)

    def _children(self, entries: Array) -> Array:
        children: Array = self.nodes.rows[np.maximum(-entries, 0)] + np.maximum(entries, 0)[:, None]
        return children

    def _parents(self, children: Array, *known: tuple[Array, Array]) -> Array:
        """An entry for each 32 children. `known` are entries with their children, to use where they fit."""
        parents = children[:, 0].copy()
        fresh = (parents < 0) | (children != children[:, :1]).any(axis=1)
        for entries, theirs in known:
            same = fresh & (children == theirs).all(axis=1)
            parents[same], fresh[same] = entries[same], False
        parents[fresh] = -self.nodes.store(children[fresh])
        return parents
