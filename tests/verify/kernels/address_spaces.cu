// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:128
// bugs: 1=out-of-bounds 2=out-of-bounds 3=out-of-bounds 4=out-of-bounds 5=out-of-bounds
#include "ptx.cuh"
__constant__ int limit = 3;
__global__ void spaces(int* out) {
  __shared__ int first[32], second[32];
  const int t = threadIdx.x;
  first[t] = second[t] = t;
  __syncthreads();
  int value;
  if (BUG == 1) asm volatile("ld.shared.u32 %0, [%1];" : "=r"(value) : "l"(out + t) : "memory");
  else if (BUG == 2) asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(first + t) : "memory");
  else if (BUG == 3) asm volatile("ld.u32 %0, [%1];" : "=r"(value) : "l"(uint64_t(shared(first + t))) : "memory");
  else value = first[t + (BUG == 4)] + second[t];
  if (BUG == 5) asm volatile("st.u32 [%0], 1;" :: "l"(&limit + t) : "memory");
  out[t] = value + limit;
}
