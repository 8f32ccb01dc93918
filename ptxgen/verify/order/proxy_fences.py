"""`fence.proxy.async`, which must lie between an ordinary write and an access by the async proxy."""

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.recent import Recent
from ptxgen.verify.order.vector_clocks import TIME, actor_of

_MAX_VIEWS = 256


class ProxyFences:
    def __init__(self, ordering: Ordering) -> None:
        self.ordering, self.clocks = ordering, ordering.clocks
        self.latest = np.zeros(ordering.threads, np.int64)  # the stamp of each thread's last one
        self._fences = Recent[tuple[tuple[str, ...], Array, Array]](ordering)
        self._views: dict[bytes, Array] = {}  # what some threads' fences follow, by their stamps

    def add(self, spaces: tuple[str, ...], stamps: Array) -> None:
        threads = actor_of(stamps)
        self.latest[threads] = stamps
        self._fences.add(threads, (spaces, stamps, self.ordering.happened[threads]))
        if len(self._views) > _MAX_VIEWS:
            self._views.clear()

    def separate(self, owner: int | None, writes: Array, threads: Array, width: int) -> Array:
        """For each write, whether a fence follows it that any of `width` threads from its thread knows.

        `owner` is the first thread of the block whose shared memory they write, or None for global memory.
        """
        fenced, space = np.zeros(len(writes), bool), "global" if owner is None else "shared"
        for thread, bare in groups(threads):
            team = thread + np.arange(width)[:, None]
            for spaces, stamps, views in self._fences.since(0):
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
        self._fences.confirm_unordered(writes[~fenced])
        return fenced
