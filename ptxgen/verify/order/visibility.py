"""Which strong writes a thread is bound to have seen, and which it could still read."""

import itertools
from collections.abc import Iterator

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.recent import Forgotten
from ptxgen.verify.order.stamp_sets import StampSets
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp

_SINGLE_STEPS, _LONGEST_SKIP = 8, 1024


class Visibility:
    """What a `History` answers about its rows. `observers` are the reads that have seen each."""

    def __init__(self, ordering: Ordering, rows: Array) -> None:
        self.ordering, self.clocks, self.rows = ordering, ordering.clocks, rows
        self.heads: dict[int, Array] = {}  # by size, the newest row of each scalar
        self.writers: dict[int, Array] = {}  # the stamps of each row that several threads share
        self.observers, self.compacted_at = StampSets(len(rows)), 0

    def check_kept(self, rows: Array) -> None:
        """A read can see these rows, so nothing that it could see in their place may be missing."""
        if (
            self.compacted_at
            and (self.rows["is_cut"][rows] | self.rows["thinned"][self.rows["base"][rows]]).any()
        ):
            raise Forgotten

    def is_known(self, threads: Array, rows: Array) -> Array:
        """Whether each thread can no longer read anything older than the row."""
        known: Array = (self.rows["depth"][rows] == 0) | self.ordering.sees(threads, self.rows["stamp"][rows])
        if len(rest := np.flatnonzero(~known)):
            known[rest] = self._is_observed(threads[rest], rows[rest])
            for at, seen in self._shares_seen(threads[rest], rows[rest]):
                known[rest[at]] |= seen > 0
        return known

    def is_overwritable(self, threads: Array, rows: Array) -> Array:
        """Whether a write of each thread is bound to land after the row."""
        known = self.is_known(threads, rows)
        for at, seen in self._shares_seen(threads, rows):
            known[at] = seen == 1
        return known

    def share_seen(self, views: Array, events: Array, row: int) -> Array:
        """Which share of the writes in a shared row happens before each event."""
        stamps, threads = self.writers[row], actor_of(events)
        distinct, which = np.unique(views, return_inverse=True)
        own = stamp(threads, int(stamps[0]) & TIME)
        only_own = np.isin(own, stamps) & (events > own) & ~self.clocks.knows(views, own)
        share: Array = (self.clocks.knows(distinct[:, None], stamps).sum(axis=1)[which] + only_own) / len(
            stamps
        )
        return share

    def _shares_seen(self, threads: Array, rows: Array) -> Iterator[tuple[Array, Array]]:
        shared = np.flatnonzero(self.rows["spread"][rows]) if self.writers else ()
        for row, at in groups(rows[shared]) if len(shared) else ():
            readers = threads[shared[at]]
            events = stamp(readers, self.ordering.now + 1)
            yield shared[at], self.share_seen(self.ordering.happened[readers], events, row)

    def readable(self, threads: Array, newest: Array) -> tuple[Array, Array]:
        """Each row up to the newest that a thread could read, oldest first, and the thread's position."""
        positions, rows = np.arange(len(threads)), newest
        found = [(positions, rows)]
        while (further := ~self.is_known(threads[positions], rows)).any():
            positions, rows = positions[further], self.rows["previous"][rows[further]]
            found.append((positions, rows))
        owners, candidates = (np.concatenate(part[::-1]) for part in zip(*found, strict=True))
        self.check_kept(candidates)
        order = np.argsort(owners, kind="stable")
        return owners[order], candidates[order]

    def oldest_readable(self, threads: Array, newest: Array) -> Array:
        rows, moving = newest.copy(), np.arange(len(threads))
        for steps in itertools.count():
            if not len(moving := moving[~self.is_known(threads[moving], rows[moving])]):
                break
            rows[moving] = self.rows["previous"][rows[moving]]
            for row, at in groups(rows[moving]) if steps >= _SINGLE_STEPS else ():
                rows[moving[at]] = self._skip_unseen(threads[moving[at]], row)
        self.check_kept(rows)
        return rows

    def _skip_unseen(self, threads: Array, row: int) -> Array:
        """Go back over many rows at once, to the first that each thread may know.

        A row that is no base, has one writer and has not been observed is known only by its stamp.
        """
        stretch, rows, observers = [row], self.rows, self.observers.latest
        depths, spreads, previous = rows["depth"], rows["spread"], rows["previous"]
        while len(stretch) < _LONGEST_SKIP and depths[row] and not (spreads[row] or observers[row]):
            stretch.append(row := previous.item(row))
        seen = self.ordering.sees_each(threads, rows["stamp"][stretch])
        seen[:, -1] = True
        return np.asarray(np.array(stretch)[seen.argmax(axis=1)])

    def was_observed(self, threads: Array, locations: Array, size: int, writes: Array) -> Array:
        """Whether a read that happens before each thread has seen the write, or an atomic that carries it."""
        found = np.zeros(len(threads), bool)
        if size not in self.heads:
            return found
        positions, rows, times = np.arange(len(threads)), self.heads[size][locations // size], writes & TIME
        while (later := self.rows["stamp"][rows] & TIME >= times[positions]).any():
            positions, rows = positions[later], rows[later]
            if self.rows["is_cut"][rows].any():
                raise Forgotten
            carries = self.rows["since"][rows] <= times[positions]
            found[positions] = carries & self._is_observed(threads[positions], rows)
            positions, rows = positions[~found[positions]], self.rows["previous"][rows[~found[positions]]]
        return found

    def _is_observed(self, threads: Array, rows: Array) -> Array:
        positions, stamps = self.observers.lookup(rows)
        observed = np.zeros(len(rows), bool)
        observed[positions[self.ordering.sees(threads[positions], stamps)]] = True
        return observed
