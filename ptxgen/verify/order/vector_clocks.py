"""Vector clocks, packed into one integer each so that NumPy can handle a whole launch at once.

An *actor* is a thread, a barrier, or a stream of asynchronous copies. A *stamp* is an actor and a time
(FastTrack's epoch). A *clock* is a stamp plus the number of a row in a table of immutable vectors, which many
threads share. It *knows* every event that the row covers, and the stamp besides. So a stamp is a clock, 0
knows nothing, and publishing one's own time seldom needs a new row.

In a small launch a row holds a time for each actor. In a larger one it holds the roots of `time_trees`.
"""

from collections.abc import Iterable

import numpy as np

from ptxgen.arrays import are_equal, distinct, is_uniform, run_starts, turns, unique
from ptxgen.backend import Array
from ptxgen.sim.api import Undecided, higher
from ptxgen.sizes import WARP
from ptxgen.verify.order.time_trees import BITS, SMALL_TABLE, Table, Trees

TIME_BITS = 23
TIME = (1 << TIME_BITS) - 1
_ROW_SHIFT = TIME_BITS + 20
_STAMP = (1 << _ROW_SHIFT) - 1
_MAX_ROWS = 1 << 63 - _ROW_SHIFT
_SPARE_ENTRIES = 8
# The most threads for which a row holds plain times, and the most roots that it starts with otherwise.
_MAX_PLAIN, _MAX_ROOTS = 512, 128
_MIN_GARBAGE = 4 << 20
_NOTHING = np.zeros(1, np.int64)


def stamp(actors: Array, times: Array | int) -> Array:
    return actors << TIME_BITS | times


def actor_of(stamps: Array) -> Array:
    return (stamps & _STAMP) >> TIME_BITS


def over_budget(budget: int) -> Undecided:
    return Undecided(
        f"the verifier's records outgrow {budget >> 20} MiB: use a smaller launch, or {higher('memory')}"
    )


def _are_whole_warps(stamps: Array, teams: Array) -> bool:
    """Whether they are those of all the lanes of some warps, in order, and each warp is in one team."""
    if len(stamps) % WARP or np.count_nonzero(actor_of(stamps[::WARP]) % WARP):
        return False
    lanes = stamps[::WARP, None] + stamp(np.arange(WARP), 0)
    return are_equal(stamps, lanes.ravel()) and are_equal(teams, teams[::WARP].repeat(WARP))


class Clocks:
    """Methods take and give arrays of clocks, and work element by element unless they say otherwise."""

    def __init__(self, actors: int, budget: int) -> None:
        self.actors, self._budget = 0, budget
        self._depth = int(actors > _MAX_PLAIN)
        while self._depth and actors >> BITS * self._depth > _MAX_ROOTS:
            self._depth += 1
        self._table, self._trees = Table(0), Trees()
        self._kept_bytes = 0
        self.new_actors(actors)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._trees.nodes.nbytes

    @property
    def has_garbage(self) -> bool:
        """Whether enough has been added since the last `keep` to pay for another."""
        return self.nbytes > 2 * self._kept_bytes + _MIN_GARBAGE or self._table.count > _MAX_ROWS * 3 // 4

    def keep(self, clocks: Iterable[Array]) -> None:
        """Free all that these clocks do not use. It does no harm if some of the numbers are no clocks."""
        used = np.zeros(self._table.end + 1, bool)
        for part in clocks:
            used[np.clip(part >> _ROW_SHIFT, 0, self._table.end)] = True
        used[self._table.free] = False
        self._table.keep(used[:-1])
        self._trees.keep(self._table.rows[np.flatnonzero(used[:-1])])
        self._kept_bytes = self.nbytes

    def new_actors(self, count: int) -> Array:
        self.actors += count
        if self.actors > _STAMP >> TIME_BITS:
            raise Undecided("the launch has more threads and copies than the verifier can tell apart")
        if (width := (self.actors >> BITS * self._depth) + 1) > self._table.rows.shape[1]:
            self._table.widen(width + width // 16 + _SPARE_ENTRIES)
        return np.arange(self.actors - count, self.actors)

    def knows(self, clocks: Array, stamps: Array) -> Array:
        """The two may be of any shapes that broadcast."""
        if clocks.shape == stamps.shape == (1,):
            return np.array([self._knows_one(clocks.item(), stamps.item())])
        actors = stamps >> TIME_BITS
        places = actors >> BITS * self._depth if self._depth else actors
        if clocks.ndim == stamps.ndim == 1 and 0 < len(clocks) <= len(stamps) and is_uniform(clocks):
            clock = clocks.item(0)
            roots, own = self._table.rows[clock >> _ROW_SHIFT][places], clock & _STAMP
        else:
            roots, own = self._table.rows[clocks >> _ROW_SHIFT, places], clocks & _STAMP
        known: Array = self._trees.times(roots, actors, self._depth) >= stamps & TIME
        if own if isinstance(own, int) else np.count_nonzero(own):
            known |= (own >> TIME_BITS == actors) & (own >= stamps)
        return known

    def knows_each(self, clocks: Array, stamps: Array) -> Array:
        """A table with a row for each clock, and a column for each stamp."""
        if not self._depth or len(clocks) * len(stamps) <= SMALL_TABLE:
            return self.knows(clocks[:, None], stamps)
        vectors = self._expand(clocks)
        return self._trees.below(vectors, stamps >> TIME_BITS, stamps & TIME, self._depth).T

    def join(self, ours: Array, theirs: Array) -> Array:
        if not np.count_nonzero(theirs):
            return ours
        if len(ours) and is_uniform(theirs) and is_uniform(ours):
            return np.full(len(ours), self._join_one(int(ours[0]), int(theirs[0])))
        if theirs.shape != ours.shape:
            theirs = np.broadcast_to(theirs, ours.shape)
        mine, other = ours & _STAMP, theirs & _STAMP
        clash = (mine != 0) & (other != 0) & (mine >> TIME_BITS != other >> TIME_BITS)
        first, second = ours >> _ROW_SHIFT, theirs >> _ROW_SHIFT
        rows = np.maximum(first, second)
        if (fresh := clash | ((first != second) & (first != 0) & (second != 0))).any():
            rows[fresh] = self._merge(first[fresh], second[fresh], (other * clash)[fresh])
        joined: Array = rows << _ROW_SHIFT | np.where(clash, mine, np.maximum(mine, other))
        return joined

    def gather(self, *parts: Array) -> Array:
        """The join of all the clocks, as one clock."""
        clocks = np.concatenate((_NOTHING, *parts))
        rows = unique(clocks >> _ROW_SHIFT)
        if len(rows) <= 2 and not np.count_nonzero(clocks & _STAMP):
            return rows[-1:] << _ROW_SHIFT
        if self._depth:
            vector = self._fold(np.maximum, self._table.rows[rows], 0 * rows)
            return self._store(self._advanced(vector, 0 * clocks, clocks)) << _ROW_SHIFT
        vector = np.maximum.reduce(self._table.rows.take(rows, axis=0))
        np.maximum.at(vector, actor_of(clocks), (clocks & TIME).astype(np.int32))
        return self._store(vector[None]) << _ROW_SHIFT

    def gather_teams(self, teams: Array, clocks: Array, events: Array | None = None) -> Array:
        """One clock for each team: the join of its `clocks`. `teams` numbers them from 0, and skips none.

        `events` adds a stamp beside each clock. They have one time, and no clock knows of a later one.
        """
        if not (self._depth or np.count_nonzero(teams)):
            return self.gather(clocks) if events is None else self.gather(clocks, events)
        owners, rows = np.divmod(unique(teams * _MAX_ROWS + (clocks >> _ROW_SHIFT)), _MAX_ROWS)
        vectors = self._advanced(self._fold(np.maximum, self._table.rows[rows], owners), teams, clocks)
        if events is not None and self._depth and _are_whole_warps(events, teams):
            warps, time = actor_of(events[::WARP]) // WARP, (events[0] & TIME).astype(np.int32)
            self._trees.advance(vectors, teams[::WARP], warps, time, self._depth - 1)
        elif events is not None:
            self._advanced(vectors, teams, events)
        return self._store(vectors) << _ROW_SHIFT

    def accumulate(self, clocks: Array, teams: Array) -> Array:
        """The join of each clock with all before it in its team. The members of a team are neighbours."""
        if len(clocks) < 2:
            return clocks
        joined, is_same = clocks.copy(), teams[1:] == teams[:-1]
        joined[1::2] = self.accumulate(self.join(clocks[1::2], clocks[:-1:2] * is_same[::2]), teams[1::2])
        joined[2::2] = self.join(clocks[2::2], joined[1:-1:2] * is_same[1::2])
        return joined

    def ahead(self, clocks: Array, others: Array) -> tuple[Array, Array]:
        """Where a clock knows more of an actor than the other: its position, and the latest stamp."""
        owners, actors, times = self._trees.ahead(self._expand(clocks), self._expand(others), self._depth)
        return owners, stamp(actors, times)

    def common(self, clocks: Array) -> Array:
        """The meet of the clocks: one clock that knows only what all of them know."""
        if not clocks.all():
            return np.zeros(1, np.int64)
        clocks = unique(clocks)
        # Those of many blocks mostly have nothing in common, and then two of them show that.
        if len(clocks) > 2:
            row = self.common(clocks[[0, -1]]) >> _ROW_SHIFT
            if not self._table.rows[row].any():
                return np.zeros(1, np.int64)
        return self._store(self._fold(np.minimum, self._expand(clocks), 0 * clocks)) << _ROW_SHIFT

    def covers(self, clocks: Array, others: Array, besides: Array) -> Array:
        """Whether each clock, together with `besides`, knows all that the other one does."""
        covered: Array = (others == 0) | (clocks == others)
        if len(rest := np.flatnonzero(~covered)):
            chosen, which = distinct(clocks[rest], others[rest], besides[rest])
            ours, theirs, more = (self._expand(part[rest[chosen]]) for part in (clocks, others, besides))
            ours = self._trees.combine(np.maximum, ours, more, self._depth)
            covered[rest] = np.asarray(self._trees.covers(ours, theirs, self._depth).all(axis=1))[which]
        return covered

    def _knows_one(self, clock: int, event: int) -> bool:
        """As `knows`, without NumPy's overhead."""
        actor, own = event >> TIME_BITS, clock & _STAMP
        root = self._table.rows.item(clock >> _ROW_SHIFT, actor >> BITS * self._depth)
        is_own = own >> TIME_BITS == actor and own >= event
        return is_own or self._trees.time(root, actor, self._depth) >= event & TIME

    def _join_one(self, ours: int, theirs: int) -> int:
        """As `join`. Threads that act together mostly know the same, and this saves NumPy's overhead."""
        first, second, mine, other = ours >> _ROW_SHIFT, theirs >> _ROW_SHIFT, ours & _STAMP, theirs & _STAMP
        if mine and other and mine >> TIME_BITS != other >> TIME_BITS:
            return int(self._merge(*np.array([[first], [second], [other]]))[0]) << _ROW_SHIFT | mine
        row = max(first, second)
        if first and second and first != second:
            before, added = self._table.rows[first : first + 1], self._table.rows[second : second + 1]
            merged = self._trees.combine(np.maximum, before, added, self._depth)
            known = {added.tobytes(): second, before.tobytes(): first}
            row = known.get(merged.tobytes()) or int(self._store(merged)[0])
        return row << _ROW_SHIFT | max(mine, other)

    def _expand(self, clocks: Array) -> Array:
        self._check_room(len(clocks))
        return self._advanced(self._table.rows[clocks >> _ROW_SHIFT], np.arange(len(clocks)), clocks)

    def _advanced(self, vectors: Array, owners: Array, clocks: Array) -> Array:
        """The vectors, with the stamp of each clock added to that of its owner."""
        if len(at := (clocks & _STAMP).nonzero()[0]):
            stamps = clocks[at] & _STAMP
            times = (stamps & TIME).astype(np.int32)
            self._trees.advance(vectors, owners[at], stamps >> TIME_BITS, times, self._depth)
        return vectors

    def _fold(self, pick: np.ufunc, vectors: Array, owners: Array) -> Array:
        """Combine all the vectors of each owner. The owners are sorted."""
        if not self._depth and owners[0] == owners[-1]:
            return np.asarray(pick.reduce(vectors, keepdims=True))
        count = len(run_starts(owners))
        while len(owners) > count:
            is_odd = turns(owners)[1] % 2 == 1
            odd = np.flatnonzero(is_odd)
            vectors[odd - 1] = self._trees.combine(pick, vectors[odd - 1], vectors[odd], self._depth)
            vectors, owners = vectors[~is_odd], owners[~is_odd]
        return vectors

    def _merge(self, first: Array, second: Array, stamps: Array) -> Array:
        chosen, which = distinct(first, second, stamps)
        numbers = first[chosen]
        before, added = self._table.rows[numbers], self._expand(second[chosen] << _ROW_SHIFT | stamps[chosen])
        merged = self._trees.combine(np.maximum, before, added, self._depth)
        grew = (merged != before).any(axis=1)
        if is_uniform(merged):  # threads that now know the same share one row, and so take the quick paths
            numbers[:] = self._store(merged[:1]) if grew[0] else numbers[0]
        else:
            numbers[grew] = self._store(merged[grew])
        rows: Array = numbers[which]
        return rows

    def _store(self, rows: Array) -> Array:
        self._check_room(len(rows))
        if self._table.count + len(rows) > _MAX_ROWS:
            raise Undecided(
                "the run synchronises more often than the verifier can record: use a smaller launch"
            )
        return self._table.store(rows)

    def _check_room(self, rows: int) -> None:
        if self.nbytes + rows * self._table.rows.strides[0] > self._budget:
            raise over_budget(self._budget)
