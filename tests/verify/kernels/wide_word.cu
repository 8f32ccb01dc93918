// launch: --arch sm_90a --grid 2 --block 2 --arg buffer:32 --arg buffer:16
// bugs: 1=data-race
#include "ptx.cuh"
__global__ void handoff(uint4* cells, uint64_t* out) {
  uint4* cell = cells + threadIdx.x;
  if (blockIdx.x == 0) {
    asm volatile("{ .reg .b128 v; mov.b128 v, {%1, %2}; st.relaxed.gpu.b128 [%0], v; }" :: "l"(cell), "l"(7ull), "l"(1ull) : "memory");
    return;
  }
  uint64_t value, tag;
  do {
    if (BUG == 1) asm volatile("ld.relaxed.gpu.v2.b64 {%0, %1}, [%2];" : "=l"(value), "=l"(tag) : "l"(cell) : "memory");
    else asm volatile("{ .reg .b128 v; ld.relaxed.gpu.b128 v, [%2]; mov.b128 {%0, %1}, v; }" : "=l"(value), "=l"(tag) : "l"(cell) : "memory");
  } while (!tag);
  out[threadIdx.x] = value;
}
