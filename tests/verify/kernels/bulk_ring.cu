// launch: --arch sm_90a --grid 1 --block 96 --arg buffer:1536 --arg buffer:256 --arg 6
// bugs: 1=uninitialized-mbarrier 2=deadlock 3=deadlock 4=uninitialized-mbarrier 5=mbarrier-miscount 6=deadlock 7=deadlock 8=deadlock 9=deadlock 10=data-race
#include "ptx.cuh"
__global__ void ring(const float* in, float* out, int tiles) {
  __shared__ alignas(128) float stage[2][64];
  __shared__ uint64_t full[2], empty[2];
  if (threadIdx.x == 0) {
    for (int s = 0; s < (BUG == 1 ? 1 : 2); s++) init(full + s, 1), init(empty + s, BUG == 2 ? 1 : BUG == 3 ? 3 : 2);
    proxy_fence();
  }
  if (BUG != 4) __syncthreads();
  if (threadIdx.x == 64) {
    for (int i = 0; i < tiles; i++) {
      if (BUG != 5) wait(empty + i % 2, i / 2 % 2 ^ 1);
      expect_bytes(full + i % 2, BUG == 6 ? 128 : BUG == 7 ? 512 : 256);
      bulk_load(stage[i % 2], in + i * 64, 256, full + i % 2);
    }
  } else if (threadIdx.x < 64) {
    float sum = 0;
    for (int i = 0; i < tiles; i++) {
      wait(full + i % 2, BUG == 8 ? 0 : BUG == 9 ? i % 2 : i / 2 % 2);
      sum += stage[i % 2][threadIdx.x];
      if (BUG != 10) __syncwarp();
      if (threadIdx.x % 32 == 0) arrive(empty + i % 2);
    }
    out[threadIdx.x] = sum;
  }
}
