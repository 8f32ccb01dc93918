"""Checks that no two accesses can race, in whatever order the contenders come.

The accesses are all that the contests can make, and those of the real run to the same cells. Two that
conflict must be *ordered*, whichever threads make them; or *exclusive*, as both hold a ticket or a won write
that only one team can hold; or inside different critical sections of one lock.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ptxgen.arrays import distinct, expand
from ptxgen.backend import Array
from ptxgen.sim.api import Load, Op
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.footprints import shared_tickets, without_repeats
from ptxgen.verify.contention.locks import Locks
from ptxgen.verify.contention.log import VALUE_BYTES, bytes_at, overlaps
from ptxgen.verify.contention.pairs import (
    MAX_PAIRS,
    are_coherent,
    distance,
    in_parts,
    pairs_with_a_write,
    race,
)
from ptxgen.verify.contention.trace import TOO_LARGE, Trace
from ptxgen.verify.order.vector_clocks import TIME_BITS

_MANY = 1024  # for fewer pairs under one lock, it pays to ask which of them are ordered anyway
_TELLING = ("party", "team", "view", "end", "signal", "batch", "low", "high", "won", "counter", "is_written")


class Conflicts:
    """Finds, besides, the `flows` from writes to reads, the reads whose value `varies` with the order of the
    contenders, and the writes that are `unordered` among themselves. A `team` below 0 marks a real access."""

    def __init__(self, trace: Trace, accesses: Array, locks: Locks) -> None:
        self.grid, self.clocks, self.locks = trace.grid, trace.ordering.clocks, locks
        self.accesses = without_repeats(accesses, *_TELLING)
        self._log = trace.log
        self._sections = locks.held_by(self.accesses)
        self.flows: dict[Op, set[Op]] = defaultdict(set)
        self.varies: set[Op] = set()
        self.unordered: set[Op] = set()
        self._is_early = np.zeros(len(self.accesses), bool)  # a read that can precede a contest's write

    def check(self, among_real: Array, always_written: Array) -> None:
        """Shadow memory has compared the real accesses with each other, except in the cells `among_real`."""
        if len(self.accesses):
            self._check_pairs(*self._pairs(among_real))
            self._check_written(always_written)
            self._check_cached()

    def _pairs(self, among_real: Array) -> tuple[Array, Array]:
        """Most pairs are settled for whole groups: the accesses of one operation to one cell."""
        accesses = self.accesses
        first, keys = distinct(
            *(accesses[name].astype(np.int64) for name in ("location", "pc", "writes", "counter"))
        )
        heads, order, sizes = accesses.take(first), np.argsort(keys, kind="stable"), np.bincount(keys)
        for name, mixed in (("block", -1), ("device", -1), ("won", 0), ("is_certain", False)):
            heads[name][keys[accesses[name] != heads[name][keys]]] = mixed
        teams = heads["team"].copy()  # the one team that makes them all, whose own races are checked apart
        teams[keys[(accesses["team"] != teams[keys]) | accesses["has_many"]]] = -1
        held, _ = shared_tickets(accesses, keys)
        left, right = pairs_with_a_write(self.grid, heads, heads["location"])
        ours, theirs = heads.take(left), heads.take(right)
        is_settled = (ours["team"] < 0) & (theirs["team"] < 0) & ~np.isin(ours["location"], among_real)
        is_free = ~is_settled & are_coherent(ours, theirs, distance(self.grid, ours, theirs))
        is_free |= ((held[left] != 0) & (held[left] == held[right])) | (
            (ours["won"] != 0) & (ours["won"] == theirs["won"])
        )
        is_free |= (teams[left] >= 0) & (teams[left] == teams[right])
        self._note_flows(ours[is_free], theirs[is_free])
        self._is_early |= np.isin(keys, right[is_free])
        left, right = left[~(is_settled | is_free)], right[~(is_settled | is_free)]
        locks = self.locks.lock_of(self._sections[first, 0]) * ~heads["async_proxy"]
        locks[keys[self.locks.lock_of(self._sections[:, 0]) != locks[keys]]] = 0
        is_locked = (locks[left] == locks[right]) & (locks[left] != 0) & (sizes[left] * sizes[right] > _MANY)
        self._note_locked(heads.take(left[is_locked]), heads.take(right[is_locked]))
        self._is_early |= np.isin(keys, right[is_locked])
        within = self._in_one_section(np.flatnonzero(np.isin(keys, (left[is_locked], right[is_locked]))))
        left, right = left[~is_locked], right[~is_locked]
        if (counts := sizes[left] * sizes[right]).sum() > MAX_PAIRS:
            raise Unproved(TOO_LARGE, self.grid.program.code[heads["pc"][left[counts.argmax()]]])
        owners, offsets = expand(counts)
        starts, (row, column) = np.cumsum(sizes) - sizes, np.divmod(offsets, sizes[right][owners])
        ours, theirs = order[starts[left][owners] + row], order[starts[right][owners] + column]
        return np.append(ours, within[0]), np.append(theirs, within[1])

    def _in_one_section(self, chosen: Array) -> tuple[Array, Array]:
        """The pairs among these accesses that their lock does not keep apart."""
        if not len(chosen):
            return chosen, chosen
        accesses = self.accesses.take(chosen)
        keys = distinct(accesses["location"], self._sections[chosen, 0])[1]
        left, right = pairs_with_a_write(self.grid, accesses, keys)
        return chosen[left], chosen[right]

    def _note_locked(self, writes: Array, others: Array) -> None:
        """They can come in either order."""
        self._note_flows(writes, others)
        self.varies |= self._ops(others[others["reads"] & (others["team"] < 0)])
        writes = writes[others["writes"] & (writes["team"] < 0)]
        if len(writes):
            self.unordered |= self._ops(writes[~np.isin(writes["location"], self._flags)])

    @cached_property
    def _flags(self) -> list[int]:
        """The words that contests only read, and that the run's stores all set to one value."""
        possible = self.accesses[self.accesses["team"] >= 0]
        cells = np.setdiff1d(possible["location"], possible["location"][possible["writes"]])
        writes = self._log.accesses(
            lambda e: e.batch.kind.writes and overlaps(cells, e.batch.locations, e.batch.length)
        )
        is_plain = ~writes["reads"] & (writes["thread"] >= 0) & (writes["length"] <= VALUE_BYTES)
        flags = []
        for cell in np.intersect1d(cells, writes["location"][is_plain]).tolist():
            at = (writes["location"] <= cell) & (cell < writes["location"] + writes["length"])
            stores = writes[at]  # each has the value that the one before it left
            last = bytes_at(self.grid, np.array([cell]), int(stores["length"][0]))
            is_alike = is_plain[at] & (stores["location"] == cell) & (stores["length"] == stores["length"][0])
            if is_alike.all() and np.diff(stores["time"]).all() and (stores["value"][1:] == last).all():
                flags.append(cell)
        return flags

    def _check_pairs(self, left: Array, right: Array) -> None:
        for part in in_parts(np.arange(len(left))):
            ours, theirs = self.accesses.take(left[part]), self.accesses.take(right[part])
            is_free = are_coherent(ours, theirs, distance(self.grid, ours, theirs)) | _are_exclusive(
                ours, theirs
            )
            is_free |= (ours["team"] == theirs["team"]) & (ours["team"] >= 0) & ~ours["has_many"]
            is_free |= (left[part] == right[part]) & (ours["team"] < 0)
            self._is_early[right[part][is_free]] = True
            rest = np.flatnonzero(~is_free)
            follows = self._precede(theirs[rest], ours[rest])
            self._is_early[right[part][rest[follows & (ours["team"][rest] >= 0)]]] = True
            unseen = np.append(rest[follows], self._overwritten(ours, theirs))
            self._note_flows(*(np.delete(side, unseen) for side in (ours, theirs)))
            rest = rest[~follows]
            is_ordered = self._precede(ours[rest], theirs[rest])
            # The run has looked for a proxy fence only after its own writes, and in its own order.
            crosses = theirs["async_proxy"][rest] & ~ours["async_proxy"][rest]
            for pc in ours["pc"][rest[crosses & ~(is_ordered & (ours["team"][rest] < 0))]][:1]:
                raise Unproved("no proxy fence is sure to follow this in time", self.grid.program.code[pc])
            rest = rest[~is_ordered]
            self._is_early[right[part][rest]] = True
            is_locked = self.locks.keep_apart(
                self._sections[left[part][rest]], self._sections[right[part][rest]]
            )
            is_own = (ours["thread"][rest] == theirs["thread"][rest]) & (ours["thread"][rest] >= 0)
            for at in rest[~(is_locked | is_own)][:1]:
                raise race(self.grid, ours[at], theirs[at])
            self._note_locked(ours[rest[~is_own]], theirs[rest[~is_own]])

    def _overwritten(self, writes: Array, reads: Array) -> Array:
        """The pairs of a contest's write and a real read between which a real store is sure to come."""
        at, accesses = (
            np.flatnonzero((writes["team"] >= 0) & (reads["team"] < 0) & reads["reads"]),
            self.accesses,
        )
        if not len(at) or not len(stores := accesses.compress((accesses["team"] < 0) & ~accesses["reads"])):
            return at[:0]
        keys = stores["location"] << TIME_BITS | stores["time"]
        order = np.argsort(keys)
        last = stores.take(
            order[keys[order].searchsorted(reads["location"][at] << TIME_BITS | reads["time"][at]) - 1]
        )
        is_between = self._precede(writes.take(at), last) & self._precede(last, reads.take(at))
        return np.asarray(at[is_between & (last["location"] == reads["location"][at]) & last["writes"]])

    def _precede(self, earlier: Array, later: Array) -> Array:
        """Whether every thread that can make the later access knows of every one that can make the
        earlier."""
        clocks, is_real = self.clocks, later["team"] < 0
        known: Array = (earlier["signal"] != 0) & clocks.knows(later["view"], earlier["signal"])
        one = np.flatnonzero(~earlier["has_many"])
        known[one] |= clocks.knows(later["view"][one], earlier["end"][one])
        is_own = (earlier["thread"] == later["thread"]) & (later["thread"] >= 0) & is_real
        known[one] |= (is_own & (earlier["end"] <= later["end"]))[one]
        for besides in (0 * later["end"], later["end"] * is_real):
            rest = np.flatnonzero(~known & earlier["has_many"] & (later["view"] != 0))
            if (
                len(rest)
                and len(distinct(later["view"][rest], earlier["end"][rest], besides[rest])[0]) <= 4096
            ):
                known[rest] = clocks.covers(later["view"][rest], earlier["end"][rest], besides[rest])
        return known

    def _note_flows(self, writes: Array, others: Array) -> None:
        """The others, if they read, may see the writes. A contest's own reads have tried each such value."""
        code = self.grid.program.code
        writes, reads = writes[others["reads"]], others[others["reads"]]
        for key in np.unique(writes["pc"].astype(np.int64) << 32 | reads["pc"]).tolist():
            self.flows[code[key >> 32]].add(code[key & 0xFFFFFFFF])
        is_trusting = (reads["team"] < 0) | (reads["counter"] != 0)
        is_peer = (writes["counter"] == reads["counter"]) & (reads["counter"] != 0)
        self.varies |= self._ops(
            reads[(writes["team"] >= 0) & ~writes["is_certain"] & is_trusting & ~is_peer]
        )

    def _check_written(self, always_written: Array) -> None:
        """No read may find a cell that holds no value yet. The real run shows that for one order only."""
        accesses, spaces, unwritten = self.accesses, self.grid.spaces, self.grid.memory.unwritten
        is_blank = (spaces.owners(accesses["location"]) >= 0) | spaces.is_local(accesses["location"])
        if unwritten is not None:
            is_blank |= unwritten.take(accesses["location"], mode="clip")
        is_written = accesses["is_written"] | (
            np.isin(accesses["location"], always_written) & ~self._is_early
        )
        reads = accesses[is_blank & accesses["reads"] & ~is_written]
        stores = accesses[accesses["writes"] & (accesses["team"] < 0)]
        stores = stores[np.lexsort((stores["time"], stores["location"]))]
        at = np.searchsorted(stores["location"], reads["location"])
        is_written = np.append(stores["location"], -1)[at] == reads["location"]
        first, known = stores[at[is_written]], reads[is_written]
        is_own = (first["thread"] == known["thread"]) & (known["team"] < 0)
        is_written[is_written] = self._precede(first, known) & ~(is_own & (first["time"] == known["time"]))
        for read in reads[~is_written][:1]:
            where = spaces.describe(int(read["location"]))
            raise Unproved(
                f"nothing is sure to have written {where} before this", self.grid.program.code[read["pc"]]
            )

    def _check_cached(self) -> None:
        """Neither a ticket nor a lock lets a non-coherent load see a write."""
        accesses, code = self.accesses, self.grid.program.code
        cached = accesses[
            np.isin(accesses["pc"], [op.pc for op in code if isinstance(op, Load) and op.non_coherent])
        ]
        for pc in cached["pc"][np.isin(cached["location"], accesses["location"][accesses["writes"]])][:1]:
            raise Unproved("this non-coherent load may follow a write to its word", code[pc])

    def _ops(self, accesses: Array) -> set[Op]:
        return {self.grid.program.code[pc] for pc in np.unique(accesses["pc"]).tolist()}


def _are_exclusive(ours: Array, theirs: Array) -> Array:
    overlaps = np.maximum(ours["low"], theirs["low"]) < np.minimum(ours["high"], theirs["high"])
    has_ticket = (ours["batch"] == theirs["batch"]) & (ours["batch"] != 0) & overlaps
    return np.asarray(has_ticket | ((ours["won"] == theirs["won"]) & (ours["won"] != 0)))
