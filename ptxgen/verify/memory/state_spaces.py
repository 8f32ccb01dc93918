"""Finds accesses that are in bounds, but in a kind of memory that their instruction cannot use."""

import functools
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
        if self._grid.program.lifetimes and batch.kind.writes and space in ("local", "generic"):
            yield self._has_ended(op, locations), "but its function has returned"
        if space == "local":
            yield ~spaces.is_local(locations), "which is for local memory"
        elif space == "const":
            yield ~self._is_constant(locations), "which is for constant memory"
        elif space == "generic" and isinstance(op, Access):
            if op.scope and spaces.local.size and ".volatile" not in op.text:
                yield spaces.is_local(locations), "which is for global and shared memory"
            if (isinstance(op, Atomic) and op.count > 1) or op.bytes > 16 or ".mmio" in op.text:
                yield (
                    (spaces.owners(locations) >= 0) | spaces.is_local(locations),
                    "which is for global memory",
                )

    def _has_ended(self, op: Op, locations: Array) -> Array:
        """Each call has its own copy of the function, and of its variables."""
        spaces, (starts, stops) = self._grid.spaces, self._calls
        offsets = (locations - spaces.local.location) % spaces.local_stride
        return np.asarray(
            spaces.is_local(locations) & ((op.pc < starts[offsets]) | (op.pc >= stops[offsets]))
        )

    @functools.cached_property
    def _calls(self) -> Array:
        """For each byte of a thread's local memory, the start and the end of the code that may use it."""
        program = self._grid.program
        calls = np.array([[0], [len(program.code)]]).repeat(self._grid.spaces.local_stride, axis=1)
        for call, variable in program.lifetimes:
            calls[:, variable.offset : variable.offset + variable.size] = [[call.start], [call.stop]]
        return calls

    def _is_constant(self, locations: Array) -> Array:
        return np.asarray(self._edges.searchsorted(locations, "right") % 2 == 1)
