"""Makes a launch ready to run: decodes it, checks it as a driver would, and places its data."""

import functools
import math
import re
from dataclasses import dataclass, replace

import numpy as np

from ptxgen.backend import Array, Buffer, Device, Dim3, Launch, dim3
from ptxgen.binary import Binary
from ptxgen.errors import LaunchError
from ptxgen.ptx.occupancy import blocks_per_multiprocessor
from ptxgen.ptx.parser import only_kernel
from ptxgen.sim.decode.linker import link
from ptxgen.sim.events import Scope
from ptxgen.sim.flow import flow_of
from ptxgen.sim.operands.literals import initial_bytes
from ptxgen.sim.ops.barriers import Barrier
from ptxgen.sim.state.grid import Program
from ptxgen.sim.state.memory import ALIGNMENT, FIRST_FUNCTION, RANK_SHIFT, Memory
from ptxgen.sim.state.shape import GEOMETRY, Shape
from ptxgen.sim.state.slots import Slot
from ptxgen.sim.state.spaces import plain_name

MAX_GRID, MAX_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
MAX_CLUSTER = 16
_GRID_BARRIER_BYTES = 8
_SYSTEM_WIDE = re.compile(r"\.(?:sys|volatile|mmio)\b")


@dataclass(frozen=True)
class Loaded:
    """`addresses` are those of global variables and functions. `temporaries` last as long as the launch.

    `parameters` has, by their offsets, the addresses of those that the kernel points at.
    """

    launch: Launch
    program: Program
    shape: Shape
    arguments: Array
    addresses: dict[str, int]
    parameters: dict[int, int]
    specials: dict[str, int]
    temporaries: tuple[int, ...]
    has_peers: bool = False

    def initial(self, slot: Slot) -> Array | int:
        """The value, for each lane or for all, of a slot that is no register."""
        lanes = np.arange(self.shape.lanes)
        match slot.kind, slot.key:
            case "global", str(name):
                return self.addresses[name]
            case "special", str(name):
                return GEOMETRY[name](self.shape, lanes) if name in GEOMETRY else self.specials[name]
            case "shared", int(address):
                return self.shape.rank(lanes) << RANK_SHIFT | address
            case "parameter address", int(offset):
                return self.parameters[offset]
            case "parameter", int(offset):
                return self.arguments[offset : offset + slot.dtype.itemsize].view(slot.dtype)
        return int(slot.key)


@functools.lru_cache(maxsize=64)
def _decoded(ptx: str, path: str, source: str, entry: str, whole_vectors: bool, has_peers: bool) -> Program:
    program = link(only_kernel(ptx, entry), path, entry, source=source, whole_vectors=whole_vectors)
    for op in program.code if has_peers else ():
        if op.scope == Scope.GPU and not _SYSTEM_WIDE.search(op.text):
            op.scope = Scope.DEVICE
    flow_of(program)  # marks its spin loops
    return program


def decoded(binary: Binary, entry: str, *, whole_vectors: bool = False, has_peers: bool = False) -> Program:
    """`has_peers` is for a launch beside those of other devices."""
    return _decoded(binary.ptx, binary.name, binary.source, entry, whole_vectors, has_peers)


def with_whole_vectors(loaded: Loaded) -> Loaded:
    binary, entry = loaded.launch.binary, loaded.launch.entry
    return replace(loaded, program=decoded(binary, entry, whole_vectors=True, has_peers=loaded.has_peers))


class Loader:
    """A module's global variables keep their values from one launch to the next."""

    def __init__(self, memory: Memory, device: Device) -> None:
        self.memory, self.device = memory, device
        self._modules: dict[tuple[str, int], dict[str, int]] = {}

    def load(self, launch: Launch, *, has_peers: bool = False) -> Loaded:
        """Raises `LaunchError` where a device would refuse the launch."""
        program = decoded(launch.binary, launch.entry, has_peers=has_peers)
        shape, arguments = shape_of(launch, program), _arguments(launch, program)
        shared = shared_bytes(launch)
        if not 0 <= launch.shared_bytes <= shared <= self.device.shared_bytes_per_block:
            raise LaunchError(
                f"`{launch.entry}` asks for {shared} bytes of shared memory, "
                f"and a block can have {self.device.shared_bytes_per_block}"
            )
        registers = launch.binary.registers.get(launch.entry, 0)
        if not blocks_per_multiprocessor(launch.binary.target, shape.threads, 0, registers):
            raise LaunchError(
                f"`{launch.entry}` has {registers} registers a thread, too many for {shape.threads} threads",
                help="use a smaller block, or give the kernel `__launch_bounds__`",
            )
        addresses = self.place_globals(launch.binary, program, launch.device)
        parameters = self._place_parameters(program, arguments)
        barrier = self.memory.allocate(_GRID_BARRIER_BYTES, "the grid barrier").address
        workspace = barrier if launch.cooperative else 0
        specials = {
            "%dynamic_smem_size": launch.shared_bytes,
            "%total_smem_size": shared,
            "%envreg1": workspace >> 32,
            "%envreg2": workspace & 0xFFFFFFFF,
        }
        temporaries = (*parameters.values(), barrier)
        return Loaded(
            launch, program, shape, arguments, addresses, parameters, specials, temporaries, has_peers
        )

    def _place_parameters(self, program: Program, arguments: Array) -> dict[int, int]:
        """Each is an allocation of its own, so that an index cannot lead from one into the next."""
        pointed_at, addresses = {slot.key for slot in program.slots if slot.kind == "parameter address"}, {}
        for number, (offset, size) in enumerate((p.offset, p.size) for p in program.parameters):
            if offset in pointed_at:
                name = f"the kernel's parameter {number + 1}"
                held = self.memory.allocate(size, name, misalign=offset % ALIGNMENT, is_constant=True)
                self.memory.view(Buffer(held.address, size))[:] = arguments[offset : offset + size]
                addresses[offset] = held.address
        return addresses

    def unload(self, loaded: Loaded) -> None:
        for address in loaded.temporaries:
            self.memory.free(address)

    def place_globals(self, binary: Binary, program: Program, device: int = 0) -> dict[str, int]:
        addresses = self._modules.setdefault((binary.ptx, device), {})
        addresses |= {name: FIRST_FUNCTION + number for number, name in enumerate(program.functions)}
        fresh = [symbol for name, symbol in program.globals.items() if name not in addresses]
        for symbol in fresh:
            name, is_constant = f"`{plain_name(symbol.name)}`", symbol.space == "const"
            held = self.memory.allocate(
                symbol.size, name, misalign=symbol.offset % ALIGNMENT, is_constant=is_constant
            )
            addresses[symbol.name] = held.address
        for symbol in fresh:
            data = initial_bytes(symbol, addresses)
            self.memory.view(Buffer(addresses[symbol.name], len(data)))[:] = data
        return addresses


def shared_bytes(launch: Launch) -> int:
    """Of one block, static and dynamic."""
    program = decoded(launch.binary, launch.entry)
    return sum(variable.size for variable in program.shared) + launch.shared_bytes


def resident_blocks(launch: Launch, multiprocessors: int) -> int:
    """How many of the launch's blocks that many SMs hold at once, at most. A cluster starts as a whole."""
    binary, program = launch.binary, decoded(launch.binary, launch.entry)
    cluster = math.prod(dim3(launch.cluster or _declared(program, "reqnctapercluster") or 1))
    block = _declared(program, "reqntid") or dim3(launch.block)
    threads, registers = max(math.prod(block), 1), binary.registers.get(launch.entry, 0)
    each = blocks_per_multiprocessor(
        binary.target, threads, shared_bytes(launch), registers, _barriers(program)
    )
    return each * multiprocessors // cluster * cluster


def _barriers(program: Program) -> int:
    """At least how many named barriers ptxas reserves: all up to the highest constant id."""
    ids = (program.slots[op.id] for op in program.code if isinstance(op, Barrier))
    return max((int(slot.key) + 1 for slot in ids if slot.kind == "constant"), default=0)


def _declared(program: Program, directive: str) -> Dim3 | None:
    if directive not in program.directives:
        return None
    x, y, z, *_ = *program.directives[directive], 1, 1
    return x, y, z


def shape_of(launch: Launch, program: Program) -> Shape:
    required_cluster = _declared(program, "reqnctapercluster")
    cluster = dim3(launch.cluster) if launch.cluster else required_cluster or (1, 1, 1)
    shape, required_block = (
        Shape(dim3(launch.grid), dim3(launch.block), cluster),
        _declared(program, "reqntid"),
    )
    if "blocksareclusters" in program.directives and required_block:  # the launch counts clusters
        x, y, z = (count * size for count, size in zip(shape.grid, cluster, strict=True))
        shape = Shape((x, y, z), required_block if shape.threads == 1 else shape.block, cluster)
    if min(*shape.grid, *shape.block, *cluster) < 1:
        raise LaunchError("the grid, the block and the cluster must each be at least 1 in every dimension")
    most = min(math.prod(_declared(program, "maxntid") or MAX_BLOCK), MAX_BLOCK[0])
    if any(size > limit for size, limit in zip(shape.grid, MAX_GRID, strict=True)):
        raise LaunchError(f"a grid can have at most {MAX_GRID} blocks")
    if shape.threads > most or shape.block[2] > MAX_BLOCK[2]:
        raise LaunchError(f"a block of `{launch.entry}` can have at most {most} threads, not {shape.block}")
    if required_block not in (None, shape.block):
        raise LaunchError(f"`{launch.entry}` requires blocks of {required_block} threads, not {shape.block}")
    if required_cluster not in (None, cluster):
        raise LaunchError(f"`{launch.entry}` requires clusters of {required_cluster} blocks, not {cluster}")
    if "explicitcluster" in program.directives and not (launch.cluster or required_cluster):
        raise LaunchError(f"`{launch.entry}` must be launched with the size of its clusters")
    if shape.cluster_size > (
        most := max(program.directives.get("maxclusterrank", ()), default=shape.cluster_size)
    ):
        raise LaunchError(f"a cluster of `{launch.entry}` can have at most {most} blocks")
    largest = MAX_CLUSTER if launch.binary.target.number >= 90 else 1
    if shape.cluster_size > largest:
        raise LaunchError(f"a cluster on {launch.binary.target} can have at most {largest} blocks")
    if any(blocks % size for blocks, size in zip(shape.grid, cluster, strict=True)):
        raise LaunchError(f"a grid of {shape.grid} blocks is no whole number of clusters of {cluster}")
    return shape


def _arguments(launch: Launch, program: Program) -> Array:
    if len(launch.arguments) != len(program.parameters):
        raise LaunchError(
            f"`{launch.entry}` takes {len(program.parameters)} arguments, not {len(launch.arguments)}"
        )
    space = np.zeros(max((p.offset + p.size for p in program.parameters), default=0), np.uint8)
    for number, (argument, parameter) in enumerate(zip(launch.arguments, program.parameters, strict=True)):
        data = (np.uint64(argument.address) if isinstance(argument, Buffer) else argument).tobytes()
        if len(data) != parameter.size:
            raise LaunchError(
                f"argument {number + 1} of `{launch.entry}` has {parameter.size} bytes, not {len(data)}"
            )
        space[parameter.offset : parameter.offset + parameter.size] = np.frombuffer(data, np.uint8)
    return space
