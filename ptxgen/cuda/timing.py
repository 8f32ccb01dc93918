"""Timing work on the GPU with its own timers."""

import functools
import itertools
import statistics
import time
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from ptxgen.backend import Array, Buffer, Launch
from ptxgen.binary import Binary
from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.cuda.driver import api, call
from ptxgen.cuda.gpu import Gpu
from ptxgen.ptx.targets import Target
from ptxgen.sizes import ceil_div

_BATCH_S = 0.002
_LONGEST_BATCH = 64
_HOLD = """extern "C" __global__ void hold(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


def seconds(gpu: Gpu, work: Sequence[Callable[[], object]], *, batches: int = 3) -> float:
    """The median time of one item. Items enqueue on `gpu.stream()`, and take turns to defeat the L2."""
    turns = itertools.cycle(work)
    next(turns)()  # the first call may compile or load something
    gpu.wait()
    began = time.perf_counter()
    next(turns)()
    host_s = time.perf_counter() - began
    gpu.wait()

    def batch(count: int) -> float:
        start, end = call("cuEventCreate", 0), call("cuEventCreate", 0)
        # Hold the stream while the host fills it, so that slow launching is not counted.
        cycles = np.int64(min(2 * host_s * count + 1e-4, 0.02) * 2e9)
        gpu.prepare(Launch(_hold(gpu.device.target), "hold", 1, 1, [cycles]))()
        call("cuEventRecord", start, gpu.stream())
        for _ in range(count):
            next(turns)()
        call("cuEventRecord", end, gpu.stream())
        gpu.wait()
        milliseconds = float(call("cuEventElapsedTime", start, end))
        call("cuEventDestroy", start)
        call("cuEventDestroy", end)
        return milliseconds / 1e3 / count

    count = max(1, min(round(_BATCH_S / batch(1)), _LONGEST_BATCH))
    return statistics.median(batch(count) for _ in range(batches))


def as_graph(gpu: Gpu, work: Sequence[Callable[[], object]]) -> Callable[[], object]:
    """A function that enqueues all the items as one CUDA graph, which narrows the gaps between them."""
    call("cuStreamBeginCapture", gpu.stream(), api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    for item in work:
        item()
    graph = call("cuStreamEndCapture", gpu.stream())
    ready = call("cuGraphInstantiate", graph, 0)
    call("cuGraphDestroy", graph)
    replay = functools.partial(call, "cuGraphLaunch", ready, gpu.stream())
    weakref.finalize(replay, api().cuGraphExecDestroy, ready)
    return replay


def rotation(gpu: Gpu, footprint: int) -> int:
    """How many sets of buffers of this size leave none of a set in the L2 by its next turn."""
    return min(ceil_div(8 * gpu.l2_bytes, max(footprint, 1)), _LONGEST_BATCH)


def tiled(gpu: Gpu, pattern: Array, size: int) -> Buffer:
    """A large buffer that repeats `pattern`, filled on the device."""
    buffer = gpu.allocate(size)
    filled = min(pattern.nbytes, size)
    gpu.write(buffer, pattern.view(np.uint8)[:filled])
    while filled < size:
        gpu.enqueue_copy(Buffer(buffer.address + filled, size - filled), Buffer(buffer.address, filled))
        filled *= 2
    gpu.wait()
    return buffer


@functools.cache
def _hold(target: Target) -> Binary:
    return compile_source(Source("hold.cu", _HOLD, target))
