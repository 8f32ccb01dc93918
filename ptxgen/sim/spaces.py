"""From the addresses of one launch's state spaces to locations, with exact bounds."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from ptxgen.backend import POISON, Array
from ptxgen.sim.memory import ALIGNMENT, LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS
from ptxgen.sim.program import Op, Symbol
from ptxgen.sim.stops import Fault
from ptxgen.sizes import round_up

if TYPE_CHECKING:
    from ptxgen.sim.grid import Grid

_OFFSET = (1 << RANK_SHIFT) - 1


class Spaces:
    """Owns the shared and local memory of a grid, until `release`."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.memory, program = grid, grid.memory, grid.program
        dynamic = Symbol("dynamic shared memory", "shared", grid.launch.shared_bytes, program.dynamic_shared)
        self.variables = [*program.shared, dynamic]
        self.shared_stride = round_up(dynamic.offset + dynamic.size + 1, ALIGNMENT)
        self.local_stride = round_up(program.local_bytes, 32)
        # For each offset, the bytes from there to the end of its variable.
        self._room = np.zeros(self.shared_stride, np.int64)
        for variable in self.variables:
            self._room[variable.offset : variable.offset + variable.size] = np.arange(variable.size, 0, -1)
        self.shared = self.memory.allocate(self.shared_stride * grid.shape.blocks, "shared", fill=POISON)
        self.local = self.memory.allocate(self.local_stride * grid.size, "local memory", fill=POISON)

    def release(self) -> None:
        self.memory.free(self.shared.address)
        self.memory.free(self.local.address)

    def locate(
        self, op: Op, lanes: Array, space: str, addresses: Array, size: int | Array, align: int
    ) -> Array:
        """Raises `Fault` unless each lane may access `size` bytes at its address."""
        locations, valid = self.try_locate(lanes, space, addresses, size)
        if not valid.all():
            at = int(valid.argmin())
            wanted = int(np.broadcast_to(size, lanes.shape)[at])
            raise self._out_of_bounds(op, int(lanes[at]), space, int(addresses[at]), wanted)
        if (excess := addresses & align - 1).any():
            at = int(excess.argmax())
            raise self.grid.fault(
                "misaligned-access",
                f"uses `{op.text}` at {self.describe(int(locations[at]))}, "
                f"which is not a multiple of {align} bytes",
                op,
                lanes[at : at + 1],
                f"align the variable or the offset to {align} bytes, or use a narrower access",
            )
        return locations

    def try_locate(
        self, lanes: Array, space: str, addresses: Array, size: int | Array
    ) -> tuple[Array, Array]:
        if space.startswith("shared"):
            return self._locate_shared(lanes, addresses, size, remote=space != "shared")
        locations, valid = self.memory.locate(addresses, size)
        if space == "global" or valid.all():
            return locations, valid
        shared, in_shared = self._locate_shared(lanes, addresses - SHARED_WINDOW, size, remote=True)
        offsets = addresses - LOCAL_WINDOW
        in_local = (offsets >= 0) & (offsets <= self.local_stride - size)
        local = self.local.location + lanes * self.local_stride + offsets
        return np.where(in_shared, shared, np.where(in_local, local, locations)), valid | in_shared | in_local

    def owners(self, locations: Array) -> Array:
        """The block in whose shared memory each location lies, or -1."""
        blocks = (locations - self.shared.location) // self.shared_stride
        return np.where((blocks >= 0) & (blocks < self.grid.shape.blocks), blocks, -1)

    def describe(self, location: int) -> str:
        block, offset = divmod(location - self.shared.location, self.shared_stride)
        if not 0 <= block < self.grid.shape.blocks:
            allocation = self.memory.holder(location)
            return f"byte {location - allocation.location} of {allocation.name}"
        variable = self._nearest(offset)
        owner = f" in block {block}" if self.grid.shape.cluster_size > 1 else ""
        return f"byte {offset - variable.offset} of {_title(variable)}{owner}"

    def _locate_shared(
        self, lanes: Array, addresses: Array, size: int | Array, *, remote: bool
    ) -> tuple[Array, Array]:
        shape = self.grid.shape
        ranks, offsets, blocks = addresses >> RANK_SHIFT, addresses & _OFFSET, lanes // shape.stride
        valid = self._room.take(offsets, mode="clip") >= size
        if shape.cluster_size == 1:
            valid &= ranks == 0
        else:
            own = blocks % shape.cluster_size
            valid &= (ranks >= 0) & (ranks < shape.cluster_size) if remote else ranks == own
            blocks = blocks - own + ranks
        return self.shared.location + blocks * self.shared_stride + offsets, valid

    def _nearest(self, offset: int) -> Symbol:
        return min(self.variables, key=lambda v: max(v.offset - offset, offset - v.offset - v.size + 1))

    def _out_of_bounds(self, op: Op, lane: int, space: str, address: int, size: int) -> Fault:
        where, help = self._explain(lane, space, address)
        message = f"accesses {size} bytes {where}"
        return self.grid.fault("out-of-bounds", message, op, np.array([lane]), help)

    def _explain(self, lane: int, space: str, address: int) -> tuple[str, str]:
        check_index = "check the index, and the sizes that the launch gives"
        shape, window = self.grid.shape, address + (1 << WINDOW_BITS - 1) >> WINDOW_BITS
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
            variable = self._nearest(offset)
            return (
                f"at byte {offset - variable.offset} of {_title(variable)}, which has {variable.size}",
                check_index,
            )
        if held := self.memory.allocations.get(window):
            return f"at byte {address - held.address} of {held.name}, which has {held.size}", check_index
        if window == LOCAL_WINDOW >> WINDOW_BITS:
            return "outside its local memory", check_index
        return (
            f"at {address & (1 << 64) - 1:#x}, which is no {space} address",
            "check the pointer, and that the instruction names the state space that it points into",
        )


def _title(variable: Symbol) -> str:
    return variable.name if " " in variable.name else f"shared `{plain_name(variable.name)}`"


def plain_name(name: str) -> str:
    """The last identifier of a mangled variable: `tile` for `_ZZ5relayP5uint4E4tile`."""
    if name.startswith("_Z"):
        for match in reversed(list(re.finditer(r"(?=(\d+)([A-Za-z_]\w*))", name))):
            length = int(match[1])
            if len(match[2]) >= length and re.fullmatch(r"E?(_\d+)?", match[2][length:]):
                return match[2][:length]
    return name
