"""Barriers, shuffles and votes among the lanes of each world."""

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Barrier, Collective, Exchange, Op, shuffle_sources
from ptxgen.sizes import WARP
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.teams import Teams, unique_rows
from ptxgen.verify.contention.worlds import DONE, Worlds

FULL = (1 << WARP) - 1


class Collectives:
    """Every thread that an instruction waits for must come to that very instruction. Any other use is left to
    the search, as it may be a fault. `phases` counts the phases so far."""

    def __init__(self, teams: Teams, needs: Slice) -> None:
        self.teams, self.needs, self.shape, self.phases = teams, needs, teams.visits.grid.shape, 0

    def new_phases(self, count: int) -> Array:
        self.phases += count
        return np.arange(self.phases - count, self.phases)

    def meet(self, worlds: Worlds, op: Op, rows: Array) -> tuple[Array, Array]:
        """Gives those of the waiting rows that go on, and the others."""
        met = (
            self._in_warps(worlds, op, rows)
            if isinstance(op, Collective)
            else self._barrier(worlds, op, rows)
        )
        return rows[met], rows[~met]

    def blank_unread(self, worlds: Worlds) -> None:
        """Lanes that wait for a broadcast offer it a value that none of them asks for. Worlds that differ
        only in those are the same, provided that the lanes still to come do not ask for one either."""
        for pc, rows in groups(worlds.lanes["pc"]):
            op = self.teams.visits.contest.flow.code[pc]
            if pc == DONE or not (isinstance(op, Exchange) and op.shuffle):
                continue
            slot = op.sources[0]
            if slot in worlds.written and (slot in op.results or not self.needs.needed[pc + 1] >> slot & 1):
                unread = np.setdiff1d(rows, _partners(worlds, op, rows)[0])
                worlds.registers[slot][unread], worlds.lanes["is_blank"][unread] = 0, True

    def _barrier(self, worlds: Worlds, op: Op, rows: Array) -> Array:
        blocks = 1 if isinstance(op, Barrier) else self.teams.span
        owners = rows // (self.shape.stride * blocks)
        is_full = np.bincount(owners) == self.shape.threads * blocks
        met: Array = is_full[owners]
        if met.any() and blocks == self.teams.span:
            self._synchronise(worlds, chosen := np.flatnonzero(is_full))
            worlds.worlds["synced"][chosen], worlds.worlds["uses_remote"][chosen] = True, False
            worlds.lanes["meetings"][rows[met]] = 0
        elif met.any():
            worlds.meet(np.flatnonzero(is_full), self.shape.stride)
            worlds.lanes["meetings"][rows[met]] += 1
        if met.any() and isinstance(op, Barrier):
            if worlds.registers[op.id][rows[met]].any():
                raise Unproved("this is not the barrier of the whole block", op)
            if op.reduction and op.pc in self.needs.exact:
                votes = np.bincount(owners, worlds.registers[op.vote][rows]).astype(np.int64)[owners[met]]
                outcomes = {"popc": votes, "and": votes == self.shape.threads, "or": votes > 0}
                worlds.registers[op.result][rows[met]] = outcomes[op.reduction]
                worlds.written.add(op.result)
        return met

    def _synchronise(self, worlds: Worlds, chosen: Array) -> None:
        worlds.meet(chosen, worlds.width)
        worlds.worlds["phase"][chosen] = self.new_phases(len(chosen))

    def masks(self, worlds: Worlds, op: Collective, rows: Array) -> Array:
        """The lanes that each row waits for. Those past the end of the block do not count."""
        if op.mask is None:
            return np.full(len(rows), FULL)
        warps = worlds.parties(rows)["lane"] % self.shape.stride // WARP
        existing = (1 << np.minimum(self.shape.threads - warps * WARP, WARP)) - 1
        return np.asarray(worlds.registers[op.mask][rows].astype(np.int64) & existing)

    def _in_warps(self, worlds: Worlds, op: Collective, rows: Array) -> Array:
        masks = self.masks(worlds, op, rows)
        teams = np.unique(rows // WARP << WARP | masks, return_inverse=True)[1]
        met: Array = np.bincount(teams, 1 << rows % WARP).astype(np.int64)[teams] == masks
        if isinstance(op, Exchange) and met.any():
            self._exchange(worlds, op, rows[met], masks[met])
        elif met.any() and worlds.width == WARP:
            present = (
                (self.teams.parties["visit"] >= 0)
                .reshape(-1, WARP)
                .sum(axis=1)[worlds.lanes["party"][::WARP] // WARP]
            )
            is_whole = np.bincount(teams)[teams] == present[rows // WARP]
            if len(chosen := np.unique(rows[met & is_whole] // WARP)):
                self._synchronise(worlds, chosen)
        return met

    def _exchange(self, worlds: Worlds, op: Exchange, rows: Array, masks: Array) -> None:
        registers = worlds.registers
        if op.shuffle:
            partners, in_range = _partners(worlds, op, rows)
            if (masks >> partners % WARP & 1 == 0).any() or worlds.lanes["is_blank"][partners].any():
                raise Unproved("in another schedule, this may read a lane that takes no part", op)
            if worlds.is_unset(op.sources[0], partners).any():
                raise Unproved("in another schedule, this may read an undefined value from another lane", op)
            worlds.lanes["is_blank"][rows] = False
        if op.pc not in self.needs.exact:
            return
        worlds.written.update(op.results)
        if op.shuffle:
            for slot, result in zip(op.results, (registers[op.sources[0]][partners], in_range), strict=False):
                registers[slot][rows] = result
            return
        for mask, at in groups(masks):
            table = rows[at].reshape(-1, mask.bit_count())
            results = team_results(op, table[0] % WARP, [registers[slot][table] for slot in op.sources])
            for slot, values in zip(op.results, results, strict=False):
                registers[slot][table] = values


def team_results(op: Exchange, lanes: Array, operands: list[Array]) -> list[Array]:
    """Of a vote or the like. Operands and results have a row for each team, and a column for each lane."""
    if op.text.startswith("elect"):
        raise Unproved("which lane this picks is not the same in every schedule", op)
    first, which = unique_rows(np.hstack([operand.astype(np.uint64) for operand in operands]))
    results = zip(*(op.apply(lanes, *(operand[team] for operand in operands)) for team in first), strict=True)
    return [np.array([np.broadcast_to(v, len(lanes)) for v in values])[which] for values in results]


def _partners(worlds: Worlds, op: Exchange, rows: Array) -> tuple[Array, Array]:
    """The row that each one reads in a shuffle, and whether the one that it asked for was in range."""
    lanes, in_range = shuffle_sources(
        op.shuffle or "", rows % WARP, *(worlds.registers[s][rows] for s in op.sources[1:3])
    )
    return rows - rows % WARP + lanes, in_range
