"""Translates a launch's global, shared, local and generic addresses to locations, and checks their bounds."""

import functools
import re
from collections.abc import Mapping

import numpy as np

from ptxgen.backend import POISON, Array
from ptxgen.sim.state.bounds import Bounds, nearest
from ptxgen.sim.state.memory import ALIGNMENT, LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS, Memory
from ptxgen.sim.state.shape import Shape
from ptxgen.sim.state.slots import Symbol
from ptxgen.sizes import round_up

_OFFSET = (1 << RANK_SHIFT) - 1
# Cooperative groups keep the barriers of their large tiles here. It starts as zeros.
RESERVED = Symbol("reserved shared memory", "shared", 288, 0)
# Tensor memory has a cell after each block's shared memory for each slice of lanes in each column.
TENSOR_LANES, TENSOR_COLUMNS, TENSOR_SLICE, TENSOR_CELL = 128, 512, 16, 4
_SLICE_BYTES = TENSOR_COLUMNS * TENSOR_CELL


class Spaces:
    """Owns the shared and local memory of a grid, until `release`."""

    def __init__(
        self,
        memory: Memory,
        shape: Shape,
        variables: list[Symbol],
        local: list[Symbol],
        has_tensor_memory: bool,
        address_sources: Mapping[int, frozenset[int]],
    ) -> None:
        """The last of the shared `variables` is the dynamic shared memory."""
        self.memory, self.shape = memory, shape
        self._tensor_start = round_up(variables[-1].offset + variables[-1].size + 1, ALIGNMENT)
        self.shared_stride = (
            self._tensor_start + has_tensor_memory * _SLICE_BYTES * TENSOR_LANES // TENSOR_SLICE
        )
        self.local_stride = round_up(max((v.offset + v.size for v in local), default=0), 32)
        self._shared, self._local = Bounds(variables), Bounds(local)
        self._sources, self._rooms = address_sources, dict[frozenset[int] | None, Array]()
        self._own_room: Array | None = None  # a row for each lane, once `alloca` has made them differ
        self.shared = self.memory.allocate(self.shared_stride * shape.blocks, "shared", fill=POISON)
        self.local = self.memory.allocate(self.local_stride * shape.lanes, "local memory", fill=POISON)
        if RESERVED in variables:
            memory.pieces(RESERVED.size)[
                self.shared.location + np.arange(shape.blocks) * self.shared_stride
            ] = 0

    def release(self) -> None:
        self.memory.free(self.shared.address)
        self.memory.free(self.local.address)

    def try_locate(
        self, lanes: Array, space: str, addresses: Array, size: int | Array, base: int = -1
    ) -> tuple[Array, Array]:
        if space.startswith("shared"):
            return self._locate_shared(lanes, addresses, size, base, remote=space != "shared")
        locations, valid = self.memory.locate(addresses, size)
        if space == "global" or np.count_nonzero(valid) == len(valid):
            return locations, valid
        shared, in_shared = self._locate_shared(lanes, addresses - SHARED_WINDOW, size, base, remote=True)
        offsets, in_local = self._local.check(addresses - LOCAL_WINDOW, size, self._local.room)
        if self._own_room is not None:
            in_local &= self._own_room[lanes, offsets * in_local] >= size
        local = self.local.location + lanes * self.local_stride + offsets
        return np.where(in_shared, shared, np.where(in_local, local, locations)), valid | in_shared | in_local

    def set_local_arrays(self, lanes: Array, starts: Array, sizes: Array, ends: Array) -> None:
        """Of each lane's local bytes up to its end, only so many from its start are now in bounds."""
        if self._own_room is None:
            self._own_room = np.tile(self._local.room.clip(max=255).astype(np.uint8), (self.shape.lanes, 1))
        for lane, start, size, end in zip(
            *(part.tolist() for part in (lanes, starts, sizes, ends)), strict=True
        ):
            self._own_room[lane, :end][start:] = np.arange(size, size + start - end, -1).clip(0, 255)

    def owners(self, locations: Array) -> Array:
        """The block in whose shared memory each location lies, or -1."""
        blocks = (locations - self.shared.location) // self.shared_stride
        return np.where((blocks >= 0) & (blocks < self.shape.blocks), blocks, -1)

    def tensor_location(self, block: int, slices: Array, column: int) -> Array:
        start = self.shared.location + block * self.shared_stride + self._tensor_start
        return np.asarray(start + slices * _SLICE_BYTES + column * TENSOR_CELL)

    def tensor_column(self, location: int) -> int:
        offset = (location - self.shared.location) % self.shared_stride - self._tensor_start
        return offset % _SLICE_BYTES // TENSOR_CELL

    def is_tensor(self, location: int) -> bool:
        block, offset = divmod(location - self.shared.location, self.shared_stride)
        return 0 <= block < self.shape.blocks and offset >= self._tensor_start

    def is_reserved(self, locations: Array) -> Array:
        """Of locations in shared memory. No variable of the kernel lies so low."""
        return np.asarray((locations - self.shared.location) % self.shared_stride < RESERVED.size)

    def is_local(self, locations: Array) -> Array:
        inside: Array = (locations >= self.local.location) & (
            locations < self.local.location + self.local.size
        )
        return inside

    def may_be_private(self, addresses: Array) -> Array:
        """Which generic addresses lie in the windows of shared and local memory."""
        return np.asarray((addresses >= SHARED_WINDOW) & (addresses < LOCAL_WINDOW + (1 << WINDOW_BITS)))

    def describe(self, location: int) -> str:
        if 0 <= location - self.local.location < self.local.size:
            offset = (location - self.local.location) % self.local_stride
            return f"byte {offset - self._local.holder(offset).offset} of a local variable"
        block, offset = divmod(location - self.shared.location, self.shared_stride)
        if not 0 <= block < self.shape.blocks:
            allocation = self.memory.holder(location)
            return f"byte {location - allocation.location} of {allocation.name}"
        variable = self._shared.holder(offset)
        owner = f" in block {block}" if self.shape.cluster_size > 1 else ""
        if self.is_tensor(location):
            first, column = divmod((offset - self._tensor_start) // TENSOR_CELL, TENSOR_COLUMNS)
            lanes = f"{first * TENSOR_SLICE}-{(first + 1) * TENSOR_SLICE - 1}"
            return f"column {column} of lanes {lanes} of tensor memory{owner}"
        return f"byte {offset - variable.offset} of {_title(variable)}{owner}"

    def _locate_shared(
        self, lanes: Array, addresses: Array, size: int | Array, base: int, *, remote: bool
    ) -> tuple[Array, Array]:
        shape, blocks = self.shape, lanes // self.shape.stride
        if (room := self._rooms.get(sources := self._sources.get(base))) is None:
            room = self._rooms[sources] = self._shared.room_in(self._reachable(base))
        if shape.cluster_size == 1:
            offsets, valid = self._shared.check(addresses, size, room)
        else:
            offsets, valid = self._shared.check(addresses & _OFFSET, size, room)
            ranks, own = addresses >> RANK_SHIFT, blocks % shape.cluster_size
            valid &= (ranks >= 0) & (ranks < shape.cluster_size) if remote else ranks == own
            blocks = blocks - own + ranks
        return self.shared.location + blocks * self.shared_stride + offsets, valid

    def _reachable(self, base: int) -> list[Symbol]:
        """The shared variables that an address in this slot may point into."""
        sources = self._sources.get(base)
        return [v for v in self._shared.variables if not sources or v.offset in sources or v is RESERVED]

    def explain(self, lane: int, space: str, address: int, base: int) -> tuple[str, str]:
        """Where an address that is out of bounds points, and what to check."""
        check_index = "check the index, and the sizes that the launch gives"
        shape, window = self.shape, address + (1 << WINDOW_BITS - 1) >> WINDOW_BITS
        is_shared = space.startswith("shared")
        if is_shared and window:
            return (
                f"at {address:#x}, no shared address",
                "convert the pointer with `__cvta_generic_to_shared`",
            )
        if is_shared or (space != "global" and window == SHARED_WINDOW >> WINDOW_BITS):
            rank, offset = divmod(address if is_shared else address - SHARED_WINDOW, 1 << RANK_SHIFT)
            if not 0 <= rank < shape.cluster_size:
                return f"at {address:#x}, outside the cluster's shared memory", check_index
            if space == "shared" and rank != lane // shape.stride % shape.cluster_size:
                return "of another block as `.shared::cta`", "use `.shared::cluster`"
            variable = nearest(self._reachable(base), offset)
            return (
                f"at byte {offset - variable.address} of {_title(variable)}, which has {variable.size}",
                check_index,
            )
        if held := self.memory.allocations.get(window):
            return f"at byte {address - held.address} of {held.name}, which has {held.size}", check_index
        if window == LOCAL_WINDOW >> WINDOW_BITS and self._local.variables:
            variable = nearest(self._local.variables, address - LOCAL_WINDOW)
            at = address - LOCAL_WINDOW - variable.address
            return f"at byte {at} of a local variable, which has {variable.size}", check_index
        return (
            f"at {address & (1 << 64) - 1:#x}, which is no {space} address",
            "check the pointer, and that the instruction names the state space that it points into",
        )


def _title(variable: Symbol) -> str:
    return variable.name if " " in variable.name else f"shared `{plain_name(variable.name)}`"


@functools.lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """The last identifier of a mangled variable: `tile` for `_ZZ5relayP5uint4E4tile`."""
    if name.startswith("_Z"):
        for match in reversed(list(re.finditer(r"(?=(\d+)([A-Za-z_]\w*))", name))):
            length = int(match[1])
            if len(match[2]) >= length and re.fullmatch(r"E?(_\d+)?", match[2][length:]):
                return match[2][:length]
    return name
