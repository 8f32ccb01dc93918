// launch: --arch sm_100a --grid 7 --block 32 --arg buffer:896
// bugs: 1=data-race 2=data-race 3=out-of-bounds 4=out-of-bounds 5=data-race 6=invalid-copy
// A block goes on with the work of those that it cancels.
#include "../ptx.cuh"
__global__ void count(int* out) {
  __shared__ uint4 response;
  __shared__ uint64_t bar;
  if (threadIdx.x == 0) init(&bar, 1);
  __syncthreads();
  for (uint32_t block = blockIdx.x, cancelled = 1, phase = 0, passes = 0; cancelled; phase ^= 1) {
    if (threadIdx.x == 0) {
      expect_bytes(&bar, 16);
      asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
                   :: "r"(shared(&response)), "r"(shared(&bar)) : "memory");
    }
    out[block * 32 + threadIdx.x] += 1 + blockIdx.x;
    if (BUG == 2 && block % 2 == 0 && block) out[threadIdx.x] = block;  // no race if one block takes them all
    if (BUG == 3 && ++passes > 4) out[224] = 0;
    if (BUG == 4 && block < blockIdx.x) out[224] = 0;  // the hardware may hand them out in any order
    if (BUG == 5 && block != blockIdx.x && blockIdx.x == 3) out[threadIdx.x] = block;
    wait(&bar, phase);
    asm volatile("{ .reg .b128 r; .reg .pred p; ld.shared.b128 r, [%2];"
                 "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %0, 1, 0, p;"
                 "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %1, r; }"
                 : "=r"(cancelled), "+r"(block) : "r"(shared(&response)) : "memory");
    if (BUG == 6 && !cancelled && ++passes < 2) cancelled = 1;
    if (BUG != 1) __syncthreads();
  }
}
