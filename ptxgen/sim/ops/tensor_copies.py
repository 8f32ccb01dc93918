"""Copies by a tensor map, and the instructions that change a map."""

import functools
from collections import defaultdict

import numpy as np

from ptxgen.backend import MAP_BYTES, TENSOR_TYPES, Array, Tiled
from ptxgen.ptx.syntax import Address, scalars
from ptxgen.ptx.targets import Target
from ptxgen.sim import events, values
from ptxgen.sim.events import Ranges, Scope
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.access import OPERATORS
from ptxgen.sim.ops.copies import Delivery, Reduction, immediate
from ptxgen.sim.ops.shared_matrices import allow_off_pattern
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.values import tensor_map
from ptxgen.sim.values.shared_matrix import PIECE
from ptxgen.sim.values.tensor_map import FIELDS
from ptxgen.sizes import WARP

_MAP_ALIGNMENT = 64
_TILE_ALIGNMENT = 128
_INTEGERS = ("u32", "s32", "u64")
_REDUCIBLE = {
    "add": (*_INTEGERS, "f16", "bf16", "f32", "f64", "tf32"),
    **dict.fromkeys(("min", "max"), (*_INTEGERS, "s64", "f16", "bf16")),
    **dict.fromkeys(("inc", "dec"), ("u32",)),
    **dict.fromkeys(("and", "or", "xor"), _INTEGERS),
}


@functools.lru_cache(maxsize=64)
def _judged(data: bytes, target: Target) -> tuple[Tiled, str | None]:
    tiled = tensor_map.decode_tiled(data)
    return tiled, next(tensor_map.refusals(tiled, target), None)


def tensor_sources(grid: Grid) -> dict[Op, set[int]]:
    """The address of each tensor that an operation has loaded from."""
    return defaultdict(set)


class TensorCopy(Delivery):
    """`cp.async.bulk.tensor` and `cp.reduce.async.bulk.tensor`, in tiled mode."""

    def __init__(self, s: Decoding) -> None:
        modes = [word for word in s.instruction.qualifiers if word.startswith(("im2col", "tile::", "over"))]
        if modes or not isinstance(tensor := s.operand("tensor"), Address):
            raise NotModelled
        super().__init__(s)
        self.tile = s.pointer("destination" if self.signals else "source")
        self.map = s.pointer_to(tensor.parts[0], "generic")
        self.coordinates = [s.steering(part, "s32") for rest in tensor.parts[1:] for part in scalars(rest)]
        self.operator = s.choice(OPERATORS) if s.has(*OPERATORS) else None

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            self._copy(grid, lane)
        return True

    def _copy(self, grid: Grid, lane: Array) -> None:
        tiled, fetched = self._fetch_map(grid, lane)
        start, address = self._start(grid, lane, tiled), self._check_alignment(grid, lane, _TILE_ALIGNMENT)
        box = tensor_map.box_at(tiled, start, address, stores=not self.signals)
        lanes, size, pieces = lane.repeat(len(box.shared)), box.size, grid.memory.pieces(box.size)
        pattern = tensor_map.pattern_bytes(tiled)  # a smaller box may be a part of an aligned tile
        is_off = address % pattern and len(lanes) * size % pattern == 0
        if is_off and not allow_off_pattern(grid, self, lane, address, pattern):
            self._check_alignment(grid, lane, pattern)
        tile = grid.locate(self, lanes, self.tile.space, box.shared, size, size, self.tile.base)
        tensor = grid.locate(self, lanes[box.inside], "global", box.addresses, size, size)
        if self.signals:
            data, sources, targets = tensor_map.loaded(tiled, box, pieces[tensor]), tensor, tile
            grid.unit(tensor_sources)[self].add(tiled.address)
        else:
            data, sources, targets = pieces[tile[box.inside]], tile[box.inside], tensor
            if not self.operator and len(np.unique(tensor)) < len(tensor):
                action = "stores a box whose rows overlap in the tensor"
                help = "give the map's strides in bytes, and make each at least as long as a row"
                raise grid.fault("invalid-copy", action, self, lane, help)
        reads = [Ranges(lanes[box.inside], sources, size)]
        self.deliver(grid, lane, data, targets, reads, self._reduction(grid, lane, tiled), fetched)

    def _fetch_map(self, grid: Grid, lane: Array) -> tuple[Tiled, int | None]:
        """With its location, unless that is one that no kernel can write to."""
        addresses = self.map.addresses(grid.registers, lane)
        if (
            grid.spaces.try_locate(lane, "generic", addresses, 1)[1][0]
            > grid.memory.locate(addresses, 1)[1][0]
        ):
            action = "uses a tensor map that is in local or shared memory"
            help = "declare the parameter `const __grid_constant__`, and pass it on by reference or pointer"
            raise grid.fault("invalid-tensor-map", action, self, lane, help)
        location = int(self.map.locate(grid, self, lane, MAP_BYTES, _MAP_ALIGNMENT)[0])
        tiled, reason = _judged(grid.memory.pieces(MAP_BYTES)[location].tobytes(), grid.launch.binary.target)
        if not reason and tiled.rank != len(self.coordinates):
            reason = f"its rank is {tiled.rank}, and the copy has {len(self.coordinates)} coordinates"
        if reason:
            action = f"uses {grid.spaces.describe(location)} as a tensor map, but {reason}"
            help = "pass a map that `cuTensorMapEncodeTiled` accepts, or that `--arg 'map:{...}'` describes"
            raise grid.fault("invalid-tensor-map", action, self, lane, help)
        return tiled, None if grid.memory.holder(location).is_constant else location

    def _check_alignment(self, grid: Grid, lane: Array, alignment: int) -> int:
        """Gives the tile's address."""
        address = int(self.tile.addresses(grid.registers, lane)[0])
        if address % alignment:
            where = grid.spaces.describe(int(self.tile.locate(grid, self, lane, 1)[0]))
            action = f"uses {where} for a tensor copy, but its address is no multiple of {alignment}"
            help = f"declare the tile `alignas({alignment})`, and pad each stage to a multiple of that"
            raise grid.fault("misaligned-access", action, self, lane, help)
        return address

    def _start(self, grid: Grid, lane: Array, tiled: Tiled) -> list[int]:
        start = [int(grid.registers[slot][lane].view(np.int32)[0]) for slot in self.coordinates]
        if start[0] % (unit := 1 if tiled.interleave else PIECE // tensor_map.element_bytes(tiled)):
            action = f"starts a box at element {start[0]} of a row, which is no multiple of {PIECE} bytes"
            help = f"round the first coordinate down to a multiple of {unit}"
            raise grid.fault("invalid-copy", action, self, lane, help)
        if min(start) < 0 and not self.signals:
            action = f"stores a box at the negative coordinate {min(start)}"
            raise grid.fault("invalid-copy", action, self, lane, "only a load may start before the tensor")
        return start

    def _reduction(self, grid: Grid, lane: Array, tiled: Tiled) -> Reduction | None:
        if not self.operator:
            return None
        element, allowed = tensor_map.element_type(tiled), _REDUCIBLE[self.operator]
        flush = TENSOR_TYPES[tiled.data_type].endswith(".ftz")
        combine = values.combiner(self.operator, element.removeprefix("t"), flush=flush)
        if element not in allowed or not combine:
            action = f"reduces a tensor of {element} by `.{self.operator}`"
            help = f"give the map one of the types {', '.join(allowed)}"
            raise grid.fault("invalid-copy", action, self, lane, help)
        return Reduction(combine, tensor_map.element_bytes(tiled), Scope.GPU)


class Replace(Op):
    """`tensormap.replace`, which counts as a write of the whole map."""

    def __init__(self, s: Decoding) -> None:
        self.field, self.map = s.choice(FIELDS.names or ()), s.pointer("a")
        self.index = immediate(s, 1) if FIELDS[self.field].shape else 0
        self.value = s.control(len(s.instruction.operands) - 1, s.choice(("b32", "b64")))
        if self.index >= tensor_map.MAX_RANK:
            raise NotModelled

    def run(self, grid: Grid, lanes: Array) -> bool:
        locations = self.map.locate(grid, self, lanes, MAP_BYTES, _MAP_ALIGNMENT)
        grid.report(self, lanes, events.Access(locations, MAP_BYTES, writes=True))
        maps = grid.memory.pieces(MAP_BYTES)[locations]
        maps.view(FIELDS)[self.field].reshape(len(lanes), -1)[:, self.index] = grid.registers[self.value][
            lanes
        ]
        grid.memory.pieces(MAP_BYTES)[locations] = maps
        grid.machine.changes += 1
        return True


class CopyAndRelease(Op):
    """`tensormap.cp_fenceproxy`."""

    def __init__(self, s: Decoding) -> None:
        self.target, self.source, self.reach = s.pointer("destination"), s.pointer("source"), s.scope

    def run(self, grid: Grid, lanes: Array) -> bool:
        first, maps = lanes[::WARP], grid.memory.pieces(MAP_BYTES)
        sources, targets = (
            pointer.locate(grid, self, first, MAP_BYTES, _MAP_ALIGNMENT)
            for pointer in (self.source, self.target)
        )
        grid.report(self, first, events.Access(sources, MAP_BYTES, writes=False))
        grid.report(self, first, events.Access(targets, MAP_BYTES, writes=True))
        grid.report(self, first, events.TensorMapFence(self.reach, None))
        maps[targets] = maps[sources]
        grid.machine.changes += 1
        return True


class MapFence(Op):
    """`fence.proxy.tensormap::generic`."""

    spin_safe = True

    def __init__(self, s: Decoding) -> None:
        self.reach, self.map = s.scope, s.pointer("a") if s.has("acquire") else None

    def run(self, grid: Grid, lanes: Array) -> bool:
        maps = self.map.locate(grid, self, lanes, MAP_BYTES, 1) if self.map else None
        if (
            maps is not None
            and (astray := (grid.spaces.owners(maps) >= 0) | grid.spaces.is_local(maps)).any()
        ):
            action = "acquires a tensor map that is in local or shared memory"
            help = "acquire the map in global memory that the copies use"
            raise grid.fault("invalid-tensor-map", action, self, lanes[astray], help)
        grid.report(self, lanes, events.TensorMapFence(self.reach, maps))
        return True
