// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:512 --arg buffer:128
// bugs: 1=torn-vector 2=torn-vector 3=stale-read
// Every word of the vector is tested before any is used.
#include "ptx.cuh"
__global__ void handoff(uint4* cells, uint32_t* out) {
  uint4* cell = cells + threadIdx.x;
  if (blockIdx.x == 0) {
    asm volatile("st.volatile.global.v4.u32 [%0], {1, 2, 3, 4};" :: "l"(cell) : "memory");
    return;
  }
  uint4 v;
  do {
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(cell) : "memory");
  } while (BUG == 1 ? !v.x || !v.w : BUG == 2 ? !(v.x | v.y | v.z | v.w) : BUG == 3 ? !v.y : !v.x || !v.y || !v.z || !v.w);
  out[threadIdx.x] = BUG == 3 ? *(volatile uint32_t*)&cell->z : v.x + v.y + v.z + v.w;
}
