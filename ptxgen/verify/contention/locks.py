"""Spin locks. The critical sections of one lock exclude each other, in whatever order they come.

A word is a lock if three things hold. A thread spins on it until its own atomic takes it from one *free*
value, and then goes on in the same way however long that took. Only the taker's block or cluster frees it
again. And each section acquires from its take before it releases with its unlock, so that order passes
along any chain of them. An access is *inside* a section if it follows that acquire and precedes that release.

The run itself takes no order from a lock. A taker acquires only a `marker`, which shows where the acquire is.

A `fence.sc` that a take happens before, in any thread, follows those that happen before the earlier unlocks.
So it serves as the acquire, provided that such fences account for all that each unlock of that lock releases.
"""

import graphlib
from collections import defaultdict

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Barrier, ClusterArrive, Collective, Fence, Load, Op, Store
from ptxgen.sim.events import Scope
from ptxgen.sizes import WARP
from ptxgen.verify.contention.contests import Contest, Unproved
from ptxgen.verify.contention.gates import Lock, check_gate
from ptxgen.verify.contention.pairs import MAX_PAIRS
from ptxgen.verify.contention.tickets import acquire_scope
from ptxgen.verify.contention.trace import TOO_LARGE, Trace, Visits
from ptxgen.verify.order.happens_before import LEVELS
from ptxgen.verify.order.vector_clocks import actor_of, stamp
from ptxgen.verify.order.write_history import EXECUTED

_MAX_NESTING = 2
_FENCED, _ACQUIRED = 1, 2  # the times of a marker, so that the second implies the first
# `take` and `unlock` are rows of the history. `released` is what the next taker can acquire.
_SECTION = np.dtype(
    [(name, np.int64) for name in ("lock", "cluster", "marker", "released", "take", "unlock")]
)


def _only_moves_data(op: Op) -> bool:
    """Whether it is right on either side of a conflicting access. An `mbarrier.inval`, for one, is not."""
    is_copy = op.text.startswith(("cp.async", "cp.reduce.async")) and ".tensor" not in op.text
    return is_copy or isinstance(op, Load | Store | Atomic)


class Locks:
    """`gates` are the loops that take locks. `ops` are all that take or free one, and `words` the locks."""

    def __init__(self, trace: Trace, gates: list[Contest]) -> None:
        self.trace, self.grid, self.history, self.ordering = trace, trace.grid, trace.history, trace.ordering
        self.words: dict[int, Lock] = {}
        self.ops: set[Op] = {gate.flow.code[pc] for gate in gates for pc in gate.sources}
        self._visits = {
            pc: visits for visits in (Visits(gate, trace) for gate in gates) for pc in visits.contest.sources
        }
        self._width = self.grid.shape.stride * self.grid.shape.cluster_size
        self._markers: dict[int, int] = {}
        self._sections = np.zeros(0, _SECTION)
        self._meetings = np.zeros((3, self.grid.size), np.int64)  # of each thread's warp, block and cluster
        # The latest take in each warp and in each block: its stamp, its marker and its lock's reach.
        self._latest = {
            width: np.zeros((3, self.grid.size // width), np.int64)
            for width in (WARP, self.grid.shape.stride)
        }
        self._is_fenced = False  # whether a thread has fenced after another one's take
        self._reaches: dict[int, Scope] = {}
        trace.history.lucky_reads |= self.ops
        trace.on_step.append(self._step)
        trace.on_writes.append(self._written)

    def conclude(self) -> None:
        rows = self.history.rows[: self.history.count]
        is_lock = np.isin(rows["location"], rows["location"][list(self._markers)]) & (rows["depth"] > 0)
        numbers = np.flatnonzero(is_lock)
        found = [
            s for at, each in groups(rows["location"][numbers]) for s in self._sections_of(at, numbers[each])
        ]
        self._sections = np.array(found, _SECTION)
        for visits in set(self._visits.values()):
            check_gate(visits, self.trace, self.words)
        if found:
            self._check_progress()
            self._check_hidden_waits()
            self._accept_fences()

    def mark(self, accesses: Array) -> None:
        """Give the accesses that take or free a lock its number, as their `counter`."""
        rows = self.history.rows[self._sections["unlock"]]
        is_part = np.isin(accesses["pc"], list(self._visits)) | np.isin(accesses["end"], rows["stamp"])
        accesses["counter"][is_part & np.isin(accesses["location"], list(self.words))] = -1

    def held_by(self, accesses: Array) -> Array:
        """The sections that each access is inside, numbered from 1, or 0."""
        held, knows = np.zeros((len(accesses), _MAX_NESTING), np.int64), self.ordering.clocks.knows
        is_data = np.array([_only_moves_data(op) for op in self.grid.program.code])[accesses["pc"]]
        is_data &= (accesses["counter"] == 0) & (accesses["size"] >= 0) & ~accesses["has_many"]
        clusters = accesses["block"] // self.grid.shape.cluster_size
        for cluster, at in groups(self._sections["cluster"]):
            sections, ours = self._sections[at], np.flatnonzero((clusters == cluster) & is_data)
            if len(ours) * len(sections) > 8 * MAX_PAIRS:
                raise Unproved(TOO_LARGE, self._op(sections["take"][0]))
            is_inside = knows(accesses["view"][ours, None], sections["marker"]) & knows(
                sections["released"], accesses["end"][ours, None]
            )
            owners, which = np.nonzero(is_inside)
            depths = np.arange(len(owners)) - np.searchsorted(owners, owners)
            held[ours[owners], np.minimum(depths, _MAX_NESTING - 1)] = at[which] + 1
        return held

    def lock_of(self, sections: Array) -> Array:
        """For the numbers of `held_by`: a number for each one's lock, or 0."""
        return np.asarray(np.append(0, self._sections["lock"] + 1)[sections])

    def keep_apart(self, ours: Array, theirs: Array) -> Array:
        """For pairs of rows of `held_by`. A lock does nothing for the threads that share one section."""
        ours, theirs = ours[:, :, None], theirs[:, None, :]
        return np.asarray(((self.lock_of(ours) == self.lock_of(theirs)) & (ours != theirs)).any(axis=(1, 2)))

    def _step(self, op: Op, lanes: Array) -> None:
        if visits := self._visits.get(op.pc):
            visits.enter(op.pc, lanes)
        elif self._visits and isinstance(op, Fence):
            if op.event.is_sequential and not (op.event.for_shared or self.trace.varying[op.pc]):
                self._fence(op, lanes)
        elif self._visits:
            is_whole = isinstance(op, Barrier) and op.count is None
            if any(levels := (isinstance(op, Collective), is_whole, isinstance(op, ClusterArrive))):
                self._meetings[levels.index(True), lanes] += 1

    def _fence(self, op: Fence, lanes: Array) -> None:
        ordering = self.ordering
        for width, latest in self._latest.items():
            takes, markers, reach = latest[:, lanes // width]
            is_told = (takes != 0) & (reach <= op.scope) & ordering.sees(lanes, takes)
            if len(told := lanes[is_told]):
                ordering.happened[told] = ordering.clocks.join(ordering.happened[told], markers[is_told])
                self._is_fenced |= bool((told != actor_of(takes[is_told])).any())

    def _accept_fences(self) -> None:
        for lock, at in groups(self._sections["lock"]) if self._is_fenced else ():
            sections = self._sections[at]
            fenced = self.trace.fences.before(self.words[lock].reach, list(sections["unlock"][:, None]))
            if self.ordering.clocks.covers(fenced, sections["released"], sections["marker"]).all():
                self._sections["marker"][at] = stamp(actor_of(sections["marker"]), _FENCED)

    def _written(self, op: Op, numbers: Array) -> None:
        if visits := self._visits.get(op.pc):
            rows, clocks = self.history.rows, self.ordering.clocks
            takes = numbers[(rows["value"][numbers] != rows["value"][rows["previous"][numbers]]).any(axis=1)]
            threads, markers = actor_of(rows["stamp"][takes]), stamp(clocks.new_actors(len(takes)), _ACQUIRED)
            self._markers.update(zip(takes.tolist(), markers.tolist(), strict=True))
            reach = np.array([self._reach(location, op) for location in rows["location"][takes].tolist()])
            self.ordering.acquire(
                threads, np.array([markers * (reach == level) for level in LEVELS]), acquire_scope(op)
            )
            for width, latest in self._latest.items():
                latest[:, threads // width] = rows["stamp"][takes], stamp(actor_of(markers), _FENCED), reach
            visits.leave(threads)

    def _reach(self, location: int, take: Op) -> Scope:
        """The scope that seems to hold all the users of a lock. `_sections_of` checks that it does."""
        if location not in self._reaches:
            widest = self.ordering.distance(np.array([0]), np.array([self.grid.size - 1]))[0]
            if self.grid.spaces.owners(np.array(location)) >= 0:
                is_mapped = any(op.text.startswith("mapa") for op in self.grid.program.code)
                widest = Scope.CLUSTER if is_mapped and self.grid.shape.cluster_size > 1 else Scope.CTA
            self._reaches[location] = Scope(min(widest, take.scope))
        return self._reaches[location]

    def _sections_of(self, location: int, numbers: Array) -> list[tuple[int, ...]]:
        rows, knows = self.history.rows, self.ordering.clocks.knows
        first = next(number for number in numbers.tolist() if number in self._markers)
        lock = Lock(int(rows["value"][rows["previous"][first], 0]), set(), self._reaches[location])
        users = actor_of(rows["stamp"][numbers[numbers >= first]])
        if self.ordering.distance(users, users[:1]).max() > lock.reach:
            raise Unproved(
                "the scope of this does not hold all the threads that use the lock", self._op(first)
            )
        self.words[location], sections, take = lock, list[tuple[int, ...]](), None
        for number, row in zip(numbers.tolist(), rows[numbers], strict=True):
            op, value, before = self._op(number), int(row["value"][0]), int(rows["value"][row["previous"], 0])
            cluster, released = int(actor_of(row["stamp"])) // self._width, row["own"][lock.reach - 1]
            if (
                take is None
                and number in self._markers
                and before == lock.free
                and row["scope"] >= lock.reach
            ):
                take = number
                lock.held.add(value)
            elif take is not None and value == lock.free and row["scope"] >= lock.reach:
                marker = self._markers[take]
                if (
                    cluster != actor_of(rows["stamp"][take]) // self._width
                    or not knows(released[None], np.array([marker]))[0]
                ):
                    raise Unproved("this does not release all that taking the lock should acquire", op)
                sections.append((location, cluster, marker, released, take, number))
                self.ops.add(op)
                take = None
            elif (take is not None or number > first) and (value != before or op not in self.ops):
                raise Unproved("this word is not simply taken and freed in turn, as a lock is", op)
        if take is not None:
            raise Unproved("a thread that takes this lock never frees it", self._op(take))
        return sections

    def _check_progress(self) -> None:
        """A section must not wait for a thread that may be waiting for its lock, nor for any other lock in
        turn."""
        rows, knows, sections = self.history.rows, self.ordering.clocks.knows, self._sections
        takes, unlocks = rows[sections["take"]], rows[sections["unlock"]]
        before, after = (part["own"][:, EXECUTED] for part in (takes, unlocks))
        if len(sections) ** 2 > 16 * MAX_PAIRS:
            raise Unproved(TOO_LARGE, self._op(sections["take"][0]))
        inner: dict[int, set[int]] = defaultdict(set)
        for part in np.array_split(np.arange(len(sections)), len(sections) // 256 + 1):
            awaits = knows(after[part, None], takes["stamp"]) & ~knows(before[part, None], takes["stamp"])
            for outer, other in zip(part[np.nonzero(awaits)[0]], np.nonzero(awaits)[1], strict=True):
                inner[int(sections["lock"][outer])].add(int(sections["lock"][other]))
        try:
            graphlib.TopologicalSorter(inner).prepare()
        except graphlib.CycleError:
            reason = "a thread that holds this lock can wait for one that waits for it"
            raise Unproved(reason, self._op(sections["take"][0])) from None

    def _check_hidden_waits(self) -> None:
        """The clocks show no wait for a thread's exit, nor for any one of several equal stores."""
        ordering, rows = self.ordering, self.history.rows[: self.history.count]
        takes, sizes = rows["stamp"][self._sections["take"]], (WARP, self.grid.shape.stride, self._width)
        teams = (counts.reshape(-1, size) for counts, size in zip(self._meetings, sizes, strict=True))
        leavers = np.concatenate([np.flatnonzero(met < met.max(axis=1, keepdims=True)) for met in teams])
        known = ordering.clocks.gather(ordering.executed[leavers], stamp(leavers, ordering.now))
        if len(leavers) and ordering.clocks.knows(known, takes).any():
            raise Unproved(
                "a barrier can wait for the exit of a thread that waits for this", ordering.op_of(takes[0])
            )
        strong = self.trace.log.accesses(lambda entry: entry.batch.kind.scope > 0)
        polled = strong["location"][strong["reads"] & (strong["scope"] > 0)]
        for number in np.flatnonzero((rows["spread"] > 0) & np.isin(rows["location"], polled))[:1]:
            raise Unproved(
                "a lock's holder may wait for any one of the threads that store this", self._op(number)
            )

    def _op(self, row: int) -> Op:
        return self.ordering.op_of(int(self.history.rows["stamp"][row]))
