// launch: --arch sm_90a --grid 1 --block 32 --arg buffer:512 --arg buffer:128
// bugs: 1=mbarrier-miscount
// Several lanes announce and start a copy each. The one arrival must follow them all.
#include "ptx.cuh"
__global__ void gather(const float* in, float* out) {
  __shared__ alignas(16) float rows[4][32];
  __shared__ uint64_t full;
  const int t = threadIdx.x;
  if (t == 0) init(&full, 1), proxy_fence();
  __syncwarp();
  if (t < 4) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], 128;" :: "r"(shared(&full)) : "memory");
    bulk_load(rows[t], in + t * 32, 128, &full);
  }
  if (BUG != 1) __syncwarp();
  if (t == 0) arrive(&full);
  wait(&full, 0);
  out[t] = rows[t % 4][t];
}
