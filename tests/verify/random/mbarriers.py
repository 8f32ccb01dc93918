"""The oracle's mbarriers. Their uses race only with `mbarrier.init`, whatever their scopes."""

import math
from typing import NamedTuple

from tests.verify.random.memory import RELEASING, Fault


class MBarrier(NamedTuple):
    """`init` is the bit of its creation. `so_far` is the release of all phases, and `over` of the past."""

    init: int
    creator: int
    count: int
    pending: int
    awaited: int = 0
    phase: int = 0
    so_far: int = 0
    over: int = 0


class MBarriers:
    """`state` has an mbarrier, or `None`, for each cell. A *moment* names one use in all schedules."""

    def __init__(self, machine):
        self._machine, self._memory = machine, machine.memory
        self.state, self._phases = (None,) * len(machine.cells), {}

    def execute(self, action, access, moment, operand=0):
        thread, cell, memory = access.thread, access.cell, self._memory
        if action == "init":
            if self.state[cell] or not operand:
                raise Fault("invalid mbarrier")
            return self._set(cell, MBarrier(memory.write(access, 0, 0), thread, operand, operand))
        if action == "expect_tx":
            return self.update(thread, cell, moment, awaited=operand)
        if action == "arrive":
            release = memory.views[thread].fenced & memory.between(1 << thread, access.reach)
            release |= memory.release(thread, access.reach) if access.order in RELEASING else 0
            return self.update(thread, cell, moment, 1, operand, release)
        barrier = self._find(thread, cell)
        has_passed = barrier.phase % 2 != operand % 2
        self._note(moment, barrier, takes_effect=has_passed)
        if has_passed:
            memory.receive(access, 0, barrier.over & memory.between(access.reach, 1 << thread))
        return int(has_passed)

    def update(self, thread, cell, moment, arrivals=0, awaited=0, release=0):
        barrier = self._find(thread, cell)
        self._note(moment, barrier)
        pending, awaited, so_far = (
            barrier.pending - arrivals,
            barrier.awaited + awaited,
            barrier.so_far | release,
        )
        if pending < 0:
            raise Fault("too many arrivals")
        barrier = barrier._replace(pending=pending, awaited=awaited, so_far=so_far)
        if not (pending or awaited):
            barrier = barrier._replace(pending=barrier.count, phase=barrier.phase + 1, over=so_far)
        self._set(cell, barrier)

    def fence_inits(self, thread):
        inits = sum(barrier.init for barrier in self.state if barrier and barrier.creator == thread)
        cluster = self._machine.groups[thread]["cluster"]
        self._memory.fence_only(thread, self._memory.between(1 << thread, cluster, inits))

    def _find(self, thread, cell):
        if not ((barrier := self.state[cell]) and barrier.init & self._memory.views[thread].known):
            raise Fault("mbarrier that may not be initialised")
        return barrier

    def _note(self, moment, barrier, *, takes_effect=True):
        """A test that fails has merely come early, unless it could have passed in an earlier phase."""
        first, last = self._phases.get(moment, (math.inf, 0))
        first, last = min(first, barrier.phase) if takes_effect else first, max(last, barrier.phase)
        self._phases[moment] = first, last
        if first < last:
            self._machine.doubts.add("phases vary")

    def _set(self, cell, barrier):
        self.state = (*self.state[:cell], barrier, *self.state[cell + 1 :])
