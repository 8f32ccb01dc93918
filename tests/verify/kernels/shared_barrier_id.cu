// launch: --arch sm_80 --grid 1 --block 128 --arg buffer:512
// bugs: 1=data-race 2=data-race 3=barrier-count-mismatch
// Two pairs of warps, each with a barrier of its own.
#include "ptx.cuh"
__global__ void pairs(int* out) {
  __shared__ int cells[128];
  const int t = threadIdx.x;
  cells[t] = t;
  if (BUG == 3 && t >= 64) __syncthreads();
  else named_sync(BUG == 1 ? 1 : BUG == 3 ? 0 : 1 + t / 64, BUG == 2 ? 32 : 64);
  out[t] = cells[t ^ 32];
}
