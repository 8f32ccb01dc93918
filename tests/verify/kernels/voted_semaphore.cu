// launch: --arch sm_80 --grid 8 --block 64 --arg buffer:4 --arg buffer:256
// bugs: 1=data-race 2=data-race 3=data-race 4=deadlock
// Blocks take turns. One thread fetches the turn, and a vote keeps the others waiting.
#include "ptx.cuh"
__global__ void in_turn(uint32_t* turn, int* sums) {
  const int t = threadIdx.x;
  uint32_t seen = BUG == 3 && t == 40 ? blockIdx.x : -1;
  if (t == 0) seen = BUG == 1 ? LOAD("relaxed.gpu", turn) : LOAD("acquire.gpu", turn);
  while (__syncthreads_and(seen != blockIdx.x))
    if (t == 0 && BUG != 4) seen = LOAD("acquire.gpu", turn);
  sums[t] += 1;
  if (BUG != 2) __syncthreads();
  if (t == 0) STORE("release.gpu", turn, (blockIdx.x + 1) % gridDim.x);
}
