// launch: --arch sm_90a --grid 2 --block 64 --cluster 2 --arg buffer:512 --arg buffer:256 --arg 4
// bugs: 1=mbarrier-miscount 2=data-race 3=early-exit
// One block multicasts tiles to both, and both release the slot to it.
#include "ptx.cuh"
HELPER void wait_cluster(uint64_t* bar, uint32_t parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], %1; @!p bra AGAIN; }"
               :: "r"(shared(bar)), "r"(parity) : "memory");
}
__global__ void ring(const int* in, int* out, int tiles) {
  __shared__ alignas(16) int tile[32];
  __shared__ uint64_t full, empty;
  if (threadIdx.x == 0) init(&full, 1), init(&empty, BUG == 1 ? 1 : 2);
  cluster_sync();
  for (int i = 0; i < tiles; i++) {
    if (threadIdx.x == 32 && blockIdx.x == 0) {
      wait_cluster(&empty, i % 2 ^ 1);
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 128, [%2], 3;"
                   :: "r"(shared(tile)), "l"(in + i * 32), "r"(shared(&full)) : "memory");
    } else if (threadIdx.x < 32) {
      if (threadIdx.x == 0) expect_bytes(&full, 128);
      wait(&full, i % 2);
      out[blockIdx.x * 32 + threadIdx.x] += tile[threadIdx.x];
      if (BUG != 2) __syncwarp();
      if (threadIdx.x == 0 && (BUG != 1 || blockIdx.x == 0))
        asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(in_block(&empty, 0)) : "memory");
    }
  }
  if (BUG != 3) cluster_sync();
}
