// launch: --arch sm_90a --grid 1 --block 64 --arg buffer:128
// bugs: 1=data-race 2=data-race 3=data-race
#include "ptx.cuh"
__global__ void handoff(int* out) {
  __shared__ int box[32];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) init(&full, 32);
  __syncthreads();
  if (threadIdx.x >= 32) {
    if (BUG != 3) box[threadIdx.x - 32] = 1;
    if (BUG != 1) asm volatile("fence.acq_rel.cta;" ::: "memory");
    if (BUG == 3) box[threadIdx.x - 32] = 1;
    asm volatile("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];" :: "r"(shared(&full)) : "memory");
  } else {
    asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p, [%0], 0, 1000; @!p bra AGAIN; }"
                 :: "r"(shared(&full)) : "memory");
    if (BUG != 2) asm volatile("fence.acq_rel.cta;" ::: "memory");
    out[threadIdx.x] = box[threadIdx.x];
  }
}
