"""Checks that an address lies in the shared or local variable that it was computed from.

A local address carries its variable's *tag* in the bits above its offset. Arithmetic keeps the tag, so an
index that leads into another variable arrives with the wrong one.
"""

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.state.slots import Symbol

_TAGS, _TAG_SHIFT = 31, 24


def tag(number: int) -> int:
    """Of the variable with this number. Neighbours get tags that lie far apart."""
    return 1 + number * 12 % _TAGS << _TAG_SHIFT


class Bounds:
    def __init__(self, variables: list[Symbol]) -> None:
        self.variables = variables
        self.room = self.room_in(variables)
        self._tags = None
        if any(variable.tag for variable in variables):
            self._tags = np.zeros(len(self.room), np.int32)
            for variable in variables:
                self._tags[variable.offset : variable.offset + variable.size] = variable.tag

    def room_in(self, variables: list[Symbol]) -> Array:
        """For each offset, the bytes from there to the end of one of these variables. The last entry is 0."""
        room = np.zeros(max((v.offset + v.size for v in self.variables), default=0) + 1, np.int32)
        for variable in variables:
            room[variable.offset : variable.offset + variable.size] = np.arange(variable.size, 0, -1)
        return room

    def check(self, addresses: Array, size: int | Array, room: Array) -> tuple[Array, Array]:
        """The offsets of the addresses, and whether `size` bytes at each are in bounds."""
        if self._tags is None:
            return addresses, (room.take(addresses, mode="clip") >= size) & (addresses >= 0)
        offsets = addresses & (1 << _TAG_SHIFT) - 1
        is_own = addresses - offsets == self._tags.take(offsets, mode="clip")
        return offsets, (room.take(offsets, mode="clip") >= size) & is_own

    def holder(self, offset: int) -> Symbol:
        return min(self.variables, key=lambda v: (v.offset > offset, offset - v.offset))


def nearest(variables: list[Symbol], address: int) -> Symbol:
    return min(variables, key=lambda v: max(v.address - address, address - v.address - v.size + 1))
