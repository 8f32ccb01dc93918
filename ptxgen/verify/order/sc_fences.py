"""The order among `fence.sc` instructions: each synchronises with those that come before it."""

import numpy as np

from ptxgen.arrays import distinct, groups
from ptxgen.backend import Array
from ptxgen.sim.events import Scope
from ptxgen.verify.order.happens_before import LEVELS
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import History

# Only so many recent reads and fences are looked at, and each thread's last few fences. Forgetting one loses
# order, and never invents any.
_RECENT, _OF_EACH_THREAD = 4096, 16
_TIMES_AT_ONCE, _TIMES_FOR_A_WRITE = 1 << 22, 128  # bounds the memory of one lookup


class SequentialFences:
    """Counts only the order that holds in every schedule; or, with `in_turn`, the order of this run.

    One fence must precede another if it happens before a write that is read before the other. Otherwise that
    read would happen before the write that it sees.
    """

    def __init__(self, history: History, *, in_turn: bool) -> None:
        self.history, self.ordering, self.clocks = history, history.ordering, history.clocks
        self.in_turn, self.in_several_threads = in_turn, False
        self._log = _FenceLog()
        self._first_thread: int | None = None
        self._latest = np.zeros((len(LEVELS), self.ordering.threads), np.int64)  # by level and domain

    def synchronise(self, scope: Scope, stamps: Array) -> None:
        threads = actor_of(stamps)
        if self.in_turn:
            self._take_turns(scope, stamps)
        else:
            if self._first_thread is not None and self.history.reads_from:
                self._follow_writes(scope, threads)
            self._log.add(scope, stamps, self.ordering.happened[threads])
        if self._first_thread is None:
            self._first_thread = int(threads[0])
        self.in_several_threads |= bool((threads != self._first_thread).any())

    def before(self, level: Scope, writes: list[Array]) -> Array:
        """For each list of rows, what a fence gains if it follows a read of them all, or of later writes.

        That holds for any fence of this scope or wider, in a thread that is that near to the first writer.
        """
        writers = actor_of(self.history.rows["stamp"][[rows[0] for rows in writes]])
        return self._before(level, writers, writes, level)

    def _take_turns(self, scope: Scope, stamps: Array) -> None:
        stamps = stamps[self.ordering.domains[scope - 1, actor_of(stamps)].argsort(kind="stable")]
        threads = actor_of(stamps)
        domains, clocks = self.ordering.domains[:scope, threads], self.ordering.happened[threads]
        for latest, at in zip(self._latest, domains, strict=False):
            clocks = self.clocks.join(clocks, latest[at])
        clocks = self.clocks.accumulate(self.clocks.join(stamps, clocks), domains[-1])
        self.ordering.happened[threads] = self._latest[np.arange(scope)[:, None], domains] = clocks

    def _follow_writes(self, scope: Scope, threads: Array) -> None:
        reads, rows = np.concatenate(self.history.reads_from, axis=1)[:, -_RECENT:]
        self.history.reads_from = [np.array([reads, rows])]
        # Threads that know the same share the work, within the narrowest scope of any fence.
        domains, happened = self.ordering.domains[min(scope, self._log.narrowest) - 1], self.ordering.happened
        readers = np.where(np.isin(threads, actor_of(reads)), threads, -1)
        chosen, which = distinct(happened[threads], readers, domains[threads])
        leaders = threads[chosen]
        # Whoever knows of a fence that the reader has run since has all that the read can give.
        since = self._log.following(reads, scope)
        is_same = (domains[leaders, None] == domains[actor_of(since)]) & (since != 0)
        is_new = self.ordering.sees_each(leaders, reads) & ~(
            self.ordering.sees_each(leaders, since) & is_same
        )
        sharing: dict[tuple[int, bytes], list[int]] = {}
        for at in np.flatnonzero(is_new.any(axis=1)).tolist():
            sharing.setdefault((domains.item(leaders[at]), np.unique(rows[is_new[at]]).tobytes()), []).append(
                at
            )
        writes = [self._with_carried(np.frombuffer(seen, np.int64)) for _, seen in sharing]
        teams, gains = list(sharing.values()), np.zeros(len(leaders), np.int64)
        costs = np.cumsum([self.clocks.actors + _TIMES_FOR_A_WRITE * len(seen) for seen in writes])
        for _, part in groups(costs // _TIMES_AT_ONCE):
            self.ordering.machine.check_time()
            found = self._before(scope, leaders[[teams[n][0] for n in part]], [writes[n] for n in part])
            for number, clock in zip(part, found, strict=True):
                gains[teams[number]] = clock
        happened[threads] = self.clocks.join(happened[threads], gains[which])

    def _with_carried(self, seen: Array) -> Array:
        """These writes, and those that atomics carried to them."""
        depths, atomic, previous = (self.history.rows[name] for name in ("depth", "atomic", "previous"))
        found: set[int] = set()
        for row in seen.tolist():
            while depths.item(row) and row not in found:
                found.add(row)
                row = previous.item(row) * atomic.item(row)
        return np.fromiter(found, np.int64)

    def _before(self, scope: Scope, threads: Array, writes: list[Array], least: int = 0) -> Array:
        """For each thread, a clock of the fences in its scope that happen before one of its `writes`.

        Their own scope must hold the thread, and be no narrower than `least`.
        """
        owners = np.arange(len(writes)).repeat(list(map(len, writes)))
        rows = self.history.rows[np.concatenate(writes)]
        stamps = rows["stamp"] * (rows["spread"] == 0)  # a shared row has no one writer
        # A writer's own last fence mostly follows all the others but those of its block.
        own = self._last_fences(scope, least, threads, owners, stamps)
        views = self._gather(len(threads), owners, rows["view"], stamps)
        return self.clocks.join(own, self._last_fences(scope, least, threads, *self.clocks.ahead(views, own)))

    def _last_fences(self, scope: Scope, least: int, threads: Array, owners: Array, events: Array) -> Array:
        """For each thread, a clock of the last fence in its scope up to each event that it owns."""
        is_thread = actor_of(events) < self.ordering.threads
        owners, events = owners[is_thread], events[is_thread]
        stamps, views = np.zeros((2, len(events)), np.int64)
        for distance, at in groups(self.ordering.distance(threads[owners], actor_of(events))):
            if distance <= scope:
                stamps[at], views[at] = self._log.preceding(events[at], max(distance, least))
        return self._gather(len(threads), owners, views, stamps)

    def _gather(self, count: int, owners: Array, views: Array, stamps: Array) -> Array:
        everyone = np.arange(count)
        return self.clocks.gather_teams(
            np.concatenate((everyone, owners, owners)), np.concatenate((0 * everyone, views, stamps))
        )


class _FenceLog:
    """The stamps of fences, by thread and then by time, over what happens before each, and their scopes."""

    def __init__(self) -> None:
        self.narrowest = Scope.GPU
        self._parts = [np.zeros((3, 0), np.int64)]
        self._unsorted = 0

    def add(self, scope: Scope, stamps: Array, views: Array) -> None:
        self.narrowest = min(self.narrowest, scope)
        self._parts.append(np.array([stamps, views, np.full(len(stamps), scope)]))
        self._unsorted += len(stamps)
        if self._unsorted > _RECENT + self._parts[0].shape[1]:
            self._sort()

    def preceding(self, events: Array, scope: int) -> Array:
        """The stamp and the view of the last fence of at least this scope in each event's thread, or 0."""
        return self._beside(events, scope, -1)

    def following(self, events: Array, scope: int) -> Array:
        """The stamp of the next such fence, or 0."""
        return np.asarray(self._beside(events, scope, 0)[0])

    def _beside(self, events: Array, scope: int, offset: int) -> Array:
        self._sort()
        fences = self._parts[0]
        if scope > self.narrowest:
            fences = fences[:, fences[2] >= scope]
        if not fences.size:
            return np.zeros((2, len(events)), np.int64)
        at = fences[0].searchsorted(events, side="right") + offset
        found = fences[:2].take(at, axis=1, mode="clip")
        return np.asarray(
            found * ((at >= 0) & (at < fences.shape[1]) & (actor_of(found[0]) == actor_of(events)))
        )

    def _sort(self) -> None:
        if not self._unsorted:
            return
        fences = np.concatenate(self._parts, axis=1)
        order = fences[0].argsort(kind="stable")
        if len(order) > _RECENT:
            threads, times = actor_of(fences[0, order]), fences[0, order] & TIME
            is_kept = times >= np.partition(times, -_RECENT)[-_RECENT]
            is_kept[:-_OF_EACH_THREAD] |= threads[:-_OF_EACH_THREAD] != threads[_OF_EACH_THREAD:]
            is_kept[-_OF_EACH_THREAD:] = True
            order = order[is_kept]
        self._parts, self._unsorted = [fences.take(order, axis=1)], 0
