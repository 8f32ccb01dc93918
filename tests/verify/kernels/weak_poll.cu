// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:4 --arg buffer:8
// bugs: 1=data-race 2=data-race 3=data-race 4=deadlock
#include "ptx.cuh"
__global__ void handoff(uint32_t* flag, int* data) {
  if (blockIdx.x == 0) {
    data[0] = 1;
    __threadfence();
    if (BUG == 3) *flag = 1; else STORE("volatile", flag, 1);
  } else {
    if (BUG == 1) while (!*flag) {}
    else if (BUG == 2) while (!__ldcg(flag)) {}
    else if (BUG == 4) { uint32_t v; do asm("ld.acquire.gpu.u32 %0, [%1];" : "=r"(v) : "l"(flag)); while (!v); }
    else while (!atomicAdd(flag, 0)) {}
    __threadfence();
    data[1] = data[0];
  }
}
