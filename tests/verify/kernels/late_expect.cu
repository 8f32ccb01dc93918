// launch: --arch sm_90a --grid 1 --block 32 --arg buffer:256 --arg buffer:128
// bugs: 1=copy-in-flight 2=deadlock 3=copy-in-flight 4=deadlock 5=unfenced-bulk-copy 6=too-many-arrivals 7=invalid-copy
// Bytes may be announced after the copy has started, but not after the last arrival.
#include "ptx.cuh"
__global__ void fetch(const float* in, float* out) {
  __shared__ alignas(16) float tile[64];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) init(&full, 1);
  if (BUG == 5) tile[threadIdx.x] = 0; else proxy_fence();
  __syncwarp();
  if (threadIdx.x == 0) {
    if (BUG == 1) arrive(&full);
    if (BUG == 6) asm volatile("mbarrier.arrive.shared.b64 _, [%0], 2;" :: "r"(shared(&full)) : "memory");
    bulk_load(tile, in, BUG == 7 ? 88 + blockDim.x : 128, &full);
    bulk_load(tile + 32, in + 32, 128, &full);
    if (BUG == 1) asm volatile("mbarrier.expect_tx.shared.b64 [%0], 256;" :: "r"(shared(&full)) : "memory");
    else expect_bytes(&full, BUG == 2 ? 128 : 256);
  }
  if (BUG == 3) test(&full, 0); else wait(&full, BUG == 4);
  out[threadIdx.x] = tile[threadIdx.x] + (BUG == 2 ? 0 : tile[threadIdx.x + 32]);
}
