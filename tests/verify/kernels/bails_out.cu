// launch: --arch sm_80 --grid 2 --block 32 --arg buffer:8 --arg buffer:256
// bugs: 1=data-race 2=data-race
// One wait looks for an abort flag now and then, and one reports its time-out. Neither goes on unserved.
#include "ptx.cuh"
__global__ void there_and_back(uint32_t* flags, int* data) {
  __shared__ volatile uint32_t aborted;
  int* own = data + threadIdx.x;
  if (threadIdx.x == 0) aborted = 0;
  if (blockIdx.x == 0) *own = 1;
  __syncwarp();
  if (blockIdx.x == 0) {
    if (threadIdx.x == 0) STORE("release.gpu", flags, 1);
    const long long start = clock64();
    while (!(BUG == 1 ? LOAD("relaxed.gpu", flags + 1) : LOAD("acquire.gpu", flags + 1)))
      if (clock64() - start > 2000000000) return void(own[32] = -1);
    *own += 1;
  } else {
    for (int spins = 0; !(BUG == 2 ? LOAD("relaxed.gpu", flags) : LOAD("acquire.gpu", flags));)
      if (++spins == 10000) {
        if (aborted) return;
        spins = 0;
      }
    *own += 1;
    __syncwarp();
    if (threadIdx.x == 0) STORE("release.gpu", flags + 1, 1);
  }
}
