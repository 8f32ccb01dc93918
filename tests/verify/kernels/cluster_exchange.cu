// launch: --arch sm_90a --grid 4 --block 32 --cluster 2 --arg buffer:512
// bugs: 1=data-race 2=data-race 3=out-of-bounds 4=early-exit 5=early-exit
#include "ptx.cuh"
__global__ void exchange(int* out) {
  __shared__ int cells[32];
  cells[threadIdx.x] = blockIdx.x;
  if (BUG == 1) __syncthreads();
  else if (BUG == 2) asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  else cluster_sync();
  const uint32_t peer = in_block(cells + threadIdx.x, BUG == 3 ? blockIdx.x ^ 1 : blockIdx.x % 2 ^ 1);
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(out[blockIdx.x * 32 + threadIdx.x]) : "r"(peer) : "memory");
  if (BUG == 5) __syncthreads(); else if (BUG != 4) cluster_sync();
}
