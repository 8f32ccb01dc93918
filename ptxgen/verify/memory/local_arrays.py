"""Finds a write into the padding after a local array, which PTX does not tell from the array itself.

The optimised build does not say which variable lies where. So a variable is taken to be as large as the
largest one of the source or the math library that would be padded to its size. Temporaries are not declared,
so that must also be one with an array.
"""

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Grid, Op, Print, Symbol
from ptxgen.verify.memory.pending import Batch

# Sines and cosines reduce a large argument with such a table, in a local array of so many bytes.
_LIBRARY_ARRAYS = {"__cudart_i2opi_f": 28, "__cudart_i2opi_d": 40}


def may_have_padding(grid: Grid) -> bool:
    """A debug build has too many temporaries to tell."""
    return any(variable.slack for variable in grid.program.local) and not grid.launch.binary.is_debug_build


class LocalArrays:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._variables = grid, grid.program.local
        self._near_end = np.full(grid.spaces.local_stride + 1, -1)  # the variable, for each doubtful byte
        for number, variable in enumerate(self._variables):
            end = variable.offset + variable.size
            self._near_end[max(end - variable.slack, variable.offset + 1) : end] = number
        self._furthest: dict[Symbol, tuple[int, Op, Array]] = {}  # the last byte written, by what and whom
        self._printed: set[int] = set()  # these offsets hold the arguments of `printf`, and no variable
        grid.at_exit.append(self._check)

    def access(self, op: Op, batch: Batch) -> None:
        spaces = self._grid.spaces
        at = np.flatnonzero(spaces.is_local(batch.locations))
        lasts = (batch.locations[at] - spaces.local.location) % spaces.local_stride + batch.length - 1
        if isinstance(op, Print):
            self._printed.update(lasts.tolist())
        elif len(doubtful := np.flatnonzero(self._near_end[lasts] >= 0)):
            for last, index in zip(*np.unique(lasts[doubtful], return_index=True), strict=True):
                variable = self._variables[self._near_end[last]]
                is_first = last < variable.offset + batch.length  # as a scalar's is
                if not is_first and last > self._furthest.get(variable, (0,))[0]:
                    lane = batch.threads[at[doubtful[index]], None] - self._grid.first
                    self._furthest[variable] = int(last), op, lane

    def _check(self, exit: Op, blocks: Array) -> None:
        """Once all threads have ended, and so it is known what `printf` has read."""
        if self._grid.living.any():
            return
        binary = self._grid.launch.binary
        for variable, (last, op, lane) in self._furthest.items():
            is_printed = any(0 <= offset - variable.offset < variable.size for offset in self._printed)
            if not is_printed and (types := binary.types()):
                sizes = [
                    *types.local_sizes,
                    *(n for name, n in _LIBRARY_ARRAYS.items() if name in binary.ptx),
                ]
                fitting = (size for size in sizes if 0 <= variable.size - size <= variable.slack)
                size, byte = max(fitting, default=0), last - variable.offset
                if byte >= size and types.local_sizes.get(size):
                    action = f"writes byte {byte} of a local variable, which has {size}"
                    raise self._grid.fault("out-of-bounds", action, op, lane, "check the index")
