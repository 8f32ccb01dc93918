// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:256
// bugs: 1=uninitialized-mbarrier 2=data-race 3=data-race
#include "ptx.cuh"
__global__ __cluster_dims__(2) void push(int* out) {
  __shared__ int cells[32];
  __shared__ uint64_t full;
  const uint32_t t = threadIdx.x, peer = blockIdx.x ^ 1;
  if (t == 0) init(&full, 32);
  if (BUG == 1) __syncthreads(); else cluster_sync();
  asm volatile("st.shared::cluster.u32 [%0], %1;" :: "r"(in_block(cells + t, peer)), "r"(t) : "memory");
  if (BUG == 2) asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(in_block(&full, peer)) : "memory");
  else asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(in_block(&full, peer)) : "memory");
  if (BUG == 3) wait(&full, 0);
  else asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra AGAIN; }"
                    :: "r"(shared(&full)) : "memory");
  out[blockIdx.x * 32 + t] = cells[31 - t];
}
