"""Finds accesses that are in bounds, but in a kind of memory that their instruction cannot use."""

from collections.abc import Iterator

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Atomic, Grid, Op
from ptxgen.verify.memory.pending import Batch

_HELP = "check the pointer, and that the instruction suits the memory that it points into"


class StateSpaces:
    def __init__(self, grid: Grid) -> None:
        self._grid, slots = grid, enumerate(grid.program.slots)
        # The host can hand a kernel a pointer to a `__constant__` variable, which it may write if it does not
        # use that variable by name.
        named = (grid.registers[n][0] for n, slot in slots if slot.kind in ("global", "parameter address"))
        held = {one for address in named if (one := grid.memory.around(int(address))) and one.is_constant}
        self._edges = np.sort([edge for one in held for edge in (one.location, one.location + one.size)])

    def check(self, op: Op, batch: Batch) -> None:
        for is_wrong, verb in self._mistakes(op, batch):
            if is_wrong.any():
                where = self._grid.spaces.describe(int(batch.locations[is_wrong][0]))
                lanes = batch.threads[is_wrong] - self._grid.first
                raise self._grid.fault(
                    "out-of-bounds", f"gives {where} to `{op.text}`, {verb}", op, lanes, _HELP
                )

    def _mistakes(self, op: Op, batch: Batch) -> Iterator[tuple[Array, str]]:
        spaces, locations = self._grid.spaces, batch.locations
        space = op.pointer.space if isinstance(op, Access) else "generic"
        if len(self._edges) and batch.kind.writes and space in ("global", "generic", "param"):
            yield self._is_constant(locations), "but that is read-only"
        if space == "local":
            yield ~spaces.is_local(locations), "which is for local memory"
        elif space == "const":
            yield ~self._is_constant(locations), "which is for constant memory"
        elif space == "generic" and isinstance(op, Access) and op.scope:
            if spaces.local.size and ".volatile" not in op.text:
                yield spaces.is_local(locations), "which is for global and shared memory"
            if isinstance(op, Atomic) and op.count > 1:
                yield spaces.owners(locations) >= 0, "which is for global memory"

    def _is_constant(self, locations: Array) -> Array:
        return np.asarray(self._edges.searchsorted(locations, "right") % 2 == 1)
