// launch: --arch sm_90a --grid 2 --block 32 --cluster 2 --arg buffer:128 --arg buffer:256
// bugs: 1=uninitialized-mbarrier 2=mbarrier-miscount 3=deadlock
#include "ptx.cuh"
__global__ void broadcast(const int* in, int* out) {
  __shared__ alignas(16) int tile[32];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) {
    init(&full, 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  if (BUG == 1) __syncthreads();
  else asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  if (threadIdx.x == 0) {
    expect_bytes(&full, BUG == 2 ? 64 : 128);
    const int half = blockIdx.x * 16;
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 64, [%2], %3;"
                 :: "r"(shared(tile + half)), "l"(in + half), "r"(shared(&full)), "h"(uint16_t(BUG == 3 ? 1 : 3)) : "memory");
  }
  wait(&full, 0);
  out[blockIdx.x * 32 + threadIdx.x] = tile[threadIdx.x];
  cluster_sync();
}
