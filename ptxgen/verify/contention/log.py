"""Every access of a run. They are kept as they came, and only those that a check asks for become rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Op
from ptxgen.verify.contention.joint_grid import JointGrid
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.happens_before import Ordering

VALUE_BYTES = 16

# An access of the run, or one that a contest can make in some schedule. It comes after all that `view` knows,
# and before whatever knows `end` or `signal`. `thread` and `block` are -1 if they vary.
ACCESS = np.dtype(
    [(name, np.int64) for name in ("location", "view", "executed", "end", "signal", "won", "earlier")]
    + [(name, np.int32) for name in ("length", "pc", "time", "thread", "block")]
    + [(name, np.int32) for name in ("party", "team", "phase", "leg", "batch", "low", "high", "counter")]
    + [("value", np.uint64, 2), ("meetings", np.int32), ("device", np.int16)]
    + [(name, np.int8) for name in ("scope", "size")]
    + [(name, bool) for name in ("reads", "writes", "async_proxy", "is_exact", "is_certain", "has_many")]
    + [(name, bool) for name in ("is_written", "synced")]
)


def bytes_at(grid: JointGrid, locations: Array, length: int) -> Array:
    """The first `VALUE_BYTES` of each range, as the `value` of an access."""
    values, count = np.zeros((len(locations), VALUE_BYTES), np.uint8), min(length, VALUE_BYTES)
    values[:, :count] = grid.memory.bytes[locations[:, None] + np.arange(count)]
    return values.view(np.uint64)


def joined(*parts: Array) -> Array:
    """As plain bytes, since NumPy would copy accesses field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(ACCESS)


def overlaps(cells: Array, starts: Array, length: Array | int) -> Array:
    """Which ranges hold any of the sorted cells."""
    return np.asarray(cells.searchsorted(starts) < cells.searchsorted(starts + length))


class Entry(NamedTuple):
    """`values` are what memory held before a write."""

    op: Op
    time: int
    batch: Batch
    views: Array
    executed: Array
    values: Array | None


class Log:
    """`offsets` is the bitwise or of all locations and lengths."""

    def __init__(self, grid: JointGrid, ordering: Ordering) -> None:
        self._grid, self._ordering, self.entries = grid, ordering, list[Entry]()
        self.count = self.offsets = 0

    def add(self, op: Op, batch: Batch) -> None:
        ordering, threads = self._ordering, batch.threads
        values = bytes_at(self._grid, batch.locations, batch.length) if batch.kind.writes else None
        clocks = ordering.happened[threads], ordering.executed[threads]
        self.entries.append(Entry(op, ordering.now, batch, *clocks, values))
        self.count += len(threads)
        self.offsets |= int(np.bitwise_or.reduce(batch.locations)) | batch.length

    def accesses(self, choose: Callable[[Entry], Array | bool] = lambda _: True) -> Array:
        """In their order."""
        masks = ((entry, choose(entry)) for entry in self.entries)
        chosen = [
            (entry, np.arange(len(entry.views)) if mask is True else np.flatnonzero(mask))
            for entry, mask in masks
            if np.count_nonzero(mask)
        ]
        rows, start = np.zeros(sum(len(at) for _, at in chosen), ACCESS), 0
        for entry, at in chosen:
            self._fill(rows[start : (start := start + len(at))], entry, at)
        rows["team"], rows["device"] = -1, self._grid.devices[rows["block"]]
        return rows

    def _fill(self, rows: Array, entry: Entry, at: Array) -> None:
        op, batch, kind, threads = entry.op, entry.batch, entry.batch.kind, entry.batch.threads[at]
        rows["location"], rows["length"] = batch.locations[at], batch.length
        rows["pc"], rows["time"], rows["end"] = op.pc, entry.time, batch.stamps[at]
        rows["view"], rows["executed"] = entry.views[at], entry.executed[at]
        rows["thread"], rows["block"] = -1 if kind.is_copy else threads, threads // self._grid.shape.stride
        rows["writes"], rows["reads"] = kind.writes, op.is_read if isinstance(op, Access) else not kind.writes
        rows["async_proxy"] = kind.async_proxy
        if not kind.is_copy:
            rows["scope"], rows["size"] = kind.scope, -1 if kind.on_barrier else kind.size
        if entry.values is not None:
            rows["value"] = entry.values[at]
