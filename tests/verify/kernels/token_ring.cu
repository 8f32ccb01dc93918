// launch: --arch sm_90a --grid 1 --block 64 --arg buffer:640 --arg buffer:256 --arg 5
// bugs: 1=copy-in-flight 2=copy-in-flight 3=copy-in-flight 4=mbarrier-miscount
// Both roles test their next stage early, and skip its wait if that passed.
#include "ptx.cuh"
HELPER uint32_t lap(int i) { return i >> 1 & 1; }

__global__ void total(const float* in, float* out, int tiles) {
  __shared__ alignas(16) float tile[2][32];
  __shared__ uint64_t full[2], empty[2];
  if (threadIdx.x < 2) init(full + threadIdx.x, 1), init(empty + threadIdx.x, 32);
  __syncthreads();
  float sum = 0;
  if (threadIdx.x == 0) {
    bool ready = test(empty, 1);
    for (int i = 0; i < tiles; i++) {
      if (!ready) wait(empty + i % 2, !lap(i));
      expect_bytes(full + i % 2, 128);
      ready = test(empty + (i + 1) % 2, !lap(BUG == 4 ? i : i + 1));
      bulk_load(tile[i % 2], in + i * 32, 128, full + i % 2);
    }
  } else if (threadIdx.x >= 32) {
    bool ready = test(full, 0);
    for (int i = 0; i < tiles; i++) {
      if (!ready) wait(full + i % 2, lap(i));
      const int next = BUG == 1 ? i : i + 1;
      if (i + 1 < tiles && BUG != 3) ready = test(full + next % 2, lap(BUG == 2 ? i : next));
      sum += tile[i % 2][threadIdx.x - 32];
      arrive(empty + i % 2);
    }
  }
  out[threadIdx.x] = sum;
}
