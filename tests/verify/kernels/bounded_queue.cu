// launch: --arch sm_80 --grid 2 --block 32 --arg buffer:256 --arg buffer:4 --arg buffer:4 --arg buffer:128 --arg 5
// bugs: 1=data-race 2=data-race 3=missed-value 4=data-race
#include "ptx.cuh"
__global__ void queue(int* slots, uint32_t* head, uint32_t* tail, int* out, int items) {
  const int t = threadIdx.x;
  for (uint32_t item = 0; item < items; item++) {
    int* slot = slots + item % 2 * 32;
    if (blockIdx.x == 0) {
      if (t == 0) while ((BUG == 1 ? LOAD("relaxed.gpu", tail) : LOAD("acquire.gpu", tail)) + (BUG == 2 ? 3 : 2) <= item) {}
      __syncwarp();
      slot[t] = item + 1;
      __syncwarp();
      if (t == 0) STORE("release.gpu", head, item + 1);
    } else {
      if (t == 0) while (BUG == 3 ? LOAD("acquire.gpu", head) != item + 1 : LOAD("acquire.gpu", head) <= item) {}
      __syncwarp();
      out[t] += slot[t];
      if (BUG != 4) __syncwarp();
      if (t == 0) STORE("release.gpu", tail, item + 1);
    }
  }
}
