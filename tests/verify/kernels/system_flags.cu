// launch: --arch sm_80 --grid 2 --block 64 --arg buffer:16 --arg buffer:512 --arg buffer:512 --arg 3
// bugs: 1=data-race 2=missed-value 3=data-race
// An all-reduce between peers: a barrier of counting flags before and after the reads.
#include "ptx.cuh"
HELPER void meet(uint32_t* flags, uint32_t step) {
  if (BUG != 1) __syncthreads();
  if (threadIdx.x < 2) {
    STORE("release.sys", flags + threadIdx.x * 2 + blockIdx.x, step);
    if (BUG == 2) while (LOAD("acquire.sys", flags + blockIdx.x * 2 + threadIdx.x) != step) {}
    else while (LOAD("acquire.sys", flags + blockIdx.x * 2 + threadIdx.x) < step) {}
  }
  __syncthreads();
}
__global__ void all_reduce(uint32_t* flags, int* data, int* out, int rounds) {
  for (int round = 0; round < rounds; round++) {
    data[blockIdx.x * 64 + threadIdx.x] = round;
    meet(flags, 2 * round + 1);
    out[blockIdx.x * 64 + threadIdx.x] += data[threadIdx.x] + data[64 + threadIdx.x];
    if (BUG != 3) meet(flags, 2 * round + 2);
  }
}
