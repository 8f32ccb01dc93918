// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:128 --arg buffer:4 --arg buffer:128
// bugs: 1=unfenced-bulk-copy 2=unfenced-bulk-copy 3=copy-in-flight
// One block writes global memory, and another fetches it with a bulk copy.
#include "ptx.cuh"
__global__ void fetch(float* data, uint32_t* flag, float* out) {
  __shared__ alignas(16) float tile[32];
  __shared__ uint64_t full;
  const int t = threadIdx.x;
  if (blockIdx.x == 0) {
    data[t] = t + 1;
    if (BUG == 2) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    else if (BUG != 1) asm volatile("fence.proxy.async.global;" ::: "memory");
    __syncthreads();
    if (t == 0) STORE("release.gpu", flag, 1);
    return;
  }
  if (t == 0) {
    init(&full, 1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    if (BUG != 3) while (!LOAD("acquire.gpu", flag)) {}
    expect_bytes(&full, 128);
    bulk_load(tile, data, 128, &full);
  }
  __syncthreads();
  wait(&full, 0);
  out[t] = tile[t];
}
