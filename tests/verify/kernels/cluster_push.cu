// launch: --arch sm_90a --grid 2 --block 32 --cluster 2 --arg buffer:256
// bugs: 1=mbarrier-miscount 2=unfenced-bulk-copy 3=early-exit
// Each block sends a tile by a bulk copy, and a word a thread by st.async.
#include "ptx.cuh"
__global__ void push(int* out) {
  __shared__ alignas(16) int own[32], tile[32], words[32];
  __shared__ uint64_t full;
  const uint32_t t = threadIdx.x, peer = blockIdx.x ^ 1;
  if (t == 0) init(&full, 1), expect_bytes(&full, BUG == 1 ? 128 : 256);
  own[t] = t;
  if (BUG != 2) proxy_fence();
  cluster_sync();
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
               :: "r"(in_block(words + t, peer)), "r"(t), "r"(in_block(&full, peer)) : "memory");
  if (t == 0)
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];"
                 :: "r"(in_block(tile, peer)), "r"(shared(own)), "r"(in_block(&full, peer)) : "memory");
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra AGAIN; }"
               :: "r"(shared(&full)) : "memory");
  out[blockIdx.x * 32 + t] = tile[t] + words[31 - t];
  if (BUG != 3) cluster_sync();
}
