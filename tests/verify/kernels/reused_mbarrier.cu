// launch: --arch sm_90a --grid 1 --block 64 --arg buffer:768 --arg buffer:256 --arg 3
// bugs: 1=deadlock 2=uninitialized-mbarrier 3=data-race
// The barrier is set up afresh for each tile.
#include "ptx.cuh"
__global__ void total(const float* in, float* out, int tiles) {
  __shared__ alignas(16) float tile[64];
  __shared__ uint64_t full;
  for (int i = 0; i < tiles; i++) {
    if (threadIdx.x == 0) {
      if (BUG != 1 || i == 0) init(&full, 1);
      proxy_fence();
      expect_bytes(&full, 256);
      bulk_load(tile, in + i * 64, 256, &full);
    }
    if (BUG != 2 || i == 0) __syncthreads();
    wait(&full, 0);
    out[threadIdx.x] += tile[threadIdx.x];
    if (BUG != 3) __syncthreads();
    if (threadIdx.x == 0 && BUG != 1) asm volatile("mbarrier.inval.shared.b64 [%0];" :: "r"(shared(&full)) : "memory");
  }
}
