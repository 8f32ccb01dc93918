"""Accesses that have been checked, but not yet entered in shadow memory.

Entering a read costs time and memory for each thread, and most reads never meet a write: they are of an
input, or of shared memory before the next barrier. So a read waits here until an access that could race
with it comes near its bytes. A loop mostly repeats one pattern of addresses with a shift, which is kept once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ptxgen.arrays import are_equal, bounds
from ptxgen.backend import Array
from ptxgen.sim.api import Grid
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp

_MAX_PATTERNS = 64
_BATCH_LANES = 1 << 14


class Batch(NamedTuple):
    """Accesses of one kind and time, each to `length` bytes. A copy's stamps are not those of its thread."""

    grid: Grid
    kind: Kind
    threads: Array
    stamps: Array
    locations: Array
    length: int
    lands: bool = True  # false for writes that only another schedule makes, and for uses of an mbarrier


class Extent(NamedTuple):
    """A range that holds some accesses, with the shared memory of every block laid over that of the first.

    If all are to shared memory that no other block can reach, `blocks` includes their owners.
    """

    start: int
    stop: int
    blocks: slice | None

    def overlaps(self, other: Extent) -> bool:
        return self.start < other.stop and other.start < self.stop

    def including(self, other: Extent) -> Extent:
        """It keeps its `blocks`."""
        if self.start <= other.start and other.stop <= self.stop:
            return self
        return Extent(min(self.start, other.start), max(self.stop, other.stop), self.blocks)


def extent_of(batch: Batch) -> Extent:
    spaces, locations, blocks = batch.grid.spaces, batch.locations, None
    low, high = bounds(locations)
    start, stride = spaces.shared.location, spaces.shared_stride
    first, last = (low - start) // stride, (high - start) // stride
    if last >= 0 and first < spaces.shape.blocks:
        if first >= 0 and last < spaces.shape.blocks and spaces.shape.cluster_size == 1:
            blocks = slice(first, last + 1)
        if blocks and last:
            low, high = bounds(locations - (locations - start) // stride * stride)
        elif first or last:
            low, high = bounds(locations - np.maximum(spaces.owners(locations), 0) * stride)
    return Extent(low, high + batch.length, blocks)


@dataclass
class _Pattern:
    """`first` has locations from 0. `times` has the latest time at which it was made with each shift."""

    first: Batch
    extent: Extent
    times: dict[int, int] = field(default_factory=dict)

    def fits(self, threads: Array, offsets: Array) -> bool:
        return are_equal(threads, self.first.threads) and are_equal(offsets, self.first.locations)

    def batches(self) -> Iterator[Batch]:
        """Unlike other batches, these may hold several times."""
        first, uses = self.first, np.array(list(self.times.items()))
        count = max(_BATCH_LANES // len(first.threads), 1)
        for start in range(0, len(uses), count):
            shifts, times = uses[start : start + count].T[:, :, None]
            stamps, locations = stamp(first.threads, times).ravel(), (first.locations + shifts).ravel()
            yield Batch(first.grid, first.kind, actor_of(stamps), stamps, locations, first.length)


class Pending:
    """`add` and `take` give the accesses that must be entered now."""

    def __init__(self) -> None:
        self._patterns: dict[tuple[object, ...], _Pattern] = {}
        self._barriers: dict[Grid, Array] = {}  # when all threads of each block last met

    @property
    def nbytes(self) -> int:
        return sum(3 * one.first.threads.nbytes + 100 * len(one.times) for one in self._patterns.values())

    def add(self, batch: Batch, extent: Extent) -> Iterator[Batch]:
        threads, start = batch.threads, int(batch.locations[0])
        offsets = batch.locations - start
        key = (
            batch.kind,
            batch.length,
            len(threads),
            int(threads[0]),
            extent.blocks is None,
            offsets.dot(threads),
        )
        pattern = self._patterns.get(key)
        if pattern and not pattern.fits(threads, offsets):
            yield from self._patterns.pop(key).batches()
            pattern = None
        if pattern is None:
            if len(self._patterns) == _MAX_PATTERNS:
                yield from self._patterns.pop(next(iter(self._patterns))).batches()
            pattern = self._patterns[key] = _Pattern(batch._replace(locations=offsets), extent)
        pattern.extent = pattern.extent.including(extent)
        pattern.times[start] = int(batch.stamps[0]) & TIME

    def take(self, kind: Kind, extent: Extent) -> Iterator[Batch]:
        """Those that an access of this kind and extent could race with."""
        for key, pattern in list(self._patterns.items()):
            if kind.may_race_with(pattern.first.kind) and extent.overlaps(pattern.extent):
                yield from self._patterns.pop(key).batches()

    def met(self, grid: Grid, blocks: Array, time: int) -> None:
        """All threads of these blocks have waited for each other. See `settled`."""
        if grid not in self._barriers:
            self._barriers[grid] = np.zeros(grid.shape.blocks, np.int64)
        self._barriers[grid][blocks] = time
        self._patterns = {
            key: pattern
            for key, pattern in self._patterns.items()
            if max(pattern.times.values()) > self.settled(pattern.first.grid, pattern.extent)
        }

    def settled(self, grid: Grid, extent: Extent) -> int:
        """The time up to which the threads' accesses in the extent happen before all that are to come.

        Only a block's own threads, and the copies that they start, can reach its shared memory outside a
        cluster. Each of them has passed the last barrier of the whole block.
        """
        barriers = self._barriers.get(grid)
        return 0 if barriers is None or extent.blocks is None else bounds(barriers[extent.blocks])[0]
