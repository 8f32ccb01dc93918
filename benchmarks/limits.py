"""Two limits of the GPU itself, which bound the generated kernels. Needs a GPU."""

import statistics

import numpy as np

from ptxgen.backend import Launch
from ptxgen.cuda import timing
from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.cuda.gpu import Gpu

TRIPS = 500
BYTES = 64 << 20

KERNELS = """
// Block 0 and its partner pass a number back and forth, each writing a line of its own.
extern "C" __global__ void ping_pong(volatile unsigned* lines, long long* cycles, int partner, int trips) {
  if (blockIdx.x != 0 && blockIdx.x != partner) return;
  const bool first = blockIdx.x == 0;
  const long long start = clock64();
  for (int trip = 1; trip <= trips; ++trip) {
    if (first) lines[0] = trip;
    for (int polls = 0; lines[first ? 64 : 0] != trip; ++polls) {
      if (polls > 10000000) __trap();
    }
    if (!first) lines[64] = trip;
  }
  if (first) *cycles = clock64() - start;
}

extern "C" __global__ void __launch_bounds__(1024) only_store(uint4* y, unsigned packs) {
#pragma unroll 8
  for (unsigned i = threadIdx.x; i < packs; i += 1024) y[i] = make_uint4(i, ~i, 3 * i, 5 * i);
}
"""


def one_way_cycles(gpu, binary, partner):
    lines, cycles = gpu.allocate(512, fill=0), gpu.allocate(8)
    arguments = [lines, cycles, np.int32(partner), np.int32(TRIPS)]
    gpu.launch(Launch(binary, "ping_pong", gpu.device.multiprocessors, 1, arguments, cooperative=True))
    return gpu.read(cycles, np.int64)[0] / (2 * TRIPS)


def main():
    gpu = Gpu()
    binary = compile_source(Source("limits.cu", KERNELS, gpu.device.target))
    print(gpu.device.name)
    trips = [one_way_cycles(gpu, binary, partner) for partner in range(1, gpu.device.multiprocessors)]
    print(
        f"one store seen by another SM: {statistics.median(trips):.0f} cycles median, {max(trips):.0f} worst"
    )
    store = gpu.prepare(Launch(binary, "only_store", 1, 1024, [gpu.allocate(BYTES), np.uint32(BYTES // 16)]))
    print(f"one SM that only stores: {BYTES / timing.seconds(gpu, [store]) / 1e9:.1f} GB/s")


if __name__ == "__main__":
    main()
