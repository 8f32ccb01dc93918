// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:1536 --arg buffer:128 --arg 3
// bugs: 1=deadlock 2=copy-in-flight 3=deadlock 4=data-race
#include "ptx.cuh"
__global__ void roles(const float4* in, float* out, int tiles) {
  __shared__ float4 tile[32];
  __shared__ uint64_t full, empty;
  const int lane = threadIdx.x % 32;
  if (threadIdx.x == 0) init(&full, 32), init(&empty, 32);
  __syncthreads();
  for (int i = 0; i < tiles; i++) {
    if (threadIdx.x < 32) {
      wait(&empty, i % 2 ^ (BUG != 1));
      copy16(tile + lane, in + i * 32 + lane);
      if (BUG == 2) arrive(&full);
      else if (BUG == 3) asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" :: "r"(shared(&full)) : "memory");
      else asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(shared(&full)) : "memory");
    } else {
      wait(&full, i % 2);
      if (BUG == 4) arrive(&empty);
      out[lane] += tile[31 - lane].x;
      if (BUG != 4) arrive(&empty);
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}
