// launch: --grid 1 --block 128 --arg buffer:2048 --arg 3
// bugs: 1=out-of-bounds 2=out-of-bounds
// Two tiles swap their roles, so the code alone does not say which one an address is in.
#include "hopper.cuh"
__global__ void product(float4* out, int steps) {
  __shared__ alignas(1024) uint4 a[64 * 8], b[64 * 8];
  const int t = threadIdx.x;
  uint4 *now = a, *next = b;
  float d[4] = {};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    for (int i = 0; i < 4; ++i) now[t * 4 + i] = next[t * 4 + i] = make_uint4(0, 0, 0, 0);
    if (BUG == 1 && step == 0) now[t * 4 + 576] = make_uint4(0, 0, 0, 0);
    proxy_fence();
    __syncthreads();
    fence(d);
    multiply(d, describe(now), describe(now + (BUG == 2 && step == 0 ? 576 : 0)));
    commit_products();
    wait_products<0>(d);
    __syncthreads();
    uint4* was = now;
    now = next, next = was;
  }
  out[t] = make_float4(d[0], d[1], d[2], d[3]);
}
