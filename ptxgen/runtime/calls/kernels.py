"""Launches, and what a program can ask about a kernel."""

import bisect
import math
from dataclasses import replace

import numpy as np

from ptxgen.backend import Array, Dim3, Launch, dim3
from ptxgen.diagnostics.text import counted
from ptxgen.errors import LaunchError
from ptxgen.ptx.occupancy import blocks_per_multiprocessor, multiprocessors
from ptxgen.runtime import card
from ptxgen.runtime.calls.table import FAILED_HELP, Int, call
from ptxgen.runtime.findings import Code, Refused
from ptxgen.runtime.host import BadPointer
from ptxgen.runtime.modules import Function
from ptxgen.runtime.operations import Kernel
from ptxgen.runtime.state import Runtime
from ptxgen.sim.loader import resident_blocks, shape_of
from ptxgen.sizes import WARP

_MAX_DYNAMIC_SHARED, _CARVEOUT, _NON_PORTABLE_CLUSTER = 8, 9, 14  # of `cudaFuncAttribute`
_COOPERATIVE, _CLUSTER, _DEPENDENT = 2, 4, 6  # of `cudaLaunchAttributeID`
# These change only speed: access policy, synchronisation policy, cluster scheduling, priority, memory
# domains, preferred cluster size and carve-out.
_HINTS = (0, 1, 3, 5, 8, 9, 10, 11, 14)
_ATTRIBUTE_BYTES = 72


def _static_shared(function: Function) -> int:
    return sum(variable.size for variable in function.program.shared)


def _dynamic_limit(rt: Runtime, function: Function) -> int:
    default = card.DEFAULT_SHARED - _static_shared(function)
    return function.attributes.get((rt.thread.device, _MAX_DYNAMIC_SHARED), default)


def _resident(function: Function, threads: int, dynamic: int) -> int:
    binary, shared = function.binary, _static_shared(function) + dynamic
    return blocks_per_multiprocessor(
        binary.target, max(threads, 1), shared, binary.registers.get(function.entry, 0)
    )


def _most_threads(function: Function) -> int:
    directives = function.program.directives
    declared = math.prod(directives.get("maxntid") or directives.get("reqntid") or (1024,))
    return min(declared, max(n for n in range(WARP, 1025, WARP) if n == WARP or _resident(function, n, 0)))


def _largest_cluster(rt: Runtime, function: Function) -> int:
    return card.PORTABLE_CLUSTER << bool(function.attributes.get((rt.thread.device, _NON_PORTABLE_CLUSTER)))


@call("cudaFuncSetAttribute")
def set_attribute(rt: Runtime, address: int, attribute: Int, value: Int) -> None:
    function = rt.function(address)
    if attribute in range(11, 14):
        raise rt.findings.unknown(f"{rt.title} is not covered for a required cluster size")
    if (
        attribute == _MAX_DYNAMIC_SHARED
        and _static_shared(function) + value > rt.target.shared_bytes_per_block
    ):
        raise Refused(Code.INVALID_VALUE)
    function.attributes[rt.thread.device, attribute] = value


@call("cudaFuncGetAttributes")
def get_attributes(rt: Runtime, pointer: int, address: int) -> None:
    function = rt.function(address)
    version = max(
        target.number
        for target in function.module.versions or [rt.target]
        if target.number <= rt.target.number
    )
    figures = (
        _static_shared(function),
        0,
        0,
        _most_threads(function),
        function.binary.registers.get(function.entry, 0),
    )
    limit = _dynamic_limit(rt, function)
    carveout = function.attributes.get((rt.thread.device, _CARVEOUT), -1)
    rt.host.put(pointer, "3Q13i", *figures, version, rt.target.number, 0, limit, carveout, *[0] * 6)


@call(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"
)
def count_blocks(rt: Runtime, pointer: int, address: int, threads: Int, shared: int) -> None:
    function = rt.function(address)
    fits = shared <= _dynamic_limit(rt, function) and threads <= _most_threads(function)
    rt.host.put(pointer, "i", _resident(function, threads, shared) * fits)


@call("cudaOccupancyAvailableDynamicSMemPerBlock")
def find_shared(rt: Runtime, pointer: int, address: int, blocks: Int, threads: Int) -> None:
    function = rt.function(address)
    sizes = range(_dynamic_limit(rt, function) + 1)
    fitting = bisect.bisect(sizes, False, key=lambda size: _resident(function, threads, size) < blocks)
    rt.host.put(pointer, "Q", max(fitting - 1, 0))


@call("cudaOccupancyMaxActiveClusters")
def count_clusters(rt: Runtime, pointer: int, address: int, configuration: int) -> None:
    launch = _configured(rt, configuration, function := rt.function(address))[0]
    cluster = math.prod(dim3(launch.cluster or 1)) * math.prod(
        () if launch.cluster else function.program.directives.get("reqnctapercluster", ())
    )
    rt.host.put(pointer, "i", resident_blocks(launch, multiprocessors(rt.target)) // cluster)


@call("cudaOccupancyMaxPotentialClusterSize")
def find_cluster_size(rt: Runtime, pointer: int, address: int) -> None:
    rt.host.put(pointer, "i", _largest_cluster(rt, rt.function(address)))


def _configured(rt: Runtime, configuration: int, function: Function) -> tuple[Launch, int, bool]:
    """From a `cudaLaunchConfig_t`: the launch, its stream, and whether it is a dependent launch."""
    x, y, z, a, b, c, shared, stream, attributes, count = rt.host.get(configuration, "6I3QI")
    launch, is_dependent = (
        Launch(function.binary, function.entry, (x, y, z), (a, b, c), shared_bytes=shared),
        False,
    )
    for number in range(count):
        kind, x, y, z = rt.host.get(attributes + number * _ATTRIBUTE_BYTES, "I4x3I")
        if kind == _CLUSTER:
            launch = replace(launch, cluster=(x, y, z))
        elif kind == _COOPERATIVE:
            launch = replace(launch, cooperative=bool(x))
        elif kind == _DEPENDENT:
            is_dependent = bool(x)
        elif kind not in _HINTS:
            raise rt.findings.unknown(
                f"the launch attribute {kind} of `cudaLaunchAttributeID` is not covered"
            )
    return launch, stream, is_dependent


@call("cudaLaunchKernelExC")
def launch_configured(rt: Runtime, configuration: int, address: int, arguments: int) -> None:
    function = _launched(rt, address)
    launch, stream, is_dependent = _configured(rt, configuration, function)
    _launch(rt, function, launch, arguments, stream, is_dependent=is_dependent)


@call("cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchCooperativeKernel")
def launch_plain(
    rt: Runtime,
    address: int,
    grid: int,
    grid_z: Int,
    block: int,
    block_z: Int,
    arguments: int,
    shared: int,
    stream: int,
) -> None:
    function, is_cooperative = _launched(rt, address), "Cooperative" in rt.request.name
    sizes = _dim3(grid, grid_z), _dim3(block, block_z)
    launch = Launch(function.binary, function.entry, *sizes, shared_bytes=shared, cooperative=is_cooperative)
    _launch(rt, function, launch, arguments, stream, is_dependent=False)


def _dim3(xy: int, z: int) -> Dim3:
    return xy % (1 << 32), xy >> 32, z


def _launched(rt: Runtime, address: int) -> Function:
    if address not in rt.functions:
        rt.findings.fault("failed-call", f"{rt.title} is given an address that is no kernel's", FAILED_HELP)
    rt.check_launch_count()
    return rt.function(address)


def _launch(
    rt: Runtime, function: Function, launch: Launch, arguments: int, stream: int, *, is_dependent: bool
) -> None:
    blocks, threads = (math.prod(dim3(size)) for size in (launch.grid, launch.block))
    stack, rt.thread.launch_stack = rt.thread.launch_stack or rt.request.stack, ()
    shape, rt.findings.stack = f"{counted(blocks, 'block')} of {counted(threads, 'thread')}", stack
    kernel = Kernel(title=f"`{function.name}`", stack=stack, function=function, launch=None, shape=shape)
    try:
        _check(rt, function, launch)
        if (queue := rt.stream(stream)).device != rt.thread.device:
            raise Refused(Code.INVALID_HANDLE, f"its stream is not of the current device, {rt.thread.device}")
        kernel.launch = replace(launch, arguments=_arguments(rt, function, arguments), device=queue.device)
        rt.streams.enqueue(queue, kernel, is_dependent=is_dependent)
    except Refused as refusal:
        reason = refusal.reason.replace(function.entry, function.name)
        rt.findings.fault("failed-call", f"{kernel.title} is not launched: {reason}", FAILED_HELP)
        kernel.verification = rt.findings.parts.pop()
        rt.schedule.kernels.append(kernel)
        raise


def _arguments(rt: Runtime, function: Function, table: int) -> list[Array]:
    parameters = function.program.parameters
    try:
        pointers = rt.host.get(table, f"{len(parameters)}Q")
        return [_argument(rt, at, parameter.size) for at, parameter in zip(pointers, parameters, strict=True)]
    except BadPointer:
        raise Refused(Code.INVALID_VALUE, "its array of arguments must hold the address of each") from None


def _argument(rt: Runtime, pointer: int, size: int) -> Array:
    """The simulator has registered memory at another address than the host has."""
    data = np.frombuffer(bytearray(rt.host.read(pointer, size)), np.uint8)
    if any(held.kind == "registered" for held in rt.allocations.shared):
        words = data[: size // 8 * 8].view(np.uint64)
        words[:] = [rt.allocations.on_device(word) for word in words.tolist()]
    return data


def _check(rt: Runtime, function: Function, launch: Launch) -> None:
    """Refuse what the driver would."""
    try:
        shape = shape_of(launch, function.program)
    except LaunchError as error:
        is_cluster = "cluster" in error.message and "at least 1" not in error.message
        raise Refused(
            Code.INVALID_CLUSTER_SIZE if is_cluster else Code.INVALID_CONFIGURATION, error.message
        ) from None
    if shape.threads > (most := _most_threads(function)):
        raise Refused(Code.OUT_OF_RESOURCES, f"with its registers, a block can have at most {most} threads")
    if launch.shared_bytes > (limit := _dynamic_limit(rt, function)):
        raise Refused(
            Code.INVALID_VALUE,
            f"it asks for {launch.shared_bytes} bytes of dynamic shared memory, and may have {limit} "
            "until `cudaFuncAttributeMaxDynamicSharedMemorySize` is raised",
        )
    if shape.cluster_size > _largest_cluster(rt, function):
        reason = f"over {card.PORTABLE_CLUSTER} blocks need `cudaFuncAttributeNonPortableClusterSizeAllowed`"
        raise Refused(Code.INVALID_CLUSTER_SIZE, reason)
    if launch.cooperative and shape.blocks > (room := resident_blocks(launch, multiprocessors(rt.target))):
        raise Refused(Code.COOPERATIVE_TOO_LARGE, f"a cooperative launch can have {room} of these blocks")
