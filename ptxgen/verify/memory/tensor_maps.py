"""Tensor maps in global memory. Copies fetch them through a cache that only tensormap proxy fences renew.

A block must acquire a map before it uses it, and a write by this launch must be released before that.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ptxgen.backend import MAP_BYTES, Array
from ptxgen.diagnostics import Note
from ptxgen.sim.api import Fault, Op
from ptxgen.sim.events import Scope, TensorMapFence
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import Races
from ptxgen.verify.order.recent import Recent
from ptxgen.verify.order.vector_clocks import TIME, actor_of

_FIRST_MAP = "a tensor map in global memory that a block does not acquire is the first at its address"
_ACQUIRE = "`fence.proxy.tensormap::generic.acquire.{} [map], 128` in the block that uses it"


class _Fences(NamedTuple):
    """One instruction, with the stamp of each thread that executed it and what that thread knew."""

    scope: Scope
    stamps: Array
    views: Array


class TensorMaps:
    def __init__(self, races: Races) -> None:
        self.races, self.ordering = races, races.ordering
        self._releases = Recent[_Fences](self.ordering)
        # By block and location.
        self._acquires: dict[tuple[int, int], Recent[_Fences]] = defaultdict(lambda: Recent(races.ordering))

    def fence(self, op: Op, threads: Array, fence: TensorMapFence) -> None:
        stamps, views = self.ordering.tick(op, threads), self.ordering.happened[threads]
        if fence.maps is None:
            self._releases.add(threads, _Fences(fence.scope, stamps, views))
            return
        blocks = self.ordering.domains[0, threads]
        for block, location in set(zip(blocks.tolist(), fence.maps.tolist(), strict=True)):
            at = (blocks == block) & (fence.maps == location)
            self._acquires[block, location].add(threads[at], _Fences(fence.scope, stamps[at], views[at]))

    def use(self, op: Op, batch: Batch) -> None:
        """`batch` is the read of one map by one thread's copy, which is known not to race."""
        grid, location = batch.grid, int(batch.locations[0])
        fences = self._acquires[int(self.ordering.domains[0, batch.threads[0]]), location]
        acquires = [
            _Fences(scope, stamps[known], views[known])
            for scope, stamps, views in fences.since(0)
            if (known := self.ordering.sees(batch.threads, stamps)).any()
        ]
        writes = np.unique(self.races.note_flow(op, batch.locations, MAP_BYTES))
        for write in writes[writes != 0].reshape(-1, 1):
            self._check_write(op, batch, write, acquires, fences)
        holder = grid.memory.holder(location)
        cached = grid.memory.cached_maps.setdefault(holder.address + location - holder.location, {})
        data = grid.memory.pieces(MAP_BYTES)[location].tobytes()
        cached.setdefault(data, (grid.launch, op.place))
        if acquires:
            return
        fences.confirm_unordered(np.zeros(1, np.int64))
        older = [
            place for held, (launch, place) in cached.items() if held != data and launch is not grid.launch
        ]
        if older or not grid.machine.assume(_FIRST_MAP):
            notes = older[0].notes("an earlier launch used another map at this address here") if older else []
            raise self._stale(
                op, batch, f"first put {_ACQUIRE.format('sys')}, or pass it as a parameter", notes
            )

    def _check_write(
        self, op: Op, batch: Batch, write: Array, acquires: list[_Fences], fences: Recent[_Fences]
    ) -> None:
        """`acquires` are those of the block's `fences` that the copy follows."""
        ordering, writer = self.ordering, self.ordering.op_of(int(write[0]))
        reach = Scope(int(ordering.distance(batch.threads, np.array([ordering.thread_of(int(write[0]))]))[0]))
        released = False
        for release in self._releases.since(write[0] & TIME):
            stamps = release.stamps[self._follow(release, write)[0]]
            if len(stamps) and release.scope >= reach:
                released = True
                if any(
                    acquire.scope >= reach and self._follow(acquire, stamps).any() for acquire in acquires
                ):
                    return
        self._releases.confirm_unordered(write)
        fences.confirm_unordered(write)
        help = f"after the release and before the copy, put {_ACQUIRE.format('gpu')}"
        if not released:
            help = f"put `fence.proxy.tensormap::generic.release.gpu` after the write; {help}"
        raise self._stale(op, batch, help, writer.place.notes(f"`{writer.text}` changes the map here"))

    def _follow(self, fences: _Fences, events: Array) -> Array:
        """For each event and each thread's fence, whether the fence comes after the event."""
        earlier = events[:, None]
        own = (actor_of(earlier) == actor_of(fences.stamps)) & (earlier < fences.stamps)
        follows: Array = own | self.ordering.clocks.knows(fences.views, earlier)
        return follows

    def _stale(self, op: Op, batch: Batch, help: str, notes: list[Note]) -> Fault:
        grid = batch.grid
        action = (
            f"can copy by an old version of the tensor map at {grid.spaces.describe(int(batch.locations[0]))}"
        )
        return grid.fault("stale-tensor-map", action, op, batch.threads - grid.first, help, notes)
