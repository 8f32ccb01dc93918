// launch: --grid 1 --block 128 --arg buffer:4096 --arg 3
// bugs: 1=register-in-flight 2=register-in-flight 3=register-in-flight 4=register-in-flight
// Keeps an earlier value of an accumulator, which later products go on to change.
#include "hopper.cuh"
__global__ void product(float2* out, int steps) {
  __shared__ alignas(1024) uint4 a[64 * 8];
  const int t = threadIdx.x;
  for (int i = 0; i < 4; ++i) a[t * 4 + i] = make_uint4(0, 0, 0, 0);
  proxy_fence();
  __syncthreads();
  float d[4] = {}, e[4] = {}, old;
  fence(d);
  multiply(d, describe(a), describe(a));
  commit_products();
  if (BUG == 1 || BUG == 2) old = d[0];
  if (BUG == 3) for (int i = 0; i < 4; ++i) e[i] = d[i];
  uint64_t pair = 0;
  if (BUG == 4) asm volatile("mov.b64 %0, {%1, %2};" : "=l"(pair) : "f"(d[1]), "f"(d[0]));
  if (BUG != 1) wait_products<0>(d);
  if (BUG != 1 && BUG != 2) old = d[0];
  if (BUG != 3) for (int i = 0; i < 4; ++i) e[i] = BUG == 1 ? 0 : d[i];
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    fence(d);
    multiply(d, describe(a), describe(a));
    commit_products();
    wait_products<1>(d);
  }
  fence(e);
  multiply(e, describe(a), describe(a));
  commit_products();
  wait_products<0>(d);
  wait_products<0>(e);
  out[t] = make_float2(old + d[0] + d[1] + d[2] + d[3], e[0] + e[1] + e[2] + e[3] + pair);
}
