// launch: --arch sm_80 --grid 4 --block 32 --arg buffer:128 --arg buffer:4
// bugs: 1=data-race 2=data-race 3=deadlock 4=data-race
// A turn passes from block to block, as in a serial split-K epilogue.
#include "ptx.cuh"
__global__ void accumulate(int* total, uint32_t* turn) {
  if (threadIdx.x == 0)
    while (LOAD("acquire.gpu", turn) != blockIdx.x) {}
  __syncthreads();
  total[threadIdx.x] += blockIdx.x + 1;
  if (BUG != 1) __syncthreads();
  if (threadIdx.x != 0) return;
  if (BUG == 2 && blockIdx.x == 1) atomicAdd(turn, 1);
  else if (BUG == 3) STORE("release.gpu", turn, blockIdx.x + 2);
  else if (BUG == 4) asm volatile("red.release.cta.add.u32 [%0], 1;" :: "l"(turn) : "memory");
  else asm volatile("red.release.gpu.add.u32 [%0], 1;" :: "l"(turn) : "memory");
}
