"""`fence.proxy.async`, which must lie between an ordinary write and an access by the async proxy."""

from collections import defaultdict, deque

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Op
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.vector_clocks import TIME, actor_of

_REPEATS, _MAX_VIEWS = 32, 256


class ProxyFences:
    """Unless it `keeps_all`, it forgets all but the last few repeats of a fence by the same threads.

    That can only make a write seem unfenced. Where it may have, it `has_missed`, and the run is repeated.
    """

    def __init__(self, ordering: Ordering) -> None:
        self.ordering, self.clocks = ordering, ordering.clocks
        self.keeps_all = self.has_missed = False
        self.latest = np.zeros(ordering.threads, np.int64)  # the stamp of each thread's last one
        self._fences: dict[int, tuple[tuple[str, ...], Array, Array]] = {}  # by time
        self._repeats: dict[tuple[Op, int], deque[int]] = defaultdict(deque)
        self._last_forgotten = 0
        self._views: dict[bytes, Array] = {}  # what some threads' fences follow, by their stamps

    def add(self, spaces: tuple[str, ...], stamps: Array) -> None:
        ordering, threads = self.ordering, actor_of(stamps)
        self.latest[threads] = stamps
        self._fences[ordering.now] = spaces, stamps, ordering.happened[threads]
        (times := self._repeats[ordering.op_of(ordering.now), int(threads[0])]).append(ordering.now)
        if len(times) > _REPEATS and not self.keeps_all:
            self._last_forgotten = max(self._last_forgotten, times[0])
            del self._fences[times.popleft()]
        if len(self._views) > _MAX_VIEWS:
            self._views.clear()

    def separate(self, owner: int | None, writes: Array, threads: Array, width: int) -> Array:
        """For each write, whether a fence follows it that any of `width` threads from its thread knows.

        `owner` is the first thread of the block whose shared memory they write, or None for global memory.
        """
        fenced, space = np.zeros(len(writes), bool), "global" if owner is None else "shared"
        for thread, bare in groups(threads):
            team = thread + np.arange(width)[:, None]
            for spaces, stamps, views in reversed(self._fences.values()):
                if not len(bare) or stamps[0] & TIME < (writes[bare] & TIME).min():
                    break
                if space not in spaces:
                    continue
                known = self.ordering.sees(team, stamps).any(axis=0)
                if "shared::cta" in spaces:
                    known &= self.ordering.domains[0, actor_of(stamps)] == owner
                if known.any():
                    if (key := stamps[known].tobytes()) not in self._views:
                        self._views[key] = self.clocks.gather(views[known], stamps[known])
                    fenced[bare] = self.clocks.knows(self._views[key], writes[bare])
                    bare = bare[~fenced[bare]]
        self.has_missed |= bool((writes[~fenced] & TIME < self._last_forgotten).any())
        return fenced
