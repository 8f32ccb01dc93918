// launch: --arch sm_80 --grid 3 --block 64 --arg buffer:768 --arg buffer:4 --arg buffer:768 --arg 2
// bugs: 1=data-race 2=missed-value 3=data-race 4=data-race
// A grid barrier on a counter that only grows.
#include "ptx.cuh"
HELPER void grid_barrier(uint32_t* counter, uint32_t goal) {
  __syncthreads();
  if (threadIdx.x == 0) {
    if (BUG != 1) __threadfence();
    atomicAdd(counter, 1);
    if (BUG == 2) while (LOAD("acquire.gpu", counter) != goal) {}
    else while (LOAD("acquire.gpu", counter) < goal - (BUG == 3)) {}
  }
  __syncthreads();
}
__global__ void rotate(int* data, uint32_t* counter, int* out, int rounds) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  uint32_t goal = 0;
  for (int round = 0; round < rounds; round++) {
    data[i] = round + i;
    grid_barrier(counter, goal += gridDim.x);
    out[i] += data[(i + 64) % 192];
    if (BUG != 4) grid_barrier(counter, goal += gridDim.x);
  }
}
