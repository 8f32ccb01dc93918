// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:256
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race 5=data-race
// The light fences cover a block's own shared memory, and nothing else.
#include "ptx.cuh"
__global__ __cluster_dims__(2, 1, 1) void swap(uint32_t* out) {
  __shared__ uint32_t box[32];
  __shared__ uint64_t full;
  const uint32_t t = threadIdx.x, peer = blockIdx.x ^ 1, far = in_block(box + t, peer);
  if (t == 0) init(&full, 1);
  cluster_sync();
  if (BUG == 4) asm volatile("st.shared::cluster.u32 [%0], 1;" :: "r"(far) : "memory");
  else box[t] = t;
  if (BUG == 3) out[peer * 32 + t] = 0;
  if (BUG != 5) __syncwarp();
  if (t == 0) {
    if (BUG != 1) asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
    asm volatile("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];" :: "r"(in_block(&full, peer)) : "memory");
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.relaxed.cluster.shared.b64 p, [%0], 0; @!p bra again; }"
                 :: "r"(shared(&full)) : "memory");
    if (BUG != 2) asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
  }
  __syncwarp();
  uint32_t value;
  if (BUG == 4) value = box[t];
  else asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(value) : "r"(far) : "memory");
  out[blockIdx.x * 32 + t] = value;
  cluster_sync();
}
