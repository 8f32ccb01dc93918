// launch: --arch sm_100a --grid 2 --block 32 --arg buffer:4 --arg buffer:1024
// bugs: 1=uninitialized-read
// Whether a product adds to its unset accumulator must not depend on the order of the blocks.
#define GROUP 1
#include "blackwell.cuh"
__global__ void product(uint32_t* count, float4* out) {
  __shared__ alignas(1024) uint4 tile[1024];
  __shared__ uint64_t done;
  __shared__ uint32_t base;
  const int t = threadIdx.x;
  if (t == 0) init(&done, 1);
  for (int i = t; i < 1024; i += 32) tile[i] = {};
  proxy_fence();
  allocate(&base, 32);
  __syncwarp();
  if (t == 0) {
    const uint32_t adds = BUG && atomicAdd(count, 1) != blockIdx.x;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0;" TC("mma") ".kind::f16 [%0], %1, %1, %2, p; }"
                 :: "r"(base), "l"(describe5(tile)), "r"(shape(128, 8)), "r"(adds) : "memory");
    commit_to(&done);
  }
  wait(&done, 0), fence_after();
  out[blockIdx.x * 32 + t] = load_columns(base);
  wait_loads();
  deallocate(base, 32);
}
