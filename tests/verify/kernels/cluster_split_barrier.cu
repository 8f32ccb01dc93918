// launch: --arch sm_90a --grid 2 --block 64 --cluster 2 --arg buffer:8
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race
#include "ptx.cuh"
__global__ void count(uint32_t* out) {
  __shared__ uint32_t total;
  if (BUG == 1) asm volatile("barrier.cluster.arrive;" ::: "memory");
  if (threadIdx.x == 0) total = 0;
  if (BUG != 1) asm volatile("barrier.cluster.arrive;" ::: "memory");
  if (BUG != 2) asm volatile("barrier.cluster.wait;" ::: "memory");
  if (BUG == 3) asm volatile("red.cta.shared::cluster.add.u32 [%0], 1;" :: "r"(in_block(&total, 0)) : "memory");
  else asm volatile("red.shared::cluster.add.u32 [%0], 1;" :: "r"(in_block(&total, 0)) : "memory");
  if (BUG == 2) asm volatile("barrier.cluster.wait;" ::: "memory");
  if (BUG != 4 || blockIdx.x == 0) cluster_sync();
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}
