"""Groups a contest's visits into teams, and the teams into classes that are bound to act alike.

A *team* is the threads that go through the contest together: one thread, lanes of a warp, a block or a
cluster. Teams of one launch are in one *class* if each lane enters at the same place with the same values in
the slots that the contest's course is computed from. One of them then stands for all. A *party* is one lane
of a class.
"""

from enum import IntEnum
from functools import cached_property

import numpy as np

from ptxgen.arrays import distinct, groups, is_uniform, turns
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import ClusterWait, Collective
from ptxgen.sizes import WARP
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.trace import Visits
from ptxgen.verify.order.vector_clocks import stamp

# `view` is what all its threads know on entry, and `end` the join of their stamps on leaving.
PARTY = np.dtype(
    [(name, np.int64) for name in ("visit", "lane", "view", "end", "thread", "block", "left")]
    + [("is_single", bool)]
)


class Sharing(IntEnum):
    """Which teams may be in one class."""

    GRID, BLOCK, NONE = range(3)


class NotAlike(Exception):
    """A class has used memory that is private to some of its teams. It must be split to this `sharing`."""

    def __init__(self, visits: Visits, sharing: Sharing) -> None:
        self.visits, self.sharing = visits, sharing


def unique_rows(table: Array) -> tuple[Array, Array]:
    """The position of each distinct row, and for every row which of those it is."""
    table = np.ascontiguousarray(table)
    rows = table.view(f"V{table.itemsize * table[0].size}").ravel() if len(table) else np.zeros(0)
    _, first, which = np.unique(rows, return_index=True, return_inverse=True)
    return first, which


def states_of(visits: Visits, needed: list[int], *more: Array) -> Array:
    """A number for each visit, from 0: one for each place of entry, values `needed` there, and `more`."""
    pcs = visits.rows["pc"]
    columns = [pcs, *more]
    for pc in np.unique(pcs).tolist():
        for slot in members(needed[pc]):
            if not is_uniform((values := visits.registers(slot))[pcs == pc]):
                columns.append(values * (pcs == pc))
    return distinct(*columns)[1]


def team_table(visits: Visits, width: int) -> Array:
    """A row of visits for each team, with -1 for a lane that takes no part."""
    lanes, numbers = visits.rows["lane"], np.arange(len(visits.rows))
    if width == 1:
        return numbers[:, None]
    if width == WARP and not visits.contest.has_barrier:
        keys = np.where(visits.rows["meeting"], visits.rows["meeting"], numbers + 1)
    else:
        order, turn = turns(lanes)
        keys = np.zeros(len(lanes), np.int64)
        keys[order] = turn * visits.grid.shape.blocks + lanes[order] // width
    teams = np.unique(keys, return_inverse=True)[1]
    table = np.full((teams.max(initial=-1) + 1, width), -1)
    table[teams, lanes % width] = numbers
    if (table >= 0).sum() < len(lanes):
        raise Unproved("the lanes of a warp do not go through this together", visits.contest.ops[0])
    if visits.contest.has_barrier:
        _check_in_step(visits, table.reshape(-1, visits.grid.shape.stride))
    return table


def _check_in_step(visits: Visits, blocks: Array) -> None:
    """A case takes a block's barriers to meet each other. One barrier more before the contest shifts them."""
    passed = np.append(visits.rows["barriers"], -1)[blocks]
    if ((passed != passed.max(axis=1, keepdims=True)) & (blocks >= 0)).any():
        raise Unproved("the threads of a block come here after different barriers", visits.contest.ops[0])


class Teams:
    """`classes` numbers the class of each team in `table`. Party `c * width + n` is lane n of class c.

    A team begins in one of `blocks`, and has `span` of them. The `firsts` stand for their classes.
    """

    def __init__(self, visits: Visits, needs: Slice, sharing: Sharing, batches: Array) -> None:
        """`batches` says which batch of tickets each visit drew from first, or is 0."""
        self.visits, ops, shape = visits, visits.contest.ops, visits.grid.shape
        self.is_block, in_warps = visits.contest.has_barrier, any(isinstance(op, Collective) for op in ops)
        self.span = shape.cluster_size if any(isinstance(op, ClusterWait) for op in ops) else 1
        self.width = shape.stride * self.span if self.is_block else WARP if in_warps else 1
        self.table = table = team_table(visits, self.width)
        self.blocks = visits.rows["lane"][table.max(axis=1)] // (shape.stride * self.span) * self.span
        states = np.append(states_of(visits, needs.needed, visits.rows["unset"]), -1)[table]
        drawn = np.append(batches, 0)[table].max(axis=1)
        ranks = visits.grid.launches[self.blocks] * shape.cluster_size + self.blocks % shape.cluster_size
        place = (ranks, self.blocks, np.arange(len(table)))[sharing]
        self.firsts, self.classes = unique_rows(np.column_stack((states, drawn, place)))
        self.batches, self.sizes = drawn[self.firsts], np.bincount(self.classes)
        self.parties = self.parties_of(table[self.firsts].ravel())
        self.joins: dict[tuple[int, ...], int] = {}  # of clocks, as their worlds have made them
        self._merge_parties()

    def spanned(self) -> Array:
        """A row of blocks for each team."""
        return np.asarray(self.blocks[:, None] + np.arange(self.span))

    @cached_property
    def previous_entries(self) -> Array:
        """For each class, the last time at which an earlier team of one of its blocks entered, or -1."""
        entered = np.append(self.visits.rows["entered"], -1)[self.table].max(axis=1)
        order, previous = np.lexsort((entered, self.blocks)), np.full(len(self.sizes), -1)
        is_later = np.diff(self.blocks[order]) == 0
        np.maximum.at(previous, self.classes[order[1:][is_later]], entered[order[:-1][is_later]])
        return previous

    def parties_of(self, visits: Array) -> Array:
        """Those of single visits."""
        parties, rows = np.zeros(len(visits), PARTY), self.visits.rows.take(visits)
        parties["visit"], parties["view"], parties["left"] = (
            visits,
            rows["view"] * (visits >= 0),
            rows["left"],
        )
        parties["lane"] = parties["thread"] = rows["lane"]
        parties["end"] = stamp(rows["lane"], rows["left"])
        parties["block"] = rows["lane"] // self.visits.grid.shape.stride
        parties["is_single"] = True
        return parties

    def _merge_parties(self) -> None:
        clocks = self.visits.ordering.clocks
        for number, teams in groups(self.classes):
            if len(teams) > 1:
                lanes = np.flatnonzero(self.table[teams[0]] >= 0)
                each = self.parties_of(self.table[teams][:, lanes].T.ravel()).reshape(len(lanes), -1)
                parties, owners = each[:, 0].copy(), np.arange(len(lanes)).repeat(len(teams))
                parties["view"] = [clocks.common(views)[0] for views in each["view"]]
                parties["end"] = clocks.gather_teams(owners, each["end"].ravel())
                parties["left"], parties["is_single"] = each["left"].min(axis=1), False
                for column in ("thread", "block"):
                    parties[column][(each[column] != each[column][:, :1]).any(axis=1)] = -1
                self.parties[number * self.width + lanes] = parties
