"""Turns what a contest's worlds did into the accesses that its threads can make, cell by cell."""

from collections.abc import Iterator

import numpy as np

from ptxgen.arrays import distinct, expand, groups, is_uniform
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Invalidate, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.exploration import Exploration
from ptxgen.verify.contention.pairs import are_coherent, in_parts, pairs_with_a_write, race
from ptxgen.verify.contention.tickets import Tickets
from ptxgen.verify.memory.accesses import kind_of
from ptxgen.verify.memory.pending import Batch


def in_cells(accesses: Array, granule: int) -> Array:
    """A row for each cell of each access."""
    if (accesses["length"] == granule).all():
        return accesses
    owners, offsets = expand(accesses["length"] // granule)
    cells: Array = accesses.take(owners)
    cells["location"] += offsets * granule
    return cells


def without_repeats(accesses: Array, *names: str) -> Array:
    """One access for each combination of cell, operation and these columns."""
    if not len(accesses):
        return accesses
    columns = (np.ascontiguousarray(accesses[name]) for name in ("location", "pc", "writes", *names))
    return accesses.take(
        distinct(*(column for column in columns if not is_uniform(column)), accesses["pc"])[0]
    )


class Footprint:
    """`accesses` are ready to be compared with those of other teams. Races within a team are checked here."""

    def __init__(self, exploration: Exploration, accesses: Array, granule: int) -> None:
        self.exploration, self.teams, self._granule = exploration, exploration.teams, granule
        self.accesses = accesses = in_cells(accesses, granule)
        self.grid, parties = self.teams.visits.grid, self.teams.parties.take(accesses["party"])
        for name in ("end", "thread", "block"):
            accesses[name] = parties[name]
        accesses["has_many"] = ~parties["is_single"]
        accesses["device"] = self.grid.devices[parties["lane"] // self.grid.shape.stride]
        if inner := exploration.stepper.inner:
            inner.forget_holders(accesses)
        # Tickets do not keep the uses of a relay apart, and without them most of those uses are alike.
        relays = accesses["location"][np.isin(accesses["pc"], list(exploration.contest.relays))]
        for name in ("batch", "low", "high", "earlier") if len(relays) else ():
            accesses[name][np.isin(accesses["location"], np.unique(relays))] = 0
        if accesses["earlier"].any():
            self._choose_tickets()
        if len(accesses):
            self._note_written()
        if len(accesses) and self.teams.width > 1:
            self._check_teams()

    def batches(self) -> Iterator[tuple[Op, Batch]]:
        """The accesses, in the form that those of a run have."""
        accesses, grid = self.accesses, self.grid
        lanes = self.teams.parties["lane"][accesses["party"]]
        keys = (grid.launches[lanes // grid.shape.stride] << 32 | accesses["pc"]) << 1 | accesses["writes"]
        for _, at in groups(keys):
            first = accesses[at[0]]
            if isinstance(op := grid.program.code[first["pc"]], Access):
                kind, threads = kind_of(op, writes=bool(first["writes"])), lanes[at]
                where = accesses["location"][at], self._granule
                yield op, Batch(grid.part(threads)[0], kind, threads, threads, *where, lands=False)

    def _choose_tickets(self) -> None:
        """An access may hold two tickets. It keeps the one that all the accesses to its cell hold."""
        accesses = self.accesses
        latest, earlier = accesses["batch"].astype(np.int64) << 32 | accesses["low"], accesses["earlier"]
        first, cells = distinct(accesses["location"])
        for common in (latest[first][cells], earlier[first][cells]):
            is_shared = ~np.isin(cells, cells[(latest != common) & (earlier != common)])
            if len(at := np.flatnonzero(is_shared & (earlier == common) & (common != 0))):
                accesses["batch"][at], accesses["low"][at] = np.divmod(common[at], 1 << 32)
                accesses["high"][at], self.exploration.forks_again = accesses["low"][at] + 1, True

    def _note_written(self) -> None:
        """Mark the reads of cells that the same world has just written.

        Only a weak write is sure to be ordered with another lane's read.
        """
        accesses = self.accesses
        _, which = distinct(accesses["location"], accesses["leg"].astype(np.int64))
        first = np.full(which.max() + 1, np.iinfo(np.int32).max)
        writes = accesses["writes"] & ((accesses["scope"] == 0) | (self.teams.width == 1))
        np.minimum.at(first, which[writes], accesses["time"][writes])
        accesses["is_written"] = first[which] < accesses["time"]
        if self.exploration.contest.draws:
            self._note_written_before(accesses.compress(writes))

    def _note_written_before(self, writes: Array) -> None:
        """A cell is also written if it was on every leg that leads to the last choice."""
        accesses, (legs, states) = self.accesses, np.concatenate(self.exploration.arrivals).T
        ends = np.full(len(starts := np.concatenate(self.exploration.departures)), -1)
        ends[legs], writes = (
            states,
            writes.take(
                distinct(writes["location"], writes["leg"].astype(np.int64))[0] if len(writes) else []
            ),
        )
        keys, counts = np.unique(ends[writes["leg"]] << 40 | writes["location"], return_counts=True)
        sure = keys[(keys >= 0) & (counts == np.append(np.bincount(states), 0)[keys >> 40])]
        accesses["is_written"] |= np.isin(starts[accesses["leg"]] << 40 | accesses["location"], sure)

    def _check_teams(self) -> None:
        """Only a barrier orders two lanes of a team. Worlds whose tickets overlap, but differ, never meet."""
        count, stride = self.exploration.stepper.collectives.phases, self.grid.shape.stride
        phases = _components(np.concatenate(self.exploration.merged), count)[self.accesses["phase"]]
        cells = phases << 32 | self.accesses["location"]
        if not len(at := np.flatnonzero(np.isin(cells, cells[self.accesses["writes"]], kind="sort"))):
            return
        accesses, keys = self.accesses.take(at), distinct(cells[at])[1]
        _, keys = distinct(
            keys, np.where(shared_tickets(accesses, keys)[0][keys] != 0, accesses["low"], -1).astype(np.int64)
        )
        kept, _ = distinct(keys, *(accesses[n] for n in ("party", "pc", "writes", "meetings", "counter")))
        left, right = pairs_with_a_write(self.grid, accesses := accesses.take(kept), keys[kept])
        # What an inner ticket steers may be done by another lane than the rest of its party's work.
        makers = accesses["party"] * 2 + (accesses["thread"] < 0)
        blocks, meetings = accesses["party"] % self.teams.width // stride, accesses["meetings"]
        is_near = blocks[left] == blocks[right]
        is_ordered = (makers[left] == makers[right]) | (is_near & (meetings[left] != meetings[right]))
        for part in in_parts(np.flatnonzero(~is_ordered)):
            ours, theirs = accesses.take(left[part]), accesses.take(right[part])
            scopes = np.where(is_near[part], Scope.CTA, Scope.CLUSTER)
            for at in np.flatnonzero(~are_coherent(ours, theirs, scopes))[:1]:
                raise race(self.grid, ours[at], theirs[at])


def shared_tickets(accesses: Array, keys: Array) -> tuple[Array, Array]:
    """For each key, the first and the last ticket that all its accesses hold, or else 0.

    Each has its batch in the upper half.
    """
    count, batches = keys.max() + 1, accesses["batch"].astype(np.int64) << 32
    low, high = np.zeros(count, np.int64), np.full(count, 1 << 62)
    np.maximum.at(low, keys, batches | accesses["low"])
    np.minimum.at(high, keys, batches | accesses["high"])
    return low * (low < high), (high - 1) * (low < high)


def always_written(footprints: list[Footprint], tickets: Tickets) -> Array:
    """The cells that get a plain write in every schedule: whoever holds some ticket, which is drawn, writes
    it."""
    legs = np.concatenate([leg for footprint in footprints for leg in footprint.exploration.legs])
    writes = np.concatenate([f.accesses[f.accesses["writes"]] for f in footprints])
    # What a class of several blocks does to shared memory is listed for one of them, which may not draw it.
    writes = writes[(writes["block"] >= 0) | (footprints[0].grid.spaces.owners(writes["location"]) < 0)]
    cells = np.zeros(0, np.int64)
    if len(writes) and not any(footprint.exploration.forks_again for footprint in footprints):
        writes = without_repeats(writes, "team", "leg")
        cells, keys = np.unique(writes["location"], return_inverse=True)
        held = np.array(shared_tickets(writes, keys))
        starts, ends = (np.sort(legs[:, 0] << 32 | legs[:, side]) for side in (1, 2))
        holders = np.searchsorted(starts, held, "right") - np.searchsorted(ends, held, "right")
        writers = np.bincount(keys[distinct(keys, *(writes[n].astype(np.int64) for n in ("team", "leg")))[0]])
        is_drawn = np.isin(held >> 32, [batch.number for batch in tickets.batches.values() if batch.is_sure])
        cells = cells[
            (is_drawn & (holders == writers)).any(axis=0) & (np.bincount(keys, writes["scope"]) == 0)
        ]
    for footprint in footprints:
        # The real run has checked the life of each mbarrier, so every schedule must end the same ones, once.
        for op in (op for op in footprint.exploration.contest.ops if isinstance(op, Invalidate)):
            ended = footprint.accesses[footprint.accesses["pc"] == op.pc]
            if not np.isin(ended["location"], cells).all() or len(np.unique(ended["location"])) < len(ended):
                raise Unproved("which mbarriers are ended depends on the schedule", op)
    return cells


def _components(edges: Array, count: int) -> Array:
    """The lowest node that each is connected to."""
    labels = np.arange(count)
    while (labels[edges[:, 0]] != labels[edges[:, 1]]).any():
        np.minimum.at(labels, edges.ravel(), labels[edges].min(axis=1).repeat(2))
    return labels
