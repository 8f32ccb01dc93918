// launch: --arch sm_90a --grid 1 --block 96 --arg buffer:384 --arg 4
// bugs: 1=overtaken-wait 2=overtaken-wait 3=overtaken-wait
// The third warp only watches the phases go by.
#include "ptx.cuh"
__global__ void watch(int* out, int rounds) {
  __shared__ uint64_t full, empty;
  const int warp = threadIdx.x / 32;
  if (threadIdx.x == 0) init(&full, 1), init(&empty, BUG == 1 ? 32 : BUG == 3 ? 63 : 64);
  __syncthreads();
  for (int i = 0; i < rounds; i++) {
    if (threadIdx.x == 0) {
      arrive(&full);
      wait(&empty, i % 2);
    } else if (warp) {
      if (BUG == 2 && warp == 2) arrive(&empty);
      wait(&full, i % 2);
      if ((warp == 1 || (BUG != 1 && BUG != 2)) && (BUG != 3 || threadIdx.x != 95)) arrive(&empty);
    }
  }
  out[threadIdx.x] = 1;
}
