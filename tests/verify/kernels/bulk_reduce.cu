// launch: --arch sm_90a --grid 3 --block 32 --arg buffer:128
// bugs: 1=copy-in-flight 2=copy-in-flight
#include "ptx.cuh"
__global__ void add(float* total) {
  __shared__ alignas(16) float tile[32];
  tile[threadIdx.x] = 1;
  proxy_fence();
  __syncwarp();
  uint32_t leader;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(leader));
  if (leader) {
    if (BUG == 1) bulk_store(total, tile, 128);
    else asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 128;"
                      :: "l"(total), "r"(shared(tile)) : "memory");
    bulk_commit();
    bulk_wait_read<0>();
  }
  if (BUG != 2) __syncwarp();
  *(volatile float*)&tile[threadIdx.x] = 2;
}
