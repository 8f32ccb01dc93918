// launch: --arch sm_90a --grid 2 --block 32 --cluster 2 --arg buffer:256
// bugs: 1=early-access 2=early-access
// A block's shared memory exists only once that block has started.
#include "ptx.cuh"
__global__ void push(int* out) {
  __shared__ int inbox[32];
  if (BUG != 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  if (BUG == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
  asm volatile("st.shared::cluster.u32 [%0], 7;" :: "r"(in_block(inbox + threadIdx.x, blockIdx.x ^ 1)) : "memory");
  if (BUG == 2) asm volatile("barrier.cluster.wait;" ::: "memory");
  cluster_sync();
  out[blockIdx.x * 32 + threadIdx.x] = inbox[threadIdx.x];
}
