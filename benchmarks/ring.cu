// One producer warpgroup feeds two consumer warpgroups through a ring of bulk copies.
#include "ptx.cuh"

constexpr int stages = 4, consumers = 256, tile_vectors = 1024;

__global__ void __launch_bounds__(384, 1) ring(const float4* in, float4* out, int tiles) {
  extern __shared__ float4 slots[];
  __shared__ uint64_t full[stages], empty[stages];
  if (threadIdx.x < stages) {
    init(full + threadIdx.x, 1);
    init(empty + threadIdx.x, consumers);
  }
  __syncthreads();
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x != 0) return;
    for (int tile = 0; tile < tiles; ++tile) {
      const int stage = tile % stages;
      wait(empty + stage, tile / stages % 2 ^ 1);
      expect_bytes(full + stage, tile_vectors * sizeof(float4));
      bulk_load(slots + stage * tile_vectors, in + tile * tile_vectors, tile_vectors * sizeof(float4), full + stage);
    }
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  for (int tile = 0; tile < tiles; ++tile) {
    const int stage = tile % stages;
    wait(full + stage, tile / stages % 2);
    for (int i = threadIdx.x - 128; i < tile_vectors; i += consumers) {
      const float4 x = slots[stage * tile_vectors + i];
      out[tile * tile_vectors + i] = {2 * x.x + 1, 2 * x.y + 1, 2 * x.z + 1, 2 * x.w + 1};
    }
    arrive(empty + stage);
  }
}
