// launch: --arch sm_90a --grid 4 --block 1 --cluster 2 --arg buffer:4 --arg buffer:8
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race 5=data-race
#include "ptx.cuh"
__global__ void handoff(uint32_t* flag, int* data) {
  if (blockIdx.x == 0) {
    data[0] = 1;
    if (BUG == 1) asm volatile("fence.acquire.gpu;" ::: "memory");
    else if (BUG == 3) asm volatile("fence.release.cluster;" ::: "memory");
    else if (BUG == 5) asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    else asm volatile("fence.release.gpu;" ::: "memory");
    STORE("relaxed.gpu", flag, 1);
  } else if (blockIdx.x == (BUG == 5 ? 1 : 2)) {
    while (!LOAD("relaxed.gpu", flag)) {}
    if (BUG == 2) asm volatile("fence.release.gpu;" ::: "memory");
    else if (BUG == 4) asm volatile("fence.acquire.cluster;" ::: "memory");
    else asm volatile("fence.acquire.gpu;" ::: "memory");
    data[1] = data[0];
  }
}
