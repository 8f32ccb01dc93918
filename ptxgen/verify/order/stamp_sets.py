"""A set of stamps for each cell of memory, in NumPy arrays: the storage behind shadow memory."""

from __future__ import annotations

import numpy as np

from ptxgen.arrays import expand, grown, last_of_each, run_lengths, run_starts
from ptxgen.backend import Array
from ptxgen.verify.order.live_clocks import HoldsNoClocks
from ptxgen.verify.order.vector_clocks import actor_of

_CROWD = 1 << 16
_RUN = np.dtype([("start", np.int64), ("count", np.int32), ("next", np.int32)])


def refined(cells: Array, factor: int) -> Array:
    """Each cell split in `factor`. Untouched pages stay untouched."""
    finer = np.zeros(len(cells) * factor, cells.dtype)
    used = np.flatnonzero(cells != 0)
    finer.reshape(-1, factor)[used] = cells[used, None]
    return finer


class StampSets(HoldsNoClocks):
    """A cell's latest stamp is held in place. Others spill into a chain of runs, one for each addition.

    Unless it `keeps_all`, a crowded set keeps only each actor's latest stamp for a cell.
    """

    def __init__(self, cells: int, *, keeps_all: bool = True) -> None:
        self.keeps_all = keeps_all
        self.latest = np.zeros(cells, np.int64)
        self._chains = np.zeros(cells, np.int32)
        self._runs, self._run_count = np.zeros(16, _RUN), 1
        self._spilled, self._spill_count = np.zeros(16, np.int64), 0
        self._touched = self._compacted = 0

    @property
    def nbytes(self) -> int:
        return 12 * min(self._touched, len(self.latest)) + self._runs.nbytes + self._spilled.nbytes

    def reserve(self, cells: int) -> None:
        self.latest, self._chains = grown(self.latest, cells), grown(self._chains, cells)

    def refine(self, factor: int) -> None:
        self.latest, self._chains = refined(self.latest, factor), refined(self._chains, factor)
        self._touched *= factor

    def add(self, cells: Array, stamps: Array, replaces: Array | np.bool) -> Array:
        """Drop a cell's latest stamp where `replaces`. Gives the entries whose cell comes again later."""
        old = self.latest[cells]
        self.latest[cells] = stamps
        held = int(np.count_nonzero(old))
        self._touched += len(cells) - held
        beaten: Array = self.latest[cells] != stamps
        if np.count_nonzero(beaten) or (held and np.count_nonzero(old * ~replaces)):
            kept = (old != 0) & ~replaces & ~beaten
            if self._spill_count > 2 * self._compacted + len(self.latest) // 8:
                self._compact()
            self._spill(
                np.concatenate((cells[kept], cells[beaten])), np.concatenate((old[kept], stamps[beaten]))
            )
        return beaten

    def lookup(self, cells: Array) -> tuple[Array, Array]:
        """Every stamp of the cells, each with the position in `cells` that it belongs to."""
        latest = self.latest[cells]
        positions = latest.nonzero()[0]
        return self._with_spilled(cells, positions, (positions, latest[positions]))

    def has_spilled(self, cells: Array) -> bool:
        """Whether any of the cells holds more than its latest stamp."""
        return self._run_count > 1 and bool(np.count_nonzero(self._chains[cells]))

    def is_crowded(self, cells: Array) -> bool:
        """Whether a lookup would give very many stamps."""
        return bool(self._runs["count"][self._chains[cells]].sum() > _CROWD)

    def clear(self, cells: Array) -> None:
        self.latest[cells] = 0
        if self._run_count > 1:
            self._chains[cells] = 0

    def earliest(self, cells: Array) -> StampSets:
        """The sets of these cells, numbered from 0, with their latest stamp and each actor's earliest."""
        sets = StampSets(len(cells))
        sets.latest[:], sets._touched = self.latest[cells], len(cells)
        positions, stamps = self._with_spilled(cells, np.arange(len(cells)), (cells[:0], cells[:0]))
        order = stamps.argsort()[::-1]
        firsts = order[last_of_each(positions[order], actor_of(stamps[order]))]
        sets._spill(positions[firsts], stamps[firsts])
        return sets

    def _with_spilled(
        self, cells: Array, positions: Array, first: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        found, links = [first], self._chains[cells[positions]]
        while np.count_nonzero(links):
            positions, runs = positions[links != 0], self._runs[links[links != 0]]
            owners, offsets = expand(runs["count"])
            found.append((positions[owners], self._spilled[runs["start"][owners] + offsets]))
            links = runs["next"]
        owned, stamps = zip(*found, strict=True)
        return np.concatenate(owned), np.concatenate(stamps)

    def _compact(self) -> None:
        """Reuse the room of the runs that have been cleared."""
        cells = np.flatnonzero(self._chains)
        positions, stamps = self._with_spilled(cells, np.arange(len(cells)), (cells[:0], cells[:0]))
        if len(stamps) > _CROWD and not self.keeps_all:
            order = np.lexsort((stamps, positions))
            keys = positions[order] << 32 | actor_of(stamps[order])
            lasts = order[np.append(run_starts(keys)[1:], len(keys)) - 1]
            positions, stamps = positions[lasts], stamps[lasts]
        self._chains[cells], self._run_count, self._spill_count, self._compacted = 0, 1, 0, len(stamps)
        self._spill(cells[positions], stamps)

    def _spill(self, cells: Array, stamps: Array) -> None:
        order = np.argsort(cells, kind="stable")
        starts = run_starts(cells[order])
        owners = cells[order[starts]]
        first_stamp, first_run = self._spill_count, self._run_count
        self._spill_count += len(stamps)
        self._run_count += len(starts)
        self._spilled = grown(self._spilled, self._spill_count)
        self._runs = grown(self._runs, self._run_count)
        self._spilled[first_stamp : self._spill_count] = stamps[order]
        runs = self._runs[first_run : self._run_count]
        runs["start"], runs["next"] = first_stamp + starts, self._chains[owners]
        runs["count"] = run_lengths(starts, len(stamps))
        self._chains[owners] = np.arange(first_run, self._run_count)
