"""Runs a contest on copies of the registers, for many cases at once. Each case is a *world*.

A world is one class's team, with one answer to each of its contended reads so far. It computes only what its
course depends on, and changes no memory: it just lists its accesses.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ptxgen.arrays import distinct
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.teams import Teams, unique_rows
from ptxgen.verify.order.happens_before import LEVELS
from ptxgen.verify.spin.replay import Scratch

DONE = -1
_RELAYED_WORDS = 2  # for each store, as a double buffer needs
# `pending` is what a later fence acquires. A lane `is_blank` if the value that it offers a shuffle is lost.
# `unset` are the contest's `offered` slots to which it has not given a value yet.
# `meetings` counts the barriers of its block since the last one of its cluster, where that is the team.
LANE = np.dtype(
    [
        ("party", np.int64),
        ("pc", np.int64),
        ("view", np.int64),
        ("pending", np.int64, len(LEVELS)),
        ("is_blank", np.int64),
        ("unset", np.int64),
        ("meetings", np.int64),
    ]
)
# What tells worlds apart, besides their lanes:
# - the tickets `low` to `high` of a `batch` that it drew last, the write that it `won` last, and which of the
#   two came later, as the `cause` of its next draw;
# - an `earlier` ticket that it is still working on, with its batch in the upper half;
# - how many `writes` it made that a contest may read, and how many words it `passed` that rivals had taken;
# - where it read last, the value there, and whether that was `taken`;
# - whether it has `synced` as a whole team, and whether it `uses_remote` shared memory since it last did;
# - whether it has `forked` once or more often since its draw.
STATE = (
    "team",
    "batch",
    "low",
    "high",
    "earlier",
    "won",
    "cause",
    "writes",
    "passed",
    "last_at",
    "last_value",
    "taken",
    "synced",
    "uses_remote",
    "forked",
)
# Its lanes are in no order within a `phase`. A `leg` runs from one choice to the next. `parent` is the state
# in which it chose, and with `is_progress` that choice cannot be made for ever.
WORLD = np.dtype([(name, np.int64) for name in (*STATE, "phase", "leg", "parent", "is_progress")])
# What one relaying store has left in one block's shared memory. A `length` below 0 says that it is lost.
CELL = np.dtype([("location", np.int64), ("length", np.int64), ("value", np.uint64, 2)])


class Worlds:
    """Lane n of world w is row `w * width + n` of `lanes` and of each register."""

    def __init__(
        self, teams: Teams, worlds: Array, lanes: Array, cells: Array, initial: Callable[[int], Array]
    ) -> None:
        self.teams, self.clocks = teams, teams.visits.ordering.clocks
        self.width = len(lanes) // len(worlds) if len(worlds) else teams.width
        self.worlds, self.lanes, self.cells, self._initial = worlds, lanes, cells, initial
        self.registers = Scratch(lambda slot: initial(slot)[lanes["party"]])
        self.written: set[int] = set()

    @classmethod
    def entering(cls, teams: Teams) -> Worlds:
        count, parties, visits = len(teams.sizes), teams.parties, teams.visits
        worlds, lanes = np.zeros(count, WORLD), np.zeros(len(parties), LANE)
        worlds["team"], worlds["parent"] = np.arange(count), -1
        lanes["party"], lanes["view"] = np.arange(len(parties)), parties["view"]
        lanes["pc"] = np.where(parties["visit"] < 0, DONE, visits.rows["pc"][parties["visit"]])
        lanes["unset"] = visits.rows["unset"][parties["visit"]] * (parties["visit"] >= 0)
        initial = functools.cache(lambda slot: visits.registers(slot)[parties["visit"]])
        cells = np.zeros((count, len(visits.contest.relays) * teams.span * _RELAYED_WORDS), CELL)
        return cls(teams, worlds, lanes, cells, initial)

    def __len__(self) -> int:
        return len(self.worlds)

    def take(self, chosen: Array) -> Worlds:
        rows = (chosen[:, None] * self.width + np.arange(self.width)).ravel()
        return self._with(chosen, rows)

    def regrouped(self, width: int) -> Worlds:
        """The same lanes, so many to a world."""
        rows = np.arange(len(self.lanes))
        return self._with(rows[::width] // self.width, rows)

    def _with(self, chosen: Array, rows: Array) -> Worlds:
        parts = self.worlds.take(chosen), self.lanes.take(rows), self.cells.take(chosen, axis=0)
        taken = Worlds(self.teams, *parts, self._initial)
        taken.registers.update((slot, self.registers[slot][rows]) for slot in self.written)
        taken.written = set(self.written)
        return taken

    def parties(self, rows: Array) -> Array:
        parties: Array = self.teams.parties.take(self.lanes["party"][rows])
        return parties

    def states(self, needed: list[int]) -> Array:
        """A row for each world. Worlds with equal rows have the same future."""
        pcs = self.lanes["pc"]
        columns = [self.worlds[name] for name in STATE] + [
            self.lanes.view(np.int64),
            self.cells.view(np.int64),
        ]
        present, which = np.unique(pcs, return_inverse=True)
        for slot in sorted(self.written):
            is_needed = np.array([pc != DONE and needed[pc] >> slot & 1 for pc in present.tolist()], bool)
            if is_needed.any():
                columns += [
                    np.full(len(self), slot),
                    self.registers[slot].astype(np.int64) * is_needed[which],
                ]
        return np.hstack([column.reshape(len(self), -1) for column in columns])

    def is_unset(self, slot: int, rows: Array) -> Array:
        """Which of the rows have no value in a slot that a shuffle is offered."""
        return np.asarray(self.lanes["unset"][rows] & self.teams.visits.contest.offered.get(slot, 0) != 0)

    def define(self, op: Op, rows: Array) -> None:
        """The rows give the operation's results a value."""
        if offered := self.teams.visits.contest.offered:
            self.lanes["unset"][rows] &= ~sum(offered.get(slot, 0) for slot in set(op.writes))

    def acquire(self, rows: Array, gains: Array, scope: Scope) -> None:
        """As `Ordering.acquire`, with a column of `gains` for each level."""
        for level in np.flatnonzero(gains.any(axis=0)).tolist():
            known = self.lanes["view"] if level < scope else self.lanes["pending"][:, level]
            known[rows] = self.joined(known[rows], gains[:, level])

    def joined(self, ours: Array, theirs: Array) -> Array:
        """Equal joins must be one number, or worlds that are the same would not be merged."""
        first, which = distinct(ours, theirs)
        pairs = list(zip(ours[first].tolist(), theirs[first].tolist(), strict=True))
        fresh = [pair for pair in pairs if pair not in self.teams.joins]
        if fresh:
            self.teams.joins.update(zip(fresh, self.clocks.join(*np.array(fresh).T).tolist(), strict=True))
        return np.asarray(np.array([self.teams.joins[pair] for pair in pairs])[which])

    def fence(self, op: Op, rows: Array) -> None:
        if op.acquires:
            self.acquire(rows, self.lanes["pending"][rows, : op.scope], op.scope)
            self.lanes["pending"][rows, : op.scope] = 0

    def meet(self, chosen: Array, width: int) -> None:
        """These groups of so many lanes pass a barrier."""
        views = self.lanes["view"].reshape(-1, width)
        first, which = unique_rows(views[chosen])
        joined, joins = [], self.teams.joins
        for known in map(np.unique, views[chosen[first]]):
            if (key := tuple(known.tolist())) not in joins:
                joins[key] = int((known if len(known) == 1 else self.clocks.gather(known))[0])
            joined.append(joins[key])
        views[chosen] = np.array(joined)[which, None]

    def forget_relayed(self, chosen: Array) -> None:
        self.cells["length"][chosen], self.cells["value"][chosen] = -abs(self.cells["length"][chosen]), 0

    def overwrite(self, rows: Array, locations: Array, length: int) -> None:
        """Lose the relayed values that these writes touch."""
        at, columns = np.nonzero(self._touches(rows, locations, length))
        chosen = rows[at] // self.width, columns
        self.cells["length"][chosen], self.cells["value"][chosen] = -abs(self.cells["length"][chosen]), 0

    def relay(self, column: int, rows: Array, locations: Array, length: int, values: Array) -> bool:
        """Gives False if a world would have to keep too many words for this one store."""
        chosen, own = rows // self.width, slice(column * _RELAYED_WORDS, (column + 1) * _RELAYED_WORDS)
        is_free = (self.cells["length"][chosen, own] == 0) | (
            self.cells["location"][chosen, own] == locations[:, None]
        )
        if len(np.unique(chosen)) < len(chosen) or not is_free.any(axis=1).all():
            return False
        same = (self.cells["location"][chosen] == locations[:, None]) & (
            self.cells["length"][chosen] == -length
        )
        at, others = np.nonzero(same)
        self.cells[chosen[at], others] = 0
        cells, to = self.cells[:, own], (chosen, is_free.argmax(axis=1))
        cells["location"][to], cells["length"][to], cells["value"][to] = locations, length, values
        return True

    def relayed(self, op: Access, rows: Array, locations: Array) -> tuple[Array, Array] | None:
        """Which reads find a relayed value, and those values. None if one of them needs a lost value."""
        touches, cells = self._touches(rows, locations, op.bytes), self.cells.take(rows // self.width, axis=0)
        offsets = locations[:, None] - cells["location"]
        if (touches & ((offsets < 0) | (offsets + op.bytes > cells["length"]))).any():
            return None
        at, columns = np.nonzero(touches)
        stored, values = cells["value"][at, columns].view(np.uint8), np.zeros((len(at), 16), np.uint8)
        values[:, : op.bytes] = np.take_along_axis(
            stored, offsets[at, columns][:, None] + np.arange(op.bytes), 1
        )
        return at, values.view(np.uint64)

    def _touches(self, rows: Array, locations: Array, length: int) -> Array:
        cells = self.cells.take(rows // self.width, axis=0)
        offsets = locations[:, None] - cells["location"]
        return np.asarray((offsets < abs(cells["length"])) & (offsets > -length) & (cells["length"] != 0))
