// launch: --arch sm_80 --grid 3 --block 1 --arg buffer:4 --arg buffer:12
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race
// A poll that more than one write can end.
#include "ptx.cuh"
__global__ void gather(uint32_t* count, int* data) {
  if (blockIdx.x < 2) {
    data[blockIdx.x] = 1;
    if (BUG == 1) STORE("release.gpu", count, 2);
    else if (BUG == 2 && blockIdx.x == 0) atomicAdd(count, 1);
    else asm volatile("red.release.gpu.add.u32 [%0], 1;" :: "l"(count) : "memory");
    if (BUG == 4 && blockIdx.x == 0) STORE("relaxed.gpu", count, 2);
    return;
  }
  while (LOAD("acquire.gpu", count) < (BUG == 3 ? 1 : 2)) {}
  data[2] = data[0] + data[1];
}
