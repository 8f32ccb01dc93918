// launch: --arch sm_80 --grid 3 --block 32 --arg buffer:128 --arg buffer:128 --arg buffer:4 --arg buffer:128
// bugs: 1=data-race 2=deadlock 3=data-race 4=data-race
// Polls that a whole warp, or a whole block, leaves together.
#include "ptx.cuh"
__global__ void relay(uint32_t* data, uint32_t* flags, uint32_t* turn, uint32_t* out) {
  const int t = threadIdx.x;
  if (blockIdx.x == 2) {
    data[t] = t;
    if (BUG != 2 || t != 7) STORE("release.gpu", flags + t, 1);
  } else if (blockIdx.x == 1) {
    if (BUG == 1) while (!__any_sync(~0u, LOAD("acquire.gpu", flags + t))) {}
    else while (!__all_sync(~0u, LOAD("acquire.gpu", flags + t))) {}
    out[t] = data[t];
    __syncthreads();
    if (t == 0) STORE("release.gpu", turn, 1);
  } else {
    uint32_t seen = BUG == 4 && t == 5;
    do {
      if (t == 0) seen = BUG == 3 ? LOAD("relaxed.gpu", turn) : LOAD("acquire.gpu", turn);
    } while (!__syncthreads_or(seen));
    out[t] += 1;
  }
}
