// launch: --arch sm_80 --grid 3 --block 32 --arg buffer:384 --arg buffer:384 --arg 2
// bugs: 1=deadlock 2=data-race 3=data-race
// A grid barrier in which the last block to arrive resets the count and opens the next generation.
#include "ptx.cuh"
__device__ uint32_t count, generation;
HELPER void grid_barrier(uint32_t next) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    if (atomicAdd(&count, 1) == gridDim.x - 1) {
      if (BUG != 1) atomicExch(&count, 0);
      if (BUG != 2) __threadfence();
      STORE("relaxed.gpu", &generation, next);
      if (BUG == 1) atomicExch(&count, 0);
    } else {
      while (LOAD("relaxed.gpu", &generation) != next) {}
      if (BUG != 3) __threadfence();
    }
  }
  __syncthreads();
}
__global__ void rotate(int* data, int* out, int rounds) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  data[i] = i;
  grid_barrier(1);
  out[i] = data[(i + 32) % 96];
  grid_barrier(2);
  data[i] = rounds;
}
