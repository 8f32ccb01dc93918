"""Finds the results of a warp's contest that a lane never reads, as all lanes but one ignore a reduction.

They may differ between schedules. Until a lane reads one it does as in the real run, and so it never does.
"""

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Collective, Op
from ptxgen.verify.contention.contests import Contest


class UnreadResults:
    def __init__(self, contest: Contest, lanes: int) -> None:
        is_warp = not contest.draws and any(isinstance(op, Collective) for op in contest.ops)
        slots = bits(s for slots in contest.outputs().values() for s in members(slots)) if is_warp else 0
        self._flow = contest.flow
        self._visits = {slot: np.full(lanes, -1) for slot in members(slots)}  # whose result each lane holds
        self._unread = {slot: [np.zeros(0, np.int64)] for slot in self._visits}
        self._is_holding = np.zeros(lanes, bool)

    def leave(self, lanes: Array, visits: Array) -> None:
        self._is_holding[lanes] = bool(self._visits)
        for held in self._visits.values():
            held[lanes] = visits

    def step(self, op: Op, lanes: Array, *, reads_all: bool) -> None:
        """A poll `reads_all`, since it is run as one step, and so does a contest, since its path varies."""
        if not self._visits or not len(lanes := lanes[self._is_holding[lanes]]):
            return
        live, reads, holding = self._flow.live[op.pc], self._flow.reads[op.pc], np.zeros(len(lanes), bool)
        for slot, held in self._visits.items():
            if not live >> slot & 1:
                self._unread[slot].append(held[lanes])
            if not live >> slot & 1 or reads_all or reads >> slot & 1:
                held[lanes] = -1
            holding |= held[lanes] >= 0
        self._is_holding[lanes] = holding

    def of(self, slot: int) -> Array:
        """The visits whose result in this slot was dropped."""
        return np.concatenate(self._unread.get(slot, [np.zeros(0, np.int64)]))
