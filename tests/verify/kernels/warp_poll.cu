// launch: --arch sm_80 --grid 2 --block 32 --arg buffer:128 --arg buffer:128 --arg buffer:128
// bugs: 1=data-race 2=data-race
// Each lane watches a flag of its own, and the warp retries until all are set.
#include "ptx.cuh"
__global__ void handoff(int* data, uint32_t* flags, int* out) {
  const int t = threadIdx.x;
  if (blockIdx.x == 1) {
    data[t] = t + 1;
    STORE("release.gpu", flags + t, 1);
    return;
  }
  if (BUG == 1) while (__all_sync(~0u, !LOAD("acquire.gpu", flags + t))) {}
  else while (__any_sync(~0u, !LOAD("acquire.gpu", flags + t))) {}
  if (BUG != 2) __syncwarp();
  out[t] = data[31 - t];
}
