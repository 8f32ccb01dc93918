"""What follows a contest was checked in the real run. So every world must go on as that did."""

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Exit, Op
from ptxgen.verify.contention.clusters import RemoteUses
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.teams import Teams
from ptxgen.verify.contention.worlds import DONE, Worlds


class Exits:
    """Each party must always leave at one place, with the same `wanted` slots. From a loop that `takes_lock`,
    it must leave with the lock and with the same clocks.

    `skips` has the batch and the end of each ticket that leads to a skipped wait, and whether it skips that.
    """

    def __init__(self, teams: Teams, needs: Slice, remote: RemoteUses | None, *, takes_lock: bool) -> None:
        self.teams, self.needs, self.contest = teams, needs, teams.visits.contest
        self._remote, self._takes_lock = remote, takes_lock
        self.skips: set[tuple[int, int, bool]] = set()
        self._exits: dict[int, Array] = {}
        self._exit_of = np.full(len(teams.parties), -2)

    def is_read_later(self, worlds: Worlds, slot: int, rows: Array) -> Array:
        parties = worlds.parties(rows)
        return np.asarray(
            ~(parties["is_single"] & np.isin(parties["visit"], self.teams.visits.unread.of(slot)))
        )

    def leave(self, worlds: Worlds, op: Op, rows: Array) -> None:
        if op.pc in self.contest.flow.must_trap:
            raise Unproved("in some order of the contenders, perhaps, a thread traps", op)
        if self._remote:
            self._remote.leave(worlds, op, rows)
        parties, is_end = worlds.lanes["party"][rows], isinstance(op, Exit)
        wanted = members(self.needs.wanted.get(op.pc, 0))
        columns = [worlds.registers[slot][rows] * self.is_read_later(worlds, slot, rows) for slot in wanted]
        if self._takes_lock:
            lanes, won = worlds.lanes[rows], worlds.worlds["won"][rows]
            columns += [lanes["view"], *lanes["pending"].T, won]
            if not won.all():
                raise Unproved("a thread can come here from a spin without taking its lock", op)
        state = np.stack([column.astype(np.int64) for column in (parties, *columns)], axis=1)
        pc = DONE if is_end else op.pc
        for wait in (wait for wait in self.contest.skipped_waits.values() if op.pc in (wait.start, wait.end)):
            if not (self.needs.wanted.get(wait.start) or self.needs.wanted.get(wait.end)):
                tickets, pc = worlds.worlds[["batch", "high"]][rows // worlds.width].tolist(), wait.start
                self.skips.update((batch, high, op.pc == wait.end) for batch, high in tickets)
        seen = self._exits.setdefault(pc, np.zeros((len(self._exit_of), state.shape[1]), np.int64))
        is_first = self._exit_of[parties] == -2
        seen[parties[is_first]], self._exit_of[parties[is_first]] = state[is_first], pc
        if (self._exit_of[parties] != pc).any() or (seen[parties] != state).any():
            source = self.contest.flow.code[min(self.contest.sources)]
            raise Unproved(f"what a thread goes on with at {op.place.span} depends on the schedule", source)
        worlds.lanes["pc"][rows] = DONE
