"""Device memory: one array of bytes, and the addresses that lead into it.

An address holds the number of its allocation above bit 36, so that no overrun lands in a neighbour. The
bits below differ between allocations too, since a 32-bit index that wraps around jumps by a multiple of 2^36.
What the rest of the simulator calls a *location* is an index into the array.
"""

from dataclasses import dataclass

import numpy as np

from ptxgen.backend import Array, Buffer, Launch
from ptxgen.errors import LaunchError
from ptxgen.sim.stops import Place
from ptxgen.sizes import round_up

CAPACITY = 1 << 30
ALIGNMENT = 256
WINDOW_BITS = 36
# The low half is not zero, so that cutting a generic address to 32 bits does not convert it by accident.
SHARED_WINDOW = 1 << WINDOW_BITS | 1 << 30
LOCAL_WINDOW = 2 << WINDOW_BITS
FIRST_FUNCTION = 1 << 31  # the others follow, so no small integer is the address of one
RANK_SHIFT = 24
_FIRST_WINDOW = 3
_SPACING = 16  # this starts each allocation on a page, where a host can map it


@dataclass(frozen=True)
class Allocation:
    name: str
    address: int
    location: int
    size: int
    is_constant: bool = False  # kernel parameters and `__constant__` variables


class Memory:
    def __init__(self) -> None:
        self.bytes = np.zeros(CAPACITY, np.uint8)  # the system commits a page when it is first touched
        self.words = {size: self.bytes.view(f"u{size}") for size in (1, 2, 4, 8)}
        self.unwritten: Array | None = None  # which bytes hold no value, once a buffer has begun like that
        self.allocations: dict[int, Allocation] = {}
        # By address, the tensor maps that a cache may still hold, each with the launch that first used it.
        self.cached_maps: dict[int, dict[bytes, tuple[Launch, Place]]] = {}
        self.next_window = _FIRST_WINDOW
        # For each window: its first address, the one past its last, and what makes a location of either.
        self._table = np.zeros((3, 64), np.int64)

    @property
    def has_placeholders(self) -> bool:
        """Whether zeros may stand in for data. A whole program, which tracks `unwritten`, has real data."""
        return self.unwritten is None

    @property
    def top(self) -> int:
        """The location past everything that is allocated."""
        ends = (held.location + held.size for held in self.allocations.values())
        return round_up(max(ends, default=0), ALIGNMENT)

    def allocate(
        self,
        size: int,
        name: str,
        *,
        fill: int = 0,
        misalign: int = 0,
        is_constant: bool = False,
        window: int | None = None,
    ) -> Allocation:
        """`window` is a free one below `next_window`, where the address matters."""
        window = window or self.next_window
        start = self._find_room(size + misalign)
        address, location = window << WINDOW_BITS | start * _SPACING | misalign, start + misalign
        allocation = Allocation(name, address, location, size, is_constant)
        self.next_window += 1
        while self.next_window >= self._table.shape[1]:
            self._table = np.hstack([self._table, np.zeros_like(self._table)])
        self._table[:, window] = allocation.address, allocation.address + size, location - allocation.address
        self.allocations[window] = allocation
        self.bytes[location : location + size] = fill
        self.set_unwritten(Buffer(allocation.address, size), False)
        return allocation

    def set_unwritten(self, buffer: Buffer, unwritten: Array | bool) -> None:
        if self.unwritten is None and np.any(unwritten):
            self.unwritten = np.zeros(CAPACITY, bool)
        if self.unwritten is not None:
            self.unwritten[self._range(buffer)] = unwritten

    def is_unwritten(self, buffer: Buffer) -> Array:
        return (
            np.zeros(buffer.size, bool)
            if self.unwritten is None
            else self.unwritten[self._range(buffer)].copy()
        )

    def free(self, address: int) -> None:
        if self.allocations.pop(address >> WINDOW_BITS, None) is None:
            raise LaunchError("this buffer is not allocated")
        self._table[:, address >> WINDOW_BITS] = 0

    def view(self, buffer: Buffer) -> Array:
        return self.bytes[self._range(buffer)]

    def _range(self, buffer: Buffer) -> slice:
        locations, valid = self.locate(np.array([buffer.address]), buffer.size)
        if not valid[0]:
            raise LaunchError(f"{buffer.size} bytes at {buffer.address:#x} are not within one allocation")
        return slice(locations[0], locations[0] + buffer.size)

    def locate(self, addresses: Array, size: int | Array) -> tuple[Array, Array]:
        """The locations of global addresses, and whether `size` bytes at each are allocated."""
        start, end, shift = self._table.take(addresses >> WINDOW_BITS, axis=1, mode="clip")
        return addresses + shift, (addresses >= start) & (addresses <= end - size)

    def around(self, address: int) -> Allocation | None:
        return self.allocations.get(address >> WINDOW_BITS)

    def holder(self, location: int) -> Allocation:
        return next(a for a in self.allocations.values() if a.location <= location < a.location + a.size)

    def pieces(self, size: int) -> Array:
        """A view with a row for each location, which holds the `size` bytes from there on."""
        return np.ndarray((CAPACITY - size + 1, size), np.uint8, self.bytes.data, strides=(1, 1))

    def load(self, locations: Array, size: int) -> Array:
        words: Array = self.words[size][locations >> size.bit_length() - 1]
        return words

    def store(self, locations: Array, values: Array) -> None:
        self.words[values.itemsize][locations >> values.itemsize.bit_length() - 1] = values

    def _find_room(self, size: int) -> int:
        start = 0
        for held in sorted(self.allocations.values(), key=lambda held: held.location):
            if start + size <= held.location - held.location % ALIGNMENT:
                break
            start = max(start, round_up(held.location + held.size, ALIGNMENT))
        if start + size > CAPACITY:
            raise LaunchError(
                f"out of memory: the simulator has {CAPACITY >> 20} MiB, and {size} more bytes are asked for",
                help="use a smaller size",
            )
        return start
