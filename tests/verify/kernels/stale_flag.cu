// launch: --arch sm_80 --grid 2 --block 32 --arg buffer:128 --arg buffer:8 --arg buffer:128 --arg 3
// bugs: 1=data-race 2=data-race 3=deadlock
// A flag that is cleared for reuse.
#include "ptx.cuh"
__global__ void ping_pong(int* data, uint32_t* flags, int* out, int rounds) {
  uint32_t *ready = flags, *taken = flags + 1;
  const int t = threadIdx.x;
  for (int round = 0; round < rounds; round++) {
    if (blockIdx.x == 0) {
      data[t] = round + 1;
      __syncthreads();
      if (t == 0) {
        STORE("release.gpu", ready, 1);
        while (!LOAD("acquire.gpu", taken)) {}
        if (BUG != 1) STORE("relaxed.gpu", taken, 0);
      }
      __syncthreads();
    } else {
      if (t == 0) while (!LOAD("acquire.gpu", ready)) {}
      __syncthreads();
      out[t] += data[t];
      __syncthreads();
      if (t != 0) continue;
      if (BUG != 2 && BUG != 3) STORE("relaxed.gpu", ready, 0);
      STORE("release.gpu", taken, 1);
      if (BUG == 3) STORE("relaxed.gpu", ready, 0);
    }
  }
}
